"""The HTML report, as Chromium shows it."""

import json
import os
import shutil
from pathlib import Path

import pytest
from colour_model import outfit, write_model
from selenium import webdriver
from small_datasets import refusal, save, sldnet
from tiny_runs import tiny_project

from sldnet.retrieve.pairs_lmdb import read_records

project = pytest.fixture(tiny_project, name="project")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def show(browser, path):
    """Opens a page. Its policy forbids loading anything, and a try would be in the log."""
    browser.get(Path(path).resolve().as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth > 0)")


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


def test_a_run_s_report_shows_what_test_net_measures(project, browser):
    command = ("train", "--solver", "solver.prototxt", "--iterations", 12)
    assert sldnet(*command) == 0
    Path("pairs.lmdb").rename("run/pairs.lmdb")
    Path("pairs.lmdb").symlink_to("run/pairs.lmdb")
    assert sldnet(*command, "--report", "trained.html") == 0
    scoring = ("test", "--weights", "run/model.caffemodel", "--split", "val", "--json", "s.json")
    assert sldnet(*scoring, "--report", "tested.html") == 0
    scores = json.loads(Path("s.json").read_text())
    alphas = [record.alpha for record in read_records(Path("pairs.lmdb"))]
    for page in ("trained.html", "tested.html"):
        show(browser, page)
        headline = [f"{scores[name]:.2f}" for name in ("accuracy", "mean_iou", "foreground_iou")]
        assert texts(browser, "#scores dd")[:3] == headline
        present = [row["label"] for row in scores["by_label"] if row["pixels"]]
        assert texts(browser, "#labels tbody th") == present
        assert len(texts(browser, "#curves img")) == 2
        pairs = texts(browser, "#pairs article")
        assert f"{max(alphas):.2f}" in pairs[0] and f"{min(alphas):.2f}" in pairs[-1]


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """The command that scores a good photo, and one whose dress is labelled as a hat."""
    monkeypatch.chdir(tmp_path)
    photo, mask = outfit()
    for stem, truth in ((GOOD, mask), (BAD, mask + (mask == 1))):
        save(Path("shop/images", f"{stem}.png"), photo if stem == GOOD else photo + 1)
        save(Path("shop/masks", f"{stem}.png"), truth)
    Path("shop/labels.txt").write_text("\n".join(LABELS))
    Path("shop/test.txt").write_text(f"{GOOD}\n{BAD}")
    return "test", "--weights", write_model(Path("<i>model"), LABELS), "--dataset", "shop"


LABELS = ["background", "<script>document.title = 1</script>", 'a" hidden="', "&amp; {{ 7 }} 裙"]
GOOD, BAD = "<img src=x>", "b'\"><u>"


def test_names_stay_text_and_mistakes_show_in_their_places(shop, browser):
    assert sldnet(*shop, "--report", "report.html") == 0
    show(browser, "report.html")
    assert texts(browser, "script, i, u, [hidden]") == []
    for place in ("#labels tbody th", "#confusion thead th", "#confusion tbody th"):
        assert texts(browser, place) == LABELS
    assert texts(browser, "#best b") + texts(browser, "#worst b") == [GOOD, BAD]
    # Of the pixels labelled as hats, 1280 are the dress and 2 x 192 are hats.
    hats = [int(text or 0) for text in texts(browser, "#confusion tbody tr:nth-child(3) td")]
    assert hats == pytest.approx([0, 77, 23, 0], abs=4)


def test_a_report_replaces_only_a_report(shop, capsys):
    for _ in range(2):
        assert sldnet(*shop, "--report", "report.html") == 0
    Path("mine.html").write_text("<!doctype html>mine")
    for command in (shop, ("train", "shop", "--out", "run")):
        assert "did not write it" in refusal(capsys, *command, "--report", "mine.html")
    assert Path("mine.html").read_text() == "<!doctype html>mine"
    assert not Path("run").exists()
