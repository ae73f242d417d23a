"""The paper's solver."""

from pathlib import Path

from caffe.proto.caffe_pb2 import SolverParameter


def paper_solver(
    net: Path | str, snapshot_prefix: Path | str, weights: Path | str | None = None
) -> SolverParameter:
    """Section 3.2's settings, for the training graph in the file `net`."""
    return SolverParameter(
        net=str(net),
        weights=[] if weights is None else [str(weights)],
        type="Adam",
        momentum=0.9,  # Caffe's name for beta 1.
        momentum2=0.999,
        base_lr=1e-4,
        lr_policy="fixed",
        weight_decay=5e-4,
        max_iter=100_000,
        random_seed=1,
        display=10,
        average_loss=10,
        snapshot_prefix=str(snapshot_prefix),
        snapshot_seconds=300,
        snapshot_keep=2,
        solver_mode=SolverParameter.CPU,
    )


def starting_weights_path(backbone: str) -> Path:
    """Where the solvers look for a backbone's starting weights."""
    return Path("data/pretrained") / f"{backbone}.caffemodel"
