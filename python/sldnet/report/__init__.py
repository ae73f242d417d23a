"""One HTML file that shows how a model trained and how it does. It needs no other file."""

import math
from collections.abc import Sequence
from pathlib import Path

import jinja2

from sldnet.dataset import Dataset
from sldnet.files import not_ours, write_text
from sldnet.model import Model
from sldnet.predict import Predictor
from sldnet.report.curves import draw_curves
from sldnet.report.pictures import colour, extreme_photos, retrieved_pairs
from sldnet.retrieve.pairs_lmdb import solver_pairs
from sldnet.scores import Scores
from sldnet.train.history import History
from sldnet.train.run_folder import RunFolder

START = '<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="sldnet">\n'


def check_replaceable_report(path: Path) -> None:
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(START)) in (b"", START.encode()):
                return
    raise not_ours(path)


def write_report(
    path: Path,
    predictor: Predictor,
    dataset: Dataset,
    split: str,
    scores: Scores,
    *,
    crf: bool = False,
    run: RunFolder | None = None,
) -> None:
    """`scores` are those of this predictor on this split. A `run` adds its curves and pairs."""
    pairs = run and _pairs_of(run, predictor.model)
    page = _template().render(
        model=predictor.model,
        dataset=dataset,
        split=split,
        crf=crf,
        scores=scores,
        confusion=_confusion(scores),
        photos=extreme_photos(predictor, dataset, split, scores, crf),
        curves=draw_curves(History(run.path)) if run else [],
        pairs=retrieved_pairs(pairs) if pairs else [],
    )
    check_replaceable_report(path)
    write_text(path, START + page.encode(errors="replace").decode())  # File names may be no text.


def _pairs_of(run: RunFolder, model: Model) -> Path | None:
    """The run's own pairs, or else those that the committed solvers read."""
    return next((path for path in (run.pairs, solver_pairs(model.dataset)) if path.is_dir()), None)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["colour"] = colour
    environment.filters["score"] = lambda value: "–" if math.isnan(value) else f"{value:.2f}"
    return environment.get_template("page.html")


def _confusion(scores: Scores) -> tuple[list[str], list[tuple[str, Sequence[float]]]]:
    """The labels that occur at all, and for each true one the percent that each was given."""
    counts, names = scores.confusion, [score.label for score in scores.by_label]
    columns = [i for i, row in enumerate(counts) if any(row) or any(other[i] for other in counts)]
    rows = [
        (name, [100 * row[column] / sum(row) for column in columns])
        for name, row in zip(names, counts, strict=True)
        if any(row)
    ]
    return [names[column] for column in columns], [*rows]
