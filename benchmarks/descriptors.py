"""How well each descriptor's exemplars agree with their photos, among a dataset's training photos.

python -m benchmarks.descriptors DATASET [--joints PATH] [--openpose FILE]
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import caffe
import numpy as np
from PIL import Image

from benchmarks.results import RESULTS
from sldnet.dataset import Dataset, Sample
from sldnet.files import write_csv
from sldnet.images import IGNORE, Mask
from sldnet.models import BUNDLED
from sldnet.retrieve.descriptors import Level, TrunkFeatures, mask_layout
from sldnet.retrieve.joints import Joints
from sldnet.retrieve.maps import Descriptor, join
from sldnet.retrieve.neighbours import Pairs
from sldnet.retrieve.search import Search, described

FINE = (9, 6)
TRUNK_CHOICES = {
    "stride 16 on 3x2": [Level(4, (3, 2))],
    "stride 16 on 9x6": [Level(4, FINE)],
    "stride 32 on 9x6": [Level(5, FINE)],
    "strides 16 and 32 on 9x6": [Level(4, FINE), Level(5, FINE)],
    "stride 32 on 9x6, channels added in fours": [Level(5, FINE, fold=4)],
}


def agreement(mask: Mask, other: Mask) -> float:
    """Of the pixels that are foreground in either mask, the share with the same label in both."""
    other = np.asarray(Image.fromarray(other).resize(mask.shape[::-1], Image.Resampling.NEAREST))
    counted = ((mask != 0) | (other != 0)) & (mask != IGNORE) & (other != IGNORE)
    return float((mask == other)[counted].sum() / max(1, counted.sum()))


def descriptors(
    samples: Sequence[Sample], joints: Path | None, openpose: Path | None
) -> Iterator[tuple[str, Descriptor]]:
    for name, levels in TRUNK_CHOICES.items():
        yield name, TrunkFeatures(levels)
    yield "default", TrunkFeatures()
    yield "bundled model", Search(model=BUNDLED).descriptor(samples)
    if joints:
        maps = Joints(joints, samples).heat_maps
        yield "joints alone", lambda sample, _, mask: join(maps(sample.stem, mask.shape))
        yield "joints and default", Search(joints=joints).descriptor(samples)
    if openpose:
        yield "OpenPose", Search(openpose=openpose).descriptor(samples)
    yield "masks", mask_layout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--joints", type=Path)
    parser.add_argument("--openpose", type=Path)
    parser.add_argument("--out", type=Path, default=RESULTS / "descriptors.csv")
    args = parser.parse_args()
    caffe.init_log(2)
    dataset = Dataset.open(args.dataset)
    samples = dataset.split("train")
    masks = [sample.load()[1] for sample in samples]
    rows = []

    def record(name: str, length: int, pairs: Pairs) -> None:
        agreements = map(agreement, masks, (masks[index] for index in pairs.exemplars))
        row = {
            "descriptor": name,
            "length": length,
            "agreement": round(float(np.mean(list(agreements))), 3),
            "median_alpha": round(float(np.median(pairs.alphas)), 2),
        }
        print(*row.values(), sep="\t", flush=True)
        rows.append(row | {"dataset": dataset.name, "photos": len(samples)})

    for name, descriptor in descriptors(samples, args.joints, args.openpose):
        with described(samples, descriptor) as stored:
            length = stored.descriptors([0]).size
            record(name, length, stored.nearest())
            if name == "default":
                record("random", length, Search("random").choose(stored))
    write_csv(args.out, rows)


if __name__ == "__main__":
    main()
