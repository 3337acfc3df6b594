"""Files to tables."""

import csv
import io
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from rulec.errors import RulecError
from rulec.files import PathLike, decode, read_bytes
from rulec.table.frames import from_frame
from rulec.table.layout import WHITESPACE, Layout, as_csv, find_layout, find_separator, rows
from rulec.table.numbers import MISSING
from rulec.table.table import Cells, Table, Text, positional_names


def read_table(path: PathLike) -> Table:
    """Read a file in any supported format; `-` is standard input."""
    source = "standard input" if path == "-" else str(path)
    content = sys.stdin.buffer.read() if path == "-" else read_bytes(path)
    try:
        if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            frame = pl.read_parquet(content).select(pl.exclude(r"^__index_level_\d+__$"))
            table = replace(from_frame(frame), source=source)
        elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            table = _read_workbook(content, source)
        else:
            text = decode(content, source)
            del content
            table = _read_text(text, source, Path(source).suffix.lower())
    except (pl.exceptions.PolarsError, csv.Error) as error:
        raise RulecError(f"cannot read {source}: {str(error).splitlines()[0]}") from None
    if not table.names or not len(table):
        raise RulecError(f"{source} has no rows")
    return table


def _read_workbook(content: bytes, source: str) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except CalamineError as error:
        raise RulecError(f"cannot read {source} as a workbook: {error}") from None
    filled = [name for name, sheet in sheets.items() if sheet.height > 1 and sheet.width > 1]
    if len(filled) != 1:
        found = (
            f"tables on the sheets {', '.join(filled)}; save one alone" if filled else "no table"
        )
        raise RulecError(f"{source} has {found}")
    cells = sheets[filled[0]].to_python(skip_empty_area=False)
    text = as_csv([[_cell_text(cell) for cell in row] for row in cells])
    return _read_delimited(text, find_layout(text, ",", source), source)


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_text(text: str, source: str, suffix: str) -> Table:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r"(?i)(?:\s*+%[^\n]*+)*+\s*+@relation", text):
        return _read_arff(text, source)
    counts = (
        re.match(r"\s*+(\d+)\s++(\d+)[ \t]*\n", text) if suffix in (".train", ".test") else None
    )
    if counts:
        text = "\n" * counts.group().count("\n") + text[counts.end() :]
    separator = WHITESPACE if counts else find_separator(text)
    if separator == WHITESPACE:
        spaced = csv.reader(text.replace("\t", " ").split("\n"), delimiter=" ")
        text, separator = as_csv([[cell for cell in row if cell] for row in spaced]), ","
    table = _read_delimited(text, find_layout(text, separator, source), source)
    if counts and (len(table.names) - 1, len(table)) != tuple(map(int, counts.groups())):
        raise RulecError(
            f"{source} does not have the {counts[1]} features and {counts[2]} rows it states"
        )
    return table


def _read_arff(text: str, source: str) -> Table:
    """Weka's ARFF, and KEEL's .dat, which adds @inputs and @outputs."""
    text = re.sub(r"(?m)^[ \t]*%.*", "", text)
    if not (data := re.search(r"(?im)^[ \t]*@data[ \t]*$", text)):
        raise RulecError(f"{source} has no @data line")
    head = text[: data.end()]
    if re.match(r"\s*\{", text[data.end() :]):
        raise RulecError(f"{source} is sparse ARFF; save it in the dense form")
    attributes = re.findall(r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\{?)""", head)
    names = [name.strip("'\"") for name, _ in attributes]
    if not names:
        raise RulecError(f"{source} has no @attribute lines")
    quote = '"' if '"' in text[data.end() :] and "'" not in text[data.end() :] else "'"
    nominal = frozenset(index for index, (_, brace) in enumerate(attributes) if brace)
    layout = Layout(",", names, len(names), head.count("\n") + 1, quote)
    output = re.search(r"(?im)^[ \t]*@outputs?\s+(.*\S)", head)
    return replace(_read_delimited(text, layout, source, nominal), target=output and output[1])


def _read_delimited(
    text: str, layout: Layout, source: str, nominal: frozenset[int] = frozenset()
) -> Table:
    try:
        frame = pl.read_csv(
            # A full-width first row fixes the width; the extra column catches rows that overflow.
            (layout.separator * layout.width + "\n" + _after_lines(text, layout)).encode(),
            has_header=False,
            separator=layout.separator,
            quote_char=layout.quote,
            infer_schema=False,
            truncate_ragged_lines=True,
        )[1:]
    except pl.exceptions.ComputeError:
        frame = None
    if frame is not None:
        frame = frame.select(pl.all().str.strip_chars().fill_null(""))
        is_filled = frame.select(pl.any_horizontal(pl.all() != "")).to_series()
        frame, lines = frame.filter(is_filled), is_filled.arg_true().to_numpy()
        lines = lines + layout.skipped_lines + 1
    if frame is None or _needs_a_closer_look(frame, layout.quote):
        frame, lines = _read_row_by_row(text, layout, source)
    names = layout.header or positional_names(layout.width)
    kept = {
        index: name or f"x{index + 1}"
        for index, name in enumerate(names)
        if not _is_padding(index, name if layout.header else None, frame[:, index])
    }
    columns = [_cells(frame[:, index], index in nominal) for index in kept]
    has_header = layout.header is not None
    return Table(list(kept.values()), columns, source, lines, has_header, layout.separator == ";")


def _after_lines(text: str, layout: Layout) -> str:
    pieces = text.split("\n", layout.skipped_lines)
    return pieces[-1] if len(pieces) > layout.skipped_lines else ""


def _needs_a_closer_look(frame: pl.DataFrame, quote: str) -> bool:
    """Whether a row may be short or long, or a quoted cell was padded."""
    is_ragged = (frame[:, -2] == "").any() or (frame[:, -1] != "").any()
    return is_ragged or any(cells.str.contains(quote, literal=True).any() for cells in frame)


def _read_row_by_row(text: str, layout: Layout, source: str) -> tuple[pl.DataFrame, np.ndarray]:
    cells, lines = [], []
    for row in rows(_after_lines(text, layout), layout.separator, layout.quote):
        lines.append(row.first_line + layout.skipped_lines)
        if len(row.cells) < layout.width or any(row.cells[layout.width :]):
            found = len(row.cells) if len(row.cells) < layout.width else row.width
            raise RulecError(f"{source}, line {lines[-1]}: {found} cells, not {layout.width}")
        cells.append(row.cells[: layout.width])
    schema = dict.fromkeys(positional_names(layout.width), pl.String)
    return pl.DataFrame(cells, schema=schema, orient="row"), np.array(lines)


def _is_padding(index: int, heading: str | None, cells: pl.Series) -> bool:
    """An empty column without a heading, or a frame's saved index."""
    if heading is None or not re.fullmatch(r"|Unnamed: \d+", heading):
        return False
    return (cells == "").all() or (index == 0 and cells.is_unique().all())


def _cells(cells: pl.Series, is_nominal: bool) -> Cells:
    numbers = cells.cast(pl.Float64, strict=False)
    others = cells.filter(numbers.is_null()).unique().str.to_lowercase()
    # A class such as 007, or one too long for a double, must come back as it was given.
    is_exact = not cells.str.contains(r"^(0[0-9]+|[0-9]{16,})$").any()
    if is_exact and not is_nominal and others.is_in(MISSING).all():
        return numbers.to_numpy()
    levels = cells.unique(maintain_order=True)
    codes = cells.cast(pl.Enum(levels)).to_physical().to_numpy()
    return Text(levels.to_list(), codes, is_nominal)
