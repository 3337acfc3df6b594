"""Distances between rows, and new rows among the known ones."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.search.genome.language import category_inputs, input_values, numeric_inputs
from rulec.table.dataset import Dataset

_NEIGHBOURS = 8
_JITTER = 0.3  # Of the way from a row to its neighbour, in each column apart.
_FEW_LEVELS = 10  # A column with no more values than this gets none in between.


class Space:
    """Places rows by a blend of each column's z-score and rank, so that units do not matter."""

    def __init__(self, data: Dataset) -> None:
        self.inputs = [*numeric_inputs(data), *category_inputs(data)]
        raw = self._raw(data)
        self.ordered = np.sort(raw, axis=1)
        self.middle = self.ordered[:, [len(data) // 2]]
        self.width = np.abs(raw - self.middle).max(axis=1, keepdims=True) + 1e-300
        self.has_two_values = (self.ordered[:, 1:] > self.ordered[:, :-1]).sum(axis=1) < 2
        views = self._views(raw)
        self.mean = views.mean(axis=2, keepdims=True)
        self.deviation = views.std(axis=2, keepdims=True) + 1e-12

    def _raw(self, data: Dataset) -> Floats:
        # Halved, so that every difference is finite.
        return np.array([values / 2 for values in input_values(self.inputs, data)])

    def _views(self, raw: Floats) -> Floats:
        ranks = [
            known.searchsorted(values) + known.searchsorted(values, "right")
            for known, values in zip(self.ordered, raw, strict=True)
        ]
        return np.array([(raw - self.middle) / self.width, ranks])

    def __call__(self, data: Dataset) -> Array:
        """Rows by coordinates."""
        scores = (self._views(self._raw(data)) - self.mean) / self.deviation
        points = np.clip(scores, -3, 3).mean(axis=0)
        points[self.has_two_values] = np.sign(scores[0, self.has_two_values])
        coordinates: Array = points.T.astype(np.float32)
        return coordinates


def squared_distances(a: Array, b: Array) -> Array:
    distances: Array = a @ (-2 * b.T)
    distances += (a * a).sum(axis=1)[:, None]
    distances += (b * b).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def with_blended_rows(
    data: Dataset,
    points: Array,
    count: int,
    rng: Generator,
    linked: Collection[int],
    jitter: float = _JITTER,
) -> Dataset:
    """The rows, then `count` more that each lie between a row and a near neighbour. The `linked`
    columns move in step, so that their differences stay as small as they are."""
    distances = squared_distances(points, points)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS]
    first = np.arange(count) % len(data)
    second = nearest[first, rng.integers(_NEIGHBOURS, size=count)]
    share = rng.random(count)
    columns = []
    for index, (column, feature) in enumerate(
        zip(data.columns, data.signature.features, strict=True)
    ):
        here, there = column[first], column[second]
        blend = np.where(rng.random(count) < share, there, here)
        known = np.unique(column[np.isfinite(column)])
        if not feature.categories and len(known) > _FEW_LEVELS:
            own = 0 if index in linked else jitter
            with np.errstate(all="ignore"):
                between = here + (share + own * rng.standard_normal(count)) * (there - here)
            blend = np.where(np.isfinite(between), np.clip(between, known[0], known[-1]), blend)
        columns.append(np.append(column, blend))
    return replace(data.rows(np.append(np.arange(len(data)), first)), columns=columns)
