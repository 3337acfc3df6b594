"""What a table's rows look like, and so whether a line is one of them."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice, pairwise
from typing import NamedTuple

from rulec.table.cells import is_number, is_time, reading
from rulec.table.rows import Row

_SAMPLE_CELLS = 20
_CATEGORY_ROWS = 20  # A text column with this many rows for each value holds categories.
_UNIT_OR_TYPE = re.compile(
    r"""[(\[].*[)\]]|[^\s_]{0,6}[%/^\u00b0\u00b2\u00b3\u00b5\u03bc\u03a9\u2030\u2103][^\s_]{0,8}
    |[kcmunhMG]?(m[23]?|g|s|l|L|V|A|W|Wh|Hz|Pa|N|J|bar)|[CFKh]|(?i:deg(rees?)?\ ?[CFK]?|rad|sec|min
    |pp[mb]|rpm|dBm?|lux|psi|ohms?|percent|volts?|amps?|counts|units?|avg|smp|tot|std
    |u?int(eger)?\d*|float\d*|double|real|numeric|number|str(ing)?|text|bool(ean)?
    |continuous|discrete|nominal|categorical|category|factor|class|meta)""",
    re.VERBOSE,
)
_SUMMARY = re.compile(
    r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|median|std\.? ?(dev\.?)?"
    r"|min(imum)?|max(imum)?|count):?"
)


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
        self.width = max(row.width for row in rows)
        lower = rows[len(rows) // 2 :] if len(rows) > _SAMPLE_CELLS else _numbered(rows)
        self.columns = [_kind_and_unit(lower, column) for column in range(self.length)]
        self.kinds = [kind for kind, _ in self.columns]
        self.n_typed = sum(kind in ("number", "time") for kind in self.kinds)
        distinct = list({tuple(row.cells) for row in rows})
        self.seen = [Counter(column) for column in zip(*distinct, strict=True)]
        self.n_rows = len(rows)
        for cells, count in Counter(tuple(row.cells) for row in lower).items():
            for seen, cell in zip(self.seen, cells, strict=True) if count > 1 else ():
                seen[cell] += count - 1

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
            if kind != "text" and (
                (number.is_number and number.unit in ("", unit)) or is_time(cell)
            ):
                numbers += 1
            elif cell in self.known_words or seen[cell] > (1 if kind == "text" else 2):
                known += 1
            elif kind != "text":
                words += 1
            else:
                unknown += len(seen) - 1 <= self.n_rows / _CATEGORY_ROWS
        return Votes(numbers, words, known, unknown)

    def may_be_header(self, row: Row) -> bool:
        """Numbers may be headings too, in order as wavelengths are."""
        votes, filled = self.votes(row), [cell for cell in row.cells if cell]
        if len(filled) > 2 and filled == [str(index) for index in range(len(filled))]:
            return True  # A frame saved without names.
        values = [number.with_point for number in map(reading, filled) if number.is_number]
        is_axis = len({(a < b) - (a > b) for a, b in pairwise(values)} | {0}) <= 2 and len(
            set(values)
        ) == len(values)
        is_unlike = votes.unknown > votes.known and is_axis
        return bool(votes.words or is_unlike or not (votes.numbers or votes.known or values))

    def likeness_to_names(self, row: Row) -> float:
        counts = Counter(row.cells)

        def likeness(cell: str) -> float:
            is_plain = counts[cell] == 1 and not _UNIT_OR_TYPE.fullmatch(cell)
            return (
                0
                if not cell
                else 0.5
                if is_number(cell) or is_time(cell)
                else 1
                if is_plain
                else 0.4
            )

        return sum(map(likeness, row.cells)) / max(self.width, row.width)

    def is_subheading(self, row: Row) -> bool:
        """Units, types or longer names: words over the columns of numbers, and no data."""
        if _is_ruled(row):
            return True
        votes = self.votes(row)
        filled = [cell for cell in row.cells if not reading(cell).is_gap]
        units = sum(bool(_UNIT_OR_TYPE.fullmatch(cell)) for cell in filled)
        is_mostly_units = 2 * units > len(filled) and votes.words > votes.numbers + votes.known
        if is_mostly_units or (0 < units == len(filled) and not votes.known):
            return True
        is_remark = any(re.search(r"\d\.\d| \d|^\d+ ", cell) for cell in filled)  # "about 5"
        is_error_code = len(set(filled)) == 1  # "ERR" in every column
        is_data = votes.numbers or votes.known or is_remark or is_error_code
        return not is_data and 2 * votes.words >= self.n_typed > 0

    def is_comment(self, row: Row) -> bool:
        """A marked line is one, unless it is a whole row that begins with a tag such as #12."""
        first = row.cells[0]
        is_tag = self.kinds[0] == "text" and re.fullmatch(r"#\S+", first)
        is_row = is_tag and self.fits(row) and not self.votes(row).words
        return row.is_marked and not (is_row and not self.seen[0][first[1:]])

    def begins_like_a_row(self, row: Row) -> bool:
        """As a torn line does, whose last cell may be cut short."""
        votes = self.votes(row._replace(cells=row.cells[: max(row.width - 1, 1)]))
        is_cut_number = self.kinds[0] != "text" and re.fullmatch(
            r"[-+]?[0-9][-0-9/:. T]*", row.cells[0]
        )
        is_like = (votes.numbers or votes.known) and not (votes.words or votes.unknown)
        return bool(is_cut_number or is_like) and not self._is_summary(row)

    def _is_summary(self, row: Row) -> bool:
        first = next((cell for cell in row.cells if cell), "")
        return (
            bool(_SUMMARY.fullmatch(first))
            and not self.votes(row._replace(cells=row.cells[: row.cells.index(first) + 1])).known
        )

    def is_remark(self, row: Row) -> bool:
        """Whether a line of the table's width, at its end, holds totals or a closing note."""
        is_untimed = self.kinds[0] == "time" and not re.search("[0-9]", row.cells[0])
        is_note = self.begins_with_a_word(row) and (row.width == 1 < self.length or is_untimed)
        return bool(self._is_summary(row) or is_note or _is_ruled(row))

    def begins_with_a_word(self, row: Row) -> bool:
        """Where the rows begin with a number or a time."""
        return bool(self.votes(row._replace(cells=row.cells[:1])).words)


def _is_ruled(row: Row) -> bool:
    return bool(
        re.fullmatch(r"[-=_*+: ]*(----|===|___|\*\*\*)[-=_*+: ]*", " ".join(row.cells)[:200])
    )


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
