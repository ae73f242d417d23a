"""A run's loss and validation scores, as charts."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np

from sldnet.report.pictures import data_url
from sldnet.train.history import History, Row

LOSS_POINTS = 100
SCORES = {"accuracy": "accuracy", "mean_iou": "mean IoU", "foreground_iou": "foreground IoU"}


def draw_curves(history: History) -> list[tuple[str, str]]:
    """Each chart's caption and its picture's URL."""
    charts = []
    if history.steps:
        window = math.ceil(len(history.steps) / LOSS_POINTS)
        groups = [history.steps[i : i + window] for i in range(0, len(history.steps), window)]
        means = [
            {
                "iteration": steps[-1]["iteration"],
                "loss": np.mean([s["loss"] for s in steps]).item(),
            }
            for steps in groups
        ]
        caption = "Training loss" + f", each point the mean of {window} steps" * (window > 1)
        charts.append((caption, _chart(means, {"loss": "loss"}, marker="")))
    if scored := [row for row in history.validations if SCORES.keys() & row.keys()]:
        caption = f"Validation. The model of iteration {history.best['iteration']} was kept"
        charts.append((caption, _chart(scored, SCORES, marker="o")))
    return charts


def _chart(rows: Sequence[Row], columns: Mapping[str, str], marker: str) -> str:
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure(figsize=(5.4, 3.2), layout="constrained")
    axes = figure.subplots()
    iterations = [row["iteration"] for row in rows]
    for column, name in columns.items():
        values = [row.get(column, math.nan) for row in rows]
        axes.plot(iterations, values, marker=marker, markersize=4, label=name)
    axes.set(xlabel="iteration", xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return data_url("image/svg+xml", content.getvalue())
