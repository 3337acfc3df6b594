"""What each column of a training table is: numbers, categories, or of no use."""

import math
import re
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array
from rulec.limits import MAX_CATEGORIES
from rulec.rule.signature import Feature, Notation
from rulec.table.categories import as_text, codes_of, distinct_names, spellings_of_one_number
from rulec.table.numbers import MOST_CODES, holds_numbers, holds_times, notation_of, numbers_of
from rulec.table.table import TIMES, Table, Text

IDENTIFIER = "an identifier"
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|index|(row|record)(.?(no|num|number))?|#)|.*[a-z]I[dD]"
)
_VERSION = re.compile(r"[0-9]+(\.(0|[1-9][0-9]*))?")
_TENTH_VERSION = re.compile(r"[0-9]+\.[12]0")
_MOST_VERSIONS, _LEAST_VERSION_SHARE = 40, 0.02
_MOST_SPELLINGS = 10  # Of one category. A column with more cells than this allows is not read.


class Typed(NamedTuple):
    feature: Feature
    values: Array
    left_out: str = ""
    """Why the search may not use the column."""


def unread(name: str, n_rows: int, reason: str) -> Typed:
    return Typed(Feature(name), np.broadcast_to(math.nan, n_rows), reason)


def holds_codes(table: Table, column: int, is_target: bool = False) -> bool:
    """Whether cells that could be numbers are names, as 1.1 beside 1.10 is, or 4G beside 5G."""
    cells = table.columns[column]
    if not isinstance(cells, Text) or len(cells.levels) > _MOST_VERSIONS:
        return False
    numbers = [
        text for text, cell in zip(cells.levels, cells.readings, strict=True) if cell.is_number
    ]
    if len(numbers) <= MOST_CODES and all(re.fullmatch("[0-9]+[A-Za-z]+", n) for n in numbers):
        return True
    # Numbers that two programs wrote have two spellings too, and not only at 1.1 and 1.2.
    twins = spellings_of_one_number(cells, max(2, _LEAST_VERSION_SHARE * len(cells)))
    are_versions = all(map(_VERSION.fullmatch, numbers)) and all(
        _TENTH_VERSION.fullmatch(max(spellings, key=len)) for spellings in twins
    )
    is_label = is_target and len(twins) == 1 and len(numbers) <= MOST_CODES
    return bool(twins) and (are_versions or is_label)


def type_column(table: Table, column: int, is_categorical: bool = False) -> Typed:
    name = table.names[column]
    if not is_categorical and holds_numbers(table, column) and not holds_codes(table, column):
        values = numbers_of(table, column)
        is_key = _IDENTIFIER_NAME.fullmatch(name) and len(np.unique(values)) == len(values)
        is_key = is_key and bool((values == np.round(values)).all())
        feature = Feature(name, notation=notation_of(table, column))
        return Typed(feature, values, IDENTIFIER if is_key else "")
    text = as_text(table, column)
    if not is_categorical and holds_times(text):
        return unread(name, len(text), TIMES)
    notation = Notation(has_numbered_categories=text.is_numbered)
    notation = notation.with_gaps(table.notations.get(name, notation))
    is_varied = len(text.levels) > _MOST_SPELLINGS * MAX_CATEGORIES
    categories = text.levels if is_varied else distinct_names(text, notation)
    reason = ""
    if not categories:
        reason = "empty"
    elif len(categories) > MAX_CATEGORIES:
        reason = f"free text or identifiers, with over {MAX_CATEGORIES} distinct values"
    elif not is_categorical and len(categories) > max(10, len(text) / 2):
        reason = "free text or identifiers"
    if reason:
        return unread(name, len(text), reason)
    feature = Feature(name, tuple(categories), notation=notation)
    return Typed(feature, codes_of(text, categories, notation))
