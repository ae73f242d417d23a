"""How soon and how fast `sldnet segment` is, and how the tools grow with their input.

python -m benchmarks.photo_tools --weights FILE [--only start bulk]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import results
from sldnet.dataset import Dataset
from sldnet.files import write_lines
from sldnet.images import read_photo, write_mask
from sldnet.model import Model
from sldnet.predict import Predictor, prepare
from sldnet.prepare import prepare_sample

USUAL = (600, 400)
ORIGINALS = 20
CHECK = (
    "import sys; from sldnet import dataset, dataset_check; "
    "dataset_check.find_problems(dataset.Dataset.open(sys.argv[1]))"
)
# The kernel's own figure. getrusage would start from the parent's peak.
REPORT_PEAK = (
    "import atexit; atexit.register(lambda: print(*(line.split()[1] "
    "for line in open('/proc/self/status') if line.startswith('VmHWM'))))"
)
SLDNET = "import sys, sldnet.cli; sys.exit(sldnet.cli.main())"

Row = dict[str, object]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: int

    def row(self, what: str) -> Row:
        return {"what": what, "seconds": round(self.seconds, 2), "peak_mb": self.peak_mb}


def python(script: str, *words: object) -> Cost:
    command = [sys.executable, "-c", f"{REPORT_PEAK}\n{script}", *map(str, words)]
    start = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Cost(time.perf_counter() - start, int(printed.split()[-1]) // 1024)


def median(run: Callable[[], Cost]) -> Cost:
    return sorted((run() for _ in range(5)), key=lambda cost: cost.seconds)[2]


class Workbench:
    def __init__(self, weights: Path, folder: Path, dataset: Path | None) -> None:
        self._weights, self._folder = weights, folder
        source = Dataset.open(dataset) if dataset else prepare_sample(self._fresh(), 30, 0, USUAL)
        self._samples, self._labels = source.split("train")[:ORIGINALS], source.labels

    def start(self) -> Iterator[Row]:
        photo = self._samples[0].photo_path
        yield median(lambda: self._segment(photo)).row("segment, one photo")
        yield median(lambda: python("import torch")).row("import torch")

    def bulk(self, count: int = 100) -> Iterator[Row]:
        """The start is taken off, since the bare net has none. The ways take turns."""
        photos, one = self._dataset(count + 1) / "images", self._samples[0].photo_path
        predictor = Predictor(Model.load(self._weights))
        photo = read_photo(one)
        data = prepare(photo, predictor.model.description)
        predictor.mask(photo)

        def repeated(call: Callable[[], object]) -> float:
            return timeit.timeit(call, number=count)

        ways: dict[str, Callable[[], float]] = {
            "the net's forward pass alone": lambda: repeated(lambda: predictor.forward(data)),
            "from an array to a mask": lambda: repeated(lambda: predictor.mask(photo)),
            "segment": lambda: self._segment(photos).seconds - self._segment(one).seconds,
        }
        rounds = [{what: way() for what, way in ways.items()} for _ in range(3)]
        for what in ways:
            seconds = statistics.median(times[what] for times in rounds)
            yield {"what": f"{what}, {count} photos", "seconds": round(seconds, 2)}

    def many_photos(self) -> Iterator[Row]:
        for count in (1000, 10_000):
            yield self._segment(self._dataset(count) / "images").row(f"segment, {count} photos")

    def large_photos(self) -> Iterator[Row]:
        for megapixels in (1.5, 15, 150):
            photo = self._dataset(1, megapixels) / "images"
            yield self._segment(photo).row(f"segment, {megapixels} megapixels")
            yield self._segment(photo, "--crf").row(f"segment --crf, {megapixels} megapixels")
            yield python(CHECK, photo.parent).row(f"check, {megapixels} megapixels")

    def large_datasets(self) -> Iterator[Row]:
        for count in (700, 7000):
            yield python(CHECK, self._dataset(count)).row(f"check, {count} photos")

    def _segment(self, photos: Path, *options: str) -> Cost:
        words = ["segment", photos, "--weights", self._weights, "--out", self._fresh(), *options]
        return python(SLDNET, *words)

    def _dataset(self, count: int, megapixels: float | None = None) -> Path:
        """Links to a few photos, over and over, or those photos enlarged."""
        folder = self._fresh()
        write_lines(folder / "labels.txt", self._labels)
        write_lines(folder / "train.txt", map(str, range(count)))
        for part in ("images", "masks"):
            (folder / part).mkdir()
        for index in range(count):
            sample = self._samples[index % len(self._samples)]
            photo_path, mask_path = folder / f"images/{index}.jpg", folder / f"masks/{index}.png"
            if megapixels is None:
                photo_path.symlink_to(sample.photo_path)
                mask_path.symlink_to(sample.mask_path)
                continue
            photo, mask = map(Image.fromarray, sample.load())
            zoom = (megapixels * 1e6 / (photo.width * photo.height)) ** 0.5
            size = int(photo.width * zoom), int(photo.height * zoom)
            photo.resize(size, Image.Resampling.BILINEAR).save(photo_path)
            write_mask(mask_path, np.array(mask.resize(size, Image.Resampling.NEAREST)))
        return folder

    def _fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))


def main() -> None:
    cases = ["start", "bulk", "many_photos", "large_photos", "large_datasets"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--dataset", type=Path, help="where photos come from; default: the sample")
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    args = parser.parse_args()
    model = Model.load(args.weights)
    net = "{}, {}x{}".format(model.backbone, *model.size)
    for case in args.only:
        with tempfile.TemporaryDirectory() as folder:
            measure = getattr(Workbench(args.weights, Path(folder), args.dataset), case)
            rows = [{"case": case} | row | {"net": net} for row in measure()]
        for row in rows:
            print(*row.values(), sep="\t")
        results.save("photo_tools", rows)
    results.render()


if __name__ == "__main__":
    main()
