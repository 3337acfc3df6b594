"""Which rows a search learns from, and how much evidence they are."""

from dataclasses import replace

import numpy as np

from rulec.arrays import Array, Floats
from rulec.table.dataset import Dataset

_SAMPLE_ROWS = 20_000
_MOST_CELLS_PER_ROW = 4  # In a grid no emptier than this, new rows often repeat old ones.
_FEW_LEVELS = 32  # So few values are a column's settings, however they are spaced.


def _sparseness(levels: Floats) -> float:
    """How many values a column could have taken for each one that it did."""
    if len(levels) <= _FEW_LEVELS:
        return 1.0
    gaps = np.diff(levels[np.isfinite(levels)] / 2)
    return float(np.median(gaps)) / (float(gaps.min()) or 1e-300)


def copies_are_independent(data: Dataset) -> bool:
    """Usually a copy of a row is the same observation again, and would flatter a rule from the
    other side of a split. But where the rows fill a small grid, new rows really do repeat them."""
    cells = _sparseness(np.unique(data.target[:_SAMPLE_ROWS]).astype(np.float64))
    for column in data.usable:
        if cells > _MOST_CELLS_PER_ROW * len(data):
            break
        levels = np.unique(data.columns[column][:_SAMPLE_ROWS])
        cells *= len(levels) * _sparseness(levels)
    return cells <= _MOST_CELLS_PER_ROW * len(data)


def with_evidence_weights(data: Dataset) -> Dataset:
    """Weights that add up to the number of observations, so that losses are in nats."""
    is_whole = not (data.counts % 1).any() and data.counts.sum() < 1e15
    counts = data.counts if is_whole and copies_are_independent(data) else np.ones(len(data))
    return replace(data, counts=counts, weights=data.weights * (counts.sum() / data.weights.sum()))


def emphasised(data: Dataset, factors: Floats) -> Dataset:
    """With each class's weight times its factor. Uneven weights add up to less evidence."""
    weights = data.weights * factors[data.target]
    return replace(data, weights=weights * (weights.sum() / np.sum(weights**2 / data.counts)))


def classes_in_row_order(data: Dataset) -> Array:
    """The classes as they first appear, an order that their names have no part in."""
    first = np.full(data.n_classes, len(data))
    np.minimum.at(first, data.target, np.arange(len(data)))
    return first.argsort(kind="stable")


def strata(data: Dataset) -> Array:
    """For each row, a number that is close for rows with like targets."""
    return classes_in_row_order(data).argsort()[data.target] if data.n_classes else data.target


def capped(data: Dataset, most_rows: int) -> Dataset:
    """At most about this many rows. Common classes give up rows first, and keep their weight."""
    if len(data) <= most_rows or not data.n_classes:
        return data.rows(slice(most_rows))
    sizes = np.bincount(data.target)
    ordered = np.sort(sizes)
    quota = int(((most_rows - ordered.cumsum() + ordered) / np.arange(len(sizes), 0, -1)).max())
    is_kept = np.zeros(len(data), bool)
    for index, size in enumerate(sizes):  # Evenly spaced, so that the order stays random.
        is_kept[np.flatnonzero(data.target == index)[:: -(-size // quota)]] = True
    kept = data.rows(is_kept)
    return replace(
        kept, weights=kept.weights * (data.class_weights / kept.class_weights)[kept.target]
    )
