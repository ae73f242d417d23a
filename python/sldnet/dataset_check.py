"""Checking a whole dataset at once, so that nobody mends it one file and one run at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sldnet.console import counted, progress, warn
from sldnet.dataset import SPLITS, Dataset, Sample
from sldnet.dataset_masks import QUARTER_TURNS, fit_mask, read_mask, values_in
from sldnet.dataset_palettes import renumbered_masks
from sldnet.errors import SldnetError
from sldnet.images import IGNORE, photo_digest, read_oriented_photo
from sldnet.threads import thread_map


@dataclass
class Problems:
    """Each line names a file and a cause. Errors stop a run; warnings do not."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class _Inspection(Problems):
    digest: bytes | None = None  # Of the photo's pixels.
    values: set[int] = field(default_factory=set)  # In the mask.


def check_dataset(dataset: Dataset, splits: Sequence[str] = SPLITS) -> None:
    """Decodes every file of the splits, prints the warnings, and raises all errors as one."""
    problems = find_problems(dataset, splits)
    for warning in problems.warnings:
        warn(warning)
    raise_all(problems.errors, dataset.folder)


def raise_all(errors: Sequence[str], source: object) -> None:
    if errors:
        raise SldnetError(
            "\n  ".join([f"{source} has {counted(len(errors), 'problem')}:", *errors])
        )


def find_problems(dataset: Dataset, splits: Sequence[str] = SPLITS) -> Problems:
    samples = list(dict.fromkeys(sample for split in splits for sample in dataset.split(split)))
    inspections = progress(thread_map(_inspect, samples), "Checking", len(samples))
    found = dict(zip(samples, inspections, strict=True))
    problems = Problems(list(dataset.listing_errors))
    for inspection in found.values():
        problems.errors += inspection.errors
        problems.warnings += inspection.warnings
    problems.errors += _listed_twice(dataset)
    problems.errors += renumbered_masks(samples)
    _check_copies(dataset, found, problems)
    _check_black_and_white(found, problems)
    if "train" in splits:
        _check_training_split(dataset, found, problems)
    return problems


def _inspect(sample: Sample) -> _Inspection:
    found = _Inspection()
    photo = None
    try:
        photo, orientation = read_oriented_photo(sample.photo_path)
        found.digest = photo_digest(photo)
    except SldnetError as error:
        found.errors.append(str(error))
    try:
        mask = sample.load_mask()
        found.values = values_in(mask)
        if photo is not None:
            fit_mask(mask, photo, orientation, sample.mask_path)
            size_tells = orientation in QUARTER_TURNS and photo.shape[0] != photo.shape[1]
            if orientation != 1 and not size_tells:
                found.warnings.append(
                    f"{sample.photo_path}: has an EXIF rotation that keeps its size; "
                    "its mask is taken to fit the photo as a viewer shows it"
                )
    except SldnetError as error:
        found.errors.append(str(error))
    if found.values == {IGNORE}:
        found.warnings.append(f"{sample.mask_path}: is all {IGNORE} (ignore), so it adds nothing")
    return found


def _listed_twice(dataset: Dataset) -> Iterator[str]:
    first_split: dict[Sample, str] = {}
    for split in SPLITS:
        for sample in dataset.split(split):
            if (first := first_split.setdefault(sample, split)) != split:
                yield (
                    f"{sample.photo_path}: is in both {first}.txt and {split}.txt, "
                    "which would flatter the scores; take it out of one"
                )


def _check_copies(dataset: Dataset, found: dict[Sample, _Inspection], problems: Problems) -> None:
    split_of = {sample: split for split in SPLITS for sample in dataset.split(split)}
    originals: dict[bytes, Sample] = {}
    for sample, inspection in found.items():
        if inspection.digest is None:
            continue
        original = originals.setdefault(inspection.digest, sample)
        if original == sample:
            continue
        message = f"{sample.photo_path}: is a duplicate of {original.photo_path.name}"
        if split_of[original] == split_of[sample]:
            problems.warnings.append(message)
        else:
            problems.errors.append(
                f"{message}, so one photo is in both {split_of[original]} and "
                f"{split_of[sample]}, which would flatter the scores; remove one"
            )


def _check_black_and_white(found: dict[Sample, _Inspection], problems: Problems) -> None:
    """Now and then a photo has only ignored garments. In most photos, white means a garment."""
    suspects = [sample for sample, inspection in found.items() if inspection.values == {0, IGNORE}]
    (problems.errors if 2 * len(suspects) > len(found) else problems.warnings).extend(
        f"{sample.mask_path}: holds only 0 and {IGNORE}, and {IGNORE} means ignore; "
        "if white is a garment, store that label's index instead"
        for sample in suspects
    )
    # With two labels, white was read as the garment. That is unsafe if elsewhere it is ignore.
    if any(s.label_count == 2 and i.values >= {1, IGNORE} for s, i in found.items()):
        problems.errors += (
            f"{sample.mask_path}: holds only 0 and {IGNORE}, while other masks use 1 for the "
            f"garment and {IGNORE} for ignore; save them all in one way"
            for sample, inspection in found.items()
            if inspection.values == {0, 1} and 1 not in values_in(read_mask(sample.mask_path, 3))
        )


def _check_training_split(
    dataset: Dataset, found: dict[Sample, _Inspection], problems: Problems
) -> None:
    training = [found[sample] for sample in dataset.split("train")]
    if not training:
        problems.errors.append(f"{dataset.folder / 'train.txt'}: no photo is left to train on")
    elif not problems.errors and all(i.values <= {0, IGNORE} for i in training):
        problems.errors.append(
            f"{dataset.folder / 'masks'}: no training mask holds anything but background and ignore"
        )
    if not dataset.split("val"):
        problems.warnings.append(f"{dataset.folder}: has no validation photos")
    if dataset.unlisted:
        problems.warnings.append(
            f"{dataset.unlisted[0].photo_path}: is in no split list, so it is not used "
            f"({len(dataset.unlisted)} such in all)"
        )
