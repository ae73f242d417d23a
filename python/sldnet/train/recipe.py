"""The default recipe: the settings that give the best model soonest on a CPU."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from caffe.proto.caffe_pb2 import (
    BalancedLossParameter,
    NetParameter,
    PairDataParameter,
    SolverParameter,
)
from numpy.typing import NDArray

from sldnet.nets import Architecture, Rates, find_backbone, training_net

EPOCHS = 6
RARITY_POWER = 0.3  # In the balanced loss, a label weighs one over its share to this power.
DICE_WEIGHT = 1.0
FEWEST_PAIRS = 1200  # A new head needs about this many, however few the photos are.


@dataclass(frozen=True)
class Tuning:
    """What suits one backbone."""

    learning_rate: float
    rates: Rates
    size: tuple[int, int] = (384, 256)
    interaction: bool = True
    balanced: bool = False


# Adam moves every weight by about the rate, so a rate must suit the size of the weights:
# those of timm's ResNets are about ten times the others'.
TUNINGS = {
    "pspnet18": Tuning(6e-4, Rates(head=4, offsets=0.1)),
    "pspnet50": Tuning(5e-4, Rates(head=0.5, offsets=0.05)),
    "pspnet50_ade20k": Tuning(5e-5, Rates(head=4, offsets=0.1)),
    "deeplab_vgg16": Tuning(5e-5, Rates(head=2, offsets=0.1)),
    "segnet": Tuning(1e-3, Rates(head=1, offsets=0.02)),
    # At equal training time, the second stream cost this one accuracy: see docs/results.md.
    "dinov2": Tuning(
        4e-5,
        Rates(head=25, offsets=1, frozen_stages=8, depth_decay=0.85),
        size=(476, 322),
        interaction=False,
        balanced=True,
    ),
}


@dataclass(frozen=True)
class Recipe:
    """A field that is None takes what suits the backbone and the dataset."""

    backbone: str = "dinov2"
    interaction: bool | None = None
    deformable: bool = True
    size: tuple[int, int] | None = None  # Height and width.
    iterations: int | None = None
    batch_size: int = 2
    learning_rate: float | None = None  # The trunk's.
    varied: bool = False  # Also crops, small figures and plain backgrounds.
    balanced: bool | None = None  # BalancedLoss, in place of the softmax loss.
    seed: int = 0
    weights: Path | None = None  # None: the public trunk.
    validate_every: int | None = None

    def __post_init__(self) -> None:
        find_backbone(self.backbone)

    @property
    def architecture(self) -> Architecture:
        usual = TUNINGS[self.backbone].interaction
        interaction = usual if self.interaction is None else self.interaction
        return Architecture(self.backbone, interaction, self.deformable)

    @property
    def frame(self) -> tuple[int, int]:
        return self.size or TUNINGS[self.backbone].size

    @property
    def is_balanced(self) -> bool:
        return TUNINGS[self.backbone].balanced if self.balanced is None else self.balanced

    def continuing(self, recorded: Mapping[str, Any]) -> Self:
        """With a run's own choices where this leaves them open, since defaults may change."""
        chosen: dict[str, Any] = {
            name: recorded.get(name) for name in ("iterations", "validate_every")
        }
        chosen["balanced"] = recorded.get("balanced", False)
        return replace(self, **{k: v for k, v in chosen.items() if getattr(self, k) is None})

    def label_weights(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.round(shares**-RARITY_POWER if self.is_balanced else np.ones_like(shares), 2)

    def graph(
        self, labels: Sequence[str], pairs: Path, label_weights: Sequence[float] = ()
    ) -> NetParameter:
        balance = BalancedLossParameter(label_weight=label_weights, dice_weight=DICE_WEIGHT)
        data = PairDataParameter(
            batch_size=self.batch_size,
            seed=self.seed,
            mirror=True,
            min_zoom=0.85,
            max_zoom=1.3,
            max_shift=0.06,
            max_rotation_degrees=8,
            colour_jitter=0.2,
            reframe_chance=0.2 * self.varied,
            plain_background_chance=0.1 * self.varied,
        )
        return training_net(
            self.architecture,
            labels,
            pairs,
            frame=self.frame,
            data=data,
            precision="AUTO",
            rates=TUNINGS[self.backbone].rates,
            balance=balance if self.is_balanced else None,
        )

    def solver(self, photo_count: int) -> SolverParameter:
        """AdamW, with warm-up and polynomial decay."""
        pairs = max(FEWEST_PAIRS, EPOCHS * photo_count)
        iterations = self.iterations or max(100, round(pairs // self.batch_size, -2))
        return SolverParameter(
            type="Adam",
            momentum=0.9,
            momentum2=0.99,  # Forgets the first steps' large gradients within a short run.
            base_lr=self.learning_rate or TUNINGS[self.backbone].learning_rate,
            lr_policy="poly",
            power=0.9,
            warmup_iter=min(iterations // 4, max(30, iterations // 20)),
            regularization_type="decoupled",
            weight_decay=0.05,
            max_iter=iterations,
            random_seed=self.seed,
            test_interval=self.validate_every or validation_interval(iterations),
            solver_mode=SolverParameter.CPU,
        )


def validation_interval(iterations: int) -> int:
    """Three validations, or fewer in a run so short that they would take most of its time."""
    return max(100, math.ceil(iterations / 3))
