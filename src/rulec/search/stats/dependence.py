"""How many rows of a log, or of one subject, are worth one independent row."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.stats.order import residual_ranks, some_columns
from rulec.table.dataset import Dataset

_BATCHES = 32  # Enough to measure a variance to a quarter, and each as long as it can be.


def batch_numbers(data: Dataset, is_ordered: bool) -> Array | None:
    """For each distinct row, its group or its stretch of the log. None for independent rows."""
    records = data.records
    if records.groups is not None:
        return np.unique(records.groups, return_inverse=True)[1][records.first_copies()]
    return records.first_copies() * _BATCHES // len(records.ids) if is_ordered else None


def _variance_ratio(values: Floats, batches: Array) -> float:
    """The variance of a sum, by its batches, over what it would be for independent rows."""
    scaled = values / (np.abs(values).max() or 1)
    between = sum(np.square(np.bincount(batches, each)).sum() for each in scaled)
    return max(float(between / (np.square(scaled).sum() or 1)), 1)


class Dependence(NamedTuple):
    batches: Array
    of_columns: float

    @classmethod
    def of(cls, data: Dataset, batches: Array) -> "Dependence":
        own, classes = batches[data.ids], data.target * bool(data.n_classes)
        columns = (
            residual_ranks(data.columns[c], classes.astype(np.intp)) for c in some_columns(data)
        )
        return cls(own, float(np.median([_variance_ratio(c[None], own) for c in columns])))

    def design_effect(self, residuals: Floats) -> float:
        """A term fits noise only as far as both its columns and the residuals move slowly."""
        return min(self.of_columns, _variance_ratio(residuals, self.batches))
