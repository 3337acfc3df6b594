"""Copies of windows as another subject, or another mounting, might have given them."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.rule.signature import Window

# Deviations. They are wide, since a feature that survives them is one that new subjects share.
_PACE, _GAIN = 0.2, 0.25  # Of their logarithms.
_TURN, _OFFSET = 0.25, 0.25  # In radians, and in the channel's own deviations.
_AXES = 3  # Neighbouring channels that are turned together.


def _paced(count: int, length: int, rng: Generator) -> Array:
    """Which samples each copy takes. One that runs past its window's end turns back."""
    middle, last = (length - 1) / 2, length - 1
    paces = np.exp(_PACE * rng.standard_normal((count, 1)))
    places = np.rint(middle + (np.arange(length) - middle) * paces).astype(np.intp)
    taken: Array = last - np.abs(places % (2 * last) - last)
    return taken


def _turns(count: int, n_axes: int, rng: Generator) -> Array:
    """Rotations, by Cayley's transform."""
    angles = np.triu(rng.standard_normal((count, n_axes, n_axes)) * _TURN / 2, 1)
    skew, one = angles - angles.swapaxes(1, 2), np.eye(n_axes)
    return np.linalg.solve(one - skew, one + skew).astype(np.float32)


def varied(steps: Mapping[int, Array], window: Window, rng: Generator) -> dict[int, Array]:
    """Faster or slower, stronger or weaker, turned and shifted. No unit or zero matters to it."""
    columns, copies = [column for column, own in steps.items() if np.ptp(own)], dict(steps)
    count, length = next(iter(steps.values())).shape
    taken = _paced(count, length, rng) + length * np.arange(count)[:, None]
    gains = np.exp(_GAIN * rng.standard_normal((count, 1, 1), np.float32))
    for first in range(0, len(columns), _AXES):
        own = columns[first : first + _AXES]
        values = np.stack([steps[column].take(taken) for column in own], 1).astype(np.float32)
        centre, scale = (f(values, axis=(0, 2))[:, None] for f in (np.mean, np.std))
        values = (values - centre) / (scale := np.maximum(scale, 1e-3))
        levels = values.mean(axis=2, keepdims=True)
        values = _turns(count, len(own), rng) @ (levels + (values - levels) * gains)
        values += _OFFSET * rng.standard_normal((count, len(own), 1), np.float32)
        for column, each in zip(own, (values * scale + centre).swapaxes(0, 1), strict=True):
            channel = window.by_column[column]
            rails = map(channel.steps, (channel.low, channel.high))
            copies[column] = each.round().clip(*rails).astype(np.int16)
    return copies
