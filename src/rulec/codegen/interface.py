"""How numbers cross into and out of an int32 export, whatever its arithmetic inside."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Columns, Floats
from rulec.rule.interval import Interval
from rulec.rule.rule import Rule

MOST, MISSING = 2**31 - 1, -(2**31)


def scaled(value: float, shift: int) -> int:
    return max(-MOST, min(round(Fraction(value) * Fraction(2) ** shift), MOST))


def gap_codes(codes: Iterable[float], shift: int) -> tuple[int, ...]:
    """Those of a table's codes for a missing value that a caller can pass, as passed."""
    return tuple(whole for code in codes if abs(whole := scaled(code, shift)) < MOST)


def quantised(values: Array, shift: int) -> Floats:
    with np.errstate(over="ignore"):
        whole = np.ldexp(values, shift).round().clip(-MOST, MOST)
    return np.where(np.isfinite(values), whole, MISSING)


def has_output_scale(rule: Rule) -> bool:
    return bool(rule.score_names) or not rule.signature.classes


def passable(shift: int) -> Interval:
    """What a caller can pass with this many fraction bits."""
    most = math.ldexp(0.5, min(31 - shift, 1024)) * (2 - 2**-30)
    return -most, most


class Interface(NamedTuple):
    """What an export must keep to. It chooses the rest."""

    input_shifts: Mapping[int, int] = {}
    ranges: Mapping[int, Interval] = {}
    output_shift: int | None = None


@dataclass(frozen=True)
class IntegerRule(ABC):
    rule: Rule
    input_shifts: dict[int, int]
    """As the caller passes each numeric input: 0 for whole numbers."""
    ranges: dict[int, Interval]
    output_shift: int
    """Of a regression's value, or of a classifier's scores."""
    coarsest: str
    """The term that keeps the fewest bits, if it is known."""

    @abstractmethod
    def predict(self, columns: Columns) -> Array:
        """What the C answers. This needs no compiler."""

    @property
    def output_unit(self) -> float:
        return 1 if self.rule.signature.classes else math.ldexp(1, -min(self.output_shift, 1000))

    @property
    def whole_columns(self) -> list[int]:
        return [column for column, shift in self.input_shifts.items() if not shift]

    def quantised(self, column: int, values: Floats) -> Floats:
        return quantised(values, self.input_shifts.get(column, 0))

    def rounded(self, column: int, values: Floats) -> Floats:
        """The nearest values that a caller can pass, within the range."""
        if column not in self.ranges:
            return values
        whole = self.quantised(column, values.clip(*self.ranges[column]))
        return np.where(np.isfinite(values), np.ldexp(whole, -self.input_shifts[column]), np.nan)
