"""The pieces of one column's effect as a table, whose values are all fitted anew."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rulec.arrays import Floats
from rulec.rule.digits import decimal_sum, shortest_near
from rulec.rule.node import Node, apply, const, is_category
from rulec.rule.piecewise import CURVE, LOOKUP, piecewise
from rulec.rule.text import number_text
from rulec.search.additive.pieces import Piece, kind_of, knots_of
from rulec.table.spread import is_whole

_END_ROOM = 0.02  # Of a column's range: how far past it an end knot may lie, to get fewer digits.


def _end(value: float, room: float) -> float:
    """The value, or a shorter number up to twice the `room` beyond it, but not across zero."""
    beyond = shortest_near(value + room, abs(room))
    return min(value, beyond if beyond * value >= 0 else 0.0, key=lambda end: len(number_text(end)))


class Layout(NamedTuple):
    """A table before it has values."""

    kind: str
    guard: Node | None
    operand: Node
    knots: tuple[float, ...]

    @classmethod
    def of(cls, pieces: Sequence[Piece], values: Floats) -> Layout:
        """`values` are the operand's."""
        kind, (first, *_) = kind_of(pieces), pieces
        low, high = float(values.min()), float(values.max())
        room = _END_ROOM * (high - low) / 2
        knots = knots_of(pieces, (_end(low, -room), _end(high, room)))
        if kind == CURVE and is_whole(values):  # A jump between two whole numbers is a slope.
            jumps = {knot for piece in pieces for knot in piece.jumps if knot % 1}
            sides = {float(side) for knot in jumps for side in (math.floor(knot), math.ceil(knot))}
            knots = sorted([*(k for k in knots if k not in jumps), *sides.difference(knots)])
        return cls(kind, first.guard, first.operand, tuple(knots))

    def rises(self) -> list[Node]:
        """For each of the table's rises, an expression that goes from 0 to 1 there."""
        operand, knots = self.operand, self.knots
        if self.kind == LOOKUP:
            return [is_category(operand.column, int(code)) for code in knots]
        return [
            apply(
                "clamp",
                apply("div", apply("sub", operand, const(low)), const(high - low)),
                const(0),
                const(1),
            )
            if low < high
            else apply("ge", operand, const(low))
            for low, high in (
                pairwise(knots) if self.kind == CURVE else zip(knots, knots, strict=True)
            )
        ]

    def filled(self, rises: Sequence[float]) -> Node | None:
        """Without the entries that change nothing. A curve starts at zero."""
        sums = [decimal_sum(rises[: index + 1]) for index in range(len(rises))]
        if self.kind == CURVE:
            sides = zip([0, *rises], [*rises, 0], strict=True)
            values, is_needed = [0.0, *sums], list(map(any, sides))
        else:
            values, is_needed = list(rises) if self.kind == LOOKUP else sums, list(map(bool, rises))
        rows = zip(self.knots, values, is_needed, strict=True)
        entries = list(dict.fromkeys((knot, value) for knot, value, needed in rows if needed))
        return piecewise(self.kind, self.operand, entries) if entries else None
