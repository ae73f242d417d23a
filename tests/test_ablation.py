"""`sldnet ablate` and `sldnet demo`: whole chains of the other commands."""

import csv
import json
from pathlib import Path

import pytest
from small_datasets import refusal, sldnet
from tiny_runs import SMALL, tiny_project

from sldnet import ablation
from sldnet.commands import demo
from sldnet.pretrained import store
from sldnet.retrieve.pairs_lmdb import read_header
from sldnet.retrieve.search import Search

project = pytest.fixture(tiny_project, name="project")

COMMAND = ("ablate", "drawn", "--out", "table", *SMALL, "--iterations", 1, "--split", "val")


def test_rows_match_test_net_and_a_second_call_only_adds_what_is_new(project, capsys, monkeypatch):
    assert sldnet(*COMMAND, "--seeds", 3, "--variants", "baseline") == 0
    capsys.readouterr()
    assert sldnet(*COMMAND, "--seeds", 3, "--variants", "both-masks") == 0
    assert capsys.readouterr().out.count("Training") == 1

    baseline, both = csv.DictReader(Path("table/ablation.csv").read_text().splitlines())
    assert (baseline["variant"], baseline["seed"], baseline["mean_offset"]) == ("baseline", "3", "")
    assert float(both["median_alpha"]) > float(baseline["median_alpha"]) == 0
    assert read_header(Path("table/both-masks-seed3/pairs.lmdb")).descriptor_name == "masks"
    model = "table/both-masks-seed3/model.caffemodel"
    for prefix, options in (("", ()), ("crf_", ("--crf",))):
        assert (
            sldnet("test", "--weights", model, "--split", "val", "--json", "s.json", *options) == 0
        )
        accuracy = json.loads(Path("s.json").read_text())["accuracy"]
        assert float(both[f"{prefix}accuracy"]) == round(accuracy, 3)
    assert "| both-masks + CRF |" in Path("table/ablation.md").read_text()
    assert not list(Path("table").rglob("*.solverstate"))

    before = Path("table/ablation.csv").read_text()
    assert "iterations was 1" in refusal(capsys, *COMMAND, "--seeds", 4, "--iterations", 2)
    assert Path("table/ablation.csv").read_text() == before

    monkeypatch.delattr(ablation, "evaluate")
    assert sldnet(*COMMAND, "--seeds", 3, "--variants", "baseline", "both-masks") == 0

    Path("table/ablation.csv").write_text(before, encoding="utf-8-sig", newline="\r\n")
    Path(model).unlink()
    assert "is gone, but" in refusal(capsys, *COMMAND, "--seeds", 3, "--variants", "baseline")
    assert Path("table/ablation.csv").read_text(encoding="utf-8-sig") == before


def test_the_table_gives_means_and_half_ranges():
    def row(seed, accuracy):
        scores = {"accuracy": accuracy, "mean_iou": 20, "foreground_iou": None}
        crf = {f"crf_{name}": value and value + 1 for name, value in scores.items()}
        return {"variant": "both", "seed": seed, "minutes": 2, "split": "val"} | scores | crf

    assert list(ablation.table([row(0, 80), row(1, 83)]))[2:] == [
        "| both | 81.50 ± 1.50 | 20.00 ± 0.00 |  | 2.00 ± 0.00 | 2 |",
        "| both + CRF | 82.50 ± 1.50 | 21.00 ± 0.00 |  | 2.00 ± 0.00 | 2 |",
        "",
        "Scored on the val split.",
    ]


def test_the_controls_change_only_the_choice_of_exemplar():
    search = Search(joints=Path("poses.json"))
    chosen = {name: variant.search(search) for name, variant in ablation.VARIANTS.items()}
    assert chosen["both"] == search
    assert chosen["both-random"] == Search("random", joints=Path("poses.json"))
    assert chosen["both-masks"] == Search("masks")


def test_refusals_come_before_any_training(project, capsys):
    assert "choose from baseline" in refusal(capsys, *COMMAND, "--variants", "all")
    Path("table").mkdir()
    Path("table/ablation.csv").write_text("my,notes\n")
    assert "did not write it" in refusal(capsys, *COMMAND)
    assert [path.name for path in Path("table").iterdir()] == ["ablation.csv"]


def test_the_demo_ends_with_scores_and_a_report_and_needs_no_download(project, capsys, monkeypatch):
    Path("data/pretrained").unlink()
    monkeypatch.setattr(store, "download", lambda name: pytest.fail(f"downloads {name}"))
    monkeypatch.setattr(demo, "SIZE", (48, 32))
    monkeypatch.setattr(demo, "PHOTOS", 10)
    assert sldnet("demo", "--iterations", 1) == 0
    assert "all background would get" in capsys.readouterr().out
    assert "Retrieved pairs" in Path("runs/demo/report.html").read_text()
