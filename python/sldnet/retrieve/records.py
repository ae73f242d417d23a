"""How a photo and its mask are stored in a record of the pairs LMDB."""

import io

from PIL import ExifTags, Image

from sldnet.dataset import Sample
from sldnet.images import Mask, Photo, open_image, shrink

MAX_AREA = 1280 * 960  # Larger photos are shrunk, which bounds a record and the time to decode it.


def encode(sample: Sample) -> tuple[bytes, bytes]:
    """The upright photo and the mask. Only shrinking a photo changes its pixels."""
    photo, mask = sample.load()
    if mask.size > MAX_AREA:
        photo, mask = shrink(photo, MAX_AREA), shrink(mask, MAX_AREA, is_mask=True)
        photo_bytes = _saved(photo, "JPEG", quality=95, subsampling=0)
    elif _is_clean_jpeg(sample):
        photo_bytes = sample.photo_path.read_bytes()
    else:
        photo_bytes = _saved(photo, "PNG", compress_level=1)
    return photo_bytes, _saved(mask, "PNG")


def _is_clean_jpeg(sample: Sample) -> bool:
    with open_image(sample.photo_path) as image:
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        # Phones append depth maps and whole videos.
        is_lean = sample.photo_path.stat().st_size < 3 * MAX_AREA
        return image.format == "JPEG" and image.mode == "RGB" and is_upright and is_lean


def _saved(pixels: Photo | Mask, file_format: str, **options: int) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, file_format, **options)
    return content.getvalue()
