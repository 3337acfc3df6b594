"""Short decimals."""

import math
from collections.abc import Iterable, Iterator
from decimal import Decimal

import numpy as np

from rulec.arrays import Floats


def roundings(value: float) -> Iterator[float]:
    """The value to one significant digit, to two, and so on until it is exact."""
    for digits in range(17):
        yield (rounded := float(f"{value:.{digits}e}"))
        if rounded == value:
            return


def shortest_near(value: float, tolerance: float) -> float:
    if abs(value) <= tolerance:
        return 0.0
    return next((each for each in roundings(value) if abs(each - value) <= tolerance), value)


def decimal_sum(values: Iterable[float]) -> float:
    """Of the numbers as they print, so that 0.1 and 0.2 make 0.3."""
    return float(sum(Decimal(repr(float(value))) for value in values))


def number_between(low: float, high: float) -> float:
    """A short number well inside a gap; `high` itself if there is none."""
    cut = shortest_near(low / 2 + high / 2, 0.6 * (high / 2 - low / 2))
    return cut if low < cut else high


def threshold_between(values: Floats, threshold: float, op: str) -> float:
    """A short number that cuts the values where `values op threshold` does, well inside the gap."""
    is_above = values >= threshold if op in ("lt", "ge") else values > threshold
    # Values that differ only by rounding stay on one side, so that every number type agrees.
    nearest = float(np.min(values, where=is_above, initial=math.inf))
    is_above |= values >= nearest - 1e-13 * abs(nearest)
    low = float(np.max(values, where=~is_above, initial=-math.inf))
    high = float(np.min(values, where=is_above, initial=math.inf))
    if not math.isfinite(high - low):
        return threshold
    return cut if low < (cut := number_between(low, high)) < high else threshold
