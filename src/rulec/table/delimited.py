"""The rows of delimited text as columns, a block of text at a time."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import polars as pl

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.table.layout import Hints, Layout
from rulec.table.margins import Margins, quoted_cell
from rulec.table.parsing import ColumnParser
from rulec.table.rows import WHITESPACE, as_csv, rows
from rulec.table.table import Table, positional_names


def delimited_batches(
    first: str,
    rest: Iterable[str],
    layout: Layout,
    source: str,
    hints: Hints,
    as_text: Collection[str] = (),
) -> Iterator[Table]:
    """The blocks end with whole lines. The columns in `as_text` keep their spelling."""
    # Padded, since the header may be the last line and have no end.
    *head, body = f"{first}\n".split("\n", layout.body_line)
    body = body.removesuffix("\n")
    del first
    margins = Margins(layout, head, hints.most_torn_lines)
    keeps_blanks = hints.needs_every_row and layout.shape is not None
    separator = "," if layout.separator == WHITESPACE else layout.separator
    line, n_rows, skipped = layout.body_line, 0, list(layout.skipped_lines)
    parser: ColumnParser | None = None
    blocks: Iterable[str] = chain([body], rest)
    blocks = _whole_rows(blocks, layout.separator) if layout.shape else blocks
    plain: Collection[int] = ()  # The columns to parse straight to numbers, until that fails.
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        is_last = following is None
        text, emptied = margins.cleared(block.rstrip("\n") if is_last else block, is_last)
        skipped += (line + 1 + each for each in emptied)
        text = _spaced_as_csv(text) if layout.separator == WHITESPACE else layout.as_delimited(text)
        if (frame := _parsed(text, separator, layout, plain)) is None and plain:
            frame = _parsed(text, separator, layout, plain := ())
        if frame is None:
            frame, lines = _row_by_row(text, separator, layout, f"{source}, line", line)
        else:
            lines = np.arange(len(frame))
        is_row = _filled(frame)
        if keeps_blanks and not is_row.all():
            is_row |= _is_whole(text, separator, layout.width)[lines] & ~np.isin(lines, emptied)
        frame, lines = (frame, lines) if is_row.all() else (frame.filter(is_row), lines[is_row])
        if len(lines):
            if not parser:
                parser = ColumnParser(frame, layout, source, hints, as_text)
                plain = parser.plain_columns
            weights = layout.weights_in(block)
            yield replace(
                parser.table(frame),
                lines=lines + line + 1,
                weights=None if weights is None else weights[lines],
                skipped_lines=skipped,
            )
            skipped = []
        line, n_rows = line + block.count("\n"), n_rows + len(lines)
    if layout.stated and (layout.width - 1, n_rows) != layout.stated:
        features, count = layout.stated
        raise RulecError(
            f"{source} does not have the {features} features and {count} rows it states"
        )


def _whole_rows(blocks: Iterable[str], separator: str) -> Iterator[str]:
    """Joins a block that ends inside a quoted cell to the next."""
    inner_quote = f'(?<=[^{re.escape(separator)}\n ])"'
    closed = re.compile(f'(?:[^"]*+(?:{quoted_cell(separator)}|{inner_quote}))*+')
    held = ""
    for block in blocks:
        held += block
        match = closed.match(held) if '"' in held else None
        opening = held.find('"', match.end()) if match else -1
        if opening < 0 or len(held) - opening > csv.field_size_limit():
            yield held
            held = ""
    if held:
        yield held


def _spaced_as_csv(text: str) -> str:
    if '"' in text or "," in text:
        return as_csv(row.cells if row.width else [] for row in rows(text, WHITESPACE))
    return "\n".join([",".join(line.split()) for line in text.split("\n")])


def _parsed(
    text: str, separator: str, layout: Layout, plain: Collection[int]
) -> pl.DataFrame | None:
    """A row for each line, with the `plain` columns as numbers, unless the text needs a closer
    look."""
    width = layout.width
    # A full-width first row fixes the width; the extra column catches rows that overflow.
    kinds = (pl.Float64 if index in plain else pl.String for index in range(width + 1))
    try:
        frame = pl.read_csv(
            (separator * width + "\n" + text).encode(),
            has_header=False,
            separator=separator,
            schema=dict(zip(positional_names(width + 1), kinds, strict=True)),
            truncate_ragged_lines=True,
        )[1:]
    except pl.exceptions.ComputeError:
        return None
    words = pl.col(pl.String)
    frame = frame.with_columns(words.str.strip_chars().fill_null(""))
    if '"' in text:
        # A quoted cell may have been padded, or may span lines.
        has_quote = pl.any_horizontal(words.str.contains('["\n]').any())
        if frame.select(has_quote).item() or len(frame) != text.removesuffix("\n").count("\n") + 1:
            return None
    if _filled(frame[:, -1:]).any():
        return None
    frame = frame[:, :-1]
    if not (is_ended := _filled(frame[:, -1:])).all():  # A row may be short.
        is_short = ~_is_whole(text, separator, width)[: len(frame)]
        if (is_short & ~is_ended & _filled(frame)).any():
            return None
    return frame


def _filled(frame: pl.DataFrame) -> Array:
    cells = frame.select(pl.col(pl.String) != "", pl.col(pl.Float64).is_not_null())
    is_filled: Array = cells.select(pl.any_horizontal(pl.all())).to_series().to_numpy(writable=True)
    return is_filled


def _is_whole(text: str, separator: str, width: int) -> Array:
    """Whether each line has a place for every cell."""
    lines = pl.Series([text]).str.split("\n")[0].str.replace_all('"[^"]*"', "")
    counts: Array = lines.str.count_matches(separator, literal=True).to_numpy()
    return counts >= width - 1


def _row_by_row(
    text: str, separator: str, layout: Layout, where: str, line: int
) -> tuple[pl.DataFrame, Array]:
    cells, lines, width = [], [], layout.width
    for row in rows(text, separator):
        if row.width and (len(row.cells) < width or row.overflows(width + bool(layout.unwritten))):
            found = len(row.cells) if len(row.cells) < width else row.width
            raise RulecError(f"{where} {line + row.first_line}: {found} cells, not {width}")
        lines.append(row.first_line - 1)
        cells.append(row.cells[:width] if row.width else [""] * width)
    schema = dict.fromkeys(positional_names(width), pl.String)
    return pl.DataFrame(cells, schema=schema, orient="row"), np.array(lines, np.int64)
