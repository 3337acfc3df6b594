"""Files to tables, whole or a batch of rows at a time."""

import csv
import gzip
import io
import json
import sys
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import BinaryIO, cast

import polars as pl

from rulec.errors import RulecError, listed
from rulec.files import PathLike, reading, text_blocks
from rulec.table.arff import arff_layout, is_arff
from rulec.table.delimited import delimited_batches
from rulec.table.frames import from_frame, text_of
from rulec.table.layout import Hints, layout_of
from rulec.table.margins import line_ranges
from rulec.table.rows import as_csv
from rulec.table.table import Table, Text, stacked

BATCH_BYTES = 1 << 23
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GZIP_MARK = b"\x1f\x8b"


def read_table(path: PathLike, hints: Hints = Hints()) -> Table:
    """Read a file in any supported format; `-` is standard input."""
    with _opened(path) as (file, source):
        file = file if file.seekable() else io.BytesIO(file.read())
        start = file.tell()
        batches = list(_batches(file, source, hints))
        # Numbers that share a column with text are read again, since their spelling matters.
        is_text = [[isinstance(cells, Text) for cells in batch.columns] for batch in batches]
        kinds = zip(batches[0].names, zip(*is_text, strict=True), strict=True)
        if mixed := {name for name, each in kinds if len(set(each)) > 1}:
            batches.clear()
            file.seek(start)
            batches += _batches(file, source, hints, mixed)
    table = stacked(batches)
    return replace(table, notices=[*skipped_notice(table.skipped_lines), *table.notices])


def read_batches(path: PathLike, hints: Hints = Hints()) -> Iterator[Table]:
    """The same rows, in a fixed amount of memory. A workbook is one batch."""
    with _opened(path) as (file, source):
        yield from _batches(file, source, hints)


def skipped_notice(lines: Sequence[int]) -> list[str]:
    what = "lines" if len(lines) > 1 else "line"
    return [f"Skipped {what} {listed(line_ranges(lines))}: not part of the table."] * bool(lines)


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[BinaryIO, str]]:
    source = "standard input" if path == "-" else str(path)
    with nullcontext(sys.stdin.buffer) if path == "-" else reading(path) as file:
        try:
            yield file, source
        except (pl.exceptions.PolarsError, csv.Error) as error:
            raise RulecError(f"cannot read {source}: {str(error).splitlines()[0]}") from None
        except gzip.BadGzipFile, EOFError, zlib.error:
            raise RulecError(f"{source} is gzip, but cut short or damaged") from None


class _Rejoined(io.RawIOBase):
    """A stream with the bytes that were read from it put back in front."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self.start, self.rest = io.BytesIO(start), rest

    def read(self, size: int = -1, /) -> bytes:
        return self.start.read(size) or self.rest.read(size)


def _batches(
    file: BinaryIO, source: str, hints: Hints, as_text: Collection[str] = ()
) -> Iterator[Table]:
    if (start := file.read(5)).startswith(_GZIP_MARK):
        file = cast(BinaryIO, gzip.open(_Rejoined(start, file)))  # noqa: SIM115
        start = file.read(5)
    if start == b"PAR1\x15":  # The mark, and the first field of a page.
        batches = _parquet_batches(file, start, source, hints)
    elif start.startswith(_WORKBOOK_MARKS):
        text = _sheet_as_csv(start + file.read(), source)
        layout = replace(layout_of(text, source, hints, ","), decimal_mark=".")
        batches = delimited_batches(text, (), layout, source, hints, as_text)
    else:
        blocks = text_blocks(file, start, BATCH_BYTES, source)
        text = next(blocks)
        layout = arff_layout(text, source) if is_arff(text) else layout_of(text, source, hints)
        batches = delimited_batches(text, blocks, layout, source, hints, as_text)
    del start
    if (first := next(batches, None)) is None or not first.names:
        raise RulecError(f"{source} has no rows")
    yield first
    del first
    yield from batches


def _parquet_batches(file: BinaryIO, start: bytes, source: str, hints: Hints) -> Iterator[Table]:
    is_whole_file = file.seekable() and not isinstance(file, gzip.GzipFile)
    file = file if is_whole_file else io.BytesIO(start + file.read())
    file.seek(0)
    index = dict.fromkeys(_saved_index(pl.read_parquet_metadata(file)), "a frame's saved index")
    file.seek(0, io.SEEK_END)  # polars has moved the descriptor, so Python's buffer is stale.
    file.seek(0)
    frame = pl.scan_parquet(file).select(pl.exclude(r"^__index_level_\d+__$"))
    first, count = 0, 4 * BATCH_BYTES // (8 * len(frame.collect_schema()) + 1) + 1
    while len(rows := frame.slice(first, count).collect()):
        table = from_frame(rows)
        notations = dict.fromkeys(table.names, hints.gaps)
        left_out = {**table.left_out, **index}
        yield replace(table, source=source, first_row=first, notations=notations, left_out=left_out)
        first += count


def _saved_index(metadata: dict[str, str]) -> list[str]:
    try:
        columns = json.loads(metadata.get("pandas", ""))["index_columns"]
        return [name for name in columns if isinstance(name, str)]
    except ValueError, LookupError, TypeError:
        return []


def _sheet_as_csv(content: bytes, source: str) -> str:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = (
            each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
        )
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in shown}
    except CalamineError as error:
        raise RulecError(f"cannot read {source} as a workbook: {error}") from None
    filled = [name for name, sheet in sheets.items() if sheet.height > 1]
    filled = [name for name in filled if sheets[name].width > 1] or filled
    if len(filled) != 1:
        found = (
            f"tables on the sheets {', '.join(filled)}; save one alone" if filled else "no table"
        )
        raise RulecError(f"{source} has {found}")
    cells = sheets[filled[0]].to_python(skip_empty_area=False)
    return as_csv([[text_of(cell) for cell in row] for row in cells])
