"""A folder of recordings, as one table that knows each row's file."""

import re
from collections.abc import Iterator, Sequence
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

LABEL = "label"
_ENDINGS = ".csv .tsv .txt .dat .data .log .parquet .xlsx .xls .ods .arff .gz".split()  # noqa: SIM905
_NOTES = re.compile(r"(?i)(readme|licen[cs]e|manual|notes|changelog)")
_LABEL_NAME = re.compile(r"(?i)label|class|target|activity")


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


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name)


def _file_labels(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    if all(is_nested := ["/" in name for name in names]):
        return [name.partition("/")[0] for name in names]
    if any(is_nested):
        raise RulecError(
            f"{names[is_nested.index(False)]} is in no subfolder, and the others are labelled by "
            "theirs; move it"
        )
    stems = [name.partition(".")[0] for name in names]
    # A last number tells takes apart. Without it, a name may still hold one, as in fault2_1.
    titles = [re.sub(r"(?<=.)[\W_]*\(?\d+\)?$", "", stem) for stem in stems]
    if classes:
        return [_known_class(*each, classes) for each in zip(stems, titles, strict=True)]
    words = list(map(_words, stems))
    common = set(words[0]).intersection(*words)
    labels = ["_".join(word for word in own if word not in common) for own in words]
    return labels if all(labels) else titles if len(set(titles)) > 1 else stems


def _known_class(stem: str, title: str, classes: Sequence[str]) -> str:
    words = set(_words(stem.casefold()))
    held = [name for name in classes if _words(name) and {*_words(name.casefold())} <= words]
    exact = [name for name in (stem, title) if name in classes]
    return (exact or sorted(held, key=len, reverse=True) or [title])[0]


def labels_of(table: Table, name: str, classes: Sequence[str] = ()) -> Table:
    """One column, with each row's subfolder, or what its file's name says. Given a model's
    `classes`, that is the one that the name holds."""
    assert table.files
    levels, codes = np.unique(_file_labels(table.files.levels, classes), return_inverse=True)
    labels = Text(levels.tolist(), codes[table.files.codes])
    return Table([name], [labels], table.source, table.lines, files=table.files)


def own_label(table: Table, target: str | None) -> str | None:
    """The column of the files that labels their samples, if they have one."""
    if target is not None:
        return table.names[table.position(target)]
    return table.target or next(filter(_LABEL_NAME.fullmatch, reversed(table.names)), None)
