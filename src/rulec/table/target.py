"""The column to predict, the task it implies, and how wrong a prediction of it is."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.signature import Label, Notation
from rulec.table.categories import as_text, codes_of, distinct_names, gaps_among
from rulec.table.cells import reading
from rulec.table.columns import holds_codes
from rulec.table.notation import value_of
from rulec.table.numbers import as_numbers, holds_numbers, notation_of
from rulec.table.table import Table, Text

_MOST_NUMBERED_CLASSES = 20


class Target(NamedTuple):
    name: str
    values: Floats
    """Numbers, or positions in `classes`. NaN where a row has no target."""
    classes: tuple[Label, ...] = ()
    notation: Notation = Notation()


def target_column(table: Table, name: str | None) -> int:
    """The named column, else the one the file declares, else the last that holds anything."""
    if name := name or table.target:
        return table.position(name)
    columns = (c for c in reversed(range(len(table.names))) if table.names[c] not in table.left_out)
    return next((c for c in columns if not _is_empty(table, c)), len(table.names) - 1)


def _is_empty(table: Table, column: int) -> bool:
    """Blank cells only: a column of NA was meant to hold something."""
    cells = table.columns[column]
    return cells.levels == [""] if isinstance(cells, Text) else bool(np.isnan(cells).all())


def implied_task(table: Table, column: int) -> str:
    if not holds_numbers(table, column) or holds_codes(table, column, is_target=True):
        return "classification"
    numbers = as_numbers(table, column)
    levels = np.unique(numbers[np.isfinite(numbers)])
    is_few = len(levels) <= min(_MOST_NUMBERED_CLASSES, len(numbers) / 2)
    are_classes = len(levels) == 2 or (is_few and bool((levels == np.round(levels)).all()))
    return "classification" if are_classes else "regression"


def read_target(table: Table, name: str | None = None, task: str | None = None) -> Target:
    column = target_column(table, name)
    name, notation = table.names[column], notation_of(table, column)
    if (task or implied_task(table, column)) == "regression":
        return Target(name, as_numbers(table, column), notation=notation)
    text, notation = as_text(table, column), Notation().with_gaps(notation)
    notation = notation.with_gaps(Notation(gap_words=_gaps_among_numbers(text, notation)))
    names = distinct_names(text, notation)
    values = [value_of(reading(each), ".") for each in names]
    if not text.is_categorical and not any(map(math.isnan, values)):
        names = [each for _, each in sorted(zip(values, names, strict=True))]
    classes = tuple(names) if text.is_categorical else _labels(names)
    return Target(name, codes_of(text, names, notation), classes, notation)


def _gaps_among_numbers(text: Text, notation: Notation) -> tuple[str, ...]:
    """Such cells as #DIV/0! and a dash, where every class is a number."""
    cells = zip(text.levels, text.readings, gaps_among(text, notation), strict=True)
    words = {level: cell.is_gap for level, cell, is_gap in cells if not (is_gap or cell.is_number)}
    is_numbered = sum(cell.is_number for cell in text.readings) > 1 and not text.is_categorical
    return tuple(words) if is_numbered and all(words.values()) else ()


def _labels(names: list[str]) -> tuple[Label, ...]:
    """Numbers, if each prints exactly as it was written."""
    with suppress(ValueError):
        numbers = tuple(float(name) if "." in name else int(name) for name in names)
        if list(map(str, numbers)) == names and len(set(numbers)) == len(names):
            return numbers
    return tuple(names)


def error(predictions: Array, truth: Array, is_class: bool, weights: Floats | None = None) -> float:
    """The share of wrong classes, or the mean squared error."""
    with np.errstate(over="ignore"):
        losses = predictions != truth if is_class else (predictions - truth) ** 2
        return min(float(np.average(losses, weights=weights)), np.finfo(np.float64).max.item())
