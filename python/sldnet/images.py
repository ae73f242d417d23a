"""Photos and masks: reading them as people save them, writing them, and colouring them."""

import functools
import hashlib
import io
import math
import os
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from sldnet.errors import SldnetError
from sldnet.files import atomic_file, not_ours

Photo = NDArray[np.uint8]  # Height x width x RGB.
Mask = NDArray[np.uint8]  # Height x width, a label's index in each pixel.
Colour = tuple[int, ...]

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
IGNORE = 255
MAX_LABELS = 255
MAX_PIXELS = 150_000_000
NOTE_PREFIX = "sldnet: "
SEAL_PREFIX = " #"  # After a note, before the digest that shows whether the pixels were edited.
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm"}
)

pillow_heif.register_heif_opener()
# Pillow starts to warn below our own limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Viewers too show a photo with damaged EXIF as it is stored.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def check_size(width: int, height: int, name: object) -> None:
    if width < 1 or height < 1:
        raise SldnetError(f"{name}: {width}x{height} is not the size of a photo")
    if width * height > MAX_PIXELS:
        raise SldnetError(
            f"{name}: {width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


@contextmanager
def open_image(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Opens a file, or its `content`, without decoding it. What goes wrong inside names it."""
    with decoding(path), Image.open(path if content is None else io.BytesIO(content)) as image:
        check_size(*image.size, path)
        yield image


@contextmanager
def decoding(path: Path | str) -> Iterator[None]:
    """Turns Pillow's errors into one that names the file."""
    try:
        yield
    except Image.DecompressionBombError:
        raise SldnetError(f"{path}: over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        raise SldnetError(f"{path}: empty, damaged or not an image") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise SldnetError(f"{path}: {cause}") from None


def read_photo(path: Path) -> Photo:
    """The photo as a viewer shows it."""
    return read_oriented_photo(path)[0]


def read_oriented_photo(path: Path, content: bytes | None = None) -> tuple[Photo, int]:
    """The upright photo, and the EXIF orientation that was applied to it (1 for none)."""
    with open_image(path, content) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image), orientation if orientation in range(1, 9) else 1


def to_rgb(image: Image.Image) -> Photo:
    """8-bit RGB from any mode. What is transparent lies on white, as on a shop's page."""
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey rather than scale it.
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.mode == "F" and (values := np.asarray(image)).max() <= 1:
        image = Image.fromarray(np.rint(255 * values.clip(0)).astype(np.uint8))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def shrink(pixels: NDArray[np.uint8], area: int, *, is_mask: bool = False) -> NDArray[np.uint8]:
    """A photo or a mask at about `area` pixels, in the same shape. A smaller one stays as it is."""
    height, width = pixels.shape[:2]
    zoom = math.sqrt(area / (height * width))
    if zoom >= 1:
        return pixels
    size = max(1, min(area, round(width * zoom))), max(1, min(area, round(height * zoom)))
    method = Image.Resampling.NEAREST if is_mask else Image.Resampling.BILINEAR
    return np.array(Image.fromarray(pixels).resize(size, method, reducing_gap=3))


def photo_digest(photo: Photo) -> bytes:
    """Equal for photos with the same pixels, however they were saved."""
    return hashlib.sha256(photo.data).digest() + repr(photo.shape).encode()


def write_png(path: Path, image: Image.Image, note: str | None = None) -> None:
    """Writes a PNG, whole or not at all. A `note` marks it as a result that we may replace."""
    chunks = PngImagePlugin.PngInfo()
    if note is not None:
        chunks.add_text("comment", NOTE_PREFIX + note + SEAL_PREFIX + _seal(image))
    with atomic_file(path) as temporary:
        # Several times as fast as zlib's usual search, for files that are little larger.
        image.save(temporary, "PNG", pnginfo=chunks, compress_type=zlib.Z_RLE)


def write_jpeg(path: Path, image: Image.Image, note: str) -> None:
    encoded = io.BytesIO()  # Given a file, Pillow would not notice its last write falling short.
    image.save(encoded, "JPEG", quality=90, subsampling=0, comment=NOTE_PREFIX + note)
    with atomic_file(path) as temporary:
        temporary.write_bytes(encoded.getbuffer())


def read_note(path: Path) -> str | None:
    """The note of a result that we wrote, or None for any other file."""
    comment = _comment(path).partition(SEAL_PREFIX)[0]
    return comment.removeprefix(NOTE_PREFIX) if comment.startswith(NOTE_PREFIX) else None


def is_edited(path: Path) -> bool:
    """Whether a PNG of ours has other pixels than we gave it. Editors keep the note."""
    if not (seal := _comment(path).partition(SEAL_PREFIX)[2]):
        return False
    with open_image(path) as image:
        return _seal(image) != seal


def check_replaceable_image(path: Path) -> None:
    if not path.exists():
        return
    if read_note(path) is None:
        raise not_ours(path)
    if is_edited(path):
        raise SldnetError(f"{path}: was edited since it was written; move it, or write elsewhere")


def _comment(path: Path) -> str:
    try:
        with open_image(path) as image:
            return os.fsdecode(image.info.get("comment", ""))
    except SldnetError:
        return ""


def _seal(image: Image.Image) -> str:
    return f"{zlib.crc32(image.tobytes()):08x}"


def mask_image(mask: Mask) -> Image.Image:
    image = Image.fromarray(mask)
    image.putpalette(palette().tobytes())
    return image


def write_mask(path: Path, mask: Mask, note: str | None = None) -> None:
    write_png(path, mask_image(mask), note)


@functools.cache
def palette() -> NDArray[np.uint8]:
    """256 x RGB: black for the background, white for IGNORE, and between them Glasbey's order.

    That is, each label takes the colour that is least like all the earlier ones.
    """
    cube = np.indices((8, 8, 8)).reshape(3, -1).T * 255 // 7
    candidates = cube[np.ptp(cube, axis=1) > 100]  # Greys would not show on a photo.

    def distance(colour: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.asarray((candidates - colour) ** 2 @ (2, 4, 1))  # Roughly as the eye weighs them.

    colours = [cube[0]]
    nearest = np.minimum(distance(cube[0]), distance(cube[-1]))
    while len(colours) < MAX_LABELS:
        colours.append(candidates[nearest.argmax()])
        nearest = np.minimum(nearest, distance(colours[-1]))
    table = np.array([*colours, cube[-1]], np.uint8)
    table.flags.writeable = False
    return table


def prominent_labels(mask: Mask, share: float = 0.002) -> list[int]:
    """Those that a legend should name: all with this share of the mask, but the background."""
    areas = Image.fromarray(mask).histogram()
    return [label for label, area in enumerate(areas) if label and area >= share * mask.size]


def overlay(photo: Photo, mask: Mask, opacity: float = 0.6) -> Photo:
    """The photo with each label's colour over it. The background stays as it is."""
    strength = np.where(mask == 0, np.uint8(0), np.uint8(round(255 * opacity)))
    colours = mask_image(mask).convert("RGB")
    return np.array(Image.composite(colours, Image.fromarray(photo), Image.fromarray(strength)))
