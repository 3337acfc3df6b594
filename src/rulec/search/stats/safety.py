"""Keeping a regression's answers near its targets."""

import numpy as np

from rulec.rule.interval import Interval
from rulec.rule.node import Node, apply, const, feature, named
from rulec.rule.rule import VALUE, Step
from rulec.search.stats.digits import shortest_near
from rulec.table.dataset import Dataset

_MARGIN = 0.1  # How far beyond the training values is still near them, in their ranges.


def target_limits(data: Dataset) -> Interval:
    """A little beyond the targets' range, in short numbers."""
    low, high = float(data.target.min()), float(data.target.max())
    margin = _MARGIN * (high - low)
    floor = shortest_near(low - margin, margin / 2)
    return max(floor, 0) if low >= 0 else floor, shortest_near(high + margin, margin / 2)


def clamping_step(limits: Interval) -> Step:
    return Step(VALUE, apply("clamp", named(VALUE), *map(const, limits)))


def near_ranges(data: Dataset) -> dict[Node, Interval]:
    """Where each column's next values may be expected."""
    known = (column[np.isfinite(column)] for column in data.columns)
    ends = {feature(i): (float(v.min()), float(v.max())) for i, v in enumerate(known) if len(v)}
    return {node: (_beyond(low, high), _beyond(high, low)) for node, (low, high) in ends.items()}


def _beyond(end: float, other: float) -> float:
    """A little past one end of a range, but not across zero."""
    moved = end + _MARGIN * (end - other)
    return moved if moved * end > end * end / 2 else end / 2
