"""Reading a dataset's masks, in whichever way they were saved."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from sldnet.errors import SldnetError
from sldnet.images import IGNORE, Mask, Photo, open_image

# The EXIF orientations that swap width and height, and how each turns the stored pixels.
QUARTER_TURNS = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
WIDENED = 257  # Image editors go from 8 bits to 16 by multiplying by this.


def read_mask(path: Path, label_count: int) -> Mask:
    """Label indices from a grey, palette, 16-bit or equal-channel RGB file."""
    with open_image(path) as image:
        values, is_indexed = _decode(image, path, label_count)
    if values.dtype != np.uint8 and not (values % WIDENED).any():
        values = values // WIDENED
    mask = as_mask(values, label_count, path)
    if label_count == 2 and not is_indexed and is_black_and_white(mask):
        return mask // IGNORE  # With one garment, white can only be that.
    return mask


def as_mask(values: NDArray[Any], label_count: int, name: object) -> Mask:
    """Checks that every value is a label's index or IGNORE."""
    wrong = (values >= label_count) & (values != IGNORE)
    if values.dtype != np.uint8:
        wrong |= (values < 0) | (values != np.floor(values))
    if wrong.any():
        found = np.unique(values[wrong])
        listed = ", ".join(f"{value:g}" for value in found[:5]) + (", ..." * (len(found) > 5))
        raise SldnetError(
            f"{name}: holds label {listed}, but there are only {label_count} labels "
            f"(0 to {label_count - 1}, and {IGNORE} for ignore); mend the mask or labels.txt"
        )
    return np.ascontiguousarray(values, np.uint8)


def fit_mask(mask: Mask, photo: Photo, orientation: int, name: object) -> Mask:
    """The mask for the upright photo. One that was drawn on the stored pixels is turned too."""
    if mask.shape == photo.shape[:2]:
        return mask
    if orientation in QUARTER_TURNS and mask.shape[::-1] == photo.shape[:2]:
        return np.array(Image.fromarray(mask).transpose(QUARTER_TURNS[orientation]))
    raise SldnetError(
        f"{name}: its size is {mask.shape[1]}x{mask.shape[0]}, "
        f"but its photo's is {photo.shape[1]}x{photo.shape[0]}"
    )


def values_in(mask: Mask) -> set[int]:
    return {value for value, count in enumerate(Image.fromarray(mask).histogram()) if count}


def is_black_and_white(mask: Mask) -> bool:
    return values_in(mask) == {0, IGNORE}


def refuse_lossy(image: Image.Image, path: Path) -> None:
    if image.format in ("JPEG", "MPO", "HEIF", "AVIF", "WEBP"):
        raise SldnetError(
            f"{path}: is a {image.format}, whose compression can change the labels; "
            "export the masks again as PNG"
        )


def _decode(image: Image.Image, path: Path, label_count: int) -> tuple[NDArray[Any], bool]:
    """The value of each pixel, and whether it is an index into a palette of colours."""
    refuse_lossy(image, path)
    if len(image.getbands()) > 1 and ";16" in str(getattr(image, "tile", "")):
        import cv2  # Pillow keeps only the high byte of 16-bit colour.

        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        colours = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        if colours is None:
            raise SldnetError(f"{path}: damaged or cut short")
        return _one_channel(colours, path), False
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "P":
        return _palette_values(image, label_count)
    if image.mode in ("1", "LA"):
        return np.array(image.convert("L")), False
    values = np.array(image)
    return _one_channel(values[..., :3], path) if values.ndim == 3 else values, False


def _palette_values(image: Image.Image, label_count: int) -> tuple[NDArray[Any], bool]:
    indices = np.array(image)
    colours = np.array(image.getpalette()).reshape(-1, 3)
    if (colours == colours[:, :1]).all():
        # PNG optimisers store a grey file as a short palette of the greys that it uses.
        greys = np.array(image.convert("L"))
        labels = values_in(greys) - {IGNORE}
        if max(labels, default=0) < label_count and (labels - {0} or label_count == 2):
            return greys, False
    return indices, True


def _one_channel(colours: NDArray[Any], path: Path) -> NDArray[Any]:
    if (colours != colours[..., :1]).any():
        raise SldnetError(
            f"{path}: is a colour picture, but a mask holds each pixel's label index; "
            "`prepare_dataset.py voc` converts colour masks, given a labelmap.txt"
        )
    return colours[..., 0]
