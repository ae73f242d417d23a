"""A whole run from a dataset folder: pairs, prototxts, training and the best model."""

from dataclasses import asdict, replace
from pathlib import Path

from caffe.proto.caffe_pb2 import NetParameter, SolverParameter

from sldnet.console import counted
from sldnet.dataset import Dataset
from sldnet.models import BUNDLED, EARLIER_BUNDLED
from sldnet.nets import to_text
from sldnet.nets.prototxts import GENERATED, write_prototxts
from sldnet.pretrained import load_starting_weights, loadable_weights
from sldnet.ranks import ALONE, Ranks
from sldnet.retrieve.pairs_lmdb import build_pairs
from sldnet.retrieve.search import Search
from sldnet.train.identity import digest, file_digest, sample_digests
from sldnet.train.loop import SNAPSHOT_SECONDS, SNAPSHOTS_KEPT, Loop, Outcome, outcome_of
from sldnet.train.prior import label_shares, start_from_prior
from sldnet.train.progress import say
from sldnet.train.recipe import Recipe
from sldnet.train.run_folder import PAIRS_FOLDER, RunFolder
from sldnet.train.start import keep_known_labels, trained_model
from sldnet.train.validation import validation_photos

GRAPH_FILE = "train.prototxt"


def train_on_dataset(
    dataset: Dataset, out: Path, recipe: Recipe, search: Search, ranks: Ranks = ALONE
) -> Outcome:
    """Starts, resumes or just reports the run in `out`, on a dataset that has been checked."""
    trained = trained_model(recipe.weights)
    search = replace(search, seed=recipe.seed, model=recipe.weights if trained else None)
    search = search if recipe.architecture.interaction else Search("none")
    training, validation = dataset.split("train"), validation_photos(dataset.split("val"))
    files = sample_digests(dataset, {"train": training, "val": validation})
    start = {
        "weights": file_digest(recipe.weights) if recipe.weights else "public",
        "exemplars": search.name(training),
    }
    shares = label_shares(training)

    with RunFolder.lock(out) as folder:
        recorded = folder.settings_so_far()
        if recipe.weights == BUNDLED and recorded.get("weights") in EARLIER_BUNDLED:
            search = replace(search, model_digest=recorded["weights"])
            start = {"weights": recorded["weights"], "exemplars": search.name(training)}
        recipe = recipe.continuing(recorded) if recorded else recipe
        label_weights = recipe.label_weights(shares)
        graph = recipe.graph(dataset.labels, Path(PAIRS_FOLDER), label_weights.tolist())
        solver = replace(recipe, batch_size=recipe.batch_size * ranks.size).solver(len(training))
        settings = (
            _settings(recipe, solver) | start | {"labels": dataset.labels, "ranks": ranks.size}
        )
        folder.commit_to(settings, files | {"the generated graph": digest(graph)})
        if outcome := outcome_of(folder, solver.max_iter):
            return outcome
        # A resumed run has its weights in the snapshot.
        weights = None if folder.snapshots() else loadable_weights(recipe.backbone, recipe.weights)
        if not folder.snapshots():
            _write_prototxts(folder, solver, graph, weights)
        build_pairs(dataset, folder.pairs, search)
        solver.net_param.CopyFrom(graph)
        solver.net_param.layer[0].pair_data_param.source = str(folder.pairs)
        loop = Loop(solver, folder, ranks)
        if weights:
            load_starting_weights(loop.solver.net, recipe.backbone, weights)
        start_from_prior(loop.solver.net, shares * label_weights)
        if weights and trained:
            kept = keep_known_labels(loop.solver.net, dataset.labels, trained)
            say(f"Starting from {trained.source}, which knows {len(kept)} of the labels")
        photos = counted(len(training), "photo")
        say(f"Training {graph.name} on {photos} for {counted(solver.max_iter, 'iteration')}")
        return loop.run(validation)


def _settings(recipe: Recipe, solver: SolverParameter) -> dict[str, object]:
    """The recipe, with nothing left open. A run that names no loss has the paper's."""
    settings = asdict(recipe) | {
        "interaction": recipe.architecture.interaction,
        "size": recipe.frame,
        "iterations": solver.max_iter,
        "learning_rate": float(f"{solver.base_lr:g}"),
        "validate_every": solver.test_interval,
        "balanced": True,
    }
    if not recipe.is_balanced:
        del settings["balanced"]
    return settings


def _write_prototxts(
    folder: RunFolder, solver: SolverParameter, graph: NetParameter, weights: Path | None
) -> None:
    """The run as plain Caffe files, to read, or to start a variation from."""
    standalone = SolverParameter(
        net=GRAPH_FILE,
        weights=[str(weights.resolve())] if weights else [],
        display=10,
        snapshot_prefix="variation/snapshot",
        snapshot_seconds=SNAPSHOT_SECONDS,
        snapshot_keep=SNAPSHOTS_KEPT,
    )
    standalone.MergeFrom(solver)
    comment = f"{GENERATED}\nA record of this run, which does not read it. Paths start here."
    write_prototxts(
        {
            folder.path / "solver.prototxt": to_text(standalone, comment),
            folder.path / GRAPH_FILE: to_text(graph, comment),
        }
    )
