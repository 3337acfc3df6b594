"""Numbers to the coordinates of a small SVG chart."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rulec.arrays import Array

LEFT, RIGHT, TOP, BOTTOM = 56, 346, 12, 196


class Series(NamedTuple):
    name: str
    x: ArrayLike
    y: ArrayLike
    marks: str = "line"
    """Any of line, dots, cloud, ring and guide."""


class Histogram(NamedTuple):
    counts: Array
    edges: Array


class _Axis:
    def __init__(self, values: Sequence[ArrayLike], start: int, end: int) -> None:
        joined = np.concatenate([np.ravel(each) for each in values]).clip(-1e300, 1e300)
        low, high = float(joined.min()), float(joined.max())
        margin = 0.05 * (high - low) or 0.5 * abs(low) or 1
        self.low, self.high, self.start, self.end = low - margin, high + margin, start, end

    def places(self, values: ArrayLike) -> list[float]:
        places = np.interp(np.ravel(values), [self.low, self.high], [self.start, self.end])
        return [round(place, 1) for place in places.tolist()]

    def ticks(self, names: Sequence[tuple[float, str]] = ()) -> list[tuple[float, str]]:
        if not names:
            rough = max((self.high - self.low) / 5, 1e-300)
            power = 10.0 ** math.floor(math.log10(rough))
            step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
            steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
            names = [(n * step, f"{n * step:.6g}") for n in steps]
        return [(self.places(value)[0], name) for value, name in names]


def chart(
    title: str,
    x_title: str,
    series: Sequence[Series],
    x_names: Sequence[tuple[float, str]] = (),
    y_span: ArrayLike = (),
    histogram: Histogram | None = None,
) -> dict[str, object]:
    """A histogram stands behind the series, on a scale of its own."""
    counts, edges = histogram or (np.zeros(0), np.zeros(0))
    x = _Axis([edges, *(each.x for each in series)], LEFT, RIGHT)
    heights = (counts / counts.max(initial=1) * (BOTTOM - TOP) / 2).round(1).tolist()
    y = _Axis([y_span, *(each.y for each in series)], BOTTOM, TOP)
    drawn = [
        {
            "name": s.name,
            "marks": s.marks,
            "points": list(zip(x.places(s.x), y.places(s.y), strict=True)),
        }
        for s in series
    ]
    return {
        "title": title,
        "x_title": x_title,
        "x_ticks": x.ticks(x_names),
        "y_ticks": y.ticks(),
        "series": drawn,
        "bars": list(zip(pairwise(x.places(edges)), heights, strict=True)),
    }
