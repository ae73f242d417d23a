"""The overlay that people look at."""

import functools
import importlib.util
import math
from collections.abc import Mapping
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from sldnet.images import Mask, Photo, overlay, palette, shrink

PREVIEW_AREA = 2_000_000
PREVIEW_SIDE = 8000


def overlay_with_legend(photo: Photo, mask: Mask, names: Mapping[int, str]) -> Image.Image:
    """The legend stands to the right, where it hides nothing."""
    tinted = overlay(shrink(photo, PREVIEW_AREA), shrink(mask, PREVIEW_AREA, is_mask=True))
    picture = Image.fromarray(tinted)
    picture.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    if not names:
        return picture
    size = max(12, min(picture.height // 36, picture.width // 16))
    font, line = _font(size), round(1.6 * size)
    rows = max(10, (picture.height - size) // line)
    column = math.ceil(max(font.getlength(name) for name in names.values())) + line + size
    width = picture.width + size + column * math.ceil(len(names) / rows)
    height = max(picture.height, size + line * min(rows, len(names)))
    sheet = Image.new("RGB", (width, height), "white")
    sheet.paste(picture)
    draw = ImageDraw.Draw(sheet)
    for place, (index, name) in enumerate(names.items()):
        left, top = picture.width + size + column * (place // rows), size + line * (place % rows)
        draw.rectangle((left, top, left + size, top + size), fill=tuple(palette()[index].tolist()))
        draw.text((left + line, top + size / 2), name, "black", font, anchor="lm")
    return sheet


@functools.lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu Sans, which has far more scripts than Pillow's own font."""
    package = importlib.util.find_spec("matplotlib")  # Importing it would double the start-up.
    assert package and package.origin
    path = Path(package.origin).with_name("mpl-data") / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(path, size)
