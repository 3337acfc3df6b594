"""Arrays, and pandas and polars frames, to tables."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rulec.arrays import Array
from rulec.rule.text import number_text
from rulec.table.table import NESTED, TIMES, Cells, Table, Text, positional_names

_NESTED_TYPES = ("list", "array", "struct", "binary", "large_list", "map")


def is_frame(data: object) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def from_frame(frame: Any) -> Table:
    series = [item for _, item in frame.items()] if hasattr(frame, "items") else list(frame)
    has_header = all(isinstance(name, str) for name in frame.columns)
    names = list(frame.columns) if has_header else positional_names(len(series))
    columns: list[Cells] = []
    left_out = {}
    for name, item in zip(names, series, strict=True):
        kind = str(item.dtype).lower()
        if kind.startswith(("date", "time", "duration", "period")):
            left_out[name] = TIMES
            if "time_zone='" in kind:  # polars would hand over UTC, not the time on the clock.
                item = item.dt.replace_time_zone(None)
        if kind.startswith(_NESTED_TYPES):
            left_out[name] = NESTED
            columns.append(np.broadcast_to(math.nan, len(item)))
        else:
            columns.append(cells_of(item.to_numpy(), kind.startswith(("categor", "enum"))))
    return Table(names, columns, has_header=has_header, left_out=left_out)


def from_array(matrix: Array) -> Table:
    columns = [cells_of(column) for column in matrix.T]
    return Table(positional_names(len(columns)), columns, has_header=False)


def cells_of(values: Array, is_categorical: bool = False) -> Cells:
    if values.dtype.kind in "fiu":
        return replace(text_of_numbers(values), is_categorical=True) if is_categorical else values
    cells = (values.astype(str) if values.dtype.kind in "mMS" else values).tolist()
    try:
        distinct = dict.fromkeys(cells)
    except TypeError:  # Cells such as lists.
        distinct = dict.fromkeys(cells := list(map(str, cells)))
    levels: dict[str, int] = {}
    codes = {cell: levels.setdefault(text_of(cell), len(levels)) for cell in distinct}
    is_numbered = not any(isinstance(cell, str) for cell in distinct)
    rows = np.fromiter(map(codes.get, cells), np.intp)
    return Text(list(levels), rows, is_categorical, is_numbered)


def text_of_numbers(values: Array) -> Text:
    levels, codes = np.unique(values, return_inverse=True)
    # By the shortest decimal, so that a float32 1.1 is not 1.100000023841858.
    numbers = levels.astype(str).astype(float) if levels.dtype.kind == "f" else levels
    return Text(list(map(text_of, numbers.tolist())), codes, is_numbered=True)


def text_of(cell: object) -> str:
    """Empty for None, NaN and pandas's own gaps."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else number_text(cell)
    return "" if cell is None or type(cell).__name__ in ("NAType", "NaTType") else str(cell).strip()
