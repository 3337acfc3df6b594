"""Where the table is in delimited text: its separator, its header and its first row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rulec.errors import RulecError
from rulec.table.numbers import is_missing, is_number
from rulec.table.table import check_width

WHITESPACE = " "
_SAMPLE_ROWS = 200


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Cells up to the last that holds anything."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


class Layout(NamedTuple):
    separator: str
    header: list[str] | None
    width: int
    skipped_lines: int
    quote: str = '"'


def rows(text: str, separator: str, quote: str = '"') -> Iterator[Row]:
    """The rows that are not blank."""
    lines = (match.group() for match in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    line = 0
    for cells in reader:
        stripped = [cell.strip() for cell in cells]
        if any(stripped):
            yield Row(line + 1, reader.line_num, stripped)
        line = reader.line_num


def as_csv(cells: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def _sample(text: str, separator: str) -> list[Row]:
    try:
        return list(islice(rows(text[:4_000_000], separator), _SAMPLE_ROWS))
    except csv.Error:
        return []


def find_separator(text: str) -> str:
    """The separator that cuts most rows into the same number of cells."""

    def agreement(separator: str) -> float:
        widths = Counter(len(row.cells) for row in _sample(text, separator))
        return max((n for width, n in widths.items() if width > 1), default=0) / (
            widths.total() or 1
        )

    # A comma comes last on a tie: it also turns up inside numbers.
    shares = {separator: agreement(separator) for separator in "\t;|,"}
    best = max(shares, key=shares.__getitem__)
    if shares[best] >= 0.3:
        return best
    return WHITESPACE if agreement(WHITESPACE) >= 0.3 else ","


def find_layout(text: str, separator: str, source: str) -> Layout:
    sample = _sample(text, separator)
    if not sample:
        raise RulecError(f"{source} holds no table")
    usual = Counter(row.width for row in sample).most_common(1)[0][0]
    check_width(usual, source)
    while len(sample) > 1 and _is_title(sample[0], sample[1], usual):
        sample.pop(0)
    top, *body = sample
    if not _is_header(top, body):
        return Layout(separator, None, max(usual, top.width), top.first_line - 1)
    header = top.cells[: max(usual, top.width)]
    if len(header) == usual - 1 and len({row.cells[0] for row in body}) == len(body):
        header.insert(0, "")  # R writes no heading over row names.
    header += [""] * (usual - len(header))
    last = body[0] if _is_units(body) else top
    return Layout(separator, header, len(header), last.last_line)


def _is_title(row: Row, following: Row, usual: int) -> bool:
    filled = [cell for cell in row.cells if cell]
    if len(row.cells) >= usual and all(map(is_number, filled)):
        return False
    if 2 * len(filled) <= usual:
        return True
    is_comment = row.cells[0].startswith("#") and len(row.cells) != len(following.cells)
    return (is_comment or row.width < following.width) and not any(map(is_number, following.cells))


def _column(body: list[Row], index: int) -> list[str]:
    cells = (row.cells[index] for row in body if index < len(row.cells))
    return [cell for cell in cells if not is_missing(cell)]


def _is_header(top: Row, body: list[Row]) -> bool:
    cells = top.cells[: top.width]
    counted = [cell for cell in cells if cell]
    if len(counted) > 2 and counted == [str(index) for index in range(len(counted))]:
        return True  # A frame saved without names.
    if not body:
        return not any(map(is_number, cells))
    looks_like_data = False
    for index, cell in enumerate(cells):
        below = _column(body, index)
        if is_missing(cell) or not below:
            continue
        if 2 * sum(map(is_number, below[:20])) > len(below[:20]):
            if not is_number(cell):
                return True
            looks_like_data = True
        elif cell in below:
            looks_like_data = True
        elif len(set(below)) <= len(below) / 20:
            return True  # Text that heads a few, often repeated categories without being one.
    return not looks_like_data


def _is_units(body: list[Row]) -> bool:
    """Whether the first row has no number, and words over most columns of numbers."""
    if len(body) < 3 or any(map(is_number, body[0].cells)):
        return False
    numeric = [
        cell
        for index, cell in enumerate(body[0].cells)
        if (below := _column(body[1:20], index)) and all(map(is_number, below))
    ]
    return len(numeric) > 1 and 2 * sum(not is_missing(cell) for cell in numeric) >= len(numeric)
