"""A run of a solver file: what `caffe train` would compute, with validation and a best model."""

from pathlib import Path

import caffe
from caffe.proto.caffe_pb2 import SolverParameter
from google.protobuf import text_format
from google.protobuf.message import Message

from sldnet.console import counted, warn
from sldnet.dataset import Dataset, Sample
from sldnet.dataset_check import check_dataset
from sldnet.errors import SldnetError
from sldnet.files import read_text
from sldnet.model import Model, layer_definitions
from sldnet.nets import BACKBONES
from sldnet.pretrained import import_weights
from sldnet.ranks import ALONE, Ranks
from sldnet.retrieve.pairs_lmdb import read_header
from sldnet.train.identity import digest, file_digest, sample_digests
from sldnet.train.loop import Loop, Outcome, outcome_of
from sldnet.train.progress import say
from sldnet.train.recipe import validation_interval
from sldnet.train.run_folder import RunFolder
from sldnet.train.validation import validation_photos


def train_with_solver(
    path: Path,
    out: Path | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    ranks: Ranks = ALONE,
) -> Outcome:
    """Starts, resumes or just reports a run, by default in the folder of the snapshot_prefix."""
    solver = _read_solver(path, iterations, seed)
    backbone = solver.net_param.layer[0].model_param.backbone
    if backbone in BACKBONES and len(solver.weights) == 1:
        import_weights(backbone, Path(solver.weights[0]))  # Fails unless they fill the trunk.
    prefix = solver.snapshot_prefix or f"runs/{path.stem}/"

    with RunFolder.lock(out or Path(f"{prefix}_iter").parent) as folder:
        loop = Loop(solver, folder, ranks)
        model = Model.from_net(loop.solver.net)  # A graph that cannot be deployed fails at once.
        layers = layer_definitions(loop.solver.net).layer  # As the stages chose them.
        header = read_header(Path(layers[0].pair_data_param.source))
        validation, files = _validation(Path(header.dataset_folder), model)
        files["the set of training photos and masks"] = header.fingerprint
        layers[0].pair_data_param.ClearField("source")
        layers[0].model_param.ClearField("dataset_folder")
        layers[0].model_param.ClearField("dataset")
        files |= {f"layer {layer.name}": digest(layer) for layer in layers}
        folder.commit_to(
            _settings(solver) | {"exemplars": header.descriptor_name, "ranks": ranks.size}, files
        )
        if outcome := outcome_of(folder, solver.max_iter):
            return outcome
        photos = counted(header.count, "photo")
        say(f"Training {path} on {photos} for {counted(solver.max_iter, 'iteration')}")
        return loop.run(validation)


def _read_solver(path: Path, iterations: int | None, seed: int | None) -> SolverParameter:
    """The solver with its graph inside it, and with the command line's changes."""
    solver = _parse(path, SolverParameter())
    if graph_file := solver.net or solver.train_net:
        _parse(Path(graph_file), solver.net_param)
    solver.net_param.MergeFrom(solver.train_net_param)
    for name in ("net", "train_net", "train_net_param"):
        solver.ClearField(name)
    if not solver.net_param.layer or solver.net_param.layer[0].type != "PairData":
        raise SldnetError(f"{path}: its net must begin with a PairData layer; else use caffe train")
    asks_for_gpu = solver.HasField("solver_mode") and solver.solver_mode == SolverParameter.GPU
    if asks_for_gpu and caffe.current_gpu() is None:
        raise SldnetError(f"{path}: asks for a GPU; name one with --gpu, or set solver_mode: CPU")

    solver.max_iter = iterations or solver.max_iter
    if solver.max_iter < 1:
        raise SldnetError(f"{path}: has no max_iter; add one, or give --iterations")
    solver.test_interval = solver.test_interval or validation_interval(solver.max_iter)
    solver.random_seed = max(0, solver.random_seed if seed is None else seed)
    for layer in solver.net_param.layer:
        if layer.type == "PairData" and seed is not None:
            layer.pair_data_param.seed = seed
    return solver


def _parse(path: Path, message: Message) -> Message:
    try:
        return text_format.Parse(read_text(path), message)
    except text_format.ParseError as error:
        raise SldnetError(f"{path}: not a valid {type(message).__name__}: {error}") from None


def _validation(folder: Path, model: Model) -> tuple[list[Sample], dict[str, str]]:
    """The validation photos, and their digests."""
    if not folder.is_dir():
        warn(f"{folder}: the pairs' dataset is gone, so there is no validation")
        return [], {}
    dataset = Dataset.open(folder)
    model.check_labels(dataset.labels, folder)
    check_dataset(dataset, ["val"])
    samples = validation_photos(dataset.split("val"))
    return samples, sample_digests(dataset, {"val": samples})


def _settings(solver: SolverParameter) -> dict[str, object]:
    """The fields that decide what the run computes."""
    settings: dict[str, object] = {
        field.name: f"{value:.7g}" if isinstance(value, float) else " ".join(str(value).split())
        for field, value in solver.ListFields()
        if not field.name.startswith(("snapshot", "display", "average_loss", "net_param"))
    }
    settings["weights"] = [file_digest(Path(name)) for name in solver.weights]
    settings["compute"] = text_format.MessageToString(solver.net_param.compute, as_one_line=True)
    return settings
