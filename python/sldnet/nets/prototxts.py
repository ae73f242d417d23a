"""Sets of prototxt files: the committed ones, and any other on demand."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from caffe.proto.caffe_pb2 import NetParameter, PairDataParameter

from sldnet.errors import SldnetError
from sldnet.files import read_lines, write_text
from sldnet.nets.backbones import needs_starting_weights
from sldnet.nets.builder import Rates
from sldnet.nets.graphs import PAPER_FRAME, Architecture, training_net
from sldnet.nets.pruning import prune
from sldnet.nets.solvers import paper_solver, starting_weights_path
from sldnet.nets.text import to_text

GENERATED = "Written by `sldnet generate`, which overwrites any file that begins with this line."
PAPER_BACKBONE = "pspnet50"
COMMITTED_BACKBONES = (PAPER_BACKBONE, "pspnet18", "deeplab_vgg16", "segnet", "dinov2")
PAPER_DATASETS = ("cfpd", "fashionista", "refined-fashionista")
# The paper's rate would wipe out what a transformer's early blocks know.
RATES = {"dinov2": Rates(frozen_stages=8, depth_decay=0.7)}


def committed_prototxts(label_tables: Path, folder: Path = Path("prototxt")) -> dict[Path, str]:
    """Each backbone's full graphs, and its solver for each of the paper's datasets."""
    datasets = {name: read_lines(label_tables / f"{name}.txt") for name in PAPER_DATASETS}
    texts: dict[Path, str] = {}
    for backbone in COMMITTED_BACKBONES:
        texts |= prototxts(Architecture(backbone), datasets, folder)
    return texts


def prototxts(
    architecture: Architecture,
    datasets: Mapping[str, Sequence[str]],
    folder: Path,
    frame: tuple[int, int] = PAPER_FRAME,
) -> dict[Path, str]:
    """A training graph, a deploy graph, and a solver for each dataset (a name and its labels)."""
    backbone = architecture.backbone
    nets = {
        name: training_net(
            architecture,
            labels,
            f"data/{name}/pairs.lmdb",
            frame=frame,
            data=PairDataParameter(mirror=True),
            rates=RATES.get(backbone),
        )
        for name, labels in datasets.items()
    }
    default, *others = datasets
    stages = f"\nFor {default}, unless a stage is given: {' or '.join(others)}." if others else ""
    training_path = folder / f"{backbone}_train.prototxt"
    texts = {
        training_path: to_text(
            _merge(nets), f"{GENERATED}\nThe training graph of {architecture.name}.{stages}"
        ),
        folder / f"{backbone}_deploy.prototxt": to_text(
            _merge({name: prune(net) for name, net in nets.items()}),
            f"{GENERATED}\nThe deploy graph of {architecture.name}.{stages}\n"
            "`data` is (RGB - mean) * scale, of any size. `prob` has the same height and width.",
        ),
    }

    weights = starting_weights_path(backbone) if needs_starting_weights(backbone) else None
    hint = f"\n`sldnet import-weights {backbone}` makes the starting weights." if weights else ""
    for dataset in datasets:
        words = ["solver", dataset] if backbone == PAPER_BACKBONE else ["solver", backbone, dataset]
        name = "_".join(words).replace("-", "_")
        solver = paper_solver(training_path, f"runs/{name}/snapshot", weights)
        if others:
            solver.train_state.stage.append(dataset)
        texts[folder / f"{name}.prototxt"] = to_text(
            solver,
            f"{GENERATED}\n{architecture.name} on {dataset}, with the paper's settings.\n"
            f"Paths start where `sldnet pairs` was run, which makes the LMDB.{hint}",
        )
    return texts


def write_prototxts(texts: Mapping[Path, str]) -> None:
    for path in texts:
        if path.exists() and not path.read_bytes().startswith(f"# {GENERATED}".encode()):
            raise SldnetError(
                f"{path}: not a generated file; move it away, or choose another --out"
            )
    for path, text in texts.items():
        write_text(path, text)


def _merge(nets: Mapping[str, NetParameter]) -> NetParameter:
    """One graph for several datasets. Where their layers differ, Caffe's stages choose."""
    default, *others = nets
    merged = NetParameter(name=nets[default].name, compute=nets[default].compute)
    for first, *variants in zip(*(net.layer for net in nets.values()), strict=True):
        merged.layer.append(first)
        if any(variant != first for variant in variants):
            for stage in others:
                merged.layer[-1].exclude.add(stage=[stage])
            for stage, variant in zip(others, variants, strict=True):
                merged.layer.append(variant)
                merged.layer[-1].include.add(stage=[stage])
    return merged
