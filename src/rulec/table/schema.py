"""What each column is, and how a table becomes a rule's inputs."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError, suggestion
from rulec.limits import MAX_CATEGORIES
from rulec.rule.signature import Feature, Signature
from rulec.table.frames import text_of
from rulec.table.numbers import is_missing, is_number, numbers_of, readings
from rulec.table.table import Table, Text

_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|\d{1,2}:\d\d(:\d\d.*)?")
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid)|index|row|row.?(no|num|number)|#)|.*[a-z]I[dD]")


class Typed(NamedTuple):
    feature: Feature
    values: Array
    left_out: str = ""
    """Why the search may not use the column."""


def holds_numbers(table: Table, column: int) -> bool:
    """Whether a column is meant as numbers, even if a few cells spoil it."""
    cells = table.columns[column]
    if not isinstance(cells, Text):
        return True
    if cells.is_categorical:
        return False
    counts = np.bincount(cells.codes, minlength=len(cells.levels))
    numeric = np.array([is_number(level) for level in cells.levels])
    words = ~numeric & [readings(level) == (None, None) for level in cells.levels]
    if not words.any():
        return bool(numeric.any())
    # 2, 4 and "more" are categories: there are few of each, and the word is no slip.
    are_codes = numeric.sum() <= 10 and (counts[words] >= max(2, 0.02 * len(cells))).all()
    return not are_codes and (numeric.sum() > words.sum() or counts[numeric].sum() > len(cells) / 2)


def as_text(table: Table, column: int) -> Text:
    cells = table.columns[column]
    if isinstance(cells, Text):
        return cells
    levels, codes = np.unique(cells, return_inverse=True)
    return Text([text_of(level) for level in levels.tolist()], codes)


def type_column(table: Table, column: int, is_categorical: bool = False) -> Typed:
    name = table.names[column]
    if not is_categorical and holds_numbers(table, column):
        values = numbers_of(table, column)
        is_key = _IDENTIFIER.fullmatch(name) and len(np.unique(values)) == len(values)
        is_key = is_key and bool((values == np.round(values)).all())
        return Typed(Feature(name), values, "an identifier" if is_key else "")
    text = as_text(table, column)
    categories = distinct_names(text)
    reason = ""
    if not categories:
        reason = "empty"
    elif not is_categorical and all(map(_DATE.fullmatch, categories)):
        reason = "dates or times"
    elif len(categories) > MAX_CATEGORIES:
        reason = f"free text or identifiers, with over {MAX_CATEGORIES} distinct values"
    elif not is_categorical and len(categories) > max(10, len(text) / 2):
        reason = "free text or identifiers"
    if reason:
        return Typed(Feature(name), np.broadcast_to(math.nan, len(text)), reason)
    return Typed(Feature(name, tuple(categories)), codes_of(text, categories))


def _loosely(cell: str) -> object:
    """What stays the same when a spreadsheet saves a cell again."""
    point, comma = readings(cell)
    return _plainly(cell) if not is_number(cell) else comma if point is None else point


def _plainly(cell: str) -> str:
    """One spelling for Male, MALE and "male."; short codes such as Aa and AA keep their case."""
    word = " ".join(unicodedata.normalize("NFKC", cell).split())
    is_word = sum(map(str.isalpha, word)) > 2 or word.lower() == "no"
    is_usual = word in (word.lower(), word.upper(), word.title(), word.capitalize())
    return word.casefold().removesuffix(".") if is_word and is_usual else word


def distinct_names(text: Text) -> list[str]:
    """A column's values in order, each under its commonest spelling."""
    counts = np.bincount(text.codes, minlength=len(text.levels)).tolist()
    by_count = sorted(zip(counts, text.levels, strict=True))
    return sorted(
        {_plainly(level): level for _, level in by_count if not is_missing(level)}.values()
    )


def codes_of(text: Text, names: Sequence[str]) -> Floats:
    """Each cell's position among the names, or NaN."""
    exact = {name: code for code, name in enumerate(names)}
    loose = {_loosely(name): code for name, code in exact.items()}
    codes = [
        exact[level] if level in exact else loose.get(_loosely(level), math.nan)
        for level in text.levels
    ]
    values: Floats = np.array(codes, np.float64)[text.codes]
    return values


def respelled(table: Table, signature: Signature) -> Table:
    """With the rule's name for each column whose heading differs from it in case or width alone."""
    wanted = {signature.target, *(feature.name for feature in signature.features)}

    def by_folded(names: set[str]) -> dict[str, str]:
        folded = {name: unicodedata.normalize("NFKC", name).casefold() for name in names}
        counts = Counter(folded.values())
        return {key: name for name, key in folded.items() if counts[key] == 1}

    absent, spare = by_folded(wanted - set(table.names)), by_folded(set(table.names) - wanted)
    names = {spare[key]: absent[key] for key in absent.keys() & spare.keys() if table.has_header}
    return replace(table, names=[names.get(name, name) for name in table.names]) if names else table


def encode(table: Table, signature: Signature, needed: Collection[int]) -> list[Floats]:
    """A table's columns in the signature's order. Those not needed are left missing."""
    features, table = signature.features, respelled(table, signature)
    by_position = not table.has_header and len(table.names) == len(features)
    absent = [features[index].name for index in needed if features[index].name not in table.names]
    if not by_position and not table.has_header and signature.target != _extra(table, signature):
        raise RulecError(
            f"{table.source} has no header and {len(table.names)} columns; "
            f"the rule expects {len(features)}"
        )
    if absent and not by_position:
        hint = suggestion(absent[0], set(table.names) - {item.name for item in features})
        raise RulecError(f"{table.source} lacks columns the rule uses: {', '.join(absent)}{hint}")
    columns: list[Floats] = [np.broadcast_to(math.nan, len(table))] * len(features)
    for index in needed:
        position = index if by_position else table.position(features[index].name)
        if categories := features[index].categories:
            columns[index] = codes_of(as_text(table, position), categories)
        else:
            columns[index] = numbers_of(table, position)
    return columns


def _extra(table: Table, signature: Signature) -> str | None:
    """The one column that the table has beside exactly the signature's."""
    extra = set(table.names) - {item.name for item in signature.features}
    is_superset = len(table.names) == len(signature.features) + 1
    return extra.pop() if len(extra) == 1 and is_superset else None
