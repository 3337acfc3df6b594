"""Arrays, and pandas and polars frames, to tables."""

from typing import Any

import numpy as np

from rulec.arrays import Array
from rulec.rule.text import number_text
from rulec.table.table import Cells, Table, Text, positional_names


def is_frame(data: object) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def from_frame(frame: Any) -> Table:
    series = [item for _, item in frame.items()] if hasattr(frame, "items") else list(frame)
    columns = [
        cells_of(item.to_numpy(), str(item.dtype).lower().startswith(("categor", "enum")))
        for item in series
    ]
    if not all(isinstance(name, str) for name in frame.columns):
        return Table(positional_names(len(columns)), columns, has_header=False)
    return Table(list(frame.columns), columns)


def from_array(matrix: Array) -> Table:
    columns = [cells_of(column) for column in matrix.T]
    return Table(positional_names(len(columns)), columns, has_header=False)


def cells_of(values: Array, is_categorical: bool = False) -> Cells:
    if values.dtype.kind in "fiu" and not is_categorical:
        return values
    cells = (values.astype(str) if values.dtype.kind in "mMS" else values).tolist()
    try:
        distinct = dict.fromkeys(cells)
    except TypeError:  # Cells such as lists.
        distinct = dict.fromkeys(cells := list(map(str, cells)))
    levels: dict[str, int] = {}
    codes = {cell: levels.setdefault(text_of(cell), len(levels)) for cell in distinct}
    return Text(list(levels), np.fromiter(map(codes.get, cells), np.intp), is_categorical)


def text_of(cell: object) -> str:
    if isinstance(cell, float):
        return number_text(cell)
    return "" if cell is None else str(cell).strip()
