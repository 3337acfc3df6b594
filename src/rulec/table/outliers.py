"""Targets so far from all the rest that one of them would decide a least-squares fit."""

import numpy as np

from rulec.arrays import Array, Floats

_MOST_WILD = 3  # More could be a rare regime, which a rule should learn.
_TAIL_ROWS, _LEAST_TAIL_ROWS = 20, 8
_LEAST_RATIO = 2.5  # Of distances from the median. A nearer target does a fit little harm.
_CHANCE = 1e-3  # Of taking the real extreme of a heavy tail for a wild one.


def wild_rows(values: Floats) -> Array:
    """The few rows beyond a gap that the tail of the other values could hardly leave. The tail is
    taken to follow a power law, so a skewed target keeps its real extremes."""
    distances = np.abs(values / 2 - np.median(values) / 2)
    count = min(_MOST_WILD + _TAIL_ROWS + 1, int(np.count_nonzero(distances)) // 2)
    farthest = np.argpartition(-distances, count)[:count]
    farthest = farthest[np.argsort(-distances[farthest], kind="stable")]
    logs = np.log(distances[farthest])
    # Under a power law, each of these is an independent draw from one exponential distribution.
    spacings = -np.diff(logs) * np.arange(1, count)
    for n_wild in range(min(_MOST_WILD, count - 1 - _LEAST_TAIL_ROWS), 0, -1):
        gap, tail = logs[n_wild - 1] - logs[n_wild], spacings[n_wild:]
        chance = (tail.sum() / (tail.sum() + gap or 1)) ** len(tail)
        if gap > np.log(_LEAST_RATIO) and chance < _CHANCE and tail.any():
            return np.sort(farthest[:n_wild])
    return farthest[:0]
