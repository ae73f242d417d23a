"""Which contenders meet on which shapes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import caffe

from benchmarks.harness import OURS, Case, Contender
from benchmarks.tasks import LayerTask, Workshop
from sldnet.nets import PAPER_FRAME, Architecture

Size = tuple[int, int]

AVX2_CAP = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Contests:
    """Each public method is a benchmark, and yields its cases."""

    workshop: Workshop
    backbones: Sequence[str]
    patience: float = 1  # Multiplies the time spent on repeats.
    quick: bool = False  # Tiny sizes, to try the machinery.
    channels_last: bool = True  # PyTorch's layout for whole nets.

    def deformable(self) -> Iterator[Case]:
        """One deformable convolution, at the three widths of PSPNet-50's."""
        for backward in (True, False):
            for channels in (128, 256, 512):
                yield self._layer(LayerTask(channels, (75, 50), backward))

    def step(self) -> Iterator[Case]:
        """A training step with both ideas and Adam: of the paper's net, and on DINOv2."""
        if "pspnet50" in self.backbones:
            yield self._step(Architecture("pspnet50"), PAPER_FRAME, caffe_train=True)
        if "dinov2" in self.backbones:
            yield self._step(Architecture("dinov2"), _frame("dinov2"))

    def plain(self) -> Iterator[Case]:
        """A two-stream training step with plain convolutions, beside stock Caffe too."""
        for backbone in self.backbones:
            architecture = Architecture(backbone, deformable=False)
            yield self._step(architecture, _frame(backbone), stock=True)

    def deploy(self) -> Iterator[Case]:
        """Photo in, mask out."""
        for backbone in self.backbones:
            yield self._deploy(backbone, _frame(backbone), PAPER_FRAME)

    def avx2(self) -> Iterator[Case]:
        """The same kinds of work on AVX2 alone. ONNX Runtime cannot be held to it."""

        def capped(case: Case) -> Case:
            kept = [
                contender
                for contender in case.contenders
                if contender.precision == "fp32" and not contender.set_up.startswith("onnx")
            ]
            return replace(case, contenders=kept, environment=AVX2_CAP)

        yield capped(self._layer(LayerTask(256, (75, 50), backward=True)))
        yield capped(self._step(Architecture("pspnet18", deformable=False), PAPER_FRAME))
        yield capped(self._deploy("pspnet18", PAPER_FRAME, PAPER_FRAME))

    def shapes(self) -> Iterator[Case]:
        """Small, large and odd shapes, on which nothing was tuned."""
        for channels, size, batch in ((20, (13, 9), 3), (72, (151, 97), 1), (1000, (17, 23), 1)):
            for backward in (True, False):
                yield self._layer(LayerTask(channels, size, backward, batch))
        for frame, batch in (((101, 67), 3), ((901, 701), 1)):
            yield self._step(Architecture("pspnet18", deformable=False), frame, batch=batch)
        for frame, photo in (((96, 64), (90, 70)), ((1200, 800), (1500, 2000))):
            yield self._deploy("pspnet18", frame, photo)

    def _layer(self, task: LayerTask) -> Case:
        if self.quick:
            task = replace(task, channels=task.channels // 8, size=self._sized(task.size))
        contenders = [
            *(Contender(OURS, precision, "ours.layer") for precision in _precisions()),
            Contender("PyTorch", "fp32", "pytorch.layer", {"deformable": True}),
        ]
        if task.backward:
            for name, channels_last in (("plain", False), ("plain, channels last", True)):
                plain = {"deformable": False, "channels_last": channels_last}
                contenders.append(
                    Contender(f"PyTorch {name}", "fp32", "pytorch.layer", plain, False)
                )
        else:
            contenders.append(Contender("ONNX Runtime", "fp32", "onnx_runtime.layer"))
        passes = "forward + backward" if task.backward else "forward"
        shape = _times(task.batch, task.channels, *task.size)
        return Case(f"layer {shape}, {passes}", task, contenders, self._seconds(0.5))

    def _step(
        self,
        architecture: Architecture,
        frame: Size,
        *,
        batch: int = 1,
        caffe_train: bool = False,
        stock: bool = False,
    ) -> Case:
        contenders = []
        for precision in _precisions():
            contenders.append(Contender(OURS, precision, "ours.step"))
            if caffe_train:
                contenders.append(Contender("`caffe train`", precision, "ours.caffe_train"))
            contenders.append(self._pytorch("step", precision))
        if stock:
            contenders.append(Contender("Stock Caffe", "fp32", "ours.step", {"engine": "CAFFE"}))
        frame = self._sized(frame)
        name = f"step of {architecture.name}, {_times(batch, *frame)}"
        task = self.workshop.step(architecture, frame, batch)
        seconds = self._seconds(2 if architecture.backbone in ("pspnet18", "dinov2") else 5)
        return Case(name, task, contenders, seconds, answers_to_check=2)

    def _deploy(self, backbone: str, frame: Size, photo: Size) -> Case:
        contenders = [
            *(Contender(OURS, precision, "ours.deploy") for precision in _precisions()),
            *(self._pytorch("deploy", precision) for precision in _precisions()),
            Contender("ONNX Runtime", "fp32", "onnx_runtime.deploy"),
        ]
        frame, photo = self._sized(frame), self._sized(photo)
        name = f"deploy {backbone}, {_times(*frame)}"
        if photo != frame:
            name += f", photo {_times(*photo)}"
        # The head is untrained, so its best labels are close, and bf16 changes many of them.
        # Untrained SegNet also unpools to other places, in PyTorch's bf16 as much as in ours.
        # So do the few grey levels by which ONNX Runtime's resize differs from Pillow's.
        touchy = backbone == "segnet" or photo != frame
        tolerances = {
            "fp32": 0.06 if touchy else 0.005,
            "bf16": 0.7 if backbone == "segnet" else 0.2,
        }
        task = self.workshop.deploy(backbone, frame, photo)
        return Case(name, task, contenders, self._seconds(1.5), tolerances=tolerances)

    def _pytorch(self, task: str, precision: str) -> Contender:
        layout = {"channels_last": self.channels_last}
        return Contender("PyTorch", precision, f"pytorch.{task}", layout)

    def _sized(self, size: Size) -> Size:
        height, width = (min(side, 40 + side // 25) for side in size) if self.quick else size
        return height, width

    def _seconds(self, usual: float) -> float:
        return 0.01 if self.quick else usual * self.patience


def _frame(backbone: str) -> Size:
    """DINOv2's is the nearest whole number of patches."""
    return (602, 406) if backbone == "dinov2" else PAPER_FRAME


def _precisions() -> list[str]:
    return ["fp32", "bf16"] if caffe.has_native_bf16() else ["fp32"]


def _times(*numbers: int) -> str:
    return "×".join(map(str, numbers))
