"""What a table's rows look like, and so whether a line is one of them."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from rulec.table.cells import is_number, is_time, reading
from rulec.table.rows import Row

_SAMPLE_CELLS = 20
_MOST_NOTE_SHARE = 0.25  # Of the rows.
_CATEGORY_ROWS = 20  # A text column with this many rows for each value holds categories.
_UNIT_OR_TYPE = re.compile(
    r"""[(\[].*[)\]]|[^\s_]{0,6}[%/^\u00b0\u00b2\u00b3\u00b5\u03bc\u03a9\u2030\u2103][^\s_]{0,8}
    |[kcmunhMG]?(m[23]?|g|s|l|L|V|A|W|Wh|Hz|Pa|N|J|bar)|[CFKh]|(?i:deg(rees?)?\ ?[CFK]?|rad|sec|min
    |pp[mb]|rpm|dBm?|lux|psi|ohms?|percent|volts?|amps?|counts|units?|avg|smp|tot|std
    |u?int(eger)?\d*|float\d*|double|real|numeric|number|str(ing)?|text|bool(ean)?
    |continuous|discrete|nominal|categorical|category|factor|class|meta)""",
    re.VERBOSE,
)
_ERROR_WORD = re.compile(r"(?i)err|fail|fault|invalid|time.?out|over|ovf|off|unknown|no.?data|busy")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|overall)( \(.*\))?:?", re.IGNORECASE)
_STATISTIC = re.compile(
    rf"{_TOTAL.pattern}|(mean|average|avg|median|mittelwert|moyenne|sd"
    r"|std\.? ?(dev\.?)?|min(imum)?|max(imum)?|count):?",
    re.IGNORECASE,
)
_CUT_NUMBER = re.compile(r"[-+]?[0-9][-0-9/:. T]*")
_RULED = re.compile(r"[-=_*+: ]*(----|===|___|\*\*\*)[-=_*+: ]*")
_NUMBER_LIKENESS, _UNIT_LIKENESS = 0.5, 0.4  # So that wavelengths beat the units below them.


class Votes(NamedTuple):
    """How many of a line's cells are like their columns' or unlike them."""

    numbers: int
    """Numbers and times, in columns of them."""
    words: int
    """Words in those columns."""
    known: int
    """Text that other rows have too."""
    unknown: int
    """Text that no other row has, in a column of a few categories."""


class Shape:
    def __init__(self, rows: list[Row], known_words: Collection[str]) -> None:
        """`rows` have one length, and may include headings. `known_words` are data for certain."""
        self.known_words, self.length = known_words, len(rows[0].cells)
        self.width = _width_without_notes(rows)
        lower = rows[len(rows) // 2 :] if len(rows) > _SAMPLE_CELLS else _numbered(rows)
        self.columns = [_kind_and_unit(lower, column) for column in range(self.length)]
        self.kinds = [kind for kind, _ in self.columns]
        self.n_typed = sum(kind in ("number", "time") for kind in self.kinds)
        self.n_rows = len(rows)
        # Copies of a line count only lower down, since a restarted logger repeats its headings.
        copies = Counter(tuple(row.cells) for row in lower)
        lines = copies | Counter({tuple(row.cells) for row in rows})
        self.seen = [Counter(column) for column in zip(*lines.elements(), strict=True)]

    @property
    def has_row_names(self) -> bool:
        return len(self.seen[0]) == self.n_rows

    def fits(self, row: Row) -> bool:
        return len(row.cells) >= self.width and row.width <= self.length

    def votes(self, row: Row) -> Votes:
        numbers = words = known = unknown = 0
        for cell, (kind, unit), seen in zip(row.cells, self.columns, self.seen, strict=False):
            number = reading(cell)
            if number.is_gap or not kind:
                continue
            is_amount = number.is_number and number.unit in ("", unit)
            if kind != "text" and (is_amount or is_time(cell)):
                numbers += 1
            elif cell in self.known_words or seen[cell] > (1 if kind == "text" else 2):
                known += 1
            elif kind != "text":
                words += 1
            else:
                unknown += len(seen) - 1 <= self.n_rows / _CATEGORY_ROWS
        return Votes(numbers, words, known, unknown)

    def is_title(self, row: Row) -> bool:
        """Mostly empty, as a title is once a spreadsheet has padded it."""
        n_filled, votes = sum(map(bool, row.cells)), self.votes(row)
        is_sparse = 2 * n_filled <= self.width and (row.cells[0] or n_filled < self.width - 1)
        return bool(is_sparse) and not (votes.numbers or votes.known)

    def may_be_header(self, row: Row) -> bool:
        """Numbers may be headings too, in order as wavelengths are."""
        votes, filled = self.votes(row), [cell for cell in row.cells if cell]
        if len(filled) > 2 and filled == [str(index) for index in range(len(filled))]:
            return True  # A frame saved without names.
        values = [number.with_point for number in map(reading, filled) if number.is_number]
        is_axis = sorted(set(values)) in (values, values[::-1])
        if votes.words or (is_axis and votes.unknown > votes.known):
            return True
        has_text = not all(reading(cell).is_gap for cell in filled)
        return has_text and not (votes.numbers or votes.known or values)

    def likeness_to_names(self, row: Row) -> float:
        """From 0 to 1. Names are filled in, distinct, and neither numbers nor units."""
        counts = Counter(row.cells)

        def likeness(cell: str) -> float:
            if is_number(cell) or is_time(cell):
                return _NUMBER_LIKENESS
            return _UNIT_LIKENESS if counts[cell] > 1 or _UNIT_OR_TYPE.fullmatch(cell) else 1

        return sum(map(likeness, filter(None, row.cells))) / max(self.width, row.width)

    def is_subheading(self, row: Row) -> bool:
        """Units, types, longer names or statistics: words over the columns of numbers, no data."""
        if _is_ruled(row) or (self.begins_with_a_word(row) and self._begins_with(_STATISTIC, row)):
            return True
        votes = self.votes(row)
        filled = [cell for cell in row.cells if not reading(cell).is_gap]
        units = sum(bool(_UNIT_OR_TYPE.fullmatch(cell)) and not is_number(cell) for cell in filled)
        is_mostly_units = 2 * units > len(filled) and votes.words > votes.numbers + votes.known
        if is_mostly_units or (0 < units == len(filled) and not votes.known and self.n_typed):
            return True
        is_remark = any(re.search(r"\d\.\d| \d|^\d+ ", cell) for cell in filled)  # "about 5"
        is_error_code = len(set(filled)) == 1 or any(map(_ERROR_WORD.match, filled))
        is_data = votes.numbers or votes.known or is_remark or is_error_code
        return not is_data and 2 * votes.words >= self.n_typed > 0

    def is_comment(self, row: Row) -> bool:
        """A marked line is one, unless it is a whole row whose first text begins with the mark, as
        "#2 bolt" does. A row of a known category behind the mark was commented out."""
        if not row.is_marked or self.kinds[0] != "text" or not self.fits(row):
            return row.is_marked
        votes, first = self.votes(row), row.cells[0].lstrip("# ")
        is_like = votes.numbers or votes.known or re.fullmatch(r"#\S+", row.cells[0])
        return not is_like or bool(votes.words) or self.seen[0][first] > 1

    def begins_like_a_row(self, row: Row) -> bool:
        """As a torn line does, whose last cell may be cut short."""
        last = max(row.width - 1, 0)
        is_cut_number = bool(_CUT_NUMBER.fullmatch(row.cells[last]))
        is_text = self.kinds[last : last + 1] == ["text"]
        votes = self.votes(row._replace(cells=row.cells[: last or is_text]))
        is_like = votes.numbers or votes.known or _CUT_NUMBER.fullmatch(row.cells[0])
        is_unlike = (
            votes.words or (votes.unknown and self.n_rows > 1) or self._begins_with(_STATISTIC, row)
        )
        return bool(is_like and not is_unlike and (is_cut_number or is_text or last >= self.length))

    def _begins_with(self, pattern: re.Pattern[str], row: Row) -> bool:
        """Whether its first filled cell matches, and is not one of the column's own values."""
        index = next((index for index, cell in enumerate(row.cells) if cell), 0)
        start = row._replace(cells=row.cells[: index + 1])
        return bool(pattern.fullmatch(row.cells[index])) and not self.votes(start).known

    def is_remark(self, row: Row) -> bool:
        """Whether a line of the table's width, at its end, can only be totals or a closing note."""
        if _is_ruled(row) or (self._begins_with(_TOTAL, row) and self.n_rows > _SAMPLE_CELLS):
            return True
        is_note = self._begins_with(_STATISTIC, row) or not (row.width > 1 or self.length == 1)
        return is_note and self.begins_with_a_word(row)

    def may_be_remark(self, row: Row) -> bool:
        """It could as well be a row with a slip, or that of someone named Max."""
        return self.begins_with_a_word(row) or self._begins_with(_STATISTIC, row)

    def are_statistics(self, rows: list[Row]) -> bool:
        """Two such names together are no chance, nor is one that only a statistic has."""
        count = sum(self._begins_with(_STATISTIC, row) for row in rows)
        is_common_word = re.match("(?i)min|max|count|average|sum|total", rows[0].cells[0])
        return count == len(rows) and (count > 1 or not is_common_word)

    def begins_with_a_word(self, row: Row) -> bool:
        """Where the rows begin with a number or a time."""
        return bool(self.votes(row._replace(cells=row.cells[:1])).words)


def _is_ruled(row: Row) -> bool:
    """Three dashes are a logger's gap, except between Markdown's bars."""
    is_markdown = not row.cells[0] and all(re.fullmatch("|:?-{2,}:?", cell) for cell in row.cells)
    return bool(
        _RULED.fullmatch(" ".join(row.cells)[:200])
        or (is_markdown and not row.cells[-1] and row.width > 2)
    )


def _width_without_notes(rows: list[Row]) -> int:
    """A few cells to the right of an empty column are notes beside the table."""
    width = max(row.width for row in rows)
    filled = [
        sum(map(bool, column)) for column in zip(*(row.cells[:width] for row in rows), strict=True)
    ]
    while width > 1 and filled[width - 1] <= _MOST_NOTE_SHARE * len(rows):
        width -= 1
    return next((index for index in range(width, len(filled)) if not filled[index]), len(filled))


def _numbered(rows: list[Row]) -> list[Row]:
    """The lower half of a few rows, leaving out those that can only be headings."""
    rows = [r for r in rows if any(is_number(c) or is_time(c) for c in r.cells)] or rows
    return rows[len(rows) // 2 :]


def _kind_and_unit(rows: list[Row], column: int) -> tuple[str, str]:
    """number, time or text; empty if the rows have only gaps there."""
    cells = ((row.cells[column], reading(row.cells[column])) for row in rows)
    filled = list(islice((each for each in cells if not each[1].is_gap), _SAMPLE_CELLS))
    if 2 * sum(number.is_number for _, number in filled) >= len(filled):
        return ("number", filled[-1][1].unit) if filled else ("", "")
    return "time" if 2 * sum(is_time(cell) for cell, _ in filled) >= len(filled) else "text", ""
