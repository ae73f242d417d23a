"""Figure 5: where deformable convolutions look, beside where plain ones would."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

from sldnet.errors import SldnetError
from sldnet.figures.canvas import MAX_AREA, panels, short, show
from sldnet.images import Mask, read_photo, shrink
from sldnet.model import Model
from sldnet.predict import Predictor
from sldnet.train.offsets import Sampling, SamplingProbe, deformable_layers

TRACED_LAYERS = 3  # As in Dai et al., 2017: nine taps each make 729 points.
GARMENT_CHOICES = 3


def draw_sampling(figure: Figure, model: Model, photos: Sequence[Path]) -> None:
    """Follows one output, in the middle of a predicted garment, back through the last layers."""
    if not deformable_layers(model):
        raise SldnetError(f"{model.source}: has no deformable convolution, so nothing to draw")
    probe, predictor = SamplingProbe(model), Predictor(model)
    grid = panels(figure, 2, len(photos), zoom=1.4)
    for column, path in enumerate(photos):
        photo = shrink(read_photo(path), MAX_AREA)
        label, middle = _garment(predictor.mask(photo), rank=column % GARMENT_CHOICES)
        layers = probe(photo)[-TRACED_LAYERS:]
        size = np.array(photo.shape[:2])
        output_size = layers[-1].fixed.shape[1:3]
        cell = (middle * output_size / size).astype(int)
        for row, kind in enumerate(("fixed", "deformable")):
            points = trace(layers, cell, deformed=kind == "deformable")
            y, x = ((points + 0.5) * size / layers[0].input_size).T
            axes = grid[row][column]
            show(axes, photo, f"{short(model.labels[label])}: {kind}")
            axes.scatter(x, y, s=4, color="red", linewidths=0)
            y, x = (cell + 0.5) * size / output_size
            axes.scatter(x, y, s=45, color="lime", edgecolors="black")
    figure.suptitle(f"Samples of {layers[0].layer} that reach one output (green)")


def trace(
    layers: Sequence[Sampling], cell: NDArray[np.intp], *, deformed: bool
) -> NDArray[np.float64]:
    """The (y, x) in the first layer's input that feed one cell of the last layer's output."""
    points = cell[None].astype(float)
    for layer in reversed(layers):
        samples = layer.deformed if deformed else layer.fixed
        on_map = ((points >= 0) & (points <= np.subtract(samples.shape[1:3], 1))).all(axis=1)
        # A point between cells blends their samples, as the layer after blends their values.
        taps = [
            [ndimage.map_coordinates(tap[..., axis], points[on_map].T, order=1) for axis in (0, 1)]
            for tap in samples
        ]
        points = np.concatenate(taps, axis=1, dtype=float).T
    return points


def _garment(mask: Mask, rank: int) -> tuple[int, NDArray[np.intp]]:
    """The label with the rank-th largest area, and its (y, x) farthest from any edge."""
    labels, areas = np.unique(mask, return_counts=True)
    by_area = [label for label in labels[np.argsort(-areas)] if label] or [0]
    label = by_area[min(rank, len(by_area) - 1)]
    depth = ndimage.distance_transform_edt(np.pad(mask == label, 1))[1:-1, 1:-1]
    return int(label), np.array(np.unravel_index(depth.argmax(), depth.shape))
