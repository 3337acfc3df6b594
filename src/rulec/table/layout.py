"""Where the table is in delimited text.

Its rows are the lines of the length that holds the most cells. Its header is the line above them
that looks most like names. Whatever else stands above or below them is skipped.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.rule.signature import Notation, Signature
from rulec.table.header import MOST_STRAY_ROWS, likeliest_header, named_header
from rulec.table.rows import WHITESPACE, Row, find_separator, sample, usual_rows
from rulec.table.schema import folded
from rulec.table.shape import Shape
from rulec.table.table import check_width

_SAMPLE_CHARACTERS = 4_000_000
_MOST_REMARK_SHARE = 0.05


class Hints(NamedTuple):
    """What is known of a file before it is read."""

    signature: Signature | None = None
    gaps: Notation = Notation()
    decimal_mark: str = ""
    target: str | None = None
    needs_every_row: bool = False
    """Whether answers are matched with rows by position. If so, a row of empty cells is a row,
    and a torn line is never skipped."""

    @property
    def most_torn_lines(self) -> int:
        return 0 if self.needs_every_row else MOST_STRAY_ROWS

    @property
    def names(self) -> set[str]:
        if not self.signature:
            return set()
        return {folded(self.signature.target), *(folded(f.name) for f in self.signature.features)}

    @property
    def known_words(self) -> set[str]:
        features = self.signature.features if self.signature else ()
        classes = self.signature.class_names if self.signature else ()
        notations = [self.gaps, *(feature.notation for feature in features)]
        words = (word for notation in notations for word in notation.gap_words)
        return {*words, *classes, *(name for feature in features for name in feature.categories)}


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str] | None
    width: int
    body_line: int
    """How many lines come before the rows."""
    skipped_lines: Collection[int] = ()
    shape: Shape | None = None
    """None in a format that has no comments or footers of this kind."""
    header_line: int = 0
    unwritten: str = ""
    """A last heading under which the rows have no cell, or only a few do. It is not read."""
    as_delimited: Callable[[str], str] = str
    """Turns lines of the file into as many lines of plain delimited text."""
    weights_in: Callable[[str], Floats | None] = lambda _text: None
    """A weight for each line, where the file gives any."""
    nominal: Collection[int] = ()
    """The columns that the file declares to be categories."""
    target: str | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    decimal_mark: str = ""
    """Where the format fixes it."""
    stated: tuple[int, int] | None = None
    """How many features and rows the file says that it has."""


def layout_of(text: str, source: str, hints: Hints, separator: str = "") -> Layout:
    """Of a file that begins with this text."""
    if len(text) > _SAMPLE_CHARACTERS:
        text = text[: text.rfind("\n", 0, _SAMPLE_CHARACTERS) + 1 or None]
    counts = re.match(r"\s*+(\d+)\s++(\d+)[ \t]*\n", text)
    if counts and re.search(r"(?i)\.(train|test)(\.gz)?$", source):
        n_lines = counts.group().count("\n")
        text = "\n" * n_lines + text[counts.end() :]
        layout = _layout(text, WHITESPACE, source, hints)
        return replace(
            layout,
            stated=(int(counts[1]), int(counts[2])),
            body_line=max(layout.body_line, n_lines),
        )
    return _layout(text, separator or find_separator(text, hints.names), source, hints)


def _layout(text: str, separator: str, source: str, hints: Hints) -> Layout:
    found = sample(text, separator)
    named = named_header(found, hints.names, hints.known_words)
    if not (usual := _rows_below(named, found) if named else usual_rows(found)):
        raise RulecError(f"{source} holds no table")
    check_width(len(usual[0].cells), source)
    shape = Shape(usual, hints.known_words)
    lines = [row for row in found if not shape.is_comment(row)]
    first = next((row for row in lines if shape.fits(row) and not shape.is_title(row)), usual[0])
    above = [row for row in found if row.first_line < first.first_line]
    header = named or likeliest_header(lines, above, shape, separator, hints.target)
    if not header:
        torn = [row for row in above if shape.begins_like_a_row(row) and not row.is_marked]
        first = torn[0] if len(torn) > hints.most_torn_lines else first
        skipped = [row.first_line for row in above if row.first_line < first.first_line]
        body_line = first.first_line - 1 if skipped else 0
        return Layout(separator, None, shape.width, body_line, skipped, shape)
    below = [row for row in lines if row.first_line > header.first_line]
    body_line = [header, *takewhile(shape.is_subheading, below)][-1].last_line
    skipped = [row.first_line for row in found if header.first_line != row.first_line <= body_line]
    width = min(Counter(row.width for row in usual).most_common(1)[0][0], shape.width)
    names = _names(header, width, shape)
    layout = Layout(separator, names, len(names), body_line, skipped, shape, header.first_line)
    if _lack_last_cell(below, len(names)):
        return replace(layout, header=names[:-1], width=len(names) - 1, unwritten=names[-1])
    return layout


def _rows_below(header: Row, found: list[Row]) -> list[Row]:
    """A rule's own names fix the width, however few rows there are."""
    below = [row for row in found if row.first_line > header.first_line]
    least = header.width - _lack_last_cell(below, header.width)
    return usual_rows([row for row in below if len(row.cells) >= least]) or [header]


def _lack_last_cell(below: list[Row], width: int) -> bool:
    """As LabVIEW's rows do, under a column for the odd comment."""
    lengths = Counter(len(row.cells) for row in below)
    return lengths[width - 1] > max(1, len(below) / 2, lengths[width] / _MOST_REMARK_SHARE)


def _names(header: Row, width: int, shape: Shape) -> list[str]:
    has_notes = (
        header.width > shape.width
        and not header.overflows(shape.width)
        and shape.length > shape.width
    )
    names = header.cells[: shape.width if has_notes else max(width, header.width)]
    if len(names) == width - 1 and shape.has_row_names:
        names.insert(0, "")  # R writes no heading over row names.
    return names + [""] * (width - len(names))
