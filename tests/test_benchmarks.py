import csv

import numpy as np
import pytest
from benchmarks import ablation, ablation_tables, results
from benchmarks.harness import OURS, Case, Contender, Disagreement, compete, difference
from benchmarks.tasks import LayerTask
from scipy import stats


def test_contenders_that_agree_are_timed_and_others_are_refused():
    ours = Contender(OURS, "fp32", "ours.layer")
    peer = Contender("ONNX Runtime", "fp32", "onnx_runtime.layer")
    wrong = Contender("Plain", "fp32", "pytorch.layer", {"deformable": False})
    rows = compete(Case("tiny", LayerTask(4, (5, 7), backward=False), [ours, peer, wrong], 0.001))
    first, second = next(rows), next(rows)
    assert min(first["ms"], first["peak_mb"], second["ms"], second["peak_mb"]) > 0
    assert float(second["difference"]) < 1e-5
    with pytest.raises(Disagreement, match="Plain in fp32 differs from sldnet"):
        next(rows)


def test_masks_differ_by_their_share_of_pixels():
    assert difference(np.uint8([0, 1, 2, 9]), np.uint8([0, 1, 2, 3])) == 0.25


def test_the_interval_of_a_mean_is_two_standard_errors_each_way():
    gains = np.random.default_rng(1).normal(0.5, 3, 229)
    reach = 1.96 * gains.std() / 229**0.5
    assert ablation_tables.photo_interval(gains) == pytest.approx(
        gains.mean() + np.array([-reach, reach]), abs=0.02
    )


def test_the_interval_over_seeds_is_that_of_a_least_squares_fit():
    groups = {"baseline": [38.1, 37.2], "both": [37.3, 37.9, 37.0], "other": [40.0, 40.5]}
    scores = np.concatenate(list(groups.values()))
    design = np.column_stack([np.ones(7), [0, 0, 1, 1, 1, 0, 0], [0, 0, 0, 0, 0, 1, 1]])
    fit, [squares], *_ = np.linalg.lstsq(design, scores)
    error = (squares / 4 * np.linalg.inv(design.T @ design)[1, 1]) ** 0.5
    expected = (fit[1], *stats.t.interval(0.95, 4, fit[1], error))
    assert ablation_tables.seed_interval(groups, "both") == pytest.approx(expected)


def test_only_a_run_of_the_same_setting_joins_the_ablation():
    published = results.read(ablation.RUNS)
    row = published[-1]
    assert not ablation.is_new(row, published)
    assert ablation.is_new({**row, "seed": "99", "accuracy": "1"}, published)
    with pytest.raises(SystemExit, match="its iterations is 7,"):
        ablation.is_new({**row, "seed": "99", "iterations": "7"}, published)
    with pytest.raises(SystemExit, match="its accuracy is 1,"):
        ablation.is_new({**row, "accuracy": "1"}, published)


def test_the_ablation_averages_scores_over_all_cpus_but_minutes_over_one():
    def run(seed, cpu, minutes, score):
        scores = dict.fromkeys(("accuracy", "mean_iou", "foreground_iou"), score)
        return {"variant": "baseline", "seed": seed, "cpu": cpu, "minutes": minutes} | scores

    runs = [run(0, "fast", 5, 80), run(1, "slow", 20, 84), run(2, "fast", 6, 82)]
    [line] = ablation_tables.summary(runs, "")
    assert (line["seeds"], line["minutes"], line["accuracy"]) == (3, "5.5", "82.00 ± 2.00")


def test_a_search_is_set_against_the_random_exemplar_of_its_own_seed(tmp_path, monkeypatch):
    def run(variant, seed, gain):
        case = f"{variant}-seed{seed}"
        photos = [f"{x},{x},{x + gain},{x}" for x in (50 + 9 * seed + gain, 70 + gain)]
        header = "accuracy,foreground_iou,crf_accuracy,crf_foreground_iou"
        (tmp_path / f"{case}.csv").write_text("\n".join([header, *photos]))
        return {"variant": variant, "seed": seed, "case": case}

    monkeypatch.setattr(ablation_tables, "PHOTOS", tmp_path)
    runs = [run("baseline", 0, 7), run("both-random", 1, 0), run("both-random", 0, 0)]
    runs += [run("both", 0, 1), run("both", 1, 2), run("both", 2, 9), run("both-masks", 0, -1)]
    assert [line["gain in accuracy"] for line in ablation_tables.search_summary(runs)] == [
        "1.50 (1.50 to 1.50)",
        "3.00 (3.00 to 3.00)",
        "−1.00 (−1.00 to −1.00)",
        "−2.00 (−2.00 to −2.00)",
    ]


def test_tables_come_from_the_csv(tmp_path):
    def row(case, precision, contender, ms):
        return {"case": case, "precision": precision, "contender": contender, "ms": ms}

    results.save("step", [row("a", "fp32", OURS, 9), row("b", "fp32", OURS, 200)], tmp_path)
    again = [row("a", "fp32", OURS, 4), row("a", "bf16", OURS, 2), row("a", "fp32", "Peer", 6)]
    results.save("step", again, tmp_path)
    with (tmp_path / "step.csv").open() as file:
        assert all("torch" in record["versions"] for record in csv.DictReader(file))

    page = tmp_path / "speed.md"
    page.write_text("Before\n<!-- table: step -->\nstale\n<!-- end -->\nAfter\n")
    results.render(tmp_path, tmp_path)
    assert page.read_text().splitlines() == [
        "Before",
        "<!-- table: step -->",
        "| Case | Precision | sldnet | Peer |",
        "| --- | --- | --- | --- |",
        "| a | fp32 | **4.0** | 6.0 (1.50×) |",
        "| a | bf16 | **2.0** | 6.0 (3.00×, in fp32) |",
        "| b | fp32 | **200** |  |",
        "<!-- end -->",
        "After",
    ]
