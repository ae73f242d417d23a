"""A whole run from a dataset folder: pairs, prototxts, training and the best model."""

from dataclasses import asdict, replace
from pathlib import Path

from caffe.proto.caffe_pb2 import NetParameter, SolverParameter

from sldnet.console import counted
from sldnet.dataset import Dataset
from sldnet.nets import to_text
from sldnet.nets.prototxts import GENERATED, write_prototxts
from sldnet.pretrained import load_starting_weights, loadable_weights
from sldnet.ranks import ALONE, Ranks
from sldnet.retrieve.pairs_lmdb import build_pairs
from sldnet.retrieve.search import Search
from sldnet.train.identity import digest, file_digest, sample_digests
from sldnet.train.loop import SNAPSHOT_SECONDS, SNAPSHOTS_KEPT, Loop, Outcome, outcome_of
from sldnet.train.prior import start_from_prior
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
    graph = recipe.graph(dataset.labels, Path(PAIRS_FOLDER))
    solver = replace(recipe, batch_size=recipe.batch_size * ranks.size).solver(len(training))
    settings = asdict(recipe) | {
        "interaction": recipe.architecture.interaction,
        "size": recipe.frame,
        "iterations": solver.max_iter,
        "learning_rate": float(f"{solver.base_lr:g}"),
        "validate_every": solver.test_interval,
        "weights": file_digest(recipe.weights) if recipe.weights else "public",
        "exemplars": search.name(training),
        "labels": dataset.labels,
        "ranks": ranks.size,
    }
    files = sample_digests(dataset, {"train": training, "val": validation})
    files["the generated graph"] = digest(graph)

    with RunFolder.lock(out) as folder:
        folder.commit_to(settings, files)
        if outcome := outcome_of(folder, solver.max_iter):
            return outcome
        # A resumed run has its weights in the snapshot.
        weights = None if folder.snapshots() else loadable_weights(recipe.backbone, recipe.weights)
        if not folder.snapshots():
            _write_prototxts(folder, solver, graph, weights)
        build_pairs(dataset, folder.pairs, search)
        solver.net_param.CopyFrom(recipe.graph(dataset.labels, folder.pairs))
        loop = Loop(solver, folder, ranks)
        if weights:
            load_starting_weights(loop.solver.net, recipe.backbone, weights)
        start_from_prior(loop.solver.net, training)
        if weights and trained:
            kept = keep_known_labels(loop.solver.net, dataset.labels, trained)
            say(f"Starting from {trained.source}, which knows {len(kept)} of the labels")
        photos = counted(len(training), "photo")
        say(f"Training {graph.name} on {photos} for {counted(solver.max_iter, 'iteration')}")
        return loop.run(validation)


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
