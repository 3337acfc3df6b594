"""A channel's rails and step, chosen from its samples; and its samples as whole steps."""

import math

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.rule.signature import Channel

_HEADROOM = 0.25  # Of the range, on each side.
_BULK, _WILD = 0.001, 8  # Samples this many ranges beyond the bulk would leave it too few steps.
_FEWEST_STEPS, _MOST_STEPS = 2048, 40_000
"""Between the rails. With the first, most sums of products fit 32 bits; the second fits 16."""
_QUIET_SHARE, _QUIET_STEPS = 0.1, 8  # The deviation of so quiet a window spans so many steps.
_PASSED_BITS, _MOST_SHIFT = 30, 90


def fitted_channel(column: int, name: str, windows: Floats, ends: tuple[float, float]) -> Channel:
    """`windows` are some of its windows by their samples, and `ends` those of all its samples."""
    low, high = np.quantile(windows, [_BULK, 1 - _BULK]).tolist()
    reach = _WILD * (high - low) or math.inf
    low, high = max(ends[0], low - reach), min(ends[1], high + reach)
    room = _HEADROOM * (high - low or abs(high) or 1)
    low, high = low - room, high + room
    top, span = math.frexp(max(-low, high))[1], high - low
    if not math.isfinite(span) or abs(top) > _MOST_SHIFT - _PASSED_BITS:
        raise RulecError(f"{name} reaches {max(ends, key=abs):g}; rescale it to be a channel")
    deviations = windows.std(axis=1)
    quiet = np.quantile(deviations[deviations > 0], _QUIET_SHARE) if deviations.any() else span
    step = max(min(span / _FEWEST_STEPS, quiet / _QUIET_STEPS), 2 * span / _MOST_STEPS)
    exponent = max(math.frexp(step)[1] - 1, top - _PASSED_BITS)
    # Passed in coarser steps than 1, a code for a gap such as -1 would be taken for 0.
    is_unscaled = top <= _PASSED_BITS and (exponent > 0 or bool((windows == windows.round()).all()))
    shift, down = (0, max(exponent, 0)) if is_unscaled else (-exponent, 0)
    first, last = math.floor(math.ldexp(low, shift)), math.ceil(math.ldexp(high, shift))
    is_about_zero = abs(first + last) <= (last - first) / 2
    centre = 0 if is_about_zero else (first + last) // 2 >> down << down
    return Channel(column, shift, first, last, centre, down)


def is_sound(channel: Channel) -> bool:
    """Whether its samples fit 32 bits as they are passed, and 16 as steps."""
    ends = channel.low, channel.centre, channel.high
    return (
        sorted(ends) == list(ends)
        and max(map(abs, ends)) <= 1 << _PASSED_BITS
        and abs(channel.shift) <= _MOST_SHIFT
        and channel.down in range(_PASSED_BITS)
        and max(abs(channel.steps(end)) for end in ends) < 1 << 15
    )


def in_steps(values: Array, channel: Channel, fill: float) -> Array:
    """A missing sample is the fill, and one beyond a rail is that rail."""
    values = np.asarray(values, np.float64)
    with np.errstate(over="ignore"):
        passed = np.ldexp(np.where(np.isfinite(values), values, fill), channel.shift)
    steps: Array = channel.steps(passed.round().clip(channel.low, channel.high).astype(np.int64))
    return steps
