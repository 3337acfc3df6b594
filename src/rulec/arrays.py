"""The array types that cross module boundaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Columns = Sequence[Array]
"""One array of numbers per feature, in the signature's order. A missing value is NaN."""


@dataclass(frozen=True, eq=False)
class _Gathered(Sequence[Array]):
    """Some rows, gathered when a column is read. So a wide table's folds take no memory."""

    whole: Columns
    rows: Array

    def __len__(self) -> int:
        return len(self.whole)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Gathered(self.whole[index], self.rows)
        return self.whole[index][self.rows]

    def __reduce__(self) -> tuple[object, ...]:
        return list, (list(self),)


def rows_of(columns: Columns, rows: Array | slice) -> Columns:
    """By their numbers or by a slice."""
    if isinstance(columns, _Gathered):
        return _Gathered(columns.whole, columns.rows[rows])
    return [c[rows] for c in columns] if isinstance(rows, slice) else _Gathered(columns, rows)
