"""How many rows of a log, or of one subject, are worth one independent row."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.stats.order import residual_ranks, some_columns
from rulec.table.dataset import Dataset

_BATCHES = 32  # Enough to measure a variance to a quarter, and each as long as it can be.


def batch_numbers(data: Dataset, is_ordered: bool) -> Array | None:
    """For each distinct row, its stretch of the log or its group. None for independent rows."""
    records, labels = data.records, data.records.groups
    if is_ordered:
        labels = np.arange(len(records.ids)) * _BATCHES // len(records.ids)
    batches: Array | None = None if labels is None else labels[records.first_copies()]
    return batches


def _variance_ratio(values: Floats, batches: Array) -> float:
    """The variance of a sum, by its batches, over what it would be for independent rows."""
    scaled = values / (np.abs(values).max() or 1)
    between = sum(np.square(np.bincount(batches, each)).sum() for each in scaled)
    return max(float(between / (np.square(scaled).sum() or 1)), 1)


class Dependence(NamedTuple):
    batches: Array
    """For each row."""
    of_columns: float

    @classmethod
    def of(cls, data: Dataset, batches: Array) -> Dependence:
        """`batches` are those of the whole table, which `data` may be a sample of."""
        classes = data.target if data.n_classes else np.zeros(len(data), np.intp)
        columns = (residual_ranks(data.columns[c], classes) for c in some_columns(data))
        ratios = [_variance_ratio(column[None], batches[data.ids]) for column in columns]
        return cls(batches, float(np.median(ratios)))

    def among(self, rows: Dataset) -> Dependence:
        return self._replace(batches=self.batches[rows.ids])

    def design_effect(self, residuals: Floats) -> float:
        """A term fits noise only as far as both its columns and the residuals move slowly."""
        return min(self.of_columns, _variance_ratio(residuals, self.batches))
