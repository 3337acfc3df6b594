"""A log's time column, and the gaps in it."""

import re

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.signature import Clock, Notation
from rulec.table.numbers import as_numbers
from rulec.table.table import TIMES, Table, Text
from rulec.table.times import moments_of

_TIME_NAME = re.compile(
    r"(?i)(.*[\W_])?(t|ts|time|timestamp|epoch|elapsed|uptime|ticks?|millis|micros|nanos"
    r"|secs?|seconds?|samples?|index|counter)([\W_].*)?|[mun]?s|time.*|.*time(stamp)?"
)
_SECONDS = {"seco": 1, "mill": 1e-3, "micr": 1e-6, "nano": 1e-9}  # NumPy cuts a long one short.
_FORWARD_SHARE = 0.95  # Of the steps. The rest may be where recordings begin.
_USUAL_STEPS, _JITTERS = 1.5, 4
"""A gap is longer than so many usual steps, and so many times what the long ones add to them."""
_MOST_LONG_SHARE = 0.1


def counts_time(name: str, values: Array) -> bool:
    """Whether numbers rise with every sample, or, under a time's name, do not fall."""
    steps = np.diff(values.astype(np.float64))
    if not (steps := steps[np.isfinite(steps)]).size or not (steps > 0).any():
        return False
    if _TIME_NAME.fullmatch(name):
        return bool(
            np.mean(steps >= 0) >= _FORWARD_SHARE and (steps > 0).sum() > 3 * (steps < 0).sum()
        )
    return bool(np.mean(steps > 0) >= 1 - (1 - _FORWARD_SHARE) / 5)


def durations_in(table: Table, position: int) -> Floats | None:
    """In seconds, if it is a frame's column of durations."""
    cells = table.columns[position]
    if not isinstance(cells, Text) or table.left_out.get(table.names[position]) != TIMES:
        return None
    words = [(count, unit[:4]) for count, _, unit in (each.partition(" ") for each in cells.levels)]
    if not all(unit in _SECONDS for _, unit in words if unit) or not any(u for _, u in words):
        return None
    seconds = np.array([float(count) * _SECONDS[unit] if unit else np.nan for count, unit in words])
    durations: Floats = seconds[cells.codes]
    return durations


def stamps_of(table: Table, position: int, order: str | None, notation: Notation) -> Floats:
    if order is None:
        durations = durations_in(table, position)
        return as_numbers(table, position, notation) if durations is None else durations
    return moments_of(table, position, order).seconds_in_all


def fitted_clock(column: int, stamps: Floats, order: str | None, length: int) -> Clock | None:
    """Steps so long that most windows would hold one are the logger's rhythm, and not gaps."""
    steps = np.diff(stamps)
    if not (forward := steps[steps > 0]).size:
        return None
    share = min(2 / length * len(steps) / len(forward), _MOST_LONG_SHARE)
    usual, long = np.quantile(forward, [0.5, 1 - share], method="lower").tolist()
    return Clock(column, float(f"{_USUAL_STEPS * usual + _JITTERS * (long - usual):.3g}"), order)


def follows_gap(stamps: Floats, clock: Clock, last: float = np.nan) -> Array:
    """A clock that jumps back has been started again."""
    is_after: Array = np.abs(np.diff(stamps, prepend=last)) > clock.longest_step
    return is_after
