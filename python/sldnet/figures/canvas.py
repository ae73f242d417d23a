"""What the figures share: a grid of panels, photos in them, and saving."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from sldnet.errors import SldnetError
from sldnet.images import Photo, check_replaceable_image, shrink, write_png

PANEL_INCHES = (1.6, 2.6)  # A photo of a standing person, and its title.
MAX_AREA = 600 * 400  # Of a photo in a panel.


@contextmanager
def drawing(path: Path) -> Iterator[Figure]:
    """Yields an empty figure, and then saves it."""
    if path.suffix.lower() != ".png":
        raise SldnetError(f"{path}: figures are PNG files, so its name must end in .png")
    check_replaceable_image(path)
    with (
        # A dollar sign in a label or in a file's name must not start a formula.
        matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "axes.titlesize": 9}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(dpi=130, layout="constrained")
        yield figure
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    write_png(path, Image.frombytes("RGBA", size, pixels).convert("RGB"), note="figure")


def panels(figure: Figure, rows: int, columns: int, zoom: float = 1) -> list[list[Axes]]:
    figure.set_size_inches(zoom * PANEL_INCHES[0] * columns, zoom * PANEL_INCHES[1] * rows + 0.6)
    grid = [list(row) for row in figure.subplots(rows, columns, squeeze=False)]
    for axes in figure.axes:
        axes.set_axis_off()
    return grid


def show(axes: Axes, photo: Photo, title: str = "") -> None:
    """Draws a photo. The axes count its own pixels from its corner, however it is shrunk."""
    height, width = photo.shape[:2]
    axes.imshow(shrink(photo, MAX_AREA), extent=(0, width, height, 0))
    axes.set_autoscale_on(False)
    axes.set_title(title)


def short(name: str, length: int = 20) -> str:
    """A name that fits over a panel, and that is valid text."""
    name = name.encode(errors="replace").decode()
    return name if len(name) <= length else f"…{name[1 - length :]}"
