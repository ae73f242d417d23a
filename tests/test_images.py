import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from small_datasets import exif, random_mask, random_photo, save

from sldnet.errors import SldnetError
from sldnet.images import IGNORE, overlay, palette, read_photo, write_mask

RAMP = np.dstack(np.broadcast_arrays(*np.ogrid[40:232:3, 60:204:3], 90)).astype(np.uint8)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_agrees_with_opencv(tmp_path, orientation):
    path = save(tmp_path / "a.jpg", RAMP, exif=exif(orientation))
    np.testing.assert_allclose(read_photo(path), cv2.imread(str(path))[..., ::-1], atol=2)


@pytest.mark.parametrize("name", ["a.heic", "a.webp", "a.tif", "a.bmp", "写真.JPG", "cmyk.jpg"])
def test_formats_of_phones_and_shops(tmp_path, name):
    image = Image.fromarray(RAMP).convert("CMYK" if name == "cmyk.jpg" else "RGB")
    assert np.abs(read_photo(save(tmp_path / name, image)) - RAMP.astype(int)).mean() < 3


@pytest.mark.parametrize("suffix", [".heic", ".tif", ".webp", ".png"])
def test_other_formats_are_turned_once(tmp_path, suffix):
    photo = read_photo(save(tmp_path / f"a{suffix}", RAMP, exif=exif(6)))
    assert np.abs(photo - np.rot90(RAMP, -1).astype(int)).mean() < 3


@pytest.mark.parametrize("grey", [True, False])
def test_sixteen_bits_are_scaled_rather_than_clipped(tmp_path, grey):
    expected = RAMP[..., [0, 0, 0]] if grey else RAMP
    wide = expected.astype(np.uint16) * 257
    cv2.imwrite(str(tmp_path / "a.png"), wide[..., 0] if grey else wide[..., ::-1])
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png"), expected)


def test_transparency_lies_on_white(tmp_path):
    pixels = np.array([[[9, 9, 9, 0], [9, 9, 9, 255], [0, 0, 0, 128]]], np.uint8)
    assert read_photo(save(tmp_path / "a.png", pixels))[0, :, 0].tolist() == [255, 9, 127]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".heic"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_a_photo_cut_short_is_refused_by_name(tmp_path, suffix, share):
    path = save(tmp_path / f"short{suffix}", random_photo(0, (64, 64)))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(SldnetError, match=f"short{suffix}: .*damaged"):
        read_photo(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 60_000])
def test_a_huge_photo_is_refused_from_its_header(tmp_path, side):
    content = bytearray(save(tmp_path / "a.png", RAMP).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(SldnetError, match=r"a\.png: .*over the limit of 150 megapixels"):
        read_photo(tmp_path / "a.png")


def test_a_written_mask_holds_indices_and_shows_colours(tmp_path):
    mask = random_mask(0)
    mask[0, 0] = IGNORE
    write_mask(tmp_path / "a.png", mask)
    with Image.open(tmp_path / "a.png") as image:
        np.testing.assert_array_equal(image, mask)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png"), palette()[mask])
    assert len(np.unique(palette(), axis=0)) == 256


def test_overlay_tints_only_the_garments():
    photo, mask = random_photo(0), random_mask(0)
    expected = np.where(mask[..., None] > 0, 0.4 * photo + 0.6 * palette()[mask], photo)
    np.testing.assert_allclose(overlay(photo, mask), expected, atol=1)


@pytest.mark.parametrize("white", [1, 255])
def test_a_float_photo_may_run_to_one_or_to_255(tmp_path, white):
    path = save(tmp_path / "a.tif", np.float32([[0, 0.2, 1]]) * white)
    assert read_photo(path)[0, :, 0].tolist() == [0, 51, 255]
