"""Score a model on a dataset.

Prints pixel accuracy, mean IoU, foreground IoU and a table by label.
"""

import argparse
from pathlib import Path

from sldnet.commands import add_gpu_argument, add_model_argument, add_report_argument
from sldnet.errors import SldnetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_gpu_argument(parser)
    parser.add_argument(
        "--dataset", metavar="DIR", type=Path, help="default: the one that it was trained on"
    )
    parser.add_argument(
        "--split", choices=["train", "val", "test"], default="test", help="default: test"
    )
    parser.add_argument("--crf", action="store_true", help="refine the masks with a dense CRF")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write all the scores")
    add_report_argument(parser)
    parser.add_argument("--save-masks", metavar="DIR", type=Path, help="write DIR/<stem>.png")
    parser.add_argument(
        "--other-labels",
        action="store_true",
        help="score a dataset with labels that the model lacks, and count those as missed",
    )


def run(args: argparse.Namespace) -> None:
    from contextlib import nullcontext

    from sldnet.console import counted
    from sldnet.dataset import Dataset
    from sldnet.dataset_check import check_dataset
    from sldnet.evaluate import LabelMatch, evaluate, samples_to_score, training_dataset
    from sldnet.files import check_replaceable_json, locked, write_json
    from sldnet.model import Model
    from sldnet.predict import Predictor
    from sldnet.report import check_replaceable_report, write_report
    from sldnet.train.held_out import without_training_photos
    from sldnet.train.run_folder import RunFolder

    if args.json:
        check_replaceable_json(args.json, "foreground_iou")
    if args.report:
        check_replaceable_report(args.report)
    model = Model.load(args.weights)
    dataset = Dataset.open(args.dataset or training_dataset(model))
    if (unknown := LabelMatch.between(model, dataset).unknown) and not args.other_labels:
        raise SldnetError(
            f"{args.weights}: made for other labels than {dataset.folder}; it lacks "
            f"{', '.join(map(repr, unknown))}. Merge or drop those with `prepare_dataset.py "
            "folder DIR --labels TABLE`, or count them as missed with --other-labels"
        )
    for part in (dataset.folder / "images", dataset.folder / "masks"):
        if args.save_masks and args.save_masks.resolve().is_relative_to(part.resolve()):
            raise SldnetError(
                f"{args.save_masks}: is part of the dataset; save the masks elsewhere"
            )
    dataset = without_training_photos(dataset, args.split, args.weights)
    photos = counted(len(samples_to_score(dataset, args.split)), f"{args.split} photo")
    check_dataset(dataset, [args.split])
    with locked(args.save_masks) if args.save_masks else nullcontext():
        predictor = Predictor(model)
        scores = evaluate(predictor, dataset, args.split, args.crf, save_masks=args.save_masks)
    if args.json:
        setting = {"weights": str(args.weights), "dataset": dataset.name, "split": args.split}
        write_json(args.json, setting | {"crf": args.crf} | scores.to_json())
    if args.report:
        run = RunFolder.holding(args.weights)
        write_report(args.report, predictor, dataset, args.split, scores, crf=args.crf, run=run)
    print(f"{args.weights} on {dataset.name}: {photos}{', with the CRF' * args.crf}\n")
    print(scores.table())
