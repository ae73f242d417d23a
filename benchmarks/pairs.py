"""Time and peak memory of build_pairs_lmdb.py, on ever more distinct photos.

python -m benchmarks.pairs [--photos 2700 27000]
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

from benchmarks.photo_tools import SLDNET, python
from benchmarks.results import save
from sldnet.files import write_lines
from sldnet.prepare import prepare_sample
from sldnet.pretrained import starting_weights
from sldnet.retrieve.descriptors import TRUNK

SIZE = (96, 64)  # The net's work does not depend on it, and small photos are quick to draw.


def measure(count: int) -> dict[str, object]:
    dataset = prepare_sample(Path(f"drawn-{count}"), count, size=SIZE)
    stems = [sample.stem for samples in dataset.splits.values() for sample in samples]
    for split, listed in (("train", stems), ("val", []), ("test", [])):
        write_lines(dataset.folder / f"{split}.txt", listed)
    cost = python(SLDNET, "pairs", dataset.folder, "--backbone", TRUNK)
    return {
        "case": f"{count} photos",
        "seconds": round(cost.seconds, 1),
        "ms_per_photo": round(1000 * cost.seconds / count, 1),
        "peak_mb": cost.peak_mb,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", nargs="+", type=int, default=[2700, 27000])
    counts = parser.parse_args().photos
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        starting_weights(TRUNK)  # The download is no part of the measurement.
        for count in counts:
            row = measure(count)
            print(row, flush=True)
            save("pairs", [row])


if __name__ == "__main__":
    main()
