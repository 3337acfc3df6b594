"""Lines of delimited text as rows of cells, and which separator cuts them best."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from rulec.table.cells import SPREADSHEET_ERROR, is_number, is_time
from rulec.table.schema import folded

WHITESPACE = " "
UNSEPARATED = "\x1f"
"""The separator of a single column, whose cells may hold any of the others."""
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MARKS = "\t;|,"  # A comma comes last on a tie: it also turns up inside numbers.
_SAMPLE_ROWS, _SAMPLE_COMMENTS, _SAMPLE_CELLS = 1000, 20_000, 100_000
_TEXT_WORTH = 0.25  # Beside a number, since a list of settings is mostly text.


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Cells up to the last that holds anything."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    def overflows(self, width: int) -> bool:
        """What stands beyond an empty cell is a note beside the table."""
        return any(self.cells[width : width + 1])

    @property
    def is_marked(self) -> bool:
        """Whether it begins as a comment does."""
        return self.cells[0].startswith("#") and not SPREADSHEET_ERROR.fullmatch(self.cells[0])


def rows(text: str, separator: str, start: int = 0) -> Iterator[Row]:
    """Every line or, with quoted line ends, run of lines. An empty one has one empty cell."""
    is_spaced = separator == WHITESPACE
    lines = (match.group() for match in _LINE.finditer(text, start))
    lines = (line.replace("\t", " ").strip() + "\n" for line in lines) if is_spaced else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 0
    for cells in reader:
        yield Row(line + 1, reader.line_num, list(map(str.strip, cells)) or [""])
        line = reader.line_num


def as_csv(cells: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def sample(text: str, separator: str) -> list[Row]:
    """The first rows that are not blank."""
    found: list[Row] = []
    n_rows = n_cells = 0
    with suppress(csv.Error):
        for row in rows(text, separator):
            if any(row.cells):
                found.append(row)
                n_rows, n_cells = n_rows + (not row.is_marked), n_cells + len(row.cells)
            is_enough = n_rows >= _SAMPLE_ROWS or (n_cells > _SAMPLE_CELLS and n_rows >= 30)
            if is_enough or len(found) > _SAMPLE_COMMENTS:
                break
    return found


def usual_rows(found: list[Row]) -> list[Row]:
    """Those of the length that holds the most cells. A comment never is one, but a row may begin
    with a tag such as #12."""
    plain = [row for row in found if not row.is_marked]
    tagged = [r for r in found if not r.is_marked or (re.match(r"#\w", r.cells[0]) and r.width > 1)]
    found = tagged if len(tagged) > 2 * len(plain) else plain
    by_length: dict[int, list[Row]] = {}
    for row in found:
        by_length.setdefault(len(row.cells), []).append(row)

    def worth(alike: list[Row]) -> tuple[float, int]:
        """A length that one line alone has is a title's, however long."""
        cells = alike[len(alike) // 2].cells
        numbers = sum(is_number(cell) or is_time(cell) for cell in cells)
        return (len(alike) - 1) * (_TEXT_WORTH * len(cells) + numbers), alike[-1].first_line

    return max(by_length.values(), key=worth, default=[])


def names_in(row: Row, names: Collection[str]) -> int:
    return len({folded(cell) for cell in row.cells}.intersection(names))


def find_separator(text: str, names: Collection[str]) -> str:
    """The one under which a line holds the most of a rule's folded `names`; else the one that
    cuts the most rows alike, into the cleanest cells."""
    start = text[:100_000]
    samples = {mark: sample(text, mark) for mark in (*_MARKS, WHITESPACE) if mark in start}
    if "\t" in start and WHITESPACE not in samples:
        samples[WHITESPACE] = sample(text, WHITESPACE)
    usual = {mark: usual_rows(found) for mark, found in samples.items()}
    sizes = {
        mark: (len(found), len(found) * len(found[0].cells))
        for mark, found in usual.items()
        if found and len(found[0].cells) > 1
    }
    if names:
        named = {
            mark: max((names_in(row, names) for row in found[:200] if row.width > 1), default=0)
            for mark, found in samples.items()
        }
        best = max(named.values(), default=0)
        if not best and any(names_in(row, names) for row in sample(start, UNSEPARATED)[:200]):
            return UNSEPARATED
        sizes = {mark: size for mark, size in sizes.items() if named[mark] == best} or sizes
    most = [max(each) for each in zip(*sizes.values(), strict=True)]
    contenders = [
        m for m, size in sizes.items() if any(2 * a >= b for a, b in zip(size, most, strict=True))
    ]
    return max(
        contenders, key=lambda m: (_cleanness(usual[m]), m != WHITESPACE, sizes[m][0]), default=","
    )


def _cleanness(found: list[Row]) -> float:
    """The share of cells that another separator has no claim on, to one decimal."""

    def is_clean(cell: str) -> bool:
        is_whole = is_time(cell) or (is_number(cell) and not cell.endswith(","))
        return is_whole or not re.search(rf"[{_MARKS}]|[0-9] +-?[0-9]", cell)

    cells = [cell for row in found[len(found) // 2 :][:20] for cell in row.cells[:50]]
    return round(sum(map(is_clean, cells)) / len(cells), 1)
