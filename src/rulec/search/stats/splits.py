"""Splitters, which hold rows out to choose a rule's size and to estimate its error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.stats.sampling import copies_are_independent, strata
from rulec.table.dataset import Dataset


class Split(NamedTuple):
    train: Dataset
    held: Dataset
    is_trained: Array
    is_held: Array
    """For each row of the data that was split."""
    clusters: Array | None = None
    """For each held row, a number that it shares with the rows that it is not independent of."""


class Splitter(Protocol):
    @property
    def description(self) -> str:
        """How rows are held out, to follow the word "by"."""

    @property
    def are_rows_independent(self) -> bool: ...

    def split(self, data: Dataset) -> Iterator[Split]:
        """`data` may be a sample of the rows. Only NoHoldout gives no split."""


def _splits(
    data: Dataset, counts: Iterator[tuple[Floats, Floats]], clusters: Array | None = None
) -> Iterator[Split]:
    """From how many of each row's observations train, and how many are held out."""

    def share(own: Floats) -> Dataset:
        return replace(data, counts=own, weights=data.weights * own / data.counts).rows(own > 0)

    is_split = False
    for train, held in counts:
        if train.any() and held.any():
            is_split, own = True, None if clusters is None else clusters[held > 0]
            yield Split(share(train), share(held), train > 0, held > 0, own)
    if not is_split:  # A lone observation has to judge itself.
        yield Split(data, data, *np.ones((2, len(data)), bool))


@dataclass(frozen=True)
class RandomFolds:
    """Deals the observations out in the order of their targets. Their own order is random."""

    n_folds: int
    description = "random rows"
    are_rows_independent = True

    def split(self, data: Dataset) -> Iterator[Split]:
        order, ends, n = strata(data).argsort(kind="stable"), np.empty(len(data)), self.n_folds
        ends[order] = data.counts[order].cumsum()
        dealt = ((ends - k - 1) // n - (ends - data.counts - k - 1) // n for k in range(n))
        return _splits(data, ((data.counts - held, held) for held in dealt))


class NoHoldout:
    """For a table without noise, which is to be fitted whole."""

    description = ""
    are_rows_independent = True

    def split(self, data: Dataset) -> Iterator[Split]:
        return iter(())


@dataclass(frozen=True)
class RecordFolds:
    """Folds that are stated for the records, such as blocks, groups or a user's own."""

    masks: Sequence[tuple[Array, Array]]
    """For each fold, whether each record trains, and whether it is held out."""
    clusters: Array | None
    """For each distinct row, by its id."""
    description: str
    are_rows_independent = False

    @classmethod
    def of(
        cls,
        data: Dataset,
        masks: Sequence[tuple[Array, Array]],
        clusters: Array | None,
        description: str,
    ) -> RecordFolds:
        """Copies of a row go wherever the first of them does. No window that overlaps a held one
        is trained on."""
        ids, first = data.records.ids, data.records.first_copies()
        if len(first) < len(ids) and not copies_are_independent(data):
            masks = [(train[first][ids], held[first][ids]) for train, held in masks]
        masks = [(train & ~data.records.overlapping(held), held) for train, held in masks]
        return cls(masks, None if clusters is None else clusters[first], description)

    def split(self, data: Dataset) -> Iterator[Split]:
        records = data.records
        totals = np.bincount(records.ids, records.counts)[data.ids]

        def counts(mask: Array) -> Floats:
            own = np.bincount(records.ids, records.counts * mask)[data.ids]
            return data.counts * (own / totals)

        clusters = None if self.clusters is None else self.clusters[data.ids]
        return _splits(data, ((counts(a), counts(b)) for a, b in self.masks), clusters)


def clusters_of(splits: Sequence[Split]) -> Array | None:
    """For every row, where each is held out once."""
    clusters = np.zeros(len(splits[0].is_held), np.intp)
    for split in splits:
        if split.clusters is None:
            return None
        clusters[split.is_held] = split.clusters
    return clusters
