"""A column's cells as numbers."""

import math
from dataclasses import replace

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.rule.signature import Notation
from rulec.table.cells import CURRENCIES, TRUTH_VALUES, Reading, is_number, is_time
from rulec.table.notation import is_ambiguous, is_grouped, notations_of, value_of
from rulec.table.table import Table, Text

_SAMPLE_LEVELS = 300
# A few numbers and a well-used word are categories, as 2, 4 and "more" are. Bands such as
# "3 years" and "10+ years" come in greater numbers than bare codes do.
MOST_CODES, _MOST_BANDS = 10, 40
_LEAST_WORD_ROWS, _LEAST_WORD_SHARE = 3, 0.05


def notation_of(table: Table, column: int, fitted: Notation = Notation()) -> Notation:
    """As the reader settled it, or else from the column's own cells. `fitted` is a model's."""
    name, cells = table.names[column], table.columns[column]
    notation = table.notations.get(name, Notation())
    if table.lines is None and isinstance(cells, Text) and _has_numbers(cells):
        notation = notations_of({name: cells.readings}, {name: fitted})[0][name].with_gaps(notation)
    return notation.with_gaps(fitted)


def _has_numbers(cells: Text) -> bool:
    return any(map(is_number, cells.levels[:_SAMPLE_LEVELS]))


def holds_times(cells: Text) -> bool:
    times = np.array([is_time(level) for level in cells.levels[:_SAMPLE_LEVELS]], bool)
    rows = int(cells.counts[: len(times)][times].sum())
    return 2 * int(times.sum()) > len(times) or 2 * rows > len(cells)


def _fits(cell: Reading, notation: Notation) -> bool:
    """Whether it is a number in the column's unit. A lone currency sign changes nothing."""
    return cell.is_number and cell.unit in ("", *([notation.unit] if notation.unit else CURRENCIES))


def holds_numbers(table: Table, column: int) -> bool:
    """Whether a column is meant as numbers, even if a few cells spoil it."""
    cells = table.columns[column]
    if not isinstance(cells, Text):
        return True
    if cells.is_categorical or not _has_numbers(cells):
        return False
    if cells.plain_numbers is not None:
        return True
    notation = notation_of(table, column)
    if notation.unit and holds_times(cells):
        return False
    numeric = np.array([_fits(cell, notation) for cell in cells.readings])
    words = ~numeric
    for level in np.flatnonzero(words):
        text, is_gap = cells.levels[level], cells.readings[level].is_gap
        words[level] = not (is_gap or text in notation.gap_words or text.lower() in TRUTH_VALUES)
    n_numbers, word_rows = int(numeric.sum()), cells.counts[words].sum()
    if n_numbers <= (_MOST_BANDS if notation.unit else MOST_CODES) and word_rows >= max(
        _LEAST_WORD_ROWS, _LEAST_WORD_SHARE * len(cells)
    ):
        return False
    return bool(n_numbers > words.sum() or cells.counts[numeric].sum() > word_rows)


def as_numbers(table: Table, column: int, fitted: Notation = Notation()) -> Floats:
    return numbers_of(table, column, fitted).astype(np.float64, copy=False)


def numbers_of(table: Table, column: int, fitted: Notation = Notation()) -> Array:
    """The column as numbers of any type, or an error that names the first unclear cell."""
    cells, notation = table.columns[column], notation_of(table, column, fitted)
    if isinstance(cells, Text):
        values, problems = level_values(cells, notation)
        if problems:
            row = int(np.isin(cells.codes, list(problems)).argmax())
            level = cells.codes[row]
            raise RulecError(
                f"{table.cell(row, column)}: {cells.levels[level]!r} {problems[level]}"
            )
        cells = values[cells.codes]
    for code in notation.gap_numbers:
        with np.errstate(over="ignore"):
            is_gap = cells == code
        cells = np.where(is_gap, math.nan, cells) if is_gap.any() else cells
    return cells


def level_values(cells: Text, notation: Notation) -> tuple[Floats, dict[int, str]]:
    """Each level's number, and what is wrong with those that have none."""
    if notation.decimal_mark == "." and cells.plain_numbers is not None:
        return cells.plain_numbers, {}
    mark, values, problems = notation.decimal_mark, np.full(len(cells.levels), math.nan), {}
    has_percent = any(cell.unit == "%" for cell in cells.readings)
    if not has_percent and notation.unit == "%":
        notation = replace(notation, unit="")
    for level, (text, cell) in enumerate(zip(cells.levels, cells.readings, strict=True)):
        if cell.is_gap or text in notation.gap_words:
            continue
        value = values[level] = value_of(cell, mark)
        if not cell.is_number:
            values[level] = TRUTH_VALUES.get(text.lower(), math.nan)
            if text.lower() not in TRUTH_VALUES:
                problems[level] = (
                    "is not a number; mend it, or use --missing, --categorical or --ignore"
                )
        elif notation.unit == "%" and not cell.unit and value not in (0, *notation.gap_numbers):
            problems[level] = "is not a percentage, unlike other cells in its column"
        elif not _fits(cell, notation):
            usual = f"is in {notation.unit}" if notation.unit else "has no unit"
            problems[level] = f"is not a number like the others: the column {usual}"
        elif is_ambiguous(cell) and (
            not mark or (is_grouped(cell, mark) and abs(value) > (notation.ceiling or math.inf))
        ):
            problems[level] = (
                "may have a decimal or a thousands separator; rewrite it, or use --decimal"
            )
    return values, problems
