"""A rule's value, or each of its scores, as a sum of terms in the columns alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rulec.errors import RulecError
from rulec.rule.node import Node, apply, columns_in, const, negated, rewrite
from rulec.rule.rule import VALUE, Rule
from rulec.rule.simplify import inlined


class Summand(NamedTuple):
    guard: Node | None
    value: Node

    @property
    def whole(self) -> Node:
        return self.value if self.guard is None else apply("if", self.guard, self.value, const(0))


def _parts(node: Node, is_negative: bool = False) -> Iterator[Node]:
    if node.op in ("add", "sub"):
        yield from _parts(node.args[0], is_negative)
        yield from _parts(node.args[1], is_negative != (node.op == "sub"))
    else:
        yield negated(node) if is_negative else node


def summands(rule: Rule) -> dict[str, list[Summand]]:
    """By name. A regression's are those before any last step that only bounds or bends the sum.
    There are none if the rule is no such sum."""
    names = rule.score_names if rule.signature.classes else [VALUE]
    *steps, last = rule.steps
    is_link = last.reads == {VALUE} and not columns_in(last.expressions) and not last.adds
    steps += [last] * (not rule.signature.classes and not is_link)
    others = [step for step in steps if step.name not in names]
    if any(step.reads & set(names) for step in steps) or len({s.name for s in others}) < len(
        others
    ):
        return {}
    try:
        values = inlined(replace(rule, steps=tuple(others)), expand_calls=False)
    except RulecError:
        return {}
    sums: dict[str, list[Summand]] = {}
    for step in (step for step in steps if step.name in names):
        if step.guard is not None and not step.adds:
            return {}
        step = step.mapped(
            lambda root: rewrite(root, lambda n: values[n.name] if n.op == "name" else n)
        )
        parts = [Summand(step.guard, part) for part in _parts(step.value)]
        sums[step.name] = sums[step.name] + parts if step.adds else parts
    return {name: sums[name] for name in names}
