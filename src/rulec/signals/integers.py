"""Expressions of whole numbers, each with its range, so that none can overflow its C type."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from rulec.arrays import Array

type Range = tuple[int, int]
CHANNEL, NUMBER, LAG, RUNNING, FILTER = "channel", "number", "lag", "running", "filter"
TOTALS = SUM, GREATEST, LEAST = "sum", "greatest", "least"
ROOT, DEVIATION, LEVEL = "root", "deviation", "level"
_HAVE_STATE = CHANNEL, RUNNING, LAG, FILTER
LEVEL_BITS = 9
"""A level runs from minus this power of two to plus it, which every int32 form reads exactly."""
_LONGEST_OWN_LAG = 2  # A longer lag of a cheap signal is worked out from its channels' history.


@dataclass(frozen=True, eq=False)
class Whole:
    """Equal expressions are one object. A total, and whatever reads one, has a value for each
    window; the rest have one for each sample."""

    op: str
    args: tuple[Whole, ...]
    numbers: tuple[int, ...]
    """A channel's column, a number, a lag, a shift, a filter's taps or a level's ends. Of a total,
    how many samples it takes, back from a window's last, and the stride between them."""
    low: int
    high: int

    @property
    def most(self) -> int:
        return max(-self.low, self.high)

    @property
    def bits(self) -> int:
        return self.most.bit_length()

    @property
    def is_truth(self) -> bool:
        return self.low >= 0 and self.high <= 1


class Pointwise(NamedTuple):
    """Its operands are a, b and c. Its numbers follow them in `numpy` and `range`; in `c`, `fewer`
    is one less than the first."""

    numpy: Callable[..., Any]
    c: str
    range: Callable[..., Iterable[int]]
    """Results among which are the least and the greatest."""
    is_cheap: bool = True


def _root(a: Array) -> Array:
    root = np.sqrt(a).astype(np.int64)
    root -= root * root > a
    exact: Array = root + ((root + 1) * (root + 1) <= a)
    return exact


def _level(a: Array, low: int, span: int) -> Array:
    level: Array = (np.clip(a - low, 0, span) << LEVEL_BITS + 1) // span - (1 << LEVEL_BITS)
    return level


def _down(a: Any, bits: int) -> Any:
    return (a >> bits - 1) + 1 >> 1


def _test(numpy: np.ufunc, c: str) -> Pointwise:
    return Pointwise(lambda a, b: numpy(a, b).astype(np.int64), c, lambda *_: (0, 1))


def _sizes(a: Range) -> Range:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


POINTWISE = {
    "add": Pointwise(np.add, "a + b", lambda a, b: (a[0] + b[0], a[1] + b[1])),
    "sub": Pointwise(np.subtract, "a - b", lambda a, b: (a[0] - b[1], a[1] - b[0])),
    "neg": Pointwise(np.negative, "-a", lambda a: (-a[0], -a[1])),
    "abs": Pointwise(np.abs, "(a < 0) ? -a : a", _sizes),
    "min": Pointwise(np.minimum, "(a < b) ? a : b", lambda a, b: map(min, a, b, strict=True)),
    "max": Pointwise(np.maximum, "(a > b) ? a : b", lambda a, b: map(max, a, b, strict=True)),
    "if": Pointwise(np.where, "(a != 0) ? b : c", lambda _, b, c: (*b, *c)),
    "gt": _test(np.greater, "(a > b) ? 1 : 0"),
    "eq": _test(np.equal, "(a == b) ? 1 : 0"),
    "ne": _test(np.not_equal, "(a != b) ? 1 : 0"),
    "mul": Pointwise(np.multiply, "a * b", lambda a, b: (x * y for x in a for y in b), False),
    "square": Pointwise(np.square, "a * a", lambda a: (x * x for x in _sizes(a)), False),
    "down": Pointwise(
        _down, "((a >> fewer) + 1) >> 1", lambda a, n: (_down(x, n) for x in a), False
    ),
    ROOT: Pointwise(_root, "root(a)", lambda a: map(isqrt, a), False),
    # Of a total of squares and a total. Its numbers are their count, and a power of two.
    DEVIATION: Pointwise(
        lambda a, b, count, bits: _root(np.maximum(a * count - b * b, 0) << bits),
        "",
        lambda a, _, count, bits: (0, isqrt(a[1] * count << bits)),
        False,
    ),
    LEVEL: Pointwise(_level, "", lambda *_: (-(1 << LEVEL_BITS), 1 << LEVEL_BITS), False),
}


def in_order(roots: Iterable[Whole]) -> list[Whole]:
    """Each expression once, after its operands."""
    seen: dict[Whole, None] = {}

    def visit(whole: Whole) -> None:
        if whole not in seen:
            for arg in whole.args:
                visit(arg)
            seen[whole] = None

    for root in roots:
        visit(root)
    return list(seen)


def span_of(total: Whole) -> int:
    """From the first sample that it takes to the last."""
    count, stride = total.numbers
    return (count - 1) * stride + 1


def of_every_sample(wholes: Iterable[Whole]) -> list[Whole]:
    """Those that a history or a running sum needs. The rest are needed once in a stride."""
    kept = (w if w.op in (CHANNEL, RUNNING) else w.args[0] for w in wholes if w.op in _HAVE_STATE)
    return in_order(kept)


class Builder:
    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Whole] = {}
        self._lagged: dict[tuple[Whole, int], Whole] = {}

    def _make(
        self, op: str, args: tuple[Whole, ...], numbers: tuple[int, ...], ends: Iterable[int]
    ) -> Whole:
        if made := self._made.get(key := (op, args, numbers)):
            return made
        low, high = min(ends := list(ends)), max(ends)
        if low == high and op != NUMBER:
            return self.number(low)
        return self._made.setdefault(key, Whole(op, args, numbers, low, high))

    def number(self, value: int) -> Whole:
        return self._make(NUMBER, (), (value,), (value,))

    def channel(self, column: int, low: int, high: int) -> Whole:
        """A history starts at zero, so every range that is kept includes it."""
        return self._make(CHANNEL, (), (column,), (low, high, 0))

    def __call__(self, op: str, *args: Whole, numbers: tuple[int, ...] = ()) -> Whole:
        row, first, last = POINTWISE[op], args[0], args[-1]
        if all(arg.op == NUMBER for arg in args):
            return self.number(int(row.numpy(*(np.int64(a.low) for a in args), *numbers)))
        if op == "add" and first.op == NUMBER:
            first, last = args = last, first
        if (op in ("add", "sub") and not last.most) or (op == "abs" and first.low >= 0):
            return first
        if op == "gt" and first.op == "sub" and not last.most:
            return self(op, *first.args)
        if op == "if" and first.op == NUMBER:
            return args[1 if first.low else 2]
        if first is last and op in ("sub", "gt", "ne"):
            return self.number(0)
        if first is last and op in ("min", "max"):
            return first
        if first is last and op in ("mul", "eq"):
            return self("square", first) if op == "mul" else self.number(1)
        # A compiler warns of a comparison that its operands' types decide.
        is_apart = first.low > last.high or first.high < last.low
        if op == "gt" and (is_apart or first.high <= last.low):
            return self.number(int(first.low > last.high))
        if op in ("eq", "ne") and is_apart:
            return self.number(int(op == "ne"))
        return self._make(op, args, numbers, row.range(*((a.low, a.high) for a in args), *numbers))

    def shifted(self, whole: Whole, bits: int) -> Whole:
        """Times that power of two, to the nearest whole number."""
        if not bits or not whole.most:
            return whole
        if bits > 0:
            return self("mul", whole, self.number(1 << bits))
        return self.number(0) if -bits > whole.bits else self("down", whole, numbers=(-bits,))

    def lag(self, whole: Whole, samples: int) -> Whole:
        if whole.op == NUMBER or not samples:
            return whole
        if whole.op == LAG:
            return self.lag(whole.args[0], samples + whole.numbers[0])
        if not (samples > _LONGEST_OWN_LAG and whole.op in POINTWISE):
            return self.kept(whole, samples)
        if (whole, samples) not in self._lagged:
            self._lagged[whole, samples] = (
                self(whole.op, *(self.lag(arg, samples) for arg in whole.args))
                if POINTWISE[whole.op].is_cheap
                else self.kept(whole, samples)
            )
        return self._lagged[whole, samples]

    def kept(self, whole: Whole, samples: int) -> Whole:
        """A lag from the expression's own history."""
        return self._make(LAG, (whole,), (samples,), (whole.low, whole.high, 0))

    def running(self, whole: Whole, samples: int) -> Whole:
        """The sum of so many samples. Its second operand is the one that has just left it."""
        ends = whole.low * samples, whole.high * samples, 0
        return self._make(RUNNING, (whole, self.kept(whole, samples)), (samples,), ends)

    def filtered(self, whole: Whole, taps: tuple[int, ...]) -> Whole:
        """The taps go from the newest sample to the oldest."""
        products = [(tap * whole.low, tap * whole.high, 0) for tap in taps]
        return self._make(
            FILTER, (whole,), taps, (sum(map(min, products)), sum(map(max, products)))
        )

    def total(self, op: str, whole: Whole, count: int, stride: int) -> Whole:
        factor = count if op == SUM else 1
        return self._make(op, (whole,), (count, stride), (whole.low * factor, whole.high * factor))
