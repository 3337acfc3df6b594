"""The range that an expression can take while its columns stay within given ranges."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from math import inf

import numpy as np

from rulec.rule.node import Node, is_truth
from rulec.rule.operators import OPERATORS
from rulec.rule.piecewise import CURVE, PIECEWISE
from rulec.rule.rule import Function

type Interval = tuple[float, float]
UNBOUNDED = (-inf, inf)
ANY_INPUT = (-1e300, 1e300)


def bounds(
    node: Node, leaves: Mapping[Node, Interval], functions: Sequence[Function] = ()
) -> Interval:
    """Unbounded wherever a pole or an undefined value cannot be ruled out."""
    if not node.args:
        return (0, 1) if is_truth(node) else leaves.get(node, (node.value, node.value))
    operands = [bounds(arg, leaves, functions) for arg in node.args]
    if node.op == "call":
        function = next(each for each in functions if each.name == node.name)
        names = (Node("name", name=name) for name in function.parameters)
        return bounds(function.body, dict(zip(names, operands, strict=True)), functions)
    return combined(node.op, tuple(operands))


@lru_cache(maxsize=1 << 14)
def combined(op: str, operands: tuple[Interval, ...]) -> Interval:
    """Between its operands' ends and zero, every operator without a span is monotonic."""
    if op in PIECEWISE:
        levels = [value for value, _ in operands[2::2]] + [0.0] * (op != CURVE)
        return min(levels), max(levels)
    operator = OPERATORS[op]
    if UNBOUNDED in operands:
        return UNBOUNDED
    if operator.gives_truth or operator.span:
        return operator.span or (0, 1)
    if op in ("add", "sub"):  # The commonest by far, and not worth an array.
        (a, b), (c, d) = operands
        low, high = (a + c, b + d) if op == "add" else (a - d, b - c)
        return (low, high) if high - low < inf else UNBOUNDED
    if op == "mod":  # Between zero and the divisor.
        low, high = operands[1]
        return (min(low, 0), max(high, 0)) if low * high > 0 else UNBOUNDED
    if op == "pow" and operands[0][0] < 0 and operands[1][0] != operands[1][1]:
        return UNBOUNDED
    points = np.array(list(product(*map(critical_points, operands)))).T
    with np.errstate(all="ignore"):
        values = operator.numpy(*points)
    return (float(values.min()), float(values.max())) if np.isfinite(values).all() else UNBOUNDED


def critical_points(interval: Interval) -> list[float]:
    low, high = interval
    # Beside zero as well, where a protected operator hides its pole.
    return [low, high, *(point for point in (-5e-324, 0.0, 5e-324) if low <= point <= high)]
