"""What `predict` answers for, a batch at a time."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rulec.cli.console import notice
from rulec.cli.tables import hints_of

if TYPE_CHECKING:
    import polars as pl

    from rulec.arrays import Array
    from rulec.model import Model
    from rulec.table.table import Cells, Table

type Positions = dict[str, pl.Series]


def inert(text: str) -> str:
    """Text that a spreadsheet will not run. A signed number is not a formula."""
    is_formula = re.match(r"\s*[=+\-@]", text) and not re.fullmatch(
        r"[-+]([0-9.]+(e[-+]?\d+)?)?", text
    )
    return f"'{text}" if is_formula else text


def splits(positions: Positions) -> bool:
    """Whether some spreadsheets would split one of these cells."""
    texts = (each for each in positions.values() if not each.dtype.is_numeric())
    return any(set(name) & set(";\t") for name in positions) or any(
        each.str.contains("[;\t]").any() for each in texts
    )


def _batches(model: Model, path: str, given: dict[str, Any]) -> Iterator[Table]:
    """With every row. The notices follow the last."""
    from rulec.table.folder import folder_batches, is_folder
    from rulec.table.read import read_batches, skipped_notice

    unmatched, hints = model.unmatched(), hints_of(given, model.signature.source)
    read = folder_batches if model.signature.window and is_folder(path) else read_batches
    skipped: list[int] = []
    for table in read(path, hints._replace(needs_every_row=True)):
        unmatched.count(table)
        skipped += table.skipped_lines
        yield table
    notice(*skipped_notice(skipped), *table.notices, *unmatched.notices())


def _as_written(cells: Cells, rows: Array) -> pl.Series:
    import polars as pl

    from rulec.table.frames import text_of_numbers
    from rulec.table.table import Text

    text = cells[rows] if isinstance(cells, Text) else text_of_numbers(cells[rows])
    return pl.Series(list(map(inert, text.levels)), dtype=pl.String).gather(text.codes)


def answered_batches(
    model: Model, path: str, given: dict[str, Any]
) -> Iterator[tuple[Table, Positions]]:
    """Of a log, its windows, with the columns that say where each lies."""
    import polars as pl

    if not (window := model.signature.window):
        yield from ((table, {}) for table in _batches(model, path, given))
        return
    cutter, n_rows, n_windows, file = model.cutter(), 0, 0, ""
    shown: list[int] | None = None
    for table in _batches(model, path, given):
        if table.files and table.files.levels[0] != file:
            n_rows, file = 0, table.files.levels[0]
        (windows, lasts), found = cutter.cut(table), cutter.found(table)
        if shown is None:
            known = (*window.breaks, *([window.clock.column] if window.clock else []))
            shown = [column for column in known if column in found]
        ends = n_rows + lasts + 1
        positions = {"start": pl.Series(ends - window.length), "end": pl.Series(ends)}
        positions |= {"file": _as_written(table.files, lasts)} if table.files else {}
        for column in shown:
            name = inert(window.columns[column].name)
            name += "_" * (name in (*positions, "prediction"))
            cells = table.columns[found[column]] if column in found else None
            blank = pl.Series([""] * len(lasts), dtype=pl.String)
            positions[name] = blank if cells is None else _as_written(cells, lasts)
        n_rows, n_windows = n_rows + len(table), n_windows + len(lasts)
        yield windows, positions
    if not n_windows:
        notice(f"No window of {window.length:,} samples fits in any recording of {path}.")
