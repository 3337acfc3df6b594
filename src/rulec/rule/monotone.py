"""Proofs that a rule never falls, or never rises, as one column rises and the others stay.

They hold for all real inputs. Each value carries its trend and its range, since the trend of a
product turns on the signs of its factors.
"""

import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from math import inf
from typing import NamedTuple

import numpy as np

from rulec.rule.interval import UNBOUNDED, Interval, combined, critical_points
from rulec.rule.node import Node, is_truth
from rulec.rule.operators import OPERATORS
from rulec.rule.piecewise import PIECEWISE, levels_of
from rulec.rule.rule import Function, Rule

type Trend = int | None
"""1 where it never falls, -1 where it never rises, 0 where it never changes; else None."""

_LARGEST = sys.float_info.max
_RISING = {"exp", "tanh", "atan", "sigmoid", "sign", "log", "log2", "log10", "sqrt"}
_RISING |= {"floor", "asin", "psqrt2"}


class _Value(NamedTuple):
    trend: Trend
    ends: Interval
    """Unbounded where it may be undefined."""

    @property
    def sign(self) -> Trend:
        return agreed(int(np.sign(end)) for end in self.ends)


def agreed(trends: Iterable[Trend]) -> Trend:
    """The trend of a sum."""
    distinct = set(trends) - {0}
    return 0 if not distinct else distinct.pop() if len(distinct) == 1 else None


def times(trend: Trend, sign: Trend) -> Trend:
    return 0 if 0 in (trend, sign) else trend and sign and trend * sign


def _ends(op: str, operands: list[Interval]) -> Interval:
    """As `combined`, but an overflow is only a large number."""
    operator = OPERATORS.get(op)
    if operator is None or operator.gives_truth:
        return combined(op, tuple(operands)) if operator is None else (0, 1)
    if UNBOUNDED in operands or operator.span or op in ("pow", "mod"):
        return combined(op, tuple(operands))
    if operator.pole >= 0 and op != "sqrt" and np.prod(np.sign(operands[operator.pole])) <= 0:
        return UNBOUNDED
    with np.errstate(all="ignore"):
        values = operator.numpy(*np.array(list(product(*map(critical_points, operands)))).T)
    values = np.clip(values, -_LARGEST, _LARGEST)
    return UNBOUNDED if np.isnan(values).any() else (float(values.min()), float(values.max()))


def _trend(node: Node, values: list[_Value]) -> Trend:
    a, b, c = (*values, values[0], values[0])[:3]
    if node.op in PIECEWISE:
        rises = (int(np.sign(high - low)) for low, high in pairwise(levels_of(node)))
        return times(a.trend, agreed(rises))
    match node.op:
        case "add" | "min" | "max":
            return agreed([a.trend, b.trend])
        case "sub" | "gt" | "ge":
            return agreed([a.trend, times(b.trend, -1)])
        case "lt" | "le":
            return agreed([times(a.trend, -1), b.trend])
        case "neg" | "acos":
            return times(a.trend, -1)
        case "mul":
            return agreed([times(a.trend, b.sign), times(b.trend, a.sign)])
        case "div":
            return agreed([times(a.trend, b.sign), times(times(b.trend, -1), a.sign)])
        case "and" | "or":
            return agreed([_truth(a), _truth(b)])
        case "not":
            return times(_truth(a), -1)
        case "if":
            gap = _Value(0, (b.ends[0] - c.ends[1], b.ends[1] - c.ends[0]))
            return agreed([times(_truth(a), gap.sign), b.trend, c.trend])
        case "clamp" if b.trend == c.trend == 0 and b.ends[1] <= c.ends[0]:
            return a.trend
        case "abs" | "square":
            return times(a.trend, a.sign)
    return a.trend if node.op in _RISING else None


def _truth(value: _Value) -> Trend:
    """Of whether it is other than zero."""
    return times(value.trend, value.sign)


class _Prover:
    def __init__(self, column: int, functions: Sequence[Function]) -> None:
        self.column, self.functions = column, {each.name: each for each in functions}

    def value(self, node: Node, names: dict[str, _Value]) -> _Value:
        if node.op == "feature":
            return _Value(int(node.column == self.column), (-_LARGEST, _LARGEST))
        if node.op in ("name", "argmax"):
            return names.get(node.name, _Value(None, (0, inf)))
        if not node.args:
            return _Value(0, (0, 1) if is_truth(node) else (node.value, node.value))
        values = [self.value(arg, names) for arg in node.args]
        if node.op == "call":
            _, parameters, body = self.functions[node.name]
            return self.value(body, dict(zip(parameters, values, strict=True)))
        ends = _ends(node.op, [value.ends for value in values])
        if all(value.trend == 0 for value in values):
            return _Value(0, ends)
        # A sum with an undefined part that the column has no say in is undefined throughout.
        is_sound = ends != UNBOUNDED or node.op in ("add", "sub", "clamp", "exp")
        return _Value(_trend(node, values) if is_sound else None, ends)


def trend_of(node: Node, column: int, functions: Sequence[Function] = ()) -> Trend:
    return _Prover(column, functions).value(node, {}).trend


def is_proved(rule: Rule, column: int, direction: int) -> bool:
    """For its answer, and for the score behind the second of two classes."""
    prover = _Prover(column, rule.functions)
    names: dict[str, _Value] = {}
    for step in rule.steps:
        names[step.name] = prover.value(step.result, names)
    outputs = [rule.steps[-1].name, *rule.score_names]
    return all(names[name].trend in (0, direction) for name in outputs)
