"""A window feature as an expression of whole numbers."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rulec.errors import RulecError
from rulec.rule.node import Node, apply, const
from rulec.rule.signature import Window
from rulec.rule.window_operators import SCALED, WINDOW_OPERATORS, can_be_scaled, is_reduction
from rulec.signals.bands import taps_for
from rulec.signals.fixed_point import NARROW_BITS, USUAL_BITS, Arithmetic, Signal
from rulec.signals.integers import (
    DEVIATION,
    GREATEST,
    LEAST,
    LEVEL,
    LEVEL_BITS,
    SUM,
    Builder,
    Whole,
)

_VALUE_BITS = 30  # Of a feature's whole number, which the rule reads as an int32.
_SHORTEST_FILTERED = 8  # Samples in a window.
_MOST_EXPONENT = 300


class Measure(NamedTuple):
    """A feature's value is whole / divisor + offset."""

    whole: Whole
    divisor: float
    offset: float = 0.0


class _Lowered(NamedTuple):
    signal: Signal
    reach: int
    """How many samples back it reads. In a window, it has no value for so many first ones."""


def _number(node: Node, operator: str) -> float:
    if node.op != "const":
        raise RulecError(f"{operator} takes a written number after its first operand")
    return node.value


class Lowerer:
    def __init__(self, window: Window) -> None:
        self.window, self.build = window, Builder()
        self.fixed = fixed = Arithmetic(build := self.build)
        self._signals: dict[Node, _Lowered] = {}

        def test(whole: Callable[..., Whole]) -> Callable[..., Signal]:
            return lambda *operands: fixed.signal(whole(*operands))

        def logic(op: str) -> Callable[..., Signal]:
            return test(lambda *operands: build(op, *map(fixed.truth, operands)))

        def at_most(a: Signal, b: Signal) -> Whole:
            return build("eq", fixed.greater(a, b), build.number(0))

        least, most = (partial(fixed.one_of, partial(build, op)) for op in ("min", "max"))
        above, zero = test(fixed.greater), fixed.constant(0)
        self._pointwise: dict[str, Callable[..., Signal]] = {
            **{op: getattr(fixed, op) for op in ("add", "sub", "mul", "neg", "abs", "sqrt")},
            **{op: test(partial(fixed.equal, op)) for op in ("eq", "ne")},
            "div": self._divided,
            "square": lambda a: fixed.mul(a, a),
            "min": least,
            "max": most,
            "clamp": lambda a, low, high: least(most(a, low), high),
            "if": fixed.choice,
            "gt": above,
            "lt": lambda a, b: above(b, a),
            "le": test(at_most),
            "ge": test(lambda a, b: at_most(b, a)),
            "sign": lambda a: fixed.sub(above(a, zero), above(zero, a)),
            "and": logic("min"),
            "or": logic("max"),
            "xor": logic("ne"),
            "not": lambda a: logic("eq")(a, zero),
        }

    def _divided(self, a: Signal, b: Signal) -> Signal:
        if not b.is_constant or not b.offset:
            raise RulecError("a signal can only be divided by a number other than zero")
        return self.fixed.times(a, 1 / b.offset)

    def lowered(self, node: Node) -> _Lowered:
        if node not in self._signals:
            try:
                signal, _ = lowered = self._lowered(node)
                if max(abs(signal.exponent), signal.top) > _MOST_EXPONENT:
                    raise OverflowError
            except OverflowError:
                raise RulecError("a signal's values are too large or too small") from None
            self._signals[node] = lowered
        return self._signals[node]

    def _lowered(self, node: Node) -> _Lowered:
        if node.op == "const":
            return _Lowered(self.fixed.constant(node.value), 0)
        if node.op == "feature":
            return _Lowered(self._channel(node.column), 0)
        if node.op == "pow" and node.args[1] == const(2):
            return self.lowered(apply("square", node.args[0]))
        if node.op in self._pointwise:
            signals, reaches = zip(*map(self.lowered, node.args), strict=True)
            return _Lowered(self._pointwise[node.op](*signals), max(reaches))
        if is_reduction(node) or node.op == "name":
            raise RulecError(
                f"a signal cannot hold {node.name or node.op}, which is known only when the window "
                "ends; for a moving mean, use smooth"
            )
        if node.op not in WINDOW_OPERATORS:
            known = ", ".join(["lag", "smooth", "band", "magnitude", *self._pointwise])
            raise RulecError(f"a signal cannot hold {node.op}; it may hold {known}")
        if definition := WINDOW_OPERATORS[node.op].definition:
            return self.lowered(definition(*node.args))
        signal, reach = self.lowered(node.args[0])
        numbers = [_number(arg, node.op) for arg in node.args[1:]]
        filters = {"lag": self._lag, "smooth": self._smooth, "band": self._band}
        signal, own = filters[node.op](signal, *numbers)  # type: ignore[operator]
        return _Lowered(signal, self._within_window(reach + own))

    def _channel(self, column: int) -> Signal:
        if not (channel := self.window.by_column.get(column)):
            name = self.window.columns[column].name
            raise RulecError(f"{name} is not one of the log's channels")
        whole = self.build.channel(column, *map(channel.steps, (channel.low, channel.high)))
        offset = math.ldexp(channel.centre, -channel.shift)
        return self.fixed.signal(whole, channel.down - channel.shift, offset)

    def _within_window(self, reach: float) -> int:
        if reach >= self.window.length:
            raise RulecError(
                f"a signal reads {reach:g} samples back, and a window has {self.window.length}"
            )
        return int(reach)

    def _samples(self, samples: float, least: int) -> int:
        if not samples.is_integer() or samples < least:
            raise RulecError(f"{samples:g} is not a whole number of samples from {least} up")
        return self._within_window(samples - least) + least

    def _lag(self, a: Signal, samples: float) -> _Lowered:
        count = self._samples(samples, 0)
        return _Lowered(a._replace(whole=self.build.lag(a.whole, count)), count)

    def _smooth(self, a: Signal, samples: float) -> _Lowered:
        fixed, count = self.fixed, self._samples(samples, 1)
        a = fixed.narrowed(a, NARROW_BITS)
        total = fixed.signal(self.build.running(a.whole, count), a.exponent)
        mean = fixed.narrowed(fixed.times(total, 1 / count), max(a.whole.bits, USUAL_BITS))
        return _Lowered(mean.plus(a.offset), count - 1)

    def _band(self, a: Signal, low: float, high: float) -> _Lowered:
        if not 0 <= low < high <= 0.5:
            raise RulecError(
                f"{low:g} to {high:g} is not a band: give two rising frequencies from 0 to 0.5, "
                "in cycles a sample, which is hertz over the sampling rate"
            )
        if self.window.length < _SHORTEST_FILTERED:
            raise RulecError(f"a band needs a window of {_SHORTEST_FILTERED} samples or more")
        fixed, (taps, exponent) = self.fixed, taps_for(low, high, self.window.length)
        a = fixed.narrowed(a, NARROW_BITS)
        passed = fixed.signal(self.build.filtered(a.whole, taps), a.exponent + exponent)
        bits = min(max(a.whole.bits + 1, USUAL_BITS), NARROW_BITS)
        return _Lowered(fixed.narrowed(passed, bits), len(taps) - 1)

    def measure(self, node: Node) -> Measure:
        """Of a reduction."""
        whole, divisor, offset = self._scaled(node) if node.op == SCALED else self._reduced(node)
        dropped = max(whole.bits - _VALUE_BITS, 0)
        return Measure(self.build.shifted(whole, -dropped), math.ldexp(divisor, -dropped), offset)

    def _reduced(self, node: Node) -> Measure:
        build, fixed = self.build, self.fixed
        if definition := WINDOW_OPERATORS[node.op].definition:
            return self._reduced(definition(*node.args))
        signal, reach = self.lowered(node.args[0])
        stride = self.window.stride
        count = (self.window.length - reach - 1) // stride + 1
        if node.op == "crossings":
            is_above = fixed.greater(signal, fixed.constant(0))
            changes = build("ne", is_above, build.lag(is_above, stride))
            return Measure(build.total(SUM, changes, count - 1, stride), 1)
        if node.op == "deviation":
            whole, exponent, _ = fixed.narrowed(signal, NARROW_BITS)
            total, squares = (
                build.total(SUM, w, count, stride) for w in (whole, build("square", whole))
            )
            bits = max(2 * USUAL_BITS - (squares.high * count).bit_length(), 0) // 2
            root = build(DEVIATION, squares, total, numbers=(count, 2 * bits))
            return Measure(root, math.ldexp(count, bits - exponent))
        op = {"mean": SUM, "greatest": GREATEST, "least": LEAST}[node.op]
        divisor = math.ldexp(count if op == SUM else 1, -signal.exponent)
        return Measure(build.total(op, signal.whole, count, stride), divisor, signal.offset)

    def _root(self, measure: Measure) -> Measure:
        whole, divisor, offset = measure
        if offset:
            whole, exponent = self.fixed.without_offset(
                self.fixed.narrowed(Signal(whole, 0, offset * divisor), _VALUE_BITS)
            )
            divisor = math.ldexp(divisor, -exponent)
        bits = max((_VALUE_BITS if offset else 2 * USUAL_BITS) - whole.bits, 0)
        return Measure(self.fixed.root(whole, bits), math.sqrt(math.ldexp(divisor, bits)))

    def unscaled(self, node: Node) -> Measure:
        """Of what `scaled` takes."""
        if not can_be_scaled(node):
            raise RulecError(f"{SCALED} takes a reduction, or the root of one")
        return self._root(self.measure(node.args[0])) if node.op == "sqrt" else self.measure(node)

    def _scaled(self, node: Node) -> Measure:
        whole, divisor, offset = self.unscaled(node.args[0])
        low, high = ((_number(end, SCALED) - offset) * divisor for end in node.args[1:])
        if not (low < high and math.isfinite(high - low)):
            raise RulecError(f"{SCALED} needs its low end below its high end")
        # Finer where rounding the ends would move a level, and coarser where they do not fit.
        is_exact = low.is_integer() and high.is_integer()
        wanted = 0 if is_exact else max(LEVEL_BITS + 1 - math.frexp(high - low)[1], 0)
        bits = min(wanted, _VALUE_BITS - math.frexp(max(-low, high, whole.most))[1])
        first, last = (round(math.ldexp(end, bits)) for end in (low, high))
        ends = first, max(last - first, 1)
        level = self.build(LEVEL, self.build.shifted(whole, bits), numbers=ends)
        return Measure(level, 1 << LEVEL_BITS)
