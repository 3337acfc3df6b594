"""Where the table is in delimited text: its separator, its header and its first row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from rulec.errors import RulecError
from rulec.table.numbers import is_missing, is_number, readings
from rulec.table.table import check_width

_WHITESPACE = " "
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 4_000_000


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
    tidied: Callable[[str], str] = str
    """Turns lines of the file into as many lines of plain delimited text."""
    nominal: frozenset[int] = frozenset()
    """The columns that the file declares to be categories."""
    target: str | None = None
    stated: tuple[int, int] | None = None
    """How many features and rows the file says that it has."""


def layout_of(text: str, source: str) -> Layout:
    """Of a file that begins with this text."""
    if re.match(r"(?i)(?:\s*+%[^\n]*+)*+\s*+@relation", text):
        return _arff_layout(_without_comments(text), source)
    counts = re.match(r"\s*+(\d+)\s++(\d+)[ \t]*\n", text)
    stated = None
    if counts and source.lower().endswith((".train", ".test")):
        stated = int(counts[1]), int(counts[2])
        text = "\n" * counts.group().count("\n") + text[counts.end() :]
    elif (separator := _find_separator(text)) != _WHITESPACE:
        return find_layout(text, separator, source)
    layout = find_layout(_spaces_as_commas(text[:_SAMPLE_CHARACTERS]), ",", source)
    return layout._replace(tidied=_spaces_as_commas, stated=stated)


def _spaces_as_commas(text: str) -> str:
    lines = text.replace("\t", " ").removesuffix("\n").split("\n")
    return as_csv([[cell for cell in row if cell] for row in csv.reader(lines, delimiter=" ")])


def _without_comments(text: str) -> str:
    return re.sub(r"(?m)^[ \t]*%.*", "", text) if "%" in text else text


def _arff_layout(text: str, source: str) -> Layout:
    """Weka's ARFF, and KEEL's .dat, which adds @inputs and @outputs."""
    if not (data := re.search(r"(?im)^[ \t]*@data[ \t]*$", text)):
        raise RulecError(f"{source} has no @data line")
    head, body = text[: data.end()], text[data.end() :]
    if re.match(r"\s*\{", body):
        raise RulecError(f"{source} is sparse ARFF; save it in the dense form")
    attributes = re.findall(r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\{?)""", head)
    names = [name.strip("'\"") for name, _ in attributes]
    if not names:
        raise RulecError(f"{source} has no @attribute lines")
    quote = '"' if '"' in body and "'" not in body else "'"
    nominal = frozenset(index for index, (_, brace) in enumerate(attributes) if brace)
    output = re.search(r"(?im)^[ \t]*@outputs?\s+(.*\S)", head)
    layout = Layout(",", names, len(names), head.count("\n") + 1, quote, _without_comments)
    return layout._replace(nominal=nominal, target=output and output[1])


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
        return list(islice(rows(text[:_SAMPLE_CHARACTERS], separator), _SAMPLE_ROWS))
    except csv.Error:
        return []


def _find_separator(text: str) -> str:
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
    return _WHITESPACE if agreement(_WHITESPACE) >= 0.3 else ","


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
    """Whether the first row has no number, no category of the rows below, and words over most
    columns of numbers."""
    if len(body) < 3 or any(map(is_number, body[0].cells)):
        return False
    columns = [(cell, _column(body[1:], index)) for index, cell in enumerate(body[0].cells)]
    numeric = [cell for cell, below in columns if below and all(map(is_number, below[:20]))]
    # A unit may hold a power, as m2 does, but no other number.
    words = sum(
        readings(cell) == (None, None) and not re.search(r"\d\.\d| \d|^\d+ ", cell)
        for cell in numeric
    )
    is_data = any(cell in below for cell, below in columns)
    return not is_data and len(numeric) > 1 and 2 * words >= len(numeric)
