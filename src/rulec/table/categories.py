"""A column's cells as categories or classes, which are the text that was written."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Literal

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.signature import Notation
from rulec.table.cells import TRUTH_VALUES, is_missing, reading
from rulec.table.frames import text_of_numbers
from rulec.table.notation import value_of
from rulec.table.table import Table, Text

_RAISED_OR_LOWERED = "[\u00b2\u00b3\u00b9\u2070-\u209f]"  # NFKC would make a power a digit.
_REGION = re.compile("(?!NO|ON|OK)[A-Z]{2}|APAC|EMEA|LATAM")


def as_text(table: Table, column: int) -> Text:
    cells = table.columns[column]
    return cells if isinstance(cells, Text) else text_of_numbers(cells)


def _plainly(cell: str) -> str:
    """One spelling for Male, MALE and "male.", and for True and 1. Short codes such as Aa and AA
    keep their case."""
    form: Literal["NFC", "NFKC"] = "NFC" if re.search(_RAISED_OR_LOWERED, cell) else "NFKC"
    word = " ".join(unicodedata.normalize(form, cell).split())
    is_word = sum(map(str.isalpha, word)) > 2 or word.lower() == "no"
    is_usual = word in (word.lower(), word.upper(), word.title(), word.capitalize())
    word = word.casefold().removesuffix(".") if is_word and is_usual else word
    return str(TRUTH_VALUES.get(word, word))


def _without_empty_fraction(cell: str) -> str:
    """A frame with gaps saves the whole number 3 as 3.0."""
    return re.sub(r"^(-?(?:0|[1-9][0-9]*))[.,]0+$", r"\1", _plainly(cell))


def _by_value(cell: str) -> Hashable:
    number = reading(_plainly(cell))
    return value_of(number, ".") if number.is_number and not number.unit else _plainly(cell)


def gaps_among(text: Text, notation: Notation) -> Array:
    """Whether each level stands for a missing value."""
    return np.array(
        [
            (not level if text.is_categorical else is_missing(level))
            or level in notation.gap_words
            or (bool(notation.gap_numbers) and _by_value(level) in notation.gap_numbers)
            for level in text.levels
        ],
        bool,
    )


def distinct_names(text: Text, notation: Notation) -> list[str]:
    """A column's values in order, each under its commonest spelling."""
    is_gap = gaps_among(text, notation)
    names = [level for level, gap in zip(text.levels, is_gap, strict=True) if not gap]
    # Among such codes as EU and SA, NA is one more.
    are_codes = len(names) > 1 and all(map(_REGION.fullmatch, names))
    if are_codes and "NA" in text.levels and "NA" not in notation.gap_words:
        is_gap[text.levels.index("NA")] = False
    by_count = sorted(zip(text.counts.tolist(), text.levels, is_gap, strict=True))
    return sorted({_plainly(level): level for _, level, gap in by_count if not gap}.values())


def level_codes(text: Text, names: Sequence[str], notation: Notation) -> Floats:
    """Each level's position among the names: NaN for a gap, and -1 for any other value."""
    is_numbered = notation.has_numbered_categories or text.is_numbered
    spellings: list[Callable[[str], Hashable]] = [str, _plainly]
    spellings.append(_by_value if is_numbered else _without_empty_fraction)
    codes = np.full(len(text.levels), -1.0)
    for spelled in spellings:
        keys = Counter(map(spelled, names))
        known = {spelled(name): code for code, name in enumerate(names) if keys[spelled(name)] == 1}
        for level in np.flatnonzero(codes < 0):
            codes[level] = known.get(spelled(text.levels[level]), -1)
    codes[(codes < 0) & gaps_among(text, notation)] = math.nan
    return codes


def codes_of(text: Text, names: Sequence[str], notation: Notation) -> Floats:
    """Each cell's position among the names, or NaN."""
    codes = level_codes(text, names, notation)
    values: Floats = np.where(codes < 0, math.nan, codes)[text.codes]
    return values


def spellings_of_one_number(text: Text, least_rows: float) -> list[list[str]]:
    """Sets of well-used cells such as 1.1 and 1.10. Zero's sign and an empty fraction are no
    spelling of their own."""
    by_value: dict[float, dict[str, str]] = {}
    for level, cell, count in zip(text.levels, text.readings, text.counts, strict=True):
        if cell.is_number and count >= least_rows and (value := value_of(cell, ".")):
            by_value.setdefault(value, {})[_without_empty_fraction(level)] = level
    return [list(spellings.values()) for spellings in by_value.values() if len(spellings) > 1]
