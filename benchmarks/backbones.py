"""A short run of each backbone on real photos: it learns, deploys as it trained, and bears bf16.

python -m benchmarks.backbones DATASET --out FOLDER [--backbone NAME ...] [--iterations N]
"""

import argparse
import os
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

import caffe
import numpy as np

from benchmarks import results
from benchmarks.harness import Row, difference
from sldnet.dataset import Dataset
from sldnet.evaluate import evaluate
from sldnet.model import Model, fill
from sldnet.nets.pruning import SCORE, keep_only
from sldnet.predict import Predictor
from sldnet.retrieve.search import Search
from sldnet.train.from_dataset import train_on_dataset
from sldnet.train.recipe import Recipe
from sldnet.train.run_folder import PAIRS_FOLDER


def measure(dataset: Dataset, run: Path, recipe: Recipe) -> Row:
    train_on_dataset(dataset, run, recipe, Search())
    model = Model.load(run / "model.caffemodel")
    truth = np.concatenate([sample.load_mask().ravel() for sample in dataset.split("val")])
    row: Row = {
        "case": recipe.backbone,
        "dataset": dataset.name,
        "frame": "×".join(map(str, recipe.frame)),
        "iterations": recipe.iterations,
        "all_background": f"{100 * np.mean(truth == 0):.2f}",
    }
    for precision in ["fp32", "bf16"] if caffe.has_native_bf16() else ["fp32"]:
        scores = evaluate(Predictor(model, precision.upper()), dataset, "val")
        row[f"accuracy_{precision}"] = f"{scores.accuracy:.2f}"
        row[f"foreground_iou_{precision}"] = f"{scores.foreground_iou:.2f}"
    return row | {"deploy_difference": f"{deploy_difference(model, run, recipe):.0e}"}


def deploy_difference(model: Model, run: Path, recipe: Recipe) -> float:
    """How far the deployed scores lie from those of the training stream, less its dropout."""
    graph = keep_only(recipe.graph(model.labels, run / PAIRS_FOLDER), SCORE)
    graph.ClearField("compute")
    for layer in graph.layer:
        if layer.type == "Dropout":
            layer.phase = caffe.TEST
    net = caffe.Net(graph, caffe.TRAIN)
    fill(net, model.weights, model.source)
    expected = net.forward()[SCORE][0]
    return difference(Predictor(model, "FP32").forward(net.blobs["data"].data[0]), expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="for the runs, which resume")
    parser.add_argument("--backbone", nargs="+", default=["pspnet50", "deeplab_vgg16", "segnet"])
    parser.add_argument("--iterations", type=int, default=300)
    parser.add_argument("--frame", type=int, nargs=2, default=[96, 64], metavar=("HEIGHT", "WIDTH"))
    args = parser.parse_args()
    dataset = Dataset.open(args.dataset)
    for backbone in args.backbone:
        # The paper's batch of 1, at which BatchNorm is the trap.
        recipe = Recipe(backbone, size=tuple(args.frame), iterations=args.iterations, batch_size=1)
        results.save("backbones", [measure(dataset, args.out / backbone, recipe)])
    results.render()
    print(results.table(results.RESULTS / "backbones.csv"))


if __name__ == "__main__":
    main()
