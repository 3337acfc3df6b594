"""Arithmetic on signals that are whole numbers times a power of two, plus an offset."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rulec.signals.integers import NUMBER, ROOT, Builder, Whole

NARROW_BITS, WIDE_BITS = 15, 29
"""Of a factor, and of any signal, whose sum with another then fits 32 bits."""
USUAL_BITS = 12
"""A rounded signal keeps at least so many. Their squares add up within 32 bits."""


class Signal(NamedTuple):
    """Its value is whole * 2**exponent + offset. A constant has only the offset."""

    whole: Whole
    exponent: int = 0
    offset: float = 0.0

    @property
    def is_constant(self) -> bool:
        return not self.whole.most

    @property
    def top(self) -> int:
        """The exponent above its largest size."""
        return math.frexp(math.ldexp(self.whole.most, self.exponent) + abs(self.offset))[1]

    def plus(self, offset: float) -> Signal:
        return self._replace(offset=self.offset + offset)


def _finest_exponent(number: float) -> int:
    """At which the number is whole."""
    numerator, denominator = number.as_integer_ratio()
    return (numerator & -numerator).bit_length() - denominator.bit_length()


class Arithmetic:
    def __init__(self, build: Builder) -> None:
        self.build = build

    def constant(self, value: float) -> Signal:
        return Signal(self.build.number(0), 0, value)

    def signal(self, whole: Whole, exponent: int = 0, offset: float = 0.0) -> Signal:
        if whole.op == NUMBER:
            return self.constant(math.ldexp(whole.low, exponent) + offset)
        return Signal(whole, exponent, offset)

    def narrowed(self, a: Signal, bits: int) -> Signal:
        dropped = max(a.whole.bits - bits, 0)
        dropped += (a.whole.most + (1 << dropped) // 2 >> dropped).bit_length() > bits
        return self.signal(self.build.shifted(a.whole, -dropped), a.exponent + dropped, a.offset)

    def on_one_grid(self, *signals: Signal) -> tuple[list[Whole], int]:
        """With their offsets taken in; and the exponent that they then share."""
        present = [each for each in signals if each.offset or not each.is_constant]
        top, build = max((each.top for each in present), default=0), self.build
        wanted = [each.exponent for each in present if not each.is_constant]
        wanted += (max(_finest_exponent(s.offset), top - USUAL_BITS) for s in present if s.offset)
        exponent = max(min(wanted, default=0), top - WIDE_BITS)
        wholes = [
            build(
                "add",
                build.shifted(each.whole, each.exponent - exponent),
                build.number(round(math.ldexp(each.offset, -exponent))),
            )
            for each in signals
        ]
        return wholes, exponent

    def without_offset(self, a: Signal) -> tuple[Whole, int]:
        (whole,), exponent = self.on_one_grid(a)
        return whole, exponent

    def factor(self, a: Signal) -> tuple[Whole, int]:
        whole, exponent = self.without_offset(a)
        if whole.op == NUMBER:
            return whole, exponent
        return self.narrowed(Signal(whole, exponent), NARROW_BITS)[:2]

    def _summed(self, op: str, a: Signal, b: Signal, offset: float) -> Signal:
        wholes, exponent = self.on_one_grid(a._replace(offset=0), b._replace(offset=0))
        return self.signal(self.build(op, *wholes), exponent, offset)

    def add(self, a: Signal, b: Signal) -> Signal:
        return self._summed("add", a, b, a.offset + b.offset)

    def sub(self, a: Signal, b: Signal) -> Signal:
        if a.is_constant:
            return self.neg(b).plus(a.offset)
        return self._summed("sub", a, b, a.offset - b.offset)

    def neg(self, a: Signal) -> Signal:
        return self.signal(self.build("neg", a.whole), a.exponent, -a.offset)

    def times(self, a: Signal, number: float) -> Signal:
        mantissa, exponent = math.frexp(number)
        if abs(mantissa) == 0.5:
            doubled = Signal(a.whole, a.exponent + exponent - 1, a.offset * abs(number))
            return doubled if number > 0 else self.neg(doubled)
        if not number or a.is_constant:
            return self.constant(a.offset * number)
        exponent = max(_finest_exponent(number), exponent - NARROW_BITS + 1)
        a, whole = self.narrowed(a, NARROW_BITS), round(math.ldexp(number, -exponent))
        product = self.build("mul", a.whole, self.build.number(whole))
        return self.signal(product, a.exponent + exponent, a.offset * number)

    def mul(self, a: Signal, b: Signal) -> Signal:
        for first, second in ((a, b), (b, a)):
            if first.is_constant:
                return self.times(second, first.offset)
            if first.whole.is_truth and first[1:] == (0, 0):
                return self.choice(first, second, self.constant(0))
        (left, left_exponent), (right, right_exponent) = self.factor(a), self.factor(b)
        return self.signal(self.build("mul", left, right), left_exponent + right_exponent)

    def abs(self, a: Signal) -> Signal:
        if abs(a.offset) >= math.ldexp(a.whole.most, a.exponent):
            return a if a.offset > 0 else self.neg(a)
        whole, exponent = self.without_offset(a)
        return self.signal(self.build("abs", whole), exponent)

    def sqrt(self, a: Signal) -> Signal:
        """Zero where the signal is negative."""
        if a.is_constant:
            return self.constant(math.sqrt(max(a.offset, 0)))
        whole, exponent = self.without_offset(a)
        bits = max(2 * USUAL_BITS - whole.bits - 1, 0)
        bits += (exponent - bits) % 2
        return self.signal(self.root(whole, bits), (exponent - bits) // 2)

    def root(self, whole: Whole, bits_up: int) -> Whole:
        build = self.build
        whole = build("max", whole, build.number(0)) if whole.low < 0 else whole
        return build(ROOT, build.shifted(whole, bits_up))

    def one_of(self, pick: Callable[[Whole, Whole], Whole], a: Signal, b: Signal) -> Signal:
        """The offset that they share need not be taken in."""
        base = b.offset if a.is_constant else a.offset
        wholes, exponent = self.on_one_grid(a.plus(-base), b.plus(-base))
        return self.signal(pick(*wholes), exponent, base)

    def choice(self, test: Signal, a: Signal, b: Signal) -> Signal:
        return self.one_of(lambda yes, no: self.build("if", self.truth(test), yes, no), a, b)

    def truth(self, a: Signal) -> Whole:
        is_test = a.whole.is_truth and not a.offset
        return a.whole if is_test else self.equal("ne", a, self.constant(0))

    def _sides(self, a: Signal, b: Signal) -> tuple[Whole, Whole, float]:
        """Two whole numbers, and how far the first is above the second where a equals b."""
        (left, right), exponent = self.on_one_grid(a._replace(offset=0), b._replace(offset=0))
        reach = math.ldexp(left.most + right.most + 1, exponent)
        return left, right, math.ldexp(min(max(b.offset - a.offset, -reach), reach), -exponent)

    def greater(self, a: Signal, b: Signal) -> Whole:
        build, (left, right, gap) = self.build, self._sides(a, b)
        if a.is_constant:
            return build("gt", build.number(-math.floor(gap)), right)
        return build("gt", left, build("add", right, build.number(math.floor(gap))))

    def equal(self, op: str, a: Signal, b: Signal) -> Whole:
        """`op` is eq or ne."""
        build, (left, right, gap) = self.build, self._sides(a, b)
        if not gap.is_integer():
            return build.number(int(op == "ne"))
        return build(op, left, build("add", right, build.number(int(gap))))
