"""The default recipe: the settings that give the best model soonest on a CPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from caffe.proto.caffe_pb2 import NetParameter, PairDataParameter, SolverParameter

from sldnet.nets import Architecture, Rates, training_net

EPOCHS = 9
FEWEST_PAIRS = 1200  # A new head needs about this many, however few the photos are.


@dataclass(frozen=True)
class Recipe:
    backbone: str = "pspnet18"
    interaction: bool = True
    deformable: bool = True
    size: tuple[int, int] = (384, 256)  # Height and width.
    iterations: int | None = None  # None: as many as suit the dataset.
    batch_size: int = 2
    learning_rate: float | None = None  # The trunk's. None: what suits the backbone.
    seed: int = 0
    weights: Path | None = None  # None: ImageNet's.
    validate_every: int | None = None  # None: as `validation_interval` says.

    def graph(self, labels: Sequence[str], pairs: Path) -> NetParameter:
        data = PairDataParameter(
            batch_size=self.batch_size,
            seed=self.seed,
            mirror=True,
            min_zoom=0.8,
            max_zoom=1.25,
            max_shift=0.08,
            max_rotation_degrees=8,
            colour_jitter=0.1,
        )
        return training_net(
            Architecture(self.backbone, self.interaction, self.deformable),
            labels,
            pairs,
            frame=self.size,
            data=data,
            precision="AUTO",
            rates=_RATES[self.backbone][1],
        )

    def solver(self, photo_count: int) -> SolverParameter:
        """AdamW, with warm-up and polynomial decay."""
        pairs = max(FEWEST_PAIRS, EPOCHS * photo_count)
        iterations = self.iterations or math.ceil(pairs / self.batch_size)
        return SolverParameter(
            type="Adam",
            momentum=0.9,
            momentum2=0.99,  # Forgets the first steps' large gradients within a short run.
            base_lr=self.learning_rate or _RATES[self.backbone][0],
            lr_policy="poly",
            power=0.9,
            warmup_iter=min(iterations // 4, max(30, iterations // 20)),
            regularization_type="decoupled",
            weight_decay=0.01,
            max_iter=iterations,
            random_seed=self.seed,
            test_interval=self.validate_every or validation_interval(iterations),
            solver_mode=SolverParameter.CPU,
        )


def validation_interval(iterations: int) -> int:
    """Ten validations, or fewer in a run so short that they would take most of its time."""
    return max(100, math.ceil(iterations / 10))


# Adam moves every weight by about the rate, so a rate must suit the size of the weights:
# those of timm's ResNets are about ten times the others'.
_RATES = {
    "pspnet18": (6e-4, Rates(head=4, offsets=0.1)),
    "pspnet50": (5e-4, Rates(head=0.5, offsets=0.05)),
    "pspnet50_ade20k": (5e-5, Rates(head=4, offsets=0.1)),
    "deeplab_vgg16": (5e-5, Rates(head=2, offsets=0.1)),
    "dinov2": (5e-5, Rates(head=20, offsets=1, frozen_stages=8)),
    "segnet": (1e-3, Rates(head=1, offsets=0.02)),
}
