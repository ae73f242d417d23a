"""The tables that sum up the runs of Table 2, with an interval for each gain."""

import statistics
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from benchmarks import results
from benchmarks.results import Record
from sldnet.ablation import VARIANTS

PHOTOS = results.RESULTS / "ablation_photos"
# Both are means over photos, since Fashionista's all have one size. Mean IoU is not.
RESAMPLED = ("accuracy", "foreground_iou")
DRAWS = 10_000
CONTROL, SEARCHES = "both-random", ("both", "both-masks")
# The paper's gains in accuracy and IoU, for PSPNet on CFPD without the CRF.
PAPER = {"interaction": (0.32, 0.17), "deformable": (0.59, 0.69), "both": (0.51, 1.08)}


def photo_interval(gains: NDArray[np.float64]) -> tuple[float, float]:
    """Where 95% of the means lie, when the photos are drawn again with replacement."""
    means = np.random.default_rng(0).choice(gains, (DRAWS, len(gains))).mean(1)
    low, high = np.percentile(means, [2.5, 97.5])
    return low, high


def seed_interval(groups: dict[str, list[float]], name: str) -> tuple[float, float, float]:
    """A variant's gain over the baseline, and Student's 95% interval from all variants' spread."""
    freedom = sum(len(values) - 1 for values in groups.values())
    variance = (
        sum(len(values) * statistics.pvariance(values) for values in groups.values()) / freedom
    )
    runs, baselines = groups[name], groups["baseline"]
    gain = statistics.fmean(runs) - statistics.fmean(baselines)
    reach = stats.t.ppf(0.975, freedom) * (variance / len(runs) + variance / len(baselines)) ** 0.5
    return gain, gain - reach, gain + reach


def summary(rows: Sequence[Record], prefix: str) -> Iterator[dict[str, object]]:
    for name in VARIANTS:
        if not (runs := _runs(rows, name)):
            continue
        line: dict[str, object] = {"variant": name, "seeds": len(runs)}
        # Times compare only on one kind of CPU: the first run's.
        minutes = [float(run["minutes"]) for run in runs if run["cpu"] == rows[0]["cpu"]]
        line["minutes"] = f"{statistics.fmean(minutes):.1f}" if minutes else ""
        for score in ("accuracy", "mean_iou", "foreground_iou"):
            values = [float(run[prefix + score]) for run in runs]
            spread = f" ± {(max(values) - min(values)) / 2:.2f}" if len(values) > 1 else ""
            line[score] = f"{statistics.fmean(values):.2f}{spread}"
        yield line | _gains(runs, _runs(rows, "baseline"), prefix)


def search_summary(rows: Sequence[Record]) -> Iterator[dict[str, object]]:
    for name in SEARCHES:
        for crf, prefix in (("no", ""), ("yes", "crf_")):
            gains = _gains(_runs(rows, name), _runs(rows, CONTROL), prefix)
            yield {"variant": name, "crf": crf, **gains}


def paper_summary(rows: Sequence[Record]) -> Iterator[dict[str, object]]:
    for column, score in enumerate(RESAMPLED):
        groups = {name: [float(run[score]) for run in _runs(rows, name)] for name in VARIANTS}
        for name, gains in PAPER.items():
            ours = _cell(*seed_interval(groups, name))
            yield {"gain in": score, "variant": name, "the paper": gains[column], "ours": ours}


def _runs(rows: Sequence[Record], variant: str) -> list[Record]:
    return [row for row in rows if row["variant"] == variant]


def _gains(runs: Sequence[Record], baselines: Sequence[Record], prefix: str) -> dict[str, str]:
    return {f"gain in {score}": _gain(runs, baselines, prefix + score) for score in RESAMPLED}


def _gain(runs: Sequence[Record], baselines: Sequence[Record], column: str) -> str:
    """Photo by photo, over the seeds that both have."""
    pairs = [(a, b) for a in runs for b in baselines if a["seed"] == b["seed"] and a is not b]
    if not pairs:
        return ""
    gains = np.mean([_by_photo(a, column) - _by_photo(b, column) for a, b in pairs], axis=0)
    return _cell(gains.mean(), *photo_interval(gains))


def _cell(gain: float, low: float, high: float) -> str:
    # A cell that began with an ASCII sign would be quoted, lest it pass for a formula.
    return f"{gain:z.2f} ({low:z.2f} to {high:z.2f})".replace("-", "−")


def _by_photo(run: Record, column: str) -> NDArray[np.float64]:
    return np.array([float(row[column]) for row in results.read(PHOTOS / f"{run['case']}.csv")])
