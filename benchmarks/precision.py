"""bf16 beside fp32: the scores of one model, and the losses of one short run.

python -m benchmarks.precision --weights FILE
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

import caffe
from caffe.proto.caffe_pb2 import ComputeParameter

from benchmarks import results
from sldnet.dataset import Dataset
from sldnet.evaluate import evaluate, training_dataset
from sldnet.model import Model
from sldnet.predict import Predictor
from sldnet.pretrained import load_starting_weights, starting_weights
from sldnet.retrieve.pairs_lmdb import build_pairs
from sldnet.retrieve.search import Search
from sldnet.train.prior import label_shares, start_from_prior
from sldnet.train.recipe import Recipe

RECIPE = Recipe(size=(210, 140), iterations=120, balanced=False)
WINDOW = 40  # Iterations whose losses are averaged.

Figures = Iterator[tuple[str, str]]


def scores(model: Model, dataset: Dataset, precision: str) -> Figures:
    measured = evaluate(Predictor(model, precision), dataset, "val")
    for name in ("accuracy", "mean_iou", "foreground_iou"):
        yield f"validation {name}", f"{getattr(measured, name):.2f}"


def losses(dataset: Dataset, pairs: Path, precision: str) -> Figures:
    photos = dataset.split("train")
    settings = RECIPE.solver(len(photos))
    settings.average_loss = WINDOW
    settings.ClearField("test_interval")
    settings.net_param.CopyFrom(RECIPE.graph(dataset.labels, pairs))
    settings.net_param.compute.precision = ComputeParameter.Precision.Value(precision)
    solver = caffe.get_solver(settings)
    weights = starting_weights(RECIPE.backbone)
    assert weights is not None
    load_starting_weights(solver.net, RECIPE.backbone, weights)
    start_from_prior(solver.net, label_shares(photos))
    while solver.iter < settings.max_iter:
        solver.step(WINDOW)
        first = solver.iter - WINDOW + 1
        yield f"mean loss, iterations {first} to {solver.iter}", f"{solver.smoothed_loss:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, required=True)
    model = Model.load(parser.parse_args().weights)
    dataset = Dataset.open(training_dataset(model))
    rows: dict[str, dict[str, str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        pairs = Path(folder) / "pairs.lmdb"
        build_pairs(dataset, pairs, Search("none"))
        for precision in ("FP32", "BF16"):
            figures = [*scores(model, dataset, precision), *losses(dataset, pairs, precision)]
            for case, figure in figures:
                rows.setdefault(case, {"case": case})[precision.lower()] = figure
    results.save("precision", rows.values())
    results.render()


if __name__ == "__main__":
    main()
