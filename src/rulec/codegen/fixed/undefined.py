"""Integers have no NaN and no infinity, so a rule that may meet one tests for it."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from rulec.codegen.fixed.scales import whole_value
from rulec.rule.interval import Interval, bounds
from rulec.rule.node import Node, apply, const, feature, joined, named
from rulec.rule.operators import COMPARISON, OPERATORS
from rulec.rule.piecewise import PIECEWISE, levels_of
from rulec.rule.rule import VALUE, Rule, Step
from rulec.rule.simplify import without_unused

_ZERO = const(0)


class _Value(NamedTuple):
    """An expression, and the conditions under which it is not finite. None is never."""

    node: Node
    is_nan: Node | None = None
    is_infinite: Node | None = None


def _either(*conditions: Node | None) -> Node | None:
    possible = list(dict.fromkeys(filter(None, conditions)))
    return joined("or", possible) if possible else None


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
        flags = [flag and self._held(flag, "undefined") for flag in whole[1:]]
        is_unchanged = whole.node == whole_value(step)
        self.steps.append(step if is_unchanged else Step(step.name, whole.node))
        self.ranges[named(step.name)] = bounds(whole.node, self.ranges)
        self.variables[step.name] = _Value(named(step.name), *flags)

    def visit(self, node: Node) -> _Value:
        if not node.args:
            return self.variables[node.name] if node.op == "name" else _Value(node)
        values = list(map(self.visit, node.args))
        nan = _either(*(value.is_nan for value in values))
        infinite = _either(*(value.is_infinite for value in values))
        rebuilt = node._replace(args=tuple(value.node for value in values))
        if node.op in PIECEWISE:
            return _Value(apply("if", nan, const(levels_of(node)[0]), rebuilt) if nan else rebuilt)
        match node.op:
            case "div":
                return self._quotient(*values)
            case "log2" | "sqrt":
                return self._of_positive(node.op, *values)
            case "min" | "max" | "clamp" if nan or infinite:
                return self._extreme(node, values)
            case "if" if nan or infinite:
                return self._choice(*values)
            case "sin":
                return _Value(rebuilt, _either(nan, infinite))
            case "exp" if infinite:
                return _Value(
                    rebuilt, nan, apply("and", infinite, apply("gt", *rebuilt.args, _ZERO))
                )
            case "ne":
                return _Value(_either(nan, rebuilt) or rebuilt)
        if OPERATORS[node.op].precedence == COMPARISON:
            return _Value(_unless(rebuilt, nan) or rebuilt)
        return _Value(rebuilt) if OPERATORS[node.op].gives_truth else _Value(rebuilt, nan, infinite)

    def _quotient(self, a: _Value, b: _Value) -> _Value:
        (low, high), nan, infinite = (
            bounds(b.node, self.ranges),
            _either(a.is_nan, b.is_nan),
            a.is_infinite,
        )
        if low <= 0 <= high:
            a, b = self._operand(a), self._operand(b)
            infinite = _either(infinite, is_zero := apply("eq", b.node, _ZERO))
            if a.node.op != "const" or not a.node.value:
                nan = _either(nan, apply("and", is_zero, apply("eq", a.node, _ZERO)))
        return _Value(apply("div", a.node, b.node), nan, infinite)

    def _of_positive(self, op: str, value: _Value) -> _Value:
        low, (_, nan, infinite) = bounds(value.node, self.ranges)[0], value
        if low < 0:
            value = self._operand(value)
            nan = _either(nan, apply("lt", value.node, _ZERO))
        if low <= 0 and op == "log2":
            value = self._operand(value)
            infinite = _either(infinite, apply("eq", value.node, _ZERO))
        return _Value(apply(op, value.node), nan, infinite)

    def _choice(self, test: _Value, yes: _Value, no: _Value) -> _Value:
        taken = self._operand(test).node
        flags = (
            _either(a and apply("and", taken, a), _unless(b, taken))
            for a, b in zip(yes[1:], no[1:], strict=True)
        )
        return _Value(apply("if", taken, yes.node, no.node), *flags)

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
