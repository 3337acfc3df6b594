"""Files to tables, whole or a batch of rows at a time."""

import csv
import io
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import BinaryIO

import polars as pl

from rulec.errors import RulecError
from rulec.files import PathLike, reading, text_blocks
from rulec.table.delimited import delimited_batches, without_padding
from rulec.table.frames import from_frame, text_of
from rulec.table.layout import as_csv, find_layout, layout_of
from rulec.table.table import Table, Text, stacked

BATCH_BYTES = 1 << 23
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: PathLike) -> Table:
    """Read a file in any supported format; `-` is standard input."""
    with _opened(path) as (file, source):
        file = file if file.seekable() else io.BytesIO(file.read())
        start = file.tell()
        batches = list(_batches(file, source))
        # Numbers that share a column with text are read again, since their spelling matters.
        is_text = [[isinstance(cells, Text) for cells in batch.columns] for batch in batches]
        if mixed := {
            i for i, kinds in enumerate(zip(*is_text, strict=True)) if len(set(kinds)) > 1
        }:
            batches.clear()
            file.seek(start)
            batches += _batches(file, source, mixed)
    return without_padding(stacked(batches))


def read_batches(path: PathLike) -> Iterator[Table]:
    """The same rows, in a fixed amount of memory. A workbook is one batch."""
    with _opened(path) as (file, source):
        yield from map(without_padding, _batches(file, source))


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[BinaryIO, str]]:
    source = "standard input" if path == "-" else str(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else reading(path) as file:
            yield file, source
    except (pl.exceptions.PolarsError, csv.Error) as error:
        raise RulecError(f"cannot read {source}: {str(error).splitlines()[0]}") from None


def _batches(file: BinaryIO, source: str, as_text: Collection[int] = ()) -> Iterator[Table]:
    start = file.read(5)
    if start == b"PAR1\x15":  # The mark, and the first field of a page.
        batches = _parquet_batches(file, start, source)
    elif start.startswith(_WORKBOOK_MARKS):
        text = _sheet_as_csv(start + file.read(), source)
        batches = delimited_batches(text, (), find_layout(text, ",", source), source, as_text)
    else:
        blocks = text_blocks(file, start, BATCH_BYTES, source)
        text = next(blocks)
        batches = delimited_batches(text, blocks, layout_of(text, source), source, as_text)
    n_rows = 0
    for batch in batches:
        n_rows += len(batch) if batch.names else 0
        if batch.names and len(batch):
            yield batch
    if not n_rows:
        raise RulecError(f"{source} has no rows")


def _parquet_batches(file: BinaryIO, start: bytes, source: str) -> Iterator[Table]:
    if file.seekable():
        file.seek(0)
    frame = pl.scan_parquet(file if file.seekable() else start + file.read())
    frame = frame.select(pl.exclude(r"^__index_level_\d+__$"))
    first, count = 0, 4 * BATCH_BYTES // (8 * len(frame.collect_schema()) + 1) + 1
    while len(rows := frame.slice(first, count).collect()):
        yield replace(from_frame(rows), source=source, first_row=first)
        first += count


def _sheet_as_csv(content: bytes, source: str) -> str:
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
    return as_csv([[text_of(cell) for cell in row] for row in cells])
