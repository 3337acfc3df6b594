"""Rows held out from a fit's own training rows, to choose the rule's size."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.table.dataset import Dataset


class Split(NamedTuple):
    train: Dataset
    held: Dataset
    rows: Array
    """Which rows are held out."""


def _units(data: Dataset) -> Array:
    """How many independent observations each distinct row is.

    One, usually: copies of a row would flatter a rule if they fell on both sides of a split. But
    where the rows fill a small grid, new rows really will repeat them, so each copy counts.
    """
    cells = 1
    for column in data.usable:
        if (cells := cells * len(np.unique(data.columns[column][:20_000]))) > 4 * len(data):
            return np.ones(len(data), np.int64)
    is_whole = not (data.counts % 1).any() and data.counts.sum() < 1e15
    return (data.counts if is_whole else np.ones(len(data))).astype(np.int64)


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


def with_evidence_weights(data: Dataset) -> Dataset:
    """Weights that add up to the number of observations, so that losses are in nats."""
    units = _units(data)
    weights = data.weights * (units.sum() / data.weights.sum())
    return replace(data, counts=units.astype(np.float64), weights=weights)


def inner_splits(data: Dataset, parts: int, at_most: int | None = None) -> list[Split]:
    """Deal the observations, in order of their targets, into parts; each is held out once.
    A lone observation has to judge itself."""
    order = data.target.argsort(kind="stable")
    ends = np.empty(len(data))
    ends[order] = data.counts[order].cumsum()
    splits = []
    for part in range(parts)[:at_most]:
        held = (ends - part - 1) // parts - (ends - data.counts - part - 1) // parts
        if held.any() and (held < data.counts).any():
            splits.append(Split(_share(data, data.counts - held), _share(data, held), held > 0))
    return splits or [Split(data, data, np.ones(len(data), bool))]


def tail_split(data: Dataset, parts: int) -> Split:
    """The last part of many rows is held out. Their order is random, and nothing is copied.
    Repeated rows and rare classes have to be dealt evenly instead."""
    if data.counts.max() > 1 or (data.n_classes and np.bincount(data.target).min() < 50):
        return inner_splits(data, parts, 1)[0]
    cut = len(data) - len(data) // parts
    return Split(data.rows(slice(cut)), data.rows(slice(cut, None)), np.arange(len(data)) >= cut)


def _share(data: Dataset, counts: Floats) -> Dataset:
    return replace(data, counts=counts, weights=data.weights * counts / data.counts).rows(
        counts > 0
    )


def with_classes_in_row_order(data: Dataset) -> tuple[Dataset, Array]:
    """Classes numbered as they first appear, so that their names cannot steer a search.
    Also returns each new number's class."""
    if not data.n_classes:
        return data, np.zeros(1, np.intp)
    first = np.full(data.n_classes, len(data))
    np.minimum.at(first, data.target, np.arange(len(data)))
    classes = first.argsort(kind="stable")
    return replace(data, target=classes.argsort()[data.target]), classes
