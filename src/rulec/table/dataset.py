"""The rows that a search learns from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulec.arrays import Array, Columns, Floats, rows_of
from rulec.rule.signature import Signature
from rulec.table.records import Records
from rulec.table.table import Table
from rulec.table.target import Target, error
from rulec.table.windows import Windows


@dataclass(frozen=True)
class Dataset:
    """Distinct rows in an order that is random but depends on their content alone, so that
    neither the file's order nor repeating a row in place of weighting it changes the rule.
    The `records` remember that order, for holding rows out."""

    signature: Signature
    columns: Columns
    target: Array
    counts: Floats
    """How many times each row was given, times its sample weight."""
    weights: Floats
    """The counts, times any class weight."""
    ids: Array
    """Each row's number in the whole data set, of which this may be a part."""
    records: Records
    usable: list[int]
    left_out: dict[str, str]
    n_unlabelled: int = 0
    n_wild: int = 0
    likely_groups: Sequence[str] = ()
    notices: Sequence[str] = ()
    windows: Windows | None = None
    """Of a log: a row for each of the whole data set's `ids`."""

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_rows(self) -> int:
        return len(self.records.ids)

    @property
    def n_classes(self) -> int:
        return len(self.signature.classes)

    def rows(self, rows: Array | slice) -> Dataset:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return replace(
            self,
            columns=rows_of(self.columns, rows),
            target=self.target[rows],
            counts=self.counts[rows],
            weights=self.weights[rows],
            ids=self.ids[rows],
        )

    @cached_property
    def class_weights(self) -> Floats:
        return np.bincount(self.target, self.weights, self.n_classes).astype(np.float64)

    def error(self, predictions: Array) -> float:
        return error(predictions, self.target, bool(self.n_classes), self.weights)

    @cached_property
    def baseline(self) -> float:
        """The error of always answering the majority class or the mean."""
        guess = (
            self.class_weights.argmax()
            if self.n_classes
            else np.average(self.target, weights=self.weights)
        )
        return self.error(np.full(len(self), guess))


@dataclass(frozen=True)
class Selection:
    """The user's say on columns, by name."""

    features: Collection[str] = ()
    ignore: Collection[str] = ()
    categorical: Collection[str] = ()
    group: str | None = None


def split_target(table: Table, target: Target) -> Table:
    """The table without its target column."""
    return table.without([table.position(target.name)])
