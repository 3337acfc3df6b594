"""The rows of delimited text as columns, a block of text at a time."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.limits import MAX_CATEGORIES
from rulec.table.layout import Layout, rows
from rulec.table.numbers import MISSING
from rulec.table.table import Cells, Table, Text, positional_names


def delimited_batches(
    first: str, rest: Iterable[str], layout: Layout, source: str, as_text: Collection[int]
) -> Iterator[Table]:
    """The blocks end with whole lines. The columns in `as_text` keep their spelling."""
    headings = layout.header or positional_names(layout.width)
    names = [name or f"x{index + 1}" for index, name in enumerate(headings)]
    unnamed = [i for i, h in enumerate(headings) if re.fullmatch(r"|Unnamed: \d+", h)]
    blank = Table(names, [], source, None, layout.header is not None, layout.separator == ";")
    blank = replace(blank, target=layout.target, unnamed=unnamed)
    pieces = first.split("\n", layout.skipped_lines)
    body = pieces[-1] if len(pieces) > layout.skipped_lines else ""
    del first, pieces
    line, n_rows = layout.skipped_lines, 0
    # The first block shows which columns can be parsed straight to numbers, until that fails.
    amounts: set[int] | None = None
    for text in _whole_rows(map(layout.tidied, chain([body], rest)), layout):
        parsed = _parsed(text, layout, amounts) if amounts else None
        amounts = amounts if parsed or amounts is None else set()
        frame, lines = parsed or _parsed(text, layout) or _row_by_row(text, layout, source, line)
        columns = [
            _cells(frame[:, index], index in layout.nominal, index in as_text, blank.decimal_comma)
            for index in range(layout.width)
        ]
        yield replace(blank, columns=columns, lines=lines + line + 1)
        if amounts is None:
            numeric = (i for i, cells in enumerate(columns) if not isinstance(cells, Text))
            amounts = {index for index in numeric if _are_amounts(frame[:, index])}
        line, n_rows = line + text.count("\n"), n_rows + len(lines)
    if layout.stated and (layout.width - 1, n_rows) != layout.stated:
        features, count = layout.stated
        raise RulecError(
            f"{source} does not have the {features} features and {count} rows it states"
        )


def _whole_rows(blocks: Iterable[str], layout: Layout) -> Iterator[str]:
    """Joins a block that ends inside a quoted cell to the next."""
    quote, begins = layout.quote, f"(?<![^{re.escape(layout.separator)}\n ])"
    cell = f"{begins}{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}"
    closed = re.compile(f"(?:[^{quote}]*+(?:{cell}|(?!{begins}){quote}))*+")
    held = ""
    for block in blocks:
        held += block
        match = closed.match(held) if quote in held else None
        opening = held.find(quote, match.end()) if match else -1
        if opening < 0 or len(held) - opening > csv.field_size_limit():
            yield held
            held = ""
    if held:
        yield held


def _are_amounts(cells: pl.Series) -> bool:
    """Plain numbers, too varied for classes or categories, so that their spelling is no matter."""
    numbers = cells.filter(cells != "").cast(pl.Float64, strict=False)
    return not numbers.has_nulls() and numbers[:2000].n_unique() > MAX_CATEGORIES


def _parsed(
    text: str, layout: Layout, amounts: Collection[int] = ()
) -> tuple[pl.DataFrame, Array] | None:
    """The filled rows and their lines, unless the text needs a closer look."""
    # A full-width first row fixes the width; the extra column catches rows that overflow.
    kinds = (pl.Float64 if index in amounts else pl.String for index in range(layout.width + 1))
    try:
        frame = pl.read_csv(
            (layout.separator * layout.width + "\n" + text).encode(),
            has_header=False,
            separator=layout.separator,
            quote_char=layout.quote,
            schema=dict(zip(positional_names(layout.width + 1), kinds, strict=True)),
            truncate_ragged_lines=True,
        )[1:]
    except pl.exceptions.ComputeError:
        return None
    words = pl.col(pl.String)
    frame = frame.with_columns(words.str.strip_chars().fill_null(""))
    is_filled = frame.select(words != "", pl.col(pl.Float64).is_not_null())
    lines = is_filled.select(pl.any_horizontal(pl.all())).to_series().arg_true()
    if (
        layout.quote in text
        and frame.select(
            pl.any_horizontal(words.str.contains(layout.quote, literal=True).any())
        ).item()
    ):
        return None  # A quoted cell may have been padded.
    if is_filled[frame.columns[-1]].any():
        return None
    if not is_filled[frame.columns[-2]].gather(lines).all():  # A row may be short.
        bare = pl.Series([text]).str.replace_all(
            f"{layout.quote}[^{layout.quote}]*{layout.quote}", ""
        )
        counts = bare.str.split("\n")[0].str.count_matches(layout.separator, literal=True)
        if (counts.gather(lines) < layout.width - 1).any():
            return None
    return frame if len(lines) == len(frame) else frame[lines], lines.to_numpy().astype(np.int64)


def _row_by_row(text: str, layout: Layout, source: str, line: int) -> tuple[pl.DataFrame, Array]:
    cells, lines = [], []
    for row in rows(text, layout.separator, layout.quote):
        if len(row.cells) < layout.width or any(row.cells[layout.width :]):
            found = len(row.cells) if len(row.cells) < layout.width else row.width
            where = f"{source}, line {line + row.first_line}"
            raise RulecError(f"{where}: {found} cells, not {layout.width}")
        lines.append(row.first_line - 1)
        cells.append(row.cells[: layout.width])
    schema = dict.fromkeys(positional_names(layout.width), pl.String)
    return pl.DataFrame(cells, schema=schema, orient="row"), np.array(lines, np.int64)


def _cells(cells: pl.Series, is_nominal: bool, is_text: bool, decimal_comma: bool) -> Cells:
    if cells.dtype == pl.Float64:
        return cells.to_numpy(writable=True)
    if not is_nominal and not is_text:
        has_commas = decimal_comma and not cells.str.contains(".", literal=True).any()
        spelled = cells.str.replace(",", ".", literal=True) if has_commas else cells
        numbers = spelled.cast(pl.Float64, strict=False)
        others = cells.filter(numbers.is_null()).unique().str.to_lowercase()
        # A class such as 007, or one too long for a double, must come back as it was given.
        if others.is_in(MISSING).all() and not cells.str.contains(r"^(0[0-9]+|[0-9]{16,})$").any():
            return numbers.to_numpy(writable=True)
    levels = cells.unique(maintain_order=True)
    codes = cells.cast(pl.Enum(levels)).to_physical().to_numpy()
    return Text(levels.to_list(), codes, is_nominal)


def without_padding(table: Table) -> Table:
    """Less the empty columns that have no heading, and a frame's saved index."""

    def is_padding(index: int) -> bool:
        cells = table.columns[index]
        values = cells.codes if isinstance(cells, Text) else cells
        return bool(np.isnan(values).all()) or (index == 0 and len(np.unique(values)) == len(cells))

    padding = set(filter(is_padding, table.unnamed))
    if len(padding) == len(table.names):
        raise RulecError(f"{table.source} holds no table")
    return table.without(padding)
