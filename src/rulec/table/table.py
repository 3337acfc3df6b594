"""A table as read, before anything is decided about its columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulec.arrays import Array
from rulec.errors import RulecError, suggestion
from rulec.limits import MAX_COLUMNS


@dataclass(frozen=True)
class Text:
    """A column that holds something other than plain numbers: its distinct cells, and which
    of them each row has."""

    levels: list[str]
    codes: Array
    is_categorical: bool = False
    """Declared to be categories, even if they look like numbers."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array) -> "Text":
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, levels=[self.levels[code] for code in present], codes=codes)


Cells = Array | Text
"""Numbers stay in the type and the memory that they came in."""


@dataclass(frozen=True)
class Table:
    names: list[str]
    columns: list[Cells]
    source: str = "the table"
    lines: Array | None = None
    """Each row's line in its file."""
    has_header: bool = True
    decimal_comma: bool = False
    """Whether the file's separator implies that 1,234 is a little over one."""
    target: str | None = None
    """The target column, in formats that declare one."""
    unnamed: Sequence[int] = ()
    """The columns that the header gives no name of their own."""
    first_row: int = 0
    """How many rows of the source came before this batch."""

    def __post_init__(self) -> None:
        check_width(len(self.names), self.source)
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise RulecError(f"{self.source} has more than one column named {repeated[0]!r}")

    def __len__(self) -> int:
        return len(self.columns[0])

    def position(self, name: str) -> int:
        if name not in self.names:
            raise RulecError(f"{self.source} has no column {name!r}{suggestion(name, self.names)}")
        return self.names.index(name)

    def rows(self, rows: Array) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns=[column[rows] for column in self.columns], lines=lines)

    def without(self, columns: Collection[int]) -> "Table":
        kept = [index for index in range(len(self.names)) if index not in columns]
        names, cells = [self.names[i] for i in kept], [self.columns[i] for i in kept]
        return replace(self, names=names, columns=cells, unnamed=())

    def cell(self, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        where = (
            f"row {self.first_row + row + 1}" if self.lines is None else f"line {self.lines[row]}"
        )
        return f"{self.source}, {where}, column {self.names[column]!r}"


def stacked(batches: list[Table]) -> Table:
    """The batches' rows as one table. They are emptied on the way, to spare memory."""
    first = batches[0]
    if len(batches) == 1:
        return first
    lines = None if first.lines is None else np.concatenate([batch.lines for batch in batches])
    columns = [_joined([batch.columns.pop() for batch in batches]) for _ in first.names]
    return replace(first, columns=columns[::-1], lines=lines)


def _joined(parts: list[Any]) -> Cells:
    if not isinstance(parts[0], Text):
        numbers: Array = np.concatenate(parts)
        return numbers
    levels: dict[str, int] = {}
    codes = [
        np.array([levels.setdefault(each, len(levels)) for each in part.levels], np.int32)[
            part.codes
        ]
        for part in parts
    ]
    return replace(parts[0], levels=list(levels), codes=np.concatenate(codes))


def check_width(n_columns: int, source: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise RulecError(f"{source} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")


def positional_names(count: int) -> list[str]:
    return [f"x{index + 1}" for index in range(count)]
