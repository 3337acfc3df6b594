"""Piecewise tables: one operand, then a key and a value for each entry.

`curve` runs straight from knot to knot, is level beyond the ends, and jumps where a knot is given
twice. `steps` is zero below its first knot, and each value holds from its knot on. `lookup` gives
each listed category its value, and any other zero.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rulec.rule.node import Node, const

PIECEWISE = CURVE, STEPS, LOOKUP = "curve", "steps", "lookup"


def piecewise(op: str, operand: Node, entries: Iterable[tuple[float, float]]) -> Node:
    """A lookup's keys are the codes of categories."""

    def key(number: float) -> Node:
        is_code = op == LOOKUP
        return Node("category", (), float(number), operand.column) if is_code else const(number)

    return Node(op, (operand, *(node for k, value in entries for node in (key(k), const(value)))))


def entries_of(table: Node) -> list[tuple[float, float]]:
    return [(k.value, v.value) for k, v in zip(table.args[1::2], table.args[2::2], strict=True)]


def levels_of(table: Node) -> list[float]:
    """Its values from the lowest operand to the highest."""
    return [0.0] * (table.op != CURVE) + [value for _, value in entries_of(table)]


def look_up(op: str, operand: Any, numbers: Sequence[Any]) -> Any:
    """`numbers` are the keys and values in turn. NaN counts as below every knot."""
    keys, values = np.reshape(numbers, (-1, 2)).T
    if op == LOOKUP:
        return sum(((operand == k) * v for k, v in zip(keys, values, strict=True)), 0.0)
    passed = np.zeros(np.shape(operand), np.min_scalar_type(len(keys)))
    for key in keys:
        passed += (operand >= key).view(np.uint8)
    if op == STEPS:
        return np.append(0, values).take(passed)
    knots, levels = (np.hstack([each[0], each, each[-1]]) for each in (keys, values))
    low, high = np.sort([levels[:-1], levels[1:]], axis=0)
    # The last two steps keep rounding from carrying it past the next knot's value, where a rising
    # curve could dip. Beyond the ends a stretch has no width, and they turn its NaN into its level.
    steps: tuple[tuple[np.ufunc, Any], ...] = (
        (np.subtract, knots[:-1]), (np.divide, np.diff(knots)), (np.multiply, np.diff(levels)),
        (np.add, levels[:-1]), (np.fmax, low), (np.fmin, high),
    )  # fmt: skip
    value, stretch = np.array(operand), passed.astype(np.intp)
    for operation, by_stretch in steps:
        operation(value, by_stretch.take(stretch, mode="clip"), out=value)
    return value


def fault_of(table: Node) -> str:
    """What makes it no table, or nothing."""
    operand, keys, values = table.args[:1], table.args[1::2], table.args[2::2]
    if not values or len(keys) != len(values) or any(value.op != "const" for value in values):
        return f"{table.op} takes an operand, then entries such as 10: 2.5"
    numbers = [key.value for key in keys]
    if table.op == LOOKUP:
        owners = {Node("feature", column=key.column) if key.op == "category" else 0 for key in keys}
        is_sound = owners == set(operand) and len(set(numbers)) == len(numbers)
        return "" if is_sound else "lookup takes a column, and each of its categories at most once"
    lag = 2 if table.op == CURVE else 1
    is_sorted = numbers == sorted(numbers) and all(
        map(float.__lt__, numbers, numbers[lag:], strict=False)
    )
    if not is_sorted or any(key.op != "const" for key in keys):
        return f"the knots of {table.op} must be numbers that rise"
    gaps = (b.value - a.value for side in (keys, values) for a, b in pairwise(side))
    return "" if all(map(math.isfinite, gaps)) else f"the numbers of {table.op} are too far apart"
