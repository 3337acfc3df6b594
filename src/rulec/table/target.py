"""The column to predict, the task it implies, and how wrong a prediction of it is."""

import math
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.rule.signature import Label, Signature
from rulec.table.frames import text_of
from rulec.table.numbers import as_numbers, is_missing
from rulec.table.schema import as_text, codes_of, distinct_names, holds_numbers, respelled
from rulec.table.table import Table, Text

_MOST_NUMBERED_CLASSES = 20


class Target(NamedTuple):
    name: str
    values: Floats
    """Numbers, or positions in `classes`. NaN where a row has no target."""
    classes: tuple[Label, ...] = ()


def read_target(table: Table, name: str | None = None, task: str | None = None) -> Target:
    """The named column, else the one the file declares, else the last."""
    name = name or table.target or table.names[-1]
    column = table.position(name)
    cells = table.columns[column]
    is_numeric = holds_numbers(table, column)
    if task is None:
        is_amount = is_numeric and not _looks_like_classes(as_numbers(table, column))
        task = "regression" if is_amount else "classification"
    if task == "regression":
        return Target(name, as_numbers(table, column))
    if isinstance(cells, Text) and (not is_numeric or _has_padded_digits(cells)):
        names = distinct_names(cells)
        return Target(name, codes_of(cells, names), tuple(names))
    numbers = as_numbers(table, column)
    levels = np.unique(numbers[np.isfinite(numbers)])
    codes = np.where(np.isfinite(numbers), np.searchsorted(levels, numbers), math.nan)
    return Target(name, codes, tuple(int(x) if x.is_integer() else x for x in levels.tolist()))


def _has_padded_digits(cells: Text) -> bool:
    return any(level.isdecimal() and level != text_of(float(level)) for level in cells.levels)


def _looks_like_classes(numbers: Floats) -> bool:
    levels = np.unique(numbers[np.isfinite(numbers)])
    is_few = len(levels) <= min(_MOST_NUMBERED_CLASSES, len(numbers) / 2)
    return len(levels) == 2 or (is_few and bool((levels == np.round(levels)).all()))


def known_target(table: Table, signature: Signature) -> Floats:
    """A table's targets in a fitted rule's terms. A class the rule never saw is -1."""
    table = respelled(table, signature)
    if signature.target not in table.names:
        raise RulecError(f"{table.source} lacks the target column {signature.target!r}")
    column = table.position(signature.target)
    if not signature.classes:
        return as_numbers(table, column)
    text = as_text(table, column)
    is_known = np.array([not is_missing(level) for level in text.levels])[text.codes]
    codes = codes_of(text, signature.class_names)
    return np.where(np.isnan(codes) & is_known, -1, codes)


def error(predictions: Array, truth: Array, is_class: bool, weights: Floats | None = None) -> float:
    """The share of wrong classes, or the mean squared error."""
    with np.errstate(over="ignore"):
        losses = predictions != truth if is_class else (predictions - truth) ** 2
        return min(float(np.average(losses, weights=weights)), np.finfo(np.float64).max.item())
