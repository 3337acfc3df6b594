"""Expressions in 32-bit integers. Every value carries bounds that hold for any input; wherever they
pass the type's limits, a saturating helper from templates/fixed.c.j2 takes the operator's place."""

import math
from fractions import Fraction
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from rulec.codegen.fixed.scales import BITS, Scales, family, shift_for
from rulec.codegen.interface import MOST, scaled
from rulec.errors import UnfitError
from rulec.rule.node import Node, apply, const, is_truth, named
from rulec.rule.operators import COMPARISON, OPERATORS
from rulec.rule.piecewise import CURVE, LOOKUP, PIECEWISE, entries_of, piecewise
from rulec.rule.rule import CLASS, Step

LOG_SHIFT, SINE_SHIFT = 22, 29


class Fixed(NamedTuple):
    code: Node
    shift: int
    low: int
    high: int

    @property
    def fits(self) -> bool:
        return self.low >= -MOST and self.high <= MOST


def _literal(value: float, shift: int) -> Fixed:
    whole = scaled(value, shift)
    return Fixed(const(whole), shift, whole, whole)


def _call(name: str, *args: Node) -> Node:
    return Node("call", args, name=name)


def _saturated(value: Fixed, code: Node) -> Fixed:
    low, high = (max(-MOST, min(end, MOST)) for end in (value.low, value.high))
    return Fixed(code, value.shift, low, high)


def _product(a: Fixed, b: Fixed, shift: int) -> Fixed:
    drop = min(a.shift + b.shift - shift, 62)
    if drop < 0:
        return _rescaled(_product(a, b, a.shift + b.shift), shift)
    ends = [x * y >> drop for x, y in product(a[2:], b[2:])]
    result = Fixed(apply("mul", a.code, b.code), shift, min(ends), max(ends))
    if drop == 32:
        return result._replace(code=_call("high", a.code, b.code))
    if drop == 0 and result.fits:
        return result
    return _saturated(result, _call("mul", a.code, b.code, const(drop)))


def _rescaled(value: Fixed, shift: int) -> Fixed:
    change = shift - value.shift
    if change == 0:
        return value
    if change < 0:
        drop = min(-change, 31)
        return Fixed(
            _call(">>", value.code, const(drop)), shift, value.low >> drop, value.high >> drop
        )
    step = min(change, 30)
    larger = _product(value, _literal(1, step), value.shift + step)
    return (
        _rescaled(larger, shift)
        if change < 60
        else _rescaled(larger, larger.shift + 30)._replace(shift=shift)
    )


def _weighted(value: Fixed, weight: float, shift: int) -> Fixed:
    """As the high word of one product where that keeps 16 bits of the weight."""
    finest = shift_for(abs(weight), 30)
    for_high_word = shift - value.shift + 32
    return _product(
        value,
        _literal(weight, for_high_word if finest - 14 <= for_high_word <= finest else finest),
        shift,
    )


def _sum(op: str, a: Fixed, b: Fixed) -> Fixed:
    low, high = (
        (a.low + b.low, a.high + b.high) if op == "add" else (a.low - b.high, a.high - b.low)
    )
    result = Fixed(apply(op, a.code, b.code), a.shift, low, high)
    right = b.code if op == "add" else apply("neg", b.code)
    return result if result.fits else _saturated(result, _call("add", a.code, right))


def _curve(operand: Node, entries: list[tuple[int, int]]) -> Node:
    """With a slope for each knot, so that the device need not divide. Slopes are rounded towards
    zero, so that no piece passes the next knot's value."""
    slopes = [
        Fraction(d - b, c - a) if c > a else Fraction() for (a, b), (c, d) in pairwise(entries)
    ]
    bits = max(0, min(shift_for(float(max(map(abs, slopes), default=0)), 30), 62))
    whole = [max(-MOST, min(int(slope * 2**bits), MOST)) for slope in slopes]
    rows = ((*entry, slope) for entry, slope in zip(entries, [*whole, 0], strict=True))
    return _call(CURVE, operand, const(bits), *(const(n) for row in rows for n in row))


def _unbounded(code: Node, shift: int) -> Fixed:
    return Fixed(code, shift, -MOST, MOST)


class Converter:
    def __init__(self, scales: Scales) -> None:
        self.scales = scales
        self.shifts: dict[Node, int] = {}
        self.variables: dict[str, Fixed] = {}

    def step(self, step: Step, shifts: dict[Node, int]) -> Step:
        self.shifts = shifts
        guard = None if step.guard is None else self.truth(step.guard)
        if step.name == CLASS:
            return step._replace(value=self.outcome(step.value), guard=guard)
        value = self.at(step.value, self.scales.variables[family(step.name)])
        before = self.variables.get(step.name, value)
        after = _sum("add", before, value) if step.adds else value
        adds = step.adds and after.code.op == "add"
        low, high = (
            (min(before.low, after.low), max(before.high, after.high)) if guard else after[2:]
        )
        self.variables[step.name] = Fixed(named(step.name), value.shift, low, high)
        return Step(step.name, value.code if adds else after.code, guard, adds)

    def outcome(self, node: Node) -> Node:
        if node.op != "if":
            return node
        return apply("if", self.truth(node.args[0]), *map(self.outcome, node.args[1:]))

    def truth(self, node: Node) -> Node:
        if node.op == "missing" or any(arg.op == "category" for arg in node.args):
            return node
        if not is_truth(node):
            return apply("ne", self.natural(node).code, const(0))
        if OPERATORS[node.op].precedence != COMPARISON:
            return apply(node.op, *map(self.truth, node.args))
        varying = [self._own_shift(arg) for arg in node.args if arg.op != "const"]
        left, right = (self.at(arg, min(varying, default=0)).code for arg in node.args)
        if left == right:  # Compilers warn of comparing an integer with itself.
            left, right = const(0), const(0)
        return apply(node.op, left, right)

    def _own_shift(self, node: Node) -> int:
        return (
            self.variables[node.name].shift if node.op == "name" else min(self.shifts[node], 1000)
        )

    def natural(self, node: Node) -> Fixed:
        return self.at(node, self._own_shift(node))

    def at(self, node: Node, shift: int) -> Fixed:
        """The node's value with this many fraction bits."""
        if node.op == "const":
            return _literal(node.value, shift)
        if is_truth(node):
            return self._choice(self.truth(node), _literal(1, shift), _literal(0, shift))
        return _rescaled(self._computed(node, min(shift, self._own_shift(node))), shift)

    @staticmethod
    def _choice(test: Node, yes: Fixed, no: Fixed) -> Fixed:
        # A bare literal would be a 16-bit int on AVR, and so would sums of it.
        codes = (_call("INT32_C", v.code) if v.code.op == "const" else v.code for v in (yes, no))
        return Fixed(
            apply("if", test, *codes), yes.shift, min(yes.low, no.low), max(yes.high, no.high)
        )

    def _computed(self, node: Node, shift: int) -> Fixed:
        """With that shift, or with the one that is natural to the operator."""
        args = node.args
        if node.op in PIECEWISE:
            return self._table(node, shift)
        match node.op:
            case "name":
                return self.variables[node.name]
            case "feature" if node.column in self.scales.inputs:
                return Fixed(node, self.scales.inputs[node.column], -(2**BITS), 2**BITS)
            case "add" | "sub":
                return _sum(node.op, *(self.at(arg, shift) for arg in args))
            case "mul" if "const" in (args[0].op, args[1].op):
                weight, other = args if args[0].op == "const" else args[::-1]
                return _weighted(self.natural(other), weight.value, shift)
            case "mul":
                return _product(self.natural(args[0]), self.natural(args[1]), shift)
            case "div" if args[1].op == "const" and abs(args[1].value) > 1e-300:
                return _weighted(self.natural(args[0]), 1 / args[1].value, shift)
            case "div":
                a, b = map(self.natural, args)
                bits = max(0, min(shift - a.shift + b.shift, 62))
                result = _unbounded(
                    _call("div", a.code, b.code, const(bits)), a.shift - b.shift + bits
                )
                if least := max(b.low, -b.high, 0):
                    most = (max(-a.low, a.high) << bits) // least
                    return _saturated(result._replace(low=-most, high=most), result.code)
                return result
            case "if":
                return self._choice(self.truth(args[0]), *(self.at(arg, shift) for arg in args[1:]))
            case "neg":
                value = self.at(args[0], shift)
                return Fixed(apply("neg", value.code), shift, -value.high, -value.low)
            case "abs":
                value = self.natural(args[0])
                return Fixed(_call("abs", value.code), value.shift, 0, max(-value.low, value.high))
            case "floor":
                value = self.natural(args[0])
                return _rescaled(value, min(value.shift, 0))
            case "min" | "max" | "clamp":
                common = min((self._own_shift(a) for a in args if a.op != "const"), default=shift)
                values = [self.at(arg, min(common, self._own_shift(node))) for arg in args]
                ends = OPERATORS[node.op].numpy(
                    *np.array(list(product(*(v[2:] for v in values)))).T
                )
                code = apply(node.op, *(value.code for value in values))
                return Fixed(code, values[0].shift, int(ends.min()), int(ends.max()))
            case "log2":
                return self._log2(args[0])
            case "sqrt":
                return self._exp2(_weighted(self._log2(args[0]), 0.5, LOG_SHIFT), shift)
            case "exp":
                return self._exp2(
                    _weighted(self.natural(args[0]), 1 / math.log(2), LOG_SHIFT), shift
                )
            case "sin":
                angle, turns = self.natural(args[0]), _literal(1 / math.tau, 33)
                code = _call("sin", angle.code, turns.code, const(max(0, min(angle.shift + 1, 62))))
                return Fixed(code, SINE_SHIFT, -(2**SINE_SHIFT) - 99, 2**SINE_SHIFT + 99)
        raise UnfitError("it does arithmetic on a category's code")

    def _table(self, node: Node, shift: int) -> Fixed:
        operand, (keys, values) = node.args[0], zip(*entries_of(node), strict=True)
        if node.op != LOOKUP:
            finest = min(self._own_shift(operand), shift_for(max(map(abs, keys)) or 1e-300, 30))
            operand, keys = self.at(operand, finest).code, tuple(scaled(k, finest) for k in keys)
        entries = [(int(k), scaled(v, shift)) for k, v in zip(keys, values, strict=True)]
        levels = [value for _, value in entries] + [0] * (node.op != CURVE)
        code = (
            _curve(operand, entries) if node.op == CURVE else piecewise(node.op, operand, entries)
        )
        return Fixed(code, shift, min(levels), max(levels))

    def _log2(self, operand: Node) -> Fixed:
        value = self.natural(operand)
        logarithm = Fixed(_call("log2", value.code), LOG_SHIFT, -32 << LOG_SHIFT, 31 << LOG_SHIFT)
        return _sum("sub", logarithm, _literal(value.shift, LOG_SHIFT))

    @staticmethod
    def _exp2(power: Fixed, shift: int) -> Fixed:
        power = _sum("add", power, _literal(shift, LOG_SHIFT))
        most = 1 << max(0, min((power.high >> LOG_SHIFT) + 2, 31))
        return Fixed(_call("exp2", power.code), shift, 0, min(most, MOST))
