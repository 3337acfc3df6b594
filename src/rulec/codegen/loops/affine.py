"""A real value as a weighted sum of slots. Sums and constant factors then cost no instruction."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rulec.errors import UnfitError

MOST_NUMBER = 2**15 - 1
_CANCELLED = 1e-14
EXACTLY = 1e-6, 1e-6


class Slot(NamedTuple):
    """What is known of an integer for any input."""

    low: int
    high: int
    blur: tuple[float, float] = EXACTLY
    """How far below and above a real value rounding may have put it."""
    bend_of: int | None = None
    """The slot that it equals, as far as that lies between its own ends."""

    @property
    def reach(self) -> int:
        return max(-self.low, self.high)

    @property
    def typical(self) -> int:
        return min(max(0, self.low), self.high)


@dataclass(frozen=True)
class Affine:
    offset: float
    weights: Mapping[int, float] = field(default_factory=dict)
    """By slot. None is zero."""

    def __post_init__(self) -> None:
        if not math.isfinite(sum(self.weights.values(), self.offset) * 2**64):
            raise UnfitError("its numbers are too large for 16 bits")

    def __add__(self, other: Affine | float) -> Affine:
        if not isinstance(other, Affine):
            return Affine(self.offset + other, self.weights)
        return weighted_sum([(self, 1), (other, 1)])

    def __mul__(self, factor: float) -> Affine:
        weights = {slot: w * factor for slot, w in self.weights.items() if w * factor}
        return Affine(self.offset * factor, weights)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | float) -> Affine:
        return self + -other


def weighted_sum(parts: Iterable[tuple[Affine, float]]) -> Affine:
    offset = 0.0
    weights: dict[int, float] = {}
    for value, factor in parts:
        offset += factor * value.offset
        for slot, weight in value.weights.items():
            weights[slot] = weights.get(slot, 0) + factor * weight
            if abs(weights[slot]) <= _CANCELLED * abs(weight):
                del weights[slot]
    return Affine(offset, weights)


def exponent_above(magnitude: float) -> int:
    """Of the least power of two that is no smaller."""
    fraction, exponent = math.frexp(magnitude)
    if abs(exponent) > 900:
        raise UnfitError("its numbers are too far from 1 for 16 bits")
    return exponent - (fraction == 0.5)
