"""What a rule reads and what it answers."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rulec.rule.node import Node, columns_in

type Label = str | int | float | bool


@dataclass(frozen=True)
class Notation:
    """How a table writes a column, so that later tables are read in the same way."""

    decimal_mark: str = ""
    """A point or a comma; empty where nothing says which."""
    unit: str = ""
    ceiling: float | None = None
    """Above this, a number such as 1,234 is likelier a slip of the decimal mark than thousands."""
    gap_numbers: tuple[float, ...] = ()
    gap_words: tuple[str, ...] = ()
    """The table's own codes for a missing value."""
    has_numbered_categories: bool = False
    """Whether the categories were given as numbers, not text, so that 1.50 is 1.5."""

    def with_gaps(self, other: Notation) -> Notation:
        return replace(
            self,
            gap_numbers=tuple(sorted({*self.gap_numbers, *other.gap_numbers})),
            gap_words=tuple(sorted({*self.gap_words, *other.gap_words})),
        )


TIME_PARTS = {
    "days": "whole days from 1 January",
    "hour": "0 to 23",
    "weekday": "1 for Monday to 7 for Sunday",
    "month": "1 to 12",
}


@dataclass(frozen=True)
class TimePart:
    """How a feature comes from a column of dates or times."""

    column: int
    kind: str
    year: int = 0
    """From which the days are counted."""
    order: str = ""
    """Of day and month, where the table's dates would leave it open: dmy or mdy."""


@dataclass(frozen=True)
class Feature:
    name: str
    categories: tuple[str, ...] = ()
    """The names behind the codes 0, 1, ...; empty for a numeric column."""
    fill: float = 0.0
    """What a missing or infinite number is read as: about the training median. Of categories, the
    commonest one's code, which only an explanation uses."""
    notation: Notation = field(default=Notation(), compare=False)
    time: TimePart | None = None
    measure: Node | None = None
    """A window feature's reduction, of the columns of the log."""

    @property
    def gap_numbers(self) -> tuple[float, ...]:
        """Which its numbers must be tested for. A category's code is never one."""
        return () if self.categories else self.notation.gap_numbers

    def blank(self) -> Feature:
        return Feature(self.name, notation=Notation(self.notation.decimal_mark), time=self.time)


@dataclass(frozen=True)
class Channel:
    """How a column of a log becomes whole steps. A sample v is passed as round(v * 2**shift), held
    between the rails `low` and `high`, and counted from the `centre` in steps of 2**down."""

    column: int
    shift: int = 0
    low: int = 0
    high: int = 0
    centre: int = 0
    down: int = 0

    @property
    def origin(self) -> int:
        """Half a step below the centre, so that a shift rounds."""
        return self.centre - (1 << self.down) // 2

    def steps(self, passed: Any) -> Any:
        return passed - self.origin >> self.down


@dataclass(frozen=True)
class Clock:
    column: int
    longest_step: float
    """From one sample to the next, in the column's units or in seconds. A longer one is a gap."""
    order: str | None = None
    """Of day and month, for dates and times; None for plain numbers."""


@dataclass(frozen=True)
class Window:
    """How a log is cut."""

    length: int
    hop: int
    columns: tuple[Feature, ...]
    """The log's own."""
    channels: tuple[Channel, ...]
    breaks: tuple[int, ...] = ()
    """The columns whose every change starts a new recording."""
    clock: Clock | None = None
    stride: int = 1
    """A reduction takes a window's last sample, and one in so many before. It divides the hop."""

    @cached_property
    def by_column(self) -> dict[int, Channel]:
        return {channel.column: channel for channel in self.channels}

    def restricted(self, columns: Collection[int]) -> Window:
        kept = {*columns, *([self.clock.column] if self.clock else [])}
        return replace(
            self,
            columns=tuple(f if c in kept else f.blank() for c, f in enumerate(self.columns)),
            channels=tuple(c if c.column in kept else Channel(c.column) for c in self.channels),
        )


@dataclass(frozen=True)
class Signature:
    features: tuple[Feature, ...]
    target: str
    classes: tuple[Label, ...] = ()
    """Empty for regression."""
    fallback: float = 0.0
    """A regression's answer when its value is not finite: the training mean."""
    has_names: bool = True
    """False after a fit on an array, or on a file without a header."""
    target_notation: Notation = field(default=Notation(), compare=False)
    window: Window | None = None
    """If the features are those of a log's windows."""

    @property
    def source(self) -> Signature:
        """That of the table as it is read, which for a log has a row for each sample."""
        return replace(self, features=self.window.columns, window=None) if self.window else self

    def channels_of(self, columns: Collection[int]) -> list[int]:
        """The columns of the log that these window features read."""
        return columns_in(filter(None, (self.features[column].measure for column in columns)))

    @property
    def columns(self) -> tuple[Feature, ...]:
        """The table's own. The parts of its dates follow them among the features."""
        return tuple(feature for feature in self.features if not feature.time)

    def source_of(self, index: int) -> int:
        """The column that a feature is read from."""
        time = self.features[index].time
        return time.column if time else index

    @property
    def rows(self) -> str:
        """What it answers for."""
        return "windows" if self.window else "rows"

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.classes]

    def restricted(self, columns: Collection[int]) -> Signature:
        """With no value of any other column, since those may be private."""
        features = tuple(
            f if index in columns else Feature("") if self.window else f.blank()
            for index, f in enumerate(self.features)
        )
        window = self.window and self.window.restricted(self.channels_of(columns))
        return replace(self, features=features, window=window)
