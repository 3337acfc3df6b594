"""The ways in which numbers become a class."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from rulec.errors import RulecError
from rulec.rule.node import (
    Node,
    apply,
    chain,
    const,
    is_truth,
    label,
    named,
    outcomes,
    rewrite,
)
from rulec.rule.rule import CLASS, SCORE, VALUE, Step, scored_class
from rulec.rule.signature import Signature

BARE = ""  # The name of a step written as an expression alone.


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


def answered(steps: list[Step], signature: Signature) -> tuple[Step, ...]:
    """The steps, ending in `value` or `class` whatever the writer called the answer."""
    last, n_classes = steps[-1], len(signature.classes)
    if n_classes and scored_class(last.name) is not None:
        return (*steps, Step(CLASS, Node("argmax")))
    if n_classes == 2 and last.name == SCORE:
        return (*steps, by_scores(2))
    ends_in_class = any(end.op == "label" for end in outcomes(last.value))
    is_class = last.name in (CLASS, signature.target) or ends_in_class
    if n_classes == 2 and not is_class and (last.name == BARE or is_truth(last.value)):
        return (*steps[:-1], by_sign(last.value))
    answer = CLASS if n_classes and is_class else VALUE

    def renamed(node: Node) -> Node:
        return named(answer) if node == named(last.name) else node

    if last.name == CLASS and not n_classes:
        raise RulecError("the rule sets `class`, but the table's task is regression")
    if last.name != answer and any(step.name == answer for step in steps):
        raise RulecError(f"the rule must end in `{answer}`")
    steps = [step.mapped(lambda root: rewrite(root, renamed)) for step in steps]
    steps = [step._replace(name=answer) if step.name == last.name else step for step in steps]
    numbers = written_numbers(signature)
    if n_classes and not is_class:
        return (*steps, by_nearest(numbers))
    return tuple(
        step._replace(value=_as_classes(step.value, numbers)) if step.name == CLASS else step
        for step in steps
    )


def _as_classes(node: Node, numbers: list[float]) -> Node:
    if node.op == "if":
        return apply("if", node.args[0], *(_as_classes(arg, numbers) for arg in node.args[1:]))
    is_class_number = node.op == "const" and node.value in numbers
    return label(numbers.index(node.value)) if is_class_number else node
