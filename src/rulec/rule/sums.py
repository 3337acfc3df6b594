"""A weighted sum, written with its weights in whole steps."""

from collections.abc import Sequence

from rulec.rule.node import Node, apply, const
from rulec.rule.simplify import simplify


def weighted_sum(weights: Sequence[float], names: Sequence[Node], bias: float, step: float) -> Node:
    """(bias + the weights times the names) * step, with each number divided by the step."""
    total = const(bias / step) if bias else None
    for weight, name in zip((weight / step for weight in weights), names, strict=True):
        if weight and total is None:
            total = simplify(apply("mul", const(weight), name))
        elif weight and total is not None:
            product = name if abs(weight) == 1 else apply("mul", const(abs(weight)), name)
            total = apply("add" if weight > 0 else "sub", total, product)
    if total is None or total.op == "const":
        return const(bias)
    if step == 1:
        return total
    return apply("div", total, const(1 / step)) if step < 1 else apply("mul", total, const(step))
