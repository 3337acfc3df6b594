"""The ways in which numbers become a class."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from rulec.rule.node import Node, apply, chain, const, is_truth, label, named
from rulec.rule.rule import CLASS, SCORE, VALUE, Step
from rulec.rule.signature import Signature


def by_sign(expression: Node, threshold: float = 0) -> Step:
    """The second of two classes where the expression is true, or above the threshold."""
    condition = expression if is_truth(expression) else apply("gt", expression, const(threshold))
    return Step(CLASS, apply("if", condition, label(1), label(0)))


def by_scores(n_classes: int) -> Step:
    return by_sign(named(SCORE)) if n_classes == 2 else Step(CLASS, Node("argmax"))


def by_nearest(numbers: Sequence[float]) -> Step:
    """The class whose number is nearest to `value`."""
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    pairs = [
        (apply("lt", named(VALUE), const((numbers[below] + numbers[above]) / 2)), label(below))
        for below, above in pairwise(order)
    ]
    return Step(CLASS, chain(pairs, label(order[-1])))


def written_numbers(signature: Signature) -> list[float]:
    """The number by which a person means each class: its label if numeric, else its position."""
    with suppress(ValueError):
        numbers = [float(name) for name in signature.classes]
        if len(set(numbers)) == len(numbers) and all(map(math.isfinite, numbers)):
            return numbers
    return [float(index) for index in range(len(signature.classes))]
