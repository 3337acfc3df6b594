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
from rulec.table.cells import is_number
from rulec.table.rows import WHITESPACE, Row, find_separator, names_in, rows, sample, usual_rows
from rulec.table.schema import folded
from rulec.table.shape import Shape
from rulec.table.table import check_width

_SAMPLE_CHARACTERS = 4_000_000
_MOST_REMARK_SHARE = 0.05
_MOST_UNIT_LIKENESS = 0.6  # To names, which score 1.
_MOST_STRAY_ROWS = 3
"""More lines than this that look like data are not skipped as a preamble or a footer."""


class Hints(NamedTuple):
    """What is known of a file before it is read."""

    signature: Signature | None = None
    gaps: Notation = Notation()
    decimal_mark: str = ""
    needs_every_row: bool = False
    """Whether answers are matched with rows by position. If so, a row of empty cells is a row,
    and a torn line is never skipped."""

    @property
    def most_torn_lines(self) -> int:
        return 0 if self.needs_every_row else _MOST_STRAY_ROWS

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
    named = _named_header(found, hints)
    if not (usual := _rows_below(named, found) if named else usual_rows(found)):
        raise RulecError(f"{source} holds no table")
    check_width(len(usual[0].cells), source)
    shape = Shape(usual, hints.known_words)
    lines = [row for row in found if not shape.is_comment(row)]
    first = next((row for row in lines if shape.fits(row) and not _is_title(row, shape)), usual[0])
    above = [row for row in found if row.first_line < first.first_line]
    header = named or _likeliest_header(lines, shape, separator)
    if not named and (commented := _commented_header(above, shape, separator)):
        # An unmarked header stands, unless it is only the units of the names above it.
        is_units = header and shape.likeness_to_names(
            header
        ) <= _MOST_UNIT_LIKENESS < shape.likeness_to_names(commented)
        header = commented if is_units or not header else header
    if not header:
        torn = [row for row in above if shape.begins_like_a_row(row) and not row.is_marked]
        first = torn[0] if len(torn) > hints.most_torn_lines else first
        skipped = [row.first_line for row in above if row.first_line < first.first_line]
        body_line = first.first_line - 1 if skipped else 0
        return Layout(separator, None, shape.width, body_line, skipped, shape)
    below = [row for row in lines if row.first_line > header.first_line]
    body_line = [header, *takewhile(shape.is_subheading, below)][-1].last_line
    skipped = [row.first_line for row in found if header.first_line != row.first_line <= body_line]
    names = _names(header, Counter(row.width for row in usual).most_common(1)[0][0], shape)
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


def _named_header(found: list[Row], hints: Hints) -> Row | None:
    """The first line with the most of a fitted rule's names. Names that are numbers could stand
    in a row by chance, so the line needs at least half of those, and no such line above it."""
    names = hints.names
    lines = [row for row in found if not row.is_marked]
    best = max(lines[:200], key=lambda row: names_in(row, names), default=None) if names else None
    if not best or 2 * names_in(best, names) < min(len(names) - 1, best.width):
        return None
    has_word = any(
        folded(cell) in names - hints.known_words and not is_number(cell) for cell in best.cells
    )
    is_first = all(row.width != best.width for row in lines[: lines.index(best)])
    return best if names_in(best, names) and (has_word or is_first) else None


def _is_title(row: Row, shape: Shape) -> bool:
    """Mostly empty, as a title is once a spreadsheet has padded it."""
    filled = [cell for cell in row.cells if cell]
    votes = shape.votes(row)
    is_sparse = 2 * len(filled) <= shape.width and (row.cells[0] or len(filled) < shape.width - 1)
    return bool(is_sparse) and not (votes.numbers or votes.known)


def _likeliest_header(lines: list[Row], shape: Shape, separator: str) -> Row | None:
    """Of the lines that come before the data begins in earnest."""
    best, top, n_data, n_headings, follows_heading = None, 0.0, 0, 0, False
    for index, row in enumerate(lines):
        likeness = shape.likeness_to_names(row)
        if not shape.fits(row) or _is_title(row, shape):
            follows_heading = False
            if likeness > top and _is_uneven_header(row, lines[index + 1 :], shape, separator):
                best, top = row, likeness
            continue
        votes = shape.votes(row)
        # Below a heading or a row, a line with numbers or without words is a row with a slip.
        is_slip = (n_data or follows_heading) and (votes.numbers or not votes.words)
        if is_slip or not shape.may_be_header(row):
            follows_heading = False
            if (n_data := n_data + (not is_slip or not votes.words)) > _MOST_STRAY_ROWS:
                break
            continue
        # On a tie, names come before their units, but after a list of settings and values.
        ends_list = not follows_heading or (row.width == 2 and n_headings + n_data > 1)
        if likeness > top or (likeness == top and ends_list and best and row.cells != best.cells):
            best, top = row, likeness
        n_headings, follows_heading = n_headings + 1, True
    return best


def _is_uneven_header(row: Row, below: list[Row], shape: Shape, separator: str) -> bool:
    """Names right above the rows, though there are a few more or fewer than the rows have cells."""
    if separator == WHITESPACE:  # A title has spaces too, so only R's missing heading is allowed.
        is_near = row.width == shape.width - 1 and shape.has_row_names
    else:
        is_near = shape.width / 2 < row.width <= shape.width + 2
    if not is_near or row.width < 2 or any(map(is_number, row.cells)):
        return False
    first = next((each for each in below if not shape.is_subheading(each)), row)
    is_next = (
        below[0] is first or not shape.likeness_to_names(below[0]) > _MOST_UNIT_LIKENESS
        if below
        else False
    )
    is_row = shape.fits(first) or (first is not row and first.width == row.width)
    return is_next and is_row and not shape.may_be_header(first)


def _commented_header(above: list[Row], shape: Shape, separator: str) -> Row | None:
    """NumPy writes its header as a comment, and not always with the table's separator."""
    headers: list[Row] = []
    for row in (row for row in above if row.is_marked):
        first = row.cells[0].lstrip("# ")
        if separator == WHITESPACE:
            forms = [[first, *row.cells[1:]][not first :]]
        else:
            keeps_mark = not first or re.match("of ", first)  # "#" and "# of rooms" are names.
            forms = [row.cells if keeps_mark else [first, *row.cells[1:]]]
            forms += [next(rows(first or " ", WHITESPACE)).cells] * (row.width == 1)
        headers += (row._replace(cells=cells) for cells in forms if cells)
    headers = [
        r for r in headers if shape.fits(r) and shape.may_be_header(r) and not _is_title(r, shape)
    ]
    return max(reversed(headers), key=shape.likeness_to_names, default=None)


def _names(header: Row, width: int, shape: Shape) -> list[str]:
    names = header.cells[: max(width, header.width)]
    if len(names) == width - 1 and shape.has_row_names:
        names.insert(0, "")  # R writes no heading over row names.
    return names + [""] * (width - len(names))
