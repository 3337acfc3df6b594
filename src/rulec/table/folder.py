"""A folder of recordings, as one table that knows each row's file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rulec.errors import RulecError, listed
from rulec.files import PathLike
from rulec.table.categories import as_text
from rulec.table.layout import Hints
from rulec.table.read import read_batches, read_table
from rulec.table.schema import folded
from rulec.table.table import Table, Text, stacked

_ENDINGS = ".csv .tsv .txt .dat .data .log .parquet .xlsx .xls .ods .arff .gz".split()  # noqa: SIM905
_NOTES = re.compile(r"(?i)(readme|licen[cs]e|manual|notes|changelog)")


def is_folder(path: PathLike) -> bool:
    return path != "-" and Path(path).is_dir()


def _recordings(folder: PathLike) -> list[str]:
    """In the order of their names, with 2 before 10."""
    names = [
        path.relative_to(folder).as_posix()
        for path in Path(folder).glob("**/*")
        if path.suffix.lower() in _ENDINGS and path.is_file() and not _NOTES.fullmatch(path.stem)
    ]
    if not (names := [name for name in names if not re.search(r"(^|/)(\.|~\$|__MACOSX)", name)]):
        raise RulecError(f"{folder} holds no recording: no file ends in {listed(_ENDINGS, 20)}")
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def _of_file(table: Table, name: str) -> Table:
    return replace(table, files=Text([name], np.zeros(len(table), np.int32)))


def folder_batches(folder: PathLike, hints: Hints) -> Iterator[Table]:
    for name in _recordings(folder):
        yield from (_of_file(batch, name) for batch in read_batches(Path(folder, name), hints))


def read_folder(folder: PathLike, hints: Hints) -> Table:
    names = _recordings(folder)
    first, *_ = tables = [_of_file(read_table(Path(folder, name), hints), name) for name in names]
    notices = [f"{table.source}: {notice}" for table in tables for notice in table.notices]
    tables = [_in_order_of(first, table) for table in tables]
    for column in range(len(first.names)):
        if any(isinstance(table.columns[column], Text) for table in tables):
            for table in tables:
                table.columns[column] = as_text(table, column)
    if any(table.lines is None for table in tables):
        tables = [replace(table, lines=np.arange(len(table)) + 1) for table in tables]
    files = Text(names, np.arange(len(names), dtype=np.int32).repeat(list(map(len, tables))))
    notices[3:] = [f"{len(notices) - 3:,} more such notices."] * (len(notices) > 3)
    return replace(stacked(tables), source=str(folder), files=files, notices=notices)


def _in_order_of(first: Table, table: Table) -> Table:
    own = {folded(name): cells for name, cells in zip(table.names, table.columns, strict=True)}
    if sorted(map(folded, table.names)) != sorted(map(folded, first.names)):
        raise RulecError(
            f"{table.source} has the columns {listed(table.names)}, and {first.source} has "
            f"{listed(first.names)}; every recording needs the same ones"
        )
    if table.names == first.names:
        return table
    return replace(table, names=first.names, columns=[own[folded(name)] for name in first.names])
