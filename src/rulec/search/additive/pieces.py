"""Terms that are a line, a bend, a jump or a category of one operand, and so can share a table."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, apply, const, is_truth, joined, named, operands_of, replaced
from rulec.rule.operators import ORDERINGS
from rulec.rule.piecewise import CURVE, LOOKUP, STEPS
from rulec.rule.signature import Signature

BENDS = ("min", "max", "clamp", "abs")
_OPERAND = named("operand")


def split_guard(term: Node) -> tuple[list[Node], Node | None]:
    """The tests that must all hold for a term to be other than zero, and what it is then."""
    if is_truth(term):
        return operands_of("and", term), None
    if term.op not in ("mul", "div"):
        return [], term
    tests, left = split_guard(term.args[0])
    more, right = split_guard(term.args[1]) if term.op == "mul" else ([], term.args[1])
    if right is None or (left is None and term.op == "mul"):
        return tests + more, left or right
    return tests + more, apply(term.op, left or const(1), right)


def guard_of(tests: Sequence[Node]) -> Node | None:
    """In one order, so that equal conditions are equal."""
    return joined("and", sorted(set(tests), key=lambda t: (t.args, t))) if tests else None


def guarded(guard: Node | None, body: Node | None) -> Node:
    """The inverse of `split_guard`."""
    return joined("mul", filter(None, (guard, body)))


def is_cut(node: Node) -> bool:
    return node.op in ORDERINGS and node.args[1].op == "const"


class Piece(NamedTuple):
    guard: Node | None
    operand: Node
    shape: Node
    """The term without its guard, of the operand."""
    bends: tuple[float, ...] = ()
    jumps: tuple[float, ...] = ()
    """Or the codes of categories."""
    is_open: tuple[bool, bool] = (False, False)
    """Whether it goes on sloping below its knots, and above them."""

    @property
    def is_category(self) -> bool:
        return self.shape.op == "eq"

    def at(self, points: Floats) -> Floats:
        shape = replaced(self.shape, self.operand, _OPERAND)
        values = Evaluator(Signature((), ""), ()).value(shape, {_OPERAND.name: points})
        return np.asarray(values, np.float64)


def piece_of(term: Node, wholes: Collection[Node]) -> Piece | None:
    """The `wholes` are expressions that stand for columns."""
    tests, body = split_guard(term)
    if body is None:
        first = tests[0]
        if len(tests) == 1 and first.op == "eq" and first.args[1].op == "category":
            return Piece(None, first.args[0], first, jumps=(first.args[1].value,))
        if all(is_cut(test) and test.args[0] == first.args[0] for test in tests):
            jumps = tuple(test.args[1].value for test in tests)
            return Piece(None, first.args[0], joined("and", tests), jumps=jumps)
        return None

    def unshifted(node: Node) -> tuple[Node, float]:
        if node.op in ("add", "sub") and node.args[1].op == "const" and node not in wholes:
            return node.args[0], node.args[1].value * (1 if node.op == "sub" else -1)
        return node, 0.0

    is_bent = body.op in BENDS and body not in wholes
    operand, origin = unshifted(body.args[0] if is_bent else body)
    if not is_bent:
        is_line = operand.op == "feature" or operand in wholes
        return Piece(guard_of(tests), operand, body, is_open=(True, True)) if is_line else None
    if any(arg.op != "const" for arg in body.args[1:]):
        return None
    bends = tuple(origin + arg.value for arg in body.args[1:]) or (origin,)
    is_open = body.op in ("min", "abs"), body.op in ("max", "abs")
    return Piece(guard_of(tests), operand, body, bends, is_open=is_open)


def kind_of(pieces: Sequence[Piece]) -> str:
    if pieces[0].is_category:
        return LOOKUP
    return STEPS if all(piece.jumps for piece in pieces) else CURVE


def knots_of(
    pieces: Sequence[Piece], ends: tuple[float, float] = (-math.inf, math.inf)
) -> list[float]:
    """The keys of their table. A curve has the `ends` where it slopes there."""
    jumps = {knot for piece in pieces for knot in piece.jumps}
    if kind_of(pieces) != CURVE:
        return sorted(jumps)
    knots = jumps.union(*(piece.bends for piece in pieces))
    outer = (end for side, end in enumerate(ends) if any(p.is_open[side] for p in pieces))
    return sorted([*knots.union(outer), *jumps])


def values_at(pieces: Sequence[Piece], knots: Sequence[float]) -> Floats:
    """Pieces by knots. A knot that is given twice is taken just below, then just above."""
    points = np.array(knots)
    first = np.flatnonzero(points[:-1] == points[1:])
    points[first] = np.nextafter(points[first], -np.inf)
    points[first + 1] = np.nextafter(points[first + 1], np.inf)
    return np.array([piece.at(points) for piece in pieces])


def rises_of(pieces: Sequence[Piece]) -> Floats:
    """Stretches by pieces: how each rises between neighbouring knots, and beyond the last ones."""
    inner = sorted({knot for piece in pieces for knot in (*piece.bends, *piece.jumps)}) or [0.0]
    jumps, room = {k for piece in pieces for k in piece.jumps}, 1 + max(map(abs, inner))
    rises = np.diff(values_at(pieces, sorted([inner[0] - room, *inner, *jumps, inner[-1] + room])))
    return rises.T
