"""A table as read, before anything is decided about its columns."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError, suggestion
from rulec.limits import MAX_COLUMNS
from rulec.rule.signature import Notation
from rulec.table.cells import Reading, are_plain, reading

TIMES, NESTED = "dates or times", "lists, records or bytes"
"""Reasons to leave a column out that several formats have."""


@dataclass(frozen=True)
class Text:
    """A column as it was written: its distinct cells, and which of them each row has."""

    levels: list[str]
    codes: Array
    is_categorical: bool = False
    """Declared to be categories, even if they look like numbers or gaps."""
    is_numbered: bool = False
    """Whether the cells were numbers, which had no spelling of their own."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array) -> Text:
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, levels=[self.levels[code] for code in present], codes=codes)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.levels))

    @cached_property
    def plain_numbers(self) -> Floats | None:
        """The levels' values, if all are numbers as a program prints them."""
        return np.array(self.levels, np.float64) if are_plain(self.levels) else None

    @cached_property
    def readings(self) -> list[Reading]:
        return list(map(reading, self.levels))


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
    notations: Mapping[str, Notation] = field(default_factory=dict)
    """By name, for the columns whose notation is settled."""
    target: str | None = None
    """The target column, in formats that declare one."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The columns that the format itself marks as no features, each with the reason."""
    weights: Floats | None = None
    first_row: int = 0
    """How many rows of the source came before this batch."""
    skipped_lines: Sequence[int] = ()
    notices: Sequence[str] = ()
    files: Text | None = None
    """Each row's file, if the source is a folder."""

    def __post_init__(self) -> None:
        check_names(self.names, self.source)

    def __len__(self) -> int:
        return len(self.columns[0])

    def position(self, name: str) -> int:
        if name not in self.names and (name := name.lstrip("# ")) not in self.names:
            raise RulecError(f"{self.source} has no column {name!r}{suggestion(name, self.names)}")
        return self.names.index(name)

    def rows(self, rows: Array) -> Self:
        return replace(
            self,
            columns=[column[rows] for column in self.columns],
            lines=None if self.lines is None else self.lines[rows],
            weights=None if self.weights is None else self.weights[rows],
            files=None if self.files is None else self.files[rows],
        )

    def without(self, columns: Collection[int]) -> Table:
        kept = [index for index in range(len(self.names)) if index not in columns]
        names, cells = [self.names[i] for i in kept], [self.columns[i] for i in kept]
        return replace(self, names=names, columns=cells)

    def place(self, row: int) -> str:
        place = (
            f"row {self.first_row + row + 1}" if self.lines is None else f"line {self.lines[row]}"
        )
        file = self.files.levels[self.files.codes[row]] if self.files else ""
        return place if self.source.endswith(file) else f"{place} of {file}"

    def cell(self, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.source}, {self.place(row)}, column {self.names[column]!r}"


def stacked(batches: list[Table]) -> Table:
    """The batches' rows as one table. They are emptied on the way, to spare memory."""
    first = batches[0]
    if len(batches) == 1:
        return first
    known = [batch.lines for batch in batches if batch.lines is not None]
    lines = np.concatenate(known) if known else None
    weights = None
    if any(batch.weights is not None for batch in batches):
        weights = np.concatenate(
            [np.ones(len(b)) if b.weights is None else b.weights for b in batches]
        )
    skipped = [line for batch in batches for line in batch.skipped_lines]
    columns = [_joined([batch.columns.pop() for batch in batches]) for _ in first.names]
    return replace(
        first, columns=columns[::-1], lines=lines, weights=weights, skipped_lines=skipped
    )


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


def check_names(names: Sequence[str], source: str) -> None:
    check_width(len(names), source)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise RulecError(f"{source} has more than one column named {repeated[0]!r}")


def positional_names(count: int) -> list[str]:
    return [f"x{index + 1}" for index in range(count)]
