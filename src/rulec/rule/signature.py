"""What a rule reads and what it answers."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

Label = str | int | float | bool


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

    def with_gaps(self, other: "Notation") -> "Notation":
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

    @property
    def columns(self) -> tuple[Feature, ...]:
        """The table's own. The parts of its dates follow them among the features."""
        return tuple(feature for feature in self.features if not feature.time)

    def source_of(self, index: int) -> int:
        """The column that a feature is read from."""
        time = self.features[index].time
        return time.column if time else index

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.classes]

    def restricted(self, columns: Collection[int]) -> "Signature":
        """With no value of any other column, since those may be private."""
        features = (
            f
            if index in columns
            else Feature(f.name, notation=Notation(f.notation.decimal_mark), time=f.time)
            for index, f in enumerate(self.features)
        )
        return replace(self, features=tuple(features))
