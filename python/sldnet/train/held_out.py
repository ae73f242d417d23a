"""Keeping a run's training photos out of its scores, when the dataset has been split again."""

from dataclasses import replace
from pathlib import Path

from sldnet.console import counted, warn
from sldnet.dataset import Dataset
from sldnet.errors import SldnetError
from sldnet.train.identity import was_trained_on
from sldnet.train.run_folder import RunFolder


def without_training_photos(dataset: Dataset, split: str, weights: Path) -> Dataset:
    """A model that has left its run's folder cannot tell which those were."""
    run, samples = RunFolder.holding(weights), dataset.split(split)
    if run is None or split == "train" or not samples:
        return dataset
    digests = run.file_digests()
    unseen = [sample for sample in samples if not was_trained_on(dataset, sample, digests)]
    if not unseen:
        raise SldnetError(f"{dataset.folder}: {run.path} was trained on all its {split} photos")
    if seen := len(samples) - len(unseen):
        photos = counted(seen, f"{split} photo")
        warn(f"{dataset.folder}: left out {photos} that {run.path} was trained on")
    return replace(dataset, splits={**dataset.splits, split: unseen})
