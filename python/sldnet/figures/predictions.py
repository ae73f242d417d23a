"""Figures 6 and 7: the best and the worst predictions, beside the truth."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sldnet.dataset import Dataset
from sldnet.evaluate import LabelMatch, best_and_worst, evaluate, predict_mask
from sldnet.figures.canvas import panels, short, show
from sldnet.images import IGNORE, overlay, palette, prominent_labels
from sldnet.predict import Predictor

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
    ends = best_and_worst(dataset.split(split), evaluate(judged, dataset, split, crf), count)
    match = LabelMatch.between(judged.model, dataset)
    for predictor in predictors.values():
        predictor.model.check_labels(judged.model.labels, judged.model.source)

    width = 2 + len(predictors)
    grid = panels(figure, len(ends["best"]), 2 * width)
    shown: set[int] = set()
    for side, (rank, chosen) in enumerate(ends.items()):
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
                shown.update(prominent_labels(mask))
    names = dict(enumerate(match.labels)) | {IGNORE: "(ignored)"}
    _add_legend(figure, {label: names[label] for label in sorted(shown)})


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
