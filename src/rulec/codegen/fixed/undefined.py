"""Integers have no NaN and no infinity, so a rule that may meet one tests for it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import count
from typing import NamedTuple

from rulec.codegen.fixed.scales import whole_value
from rulec.rule.interval import Interval, bounds
from rulec.rule.node import Node, apply, const, feature, named
from rulec.rule.operators import COMPARISON, OPERATORS
from rulec.rule.rule import CLASS, VALUE, Rule, Step
from rulec.rule.simplify import without_unused

_ZERO = const(0)


class _Value(NamedTuple):
    """An expression, and the conditions under which it is not finite. None is never."""

    node: Node
    is_nan: Node | None = None
    is_infinite: Node | None = None


def _either(*conditions: Node | None) -> Node | None:
    possible = list(dict.fromkeys(filter(None, conditions)))
    return reduce(lambda a, b: apply("or", a, b), possible) if possible else None


def _unless(condition: Node | None, other: Node | None) -> Node | None:
    return apply("and", apply("not", other), condition) if condition and other else condition


def with_explicit_poles(rule: Rule, ranges: Mapping[int, Interval]) -> Rule:
    """The same answers from finite arithmetic, in which an infinity is the largest number. The
    rule has been lowered. One that has no pole within the ranges stays as it is."""
    tracker = _Tracker(ranges)
    for step in rule.steps:
        tracker.run(step)
    answer = tracker.variables.get(VALUE) if not rule.signature.classes else None
    if answer and (is_lost := _either(answer.is_nan, answer.is_infinite)):
        tracker.steps.append(Step(VALUE, const(rule.signature.fallback), is_lost))
    return without_unused(replace(rule, steps=tuple(tracker.steps)))


class _Tracker:
    def __init__(self, ranges: Mapping[int, Interval]) -> None:
        self.ranges = {feature(column): ends for column, ends in ranges.items()}
        self.variables: dict[str, _Value] = {}
        self.steps: list[Step] = []
        self._numbers = count(1)

    def _held(self, node: Node, stem: str) -> Node:
        self.steps.append(Step(f"{stem} {next(self._numbers)}", node))
        self.ranges[name := named(self.steps[-1].name)] = bounds(node, self.ranges)
        return name

    def _operand(self, value: _Value) -> _Value:
        """As a name, since it is both used and tested."""
        return value._replace(node=self._held(value.node, "operand")) if value.node.args else value

    def run(self, step: Step) -> None:
        whole = self.visit(whole_value(step))
        flags = [
            (flag and step.name != CLASS and self._held(flag, "undefined")) or None
            for flag in whole[1:]
        ]
        is_unchanged = whole.node == whole_value(step)
        self.steps.append(step if is_unchanged else Step(step.name, whole.node))
        self.ranges[named(step.name)] = bounds(whole.node, self.ranges)
        self.variables[step.name] = _Value(named(step.name), *flags)

    def visit(self, node: Node) -> _Value:
        if not node.args:
            return self.variables[node.name] if node.op == "name" else _Value(node)
        values = list(map(self.visit, node.args))
        last = values[-1]
        if node.op in ("min", "max", "clamp") and any(v.is_nan or v.is_infinite for v in values):
            return self._extreme(node, values)
        nan, infinite = (
            _either(*(v.is_nan for v in values)),
            _either(*(v.is_infinite for v in values)),
        )
        low, high = bounds(last.node, self.ranges) if node.op in ("div", "log2", "sqrt") else (1, 1)
        if low <= 0 and (high >= 0 or node.op != "div") and (low < 0 or node.op != "sqrt"):
            last = values[-1] = self._operand(last)
            is_zero = apply("eq", last.node, _ZERO)
            if node.op == "div":
                first = values[0] = self._operand(values[0])
                is_idle = first.node.op == "const" and first.node.value
                nan = _either(
                    nan, None if is_idle else apply("and", is_zero, apply("eq", first.node, _ZERO))
                )
                infinite = _either(first.is_infinite, is_zero)
            else:
                nan = _either(nan, apply("lt", last.node, _ZERO) if low < 0 else None)
                infinite = _either(infinite, is_zero if node.op == "log2" else None)
        elif node.op == "div":
            infinite = values[0].is_infinite
        if node.op == "if" and any(v.is_nan or v.is_infinite for v in values[1:]):
            test = values[0] = self._operand(values[0])
            yes, no = values[1:]
            nan, infinite = (
                _either(a and apply("and", test.node, a), _unless(b, test.node))
                for a, b in zip(yes[1:], no[1:], strict=True)
            )
        node = node._replace(args=tuple(value.node for value in values))
        if OPERATORS[node.op].precedence == COMPARISON:
            return _Value((_either(nan, node) if node.op == "ne" else _unless(node, nan)) or node)
        if node.op == "sin":
            return _Value(node, _either(nan, infinite))
        if node.op == "exp" and infinite:
            return _Value(node, nan, apply("and", infinite, apply("gt", node.args[0], _ZERO)))
        return _Value(node) if OPERATORS[node.op].gives_truth else _Value(node, nan, infinite)

    def _extreme(self, node: Node, values: list[_Value]) -> _Value:
        """As the comparisons that it is made of."""
        names = []
        for value in values:
            name = self._held(value.node, "operand") if value.node.op != "const" else value.node
            self.variables[name.name] = value._replace(node=name)
            names.append(name)
        a, b, *rest = names
        if rest:
            upper = apply("if", apply("gt", a, rest[0]), rest[0], a)
            return self.visit(apply("if", apply("lt", a, b), b, upper))
        return self.visit(apply("if", apply("lt" if node.op == "min" else "gt", a, b), a, b))
