import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from colour_model import COLOURS, LABELS, agreement, outfit, write_model
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from scipy.special import softmax
from small_datasets import contents, exif, save, sldnet

from sldnet import Segmenter, SldnetError
from sldnet.images import palette, read_note
from sldnet.segment.cutout import cut_out
from sldnet.segment.plan import file_names
from sldnet.segment.result import main_colour

PHOTO, MASK = outfit(2)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "colours.caffemodel")


@pytest.fixture(scope="module")
def segmenter(weights):
    return Segmenter(weights)


@pytest.fixture
def segment(weights, tmp_path, monkeypatch, capsys):
    """Runs the command in a fresh folder. Gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = sldnet("segment", "--weights", weights, "--out", "out", *words)
        return status, "".join(capsys.readouterr())

    return run


def names_in(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def test_a_path_an_image_and_an_array_give_one_upright_mask(segmenter, tmp_path):
    path = save(tmp_path / "turned.png", np.rot90(PHOTO), exif=exif(6))
    result = segmenter(PHOTO)
    assert result.labels == LABELS and agreement(result.mask, MASK) > 0.99
    for photo in (path, str(path), Image.open(path), np.asfortranarray(PHOTO)):
        np.testing.assert_array_equal(segmenter(photo).mask, result.mask)


@pytest.mark.parametrize("crf", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (33, 71)])
def test_any_shape(weights, shape, crf):
    result = Segmenter(weights, crf=crf)(np.broadcast_to(COLOURS[1], (*shape, 3)))
    assert result.mask.shape == shape and (result.mask == 1).all()
    assert result.garments[0].box == (0, 0, *shape[::-1])
    assert (np.array(result.cutout("dress")) == [*COLOURS[1], 255]).all()
    assert result.overlay().width > shape[1]


@pytest.mark.parametrize("array", [PHOTO / 255, PHOTO.transpose(2, 0, 1), PHOTO[:0], PHOTO[None]])
def test_an_array_of_another_kind_is_refused(segmenter, array):
    with pytest.raises(SldnetError, match="photo"):
        segmenter(array)


def test_other_mistakes_raise_our_error_too(segmenter, weights, tmp_path):
    path = save(tmp_path / "cut.jpg", PHOTO)
    path.write_bytes(path.read_bytes()[:900])
    for photo, cause in [(Image.open(path), "cut.jpg: damaged"), (b"", "bytes"), ([path], "list")]:
        with pytest.raises(SldnetError, match=cause):
            segmenter(photo)
    for options in ({"only": [1]}, {"gpu": 999}):
        with pytest.raises(SldnetError):
            Segmenter(weights, **options)


def test_garments_are_described(segmenter):
    result = segmenter(PHOTO)
    dress, shirt, hat = result.garments
    assert [dress.label, hat.label, shirt.label] == LABELS[1:]
    assert (dress.area, dress.colour) == ((result.mask == 1).sum(), "#c81e28")
    assert dress.box == (32, 96, 64, 80)
    coarse = Image.fromarray(softmax(result.scores, 0)[1])
    probability = np.array(coarse.resize(MASK.shape[::-1], Image.Resampling.BILINEAR))
    assert dress.confidence == pytest.approx(probability[result.mask == 1].mean(), abs=0.01)


def test_the_main_colour_of_stripes_is_not_their_mean():
    assert main_colour(np.array([(255, 0, 0)] * 6 + [(255, 255, 255)] * 4, np.uint8)) == "#ff0000"


def test_a_cutout_follows_the_photos_edge_and_hides_the_rest():
    distance = np.hypot(*np.ogrid[-60:60, -60:60])
    photo = COLOURS[(distance < 30).astype(int)]
    pixels = np.array(cut_out(photo, (distance < 32).astype(np.uint8)))
    opaque = pixels[..., 3] > 127
    assert opaque.sum() == (distance < 30).sum() and (pixels[opaque, :3] == COLOURS[1]).all()
    assert not pixels[0, 0].any()


def test_the_legend_shows_each_garments_colour_beside_the_photo(segmenter):
    legend = np.array(segmenter(PHOTO).overlay())[:, PHOTO.shape[1] :]
    assert [(legend == palette()[i]).all(2).any() for i in range(1, 5)] == [True] * 3 + [False]


def test_only_picks_labels_even_with_commas(weights, segmenter):
    everything = segmenter(PHOTO).mask
    for only in ("shirt, blouse,dress", ["dress", "shirt, blouse"]):
        mask = Segmenter(weights, only=only)(PHOTO).mask
        np.testing.assert_array_equal(mask, np.where(everything == 2, 0, everything))
    with pytest.raises(SldnetError, match="no label 'drss'; choose from 'dress', 'hat/headband'"):
        Segmenter(weights, only="drss")


def test_the_library_prints_nothing(weights, monkeypatch):
    monkeypatch.delenv("GLOG_minloglevel")
    program = "import sys, sldnet; sldnet.Segmenter(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", program, weights], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_a_pickle_needs_no_file(weights, tmp_path):
    original = Segmenter(shutil.copy(weights, tmp_path / "copy"), only="dress")
    pickled = pickle.dumps(original)
    (tmp_path / "copy").unlink()
    np.testing.assert_array_equal(pickle.loads(pickled)(PHOTO).mask, original(PHOTO).mask)


def test_threads_get_their_own_answers(segmenter):
    photos = [outfit(1 + n % 3, n)[0][: 40 + 5 * n] for n in range(24)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(segmenter, photos))
    for photo, result in zip(photos, results, strict=True):
        np.testing.assert_array_equal(result.mask, segmenter(photo).mask)


def test_a_folder_with_every_result(segment):
    for name in ("in/春/ドレス.HEIC", "in/.hidden.jpg"):
        save(Path(name), PHOTO)
    Path("in/notes.txt").write_text("not a photo")
    assert segment("in", "--overlay", "--cutouts", "--json", "--crf")[0] == 0
    assert names_in("out") == [
        "labels.txt",
        *(f"春/ドレス.cutouts/{name}.png" for name in ("dress", "hat_headband", "shirt_blouse")),
        *(f"春/ドレス.{suffix}" for suffix in ("json", "overlay.jpg", "png")),
    ]
    assert Path("out/labels.txt").read_text().splitlines() == LABELS
    assert agreement(Image.open("out/春/ドレス.png"), MASK) > 0.98
    dress = json.loads(Path("out/春/ドレス.json").read_text())["garments"][0]
    assert list(dress) == ["label", "confidence", "area", "box", "colour"]
    assert list(Image.open("out/春/ドレス.cutouts/dress.png").size) == dress["box"][2:]


def test_a_bad_file_is_told_and_the_next_run_does_only_what_is_left(segment):
    for name in "abc":
        save(Path(f"in/{name}.jpg"), PHOTO)
    Path("in/b.jpg").write_bytes(Path("in/b.jpg").read_bytes()[:900])
    status, printed = segment("in", "gone.jpg")
    assert status == 1 and "2 photos segmented, 2 failed" in printed
    assert "b.jpg: damaged" in printed and "gone.jpg: no such file" in printed
    save(Path("in/b.jpg"), PHOTO)
    assert segment("in") == (0, "out: 1 photo segmented, 2 done before\n")
    save(Path("in/a.jpg"), PHOTO[::-1])
    assert segment("in") == (0, "out: 1 photo segmented, 2 done before\n")
    assert agreement(Image.open("out/a.png"), MASK[::-1]) > 0.98
    shutil.move("in", "moved")
    assert segment("moved") == (0, "out: 0 photos segmented, 3 done before\n")
    save(Path("moved/a.jpg"), PHOTO)
    assert segment("moved") == (0, "out: 1 photo segmented, 2 done before\n")


def test_the_json_follows_a_moved_photo(segment):
    save(Path("a.jpg"), PHOTO)
    segment("a.jpg", "--json")
    before = json.loads(Path("out/a.json").read_text()), np.array(Image.open("out/a.png"))
    Path("a.jpg").rename("a.jpeg")
    assert "1 done before" in segment("a.jpeg", "--json")[1]
    assert json.loads(Path("out/a.json").read_text()) == before[0] | {"photo": "a.jpeg"}
    np.testing.assert_array_equal(Image.open("out/a.png"), before[1])


def test_extras_that_were_not_asked_for_stay_and_are_told(segment):
    save(Path("a.jpg"), PHOTO)
    segment("a.jpg", "--json", "--overlay", "--cutouts")
    before = contents(Path("out"))
    assert "earlier results lie beside 1 new mask" in segment("a.jpg", "--only", "dress")[1]
    assert [p for p, data in contents(Path("out")).items() if data != before[p]] == [Path("a.png")]
    assert segment("out/a.cutouts/dress.png") == (0, "out: 1 photo segmented\n")


def test_a_photo_is_still_known_after_its_copy_was_seen(segment):
    save(Path("in/a.jpg"), PHOTO)
    shutil.copytree("in", "copy")
    assert segment("in")[0] == segment("copy")[0] == 0
    save(Path("in/a.jpg"), PHOTO[::-1])
    assert segment("in") == (0, "out: 1 photo segmented\n")


def save_with_comment(image, path, comment):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("comment", comment)
    image.save(path, pnginfo=chunks)


@pytest.mark.parametrize("name", ["out/a.png", "out/a.cutouts/dress.png"])
def test_a_result_that_the_user_corrected_is_kept(segment, name):
    save(Path("a.jpg"), PHOTO)
    segment("a.jpg", "--cutouts")
    image = Image.open(name)
    save_with_comment(
        image.transform(image.size, 0, (1, 0, 3, 0, 1, 0)), name, image.info["comment"]
    )
    corrected = Path(name).read_bytes()
    Path("a.jpg").rename("a.jpeg")
    assert "1 done before" in segment("a.jpeg", "--cutouts")[1]
    status, printed = segment("a.jpeg", "--cutouts", "--crf")
    assert status == 1 and f"{name}: was edited" in printed
    assert Path(name).read_bytes() == corrected


def test_a_mask_whose_note_has_no_digest_of_its_pixels_is_still_ours(segment):
    save(Path("a.jpg"), PHOTO)
    segment("a.jpg")
    mask = Path("out/a.png")
    save_with_comment(Image.open(mask).copy(), mask, f"sldnet: {read_note(mask)}")
    assert "1 done before" in segment("a.jpg")[1]
    assert segment("a.jpg", "--crf") == (0, "out: 1 photo segmented\n")


def test_other_settings_redo_the_work(segment):
    save(Path("a.jpg"), PHOTO)
    assert segment("a.jpg", "--cutouts")[0] == 0
    assert segment("a.jpg", "--cutouts", "--only", "dress") == (0, "out: 1 photo segmented\n")
    assert names_in("out") == ["a.cutouts/dress.png", "a.png", "labels.txt"]


def test_two_photos_never_share_a_mask(segment):
    shifts = {"x/a.png": 0, "x/a.bmp": 4, "y/a.png": 8, "x/a.bmp.tif": 12}
    for name, shift in shifts.items():
        save(Path(name), outfit(1, shift)[0])
    assert segment("x", "y", "x/a.png")[0] == 0
    masks = ["a.png.png", "a.bmp-2.png", "a.png-2.png", "a.bmp.png"]
    assert names_in("out") == sorted([*masks, "labels.txt"])
    for name, shift in zip(masks, shifts.values(), strict=True):
        assert agreement(Image.open(f"out/{name}"), outfit(1, shift)[1]) > 0.99
    save(Path("z/a.bmp.jpg"), PHOTO)
    status, printed = segment("z")
    assert status == 1 and "is another photo's mask" in printed


def test_results_among_the_photos_replace_none_and_are_not_segmented(segment):
    before = save(Path("out/a.png"), PHOTO).read_bytes()
    save(Path("out/b.jpg"), PHOTO)
    assert segment("out", "--overlay", "--cutouts")[0] == 0
    written = names_in("out")
    assert "2 done before" in segment("out", "--overlay", "--cutouts")[1]
    assert names_in("out") == written and "a.png.png" in written
    assert Path("out/a.png").read_bytes() == before
    assert "2 done before" in segment(*Path("out").glob("*.*g"), "--overlay", "--cutouts")[1]
    assert names_in("out") == written
    assert segment("out", "--out", "other") == (0, "other: 2 photos segmented\n")


@pytest.mark.parametrize("name", ["a.png", "a.json", "a.overlay.jpg", "labels.txt"])
@pytest.mark.parametrize("text", ["mine", '{"garments": ["mine"], "sku": 5}'])
def test_a_file_of_the_users_is_not_overwritten(segment, name, text):
    save(Path("a.jpg"), PHOTO)
    Path("out").mkdir()
    Path("out", name).write_text(text)
    status, printed = segment("a.jpg", "--json", "--overlay")
    assert status == 1 and name in printed and Path("out", name).read_text() == text


@settings(max_examples=100)
@given(st.lists(st.text("aA./\\ -1帽", min_size=1, max_size=4), unique=True))
def test_labels_become_safe_and_distinct_file_names(labels):
    names = file_names(labels).values()
    assert len({name.casefold() for name in names}) == len(labels)
    assert all(name == Path(name).name and name[0] not in ".-" for name in names)
