"""Keeping a regression's answers near its targets."""

import numpy as np

from rulec.rule.digits import shortest_near
from rulec.rule.interval import Interval
from rulec.rule.node import Node, apply, const, feature, named
from rulec.rule.rule import VALUE, Step
from rulec.table.dataset import Dataset

NEAR_MARGIN = 0.1
"""How far beyond the training values is still near them, in their ranges."""
_VALUE = named(VALUE)
_MOST_GROWTH = 100  # Interval arithmetic overstates a range, so only a real pole passes this.


def is_tame(reach: Interval, spread: float, most_growth: float = _MOST_GROWTH) -> bool:
    """Whether what spans `spread` on the rows, and may `reach` so far near them, has no pole."""
    return bool(reach[1] - reach[0] <= most_growth * spread)


def target_limits(data: Dataset) -> Interval | None:
    """A little beyond a regression's targets, in short numbers."""
    if data.n_classes:
        return None
    low, high = float(data.target.min()), float(data.target.max())
    margin = NEAR_MARGIN * (high - low)
    floor = shortest_near(low - margin, margin / 2)
    return max(floor, 0) if low >= 0 else floor, shortest_near(high + margin, margin / 2)


def clamping_step(limits: Interval, value: Node = _VALUE) -> Step:
    return Step(VALUE, apply("clamp", value, *map(const, limits)))


def near_ranges(data: Dataset) -> dict[Node, Interval]:
    """Where each column's next values may be expected."""
    known = (column[np.isfinite(column)] for column in data.columns)
    ends = {feature(i): (float(v.min()), float(v.max())) for i, v in enumerate(known) if len(v)}
    return {node: (_beyond(low, high), _beyond(high, low)) for node, (low, high) in ends.items()}


def _beyond(end: float, other: float) -> float:
    """A little past one end of a range, but not across zero."""
    moved = end + NEAR_MARGIN * (end - other)
    return moved if moved * end > end * end / 2 else end / 2
