"""Figures 3 and 4: what the exemplar search finds."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from sldnet.dataset import Sample
from sldnet.errors import SldnetError
from sldnet.figures.canvas import panels, short, show
from sldnet.images import read_photo
from sldnet.retrieve.neighbours import Pairs
from sldnet.retrieve.search import Search, described

PAIRS_IN_A_ROW = 4
MOST_EMBEDDED = 1000  # Photos in the t-SNE, besides their exemplars.


def draw_pairs(figure: Figure, samples: Sequence[Sample], search: Search, count: int) -> None:
    """Pairs at even steps from the highest alpha to the lowest."""
    pairs = _checked(search.pairs(samples))
    chosen = pairs.spread(count)
    columns = min(PAIRS_IN_A_ROW, len(chosen))
    grid = panels(figure, math.ceil(len(chosen) / columns), 2 * columns)
    for place, index in enumerate(chosen):
        row, column = divmod(place, columns)
        photo, exemplar = samples[index], samples[pairs.exemplars[index]]
        show(grid[row][2 * column], read_photo(photo.photo_path), short(photo.stem))
        title = f"its exemplar, α = {pairs.alphas[index]:.2f}"
        show(grid[row][2 * column + 1], read_photo(exemplar.photo_path), title)
    figure.suptitle(f"Exemplars, from the highest α to the lowest ({search.name(samples)})")


def draw_embedding(figure: Figure, samples: Sequence[Sample], search: Search) -> None:
    """A t-SNE of the descriptors, with one pair and a photo far from it shown beside."""
    from sklearn.manifold import TSNE  # Slow to import.

    with described(samples, search.descriptor(samples)) as stored:
        pairs = _checked(search.choose(stored))
        ranked = pairs.ranked()
        photos = ranked[:: math.ceil(len(ranked) / MOST_EMBEDDED)]
        embedded = np.union1d(photos, pairs.exemplars[photos])
        descriptors = stored.descriptors(embedded)
    perplexity = min(30, max(1, (len(embedded) - 1) / 3))
    points = np.full((len(samples), 2), np.nan)
    points[embedded] = TSNE(perplexity=perplexity, random_state=0).fit_transform(descriptors)

    figure.set_size_inches(9, 7)
    axes = figure.subplot_mosaic("ma;mb;mc", width_ratios=[4.5, 1])
    for panel in axes.values():
        panel.set_axis_off()
    lines = [points[[index, pairs.exemplars[index]]] for index in photos]
    axes["m"].add_collection(LineCollection(lines, colors="tab:blue", alpha=0.35, linewidths=0.7))
    axes["m"].scatter(points[embedded, 0], points[embedded, 1], s=10, color="tab:blue")
    axes["m"].set_title("t-SNE of the descriptors; lines join photos to their exemplars")

    query = photos[len(photos) // 10]
    from_query = descriptors - descriptors[np.searchsorted(embedded, query)]
    farthest = embedded[np.linalg.norm(from_query, axis=1).argmax()]
    for letter, index, colour, title in (
        ("a", query, "gold", "a photo"),
        ("b", pairs.exemplars[query], "red", f"its exemplar, α = {pairs.alphas[query]:.2f}"),
        ("c", farthest, "silver", "the least alike"),
    ):
        x, y = points[index]
        size = 220 if letter == "a" else 60  # It shows around an exemplar that lies on top of it.
        axes["m"].scatter(x, y, s=size, color=colour, edgecolors="black", label=letter)
        show(axes[letter], read_photo(samples[index].photo_path), f"{letter}: {title}")
    axes["m"].legend()


def _checked(pairs: Pairs) -> Pairs:
    if not len(pairs.ranked()):
        raise SldnetError("there are no pairs to draw: that takes two different training photos")
    return pairs
