"""More entries for the tables that a sum has, or could have. They cost so few nodes that evolution,
which prices each term alone, would pass them over."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.rule.node import Node, apply, is_category
from rulec.search.additive.costs import Use
from rulec.search.additive.pieces import Piece, guarded
from rulec.search.additive.terms import TermBuilder, fitted

_KNOTS = 4  # Tried for each column at each step. The best is then moved to where it belongs.
_MOST_CATEGORIES = 16


def new_entries(
    uses: list[Use],
    builder: TermBuilder,
    rows: Array | slice,
    gains_of: Callable[[Array], Array],
    rng: Generator,
    count: int,
) -> list[Use]:
    """The best entry for each table, for the `count` tables that would gain most. `gains_of` gives
    the loss that each of some columns of values on the `rows` would save on each output."""
    owners: dict[tuple[Node | None, Node], dict[int, Use]] = {}
    for use in uses:
        if (piece := use.term.piece) and not (
            piece.is_category and _n_categories(piece, builder) < 3
        ):
            owners.setdefault((piece.guard, piece.operand), {})[use.output] = use
    pieces = [next(iter(by_output.values())).term.piece for by_output in owners.values()]
    offers = [_entries(piece, builder, rows, rng) for piece in pieces if piece]
    if not offers:
        return []
    ends = np.cumsum([len(nodes) for nodes, _ in offers])
    all_gains = np.split(gains_of(np.vstack([values for _, values in offers])), ends[:-1])
    found: list[tuple[float, Node, Use]] = []
    for by_output, (nodes, _), gains in zip(owners.values(), offers, all_gains, strict=True):
        found += [
            (float(gains[:, output].max()), nodes[gains[:, output].argmax()], use)
            for output, use in by_output.items()
        ]
    found.sort(key=lambda entry: -entry[0])
    terms = ((builder.term(n, use.term.codons, use.term.nats), use) for _, n, use in found[:count])
    return [Use(term, use.output) for term, use in terms if term]


def _n_categories(piece: Piece, builder: TermBuilder) -> int:
    return len(builder.evaluate.signature.features[piece.operand.column].categories)


def _entries(
    piece: Piece, builder: TermBuilder, rows: Array | slice, rng: Generator
) -> tuple[list[Node], Array]:
    """With their values."""
    operand, values = piece.operand, builder.evaluate(piece.operand)[rows]
    if piece.is_category:
        codes = rng.permutation(_n_categories(piece, builder))[:_MOST_CATEGORIES]
        tests = [is_category(operand.column, code) for code in codes.tolist()]
        return tests, 1.0 * (values == codes[:, None])
    ordered = builder.support.ordered(operand)
    places = (np.arange(_KNOTS) + rng.random(_KNOTS)) * (len(ordered) / _KNOTS)
    knots = ordered[places.astype(np.intp)]
    bends = [apply(op, operand, fitted(knot)) for op in ("min", "max") for knot in knots]
    columns = np.vstack([np.minimum(values, knots[:, None]), np.maximum(values, knots[:, None])])
    inside = 1 if piece.guard is None else builder.evaluate(piece.guard)[rows]
    return [guarded(piece.guard, bend) for bend in bends], columns * inside
