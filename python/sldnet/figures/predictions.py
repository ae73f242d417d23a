"""Figures 6 and 7: the best and the worst predictions, beside the truth."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sldnet.dataset import Dataset
from sldnet.evaluate import LabelMatch, evaluate, predict_mask
from sldnet.figures.canvas import panels, short, show
from sldnet.images import IGNORE, overlay, palette
from sldnet.predict import Predictor

LEGEND_SHARE = 0.002  # Of a mask. Labels with less stay out of the legend.
LEGEND_INCHES = 1.15  # For each column.


def draw_predictions(
    figure: Figure,
    predictors: Mapping[str, Predictor],
    dataset: Dataset,
    split: str,
    *,
    count: int,
    crf: bool = False,
) -> None:
    """The best photos on the left, the worst on the right, by the last model's foreground IoU."""
    *_, judged = predictors.values()
    scores = evaluate(judged, dataset, split, crf).by_photo
    ranked = sorted(
        zip(dataset.split(split), scores, strict=True),
        # A photo with nothing to find, and nothing found, tells little either way.
        key=lambda pair: -50 if math.isnan(pair[1].foreground_iou) else -pair[1].foreground_iou,
    )
    rows = min(count, math.ceil(len(ranked) / 2))
    match = LabelMatch.between(judged.model, dataset)
    for predictor in predictors.values():
        predictor.model.check_labels(judged.model.labels, judged.model.source)

    width = 2 + len(predictors)
    grid = panels(figure, rows, 2 * width)
    shown: Counter[int] = Counter()
    for side, (rank, chosen) in enumerate((("best", ranked), ("worst", ranked[: rows - 1 : -1]))):
        for row, (sample, score) in zip(grid, chosen, strict=False):
            photo, truth = sample.load()
            masks = {"truth": truth}
            for name, predictor in predictors.items():
                iou = f", IoU {score.foreground_iou:.0f}" if predictor is judged else ""
                masks[name + iou] = match.index_of[predict_mask(predictor, photo, crf)]
            first, *others = row[side * width : (side + 1) * width]
            show(first, photo, f"{rank}: {short(sample.stem, 14)}")
            for axes, (title, mask) in zip(others, masks.items(), strict=True):
                show(axes, overlay(photo, mask, opacity=0.85), title)
                labels, areas = np.unique(mask, return_counts=True)
                shown.update(labels[areas >= LEGEND_SHARE * mask.size].tolist())
    names = dict(enumerate(match.labels)) | {IGNORE: "(ignored)"}
    _add_legend(figure, {label: names[label] for label in sorted(shown) if label})


def _add_legend(figure: Figure, names: Mapping[int, str]) -> None:
    if names:
        patches = [Patch(facecolor=palette()[label] / 255, edgecolor="grey") for label in names]
        figure.legend(
            patches,
            [f" {short(name, 16)}" for name in names.values()],  # Matplotlib hides "_names".
            loc="outside lower center",
            ncols=int(figure.get_figwidth() / LEGEND_INCHES),
            frameon=False,
            handletextpad=0.2,
            columnspacing=1,
        )
