"""More entries for the tables that a sum has, or could have. They cost so few nodes that evolution,
which prices each term alone, would pass them over."""

from collections.abc import Callable
from functools import partial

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
    ends = np.cumsum([len(values) for _, values in offers])
    all_gains = np.split(gains_of(np.vstack([values for _, values in offers])), ends[:-1])
    found: list[tuple[float, Callable[[], Node], Use]] = []
    for by_output, (node_at, _), gains in zip(owners.values(), offers, all_gains, strict=True):
        for output, use in by_output.items():
            best = int(gains[:, output].argmax())
            found.append((float(gains[best, output]), partial(node_at, best), use))
    found.sort(key=lambda entry: -entry[0])
    terms = (
        (builder.term(n(), use.term.codons, use.term.nats), use) for _, n, use in found[:count]
    )
    return [Use(term, use.output) for term, use in terms if term]


def _n_categories(piece: Piece, builder: TermBuilder) -> int:
    return len(builder.evaluate.signature.features[piece.operand.column].categories)


def _entries(
    piece: Piece, builder: TermBuilder, rows: Array | slice, rng: Generator
) -> tuple[Callable[[int], Node], Array]:
    """What gives each one's expression, and their values in single precision."""
    operand, values = piece.operand, builder.evaluate(piece.operand)[rows]
    if piece.is_category:
        codes = rng.permutation(_n_categories(piece, builder))[:_MOST_CATEGORIES]
        is_each = values == codes[:, None]
        return lambda n: is_category(operand.column, int(codes[n])), is_each.astype(np.float32)
    ordered = builder.support.ordered(operand)
    places = (np.arange(_KNOTS) + rng.random(_KNOTS)) * (len(ordered) / _KNOTS)
    knots, columns = (
        ordered[places.astype(np.intp)],
        np.empty((2 * _KNOTS, len(values)), np.float32),
    )
    with np.errstate(over="ignore", invalid="ignore"):
        values, limits = values.astype(np.float32), knots.astype(np.float32)[:, None]
        np.minimum(values, limits, out=columns[:_KNOTS])
        np.maximum(values, limits, out=columns[_KNOTS:])
        if piece.guard:
            columns *= builder.evaluate(piece.guard)[rows].astype(np.float32)

    def bend(index: int) -> Node:
        side, knot = divmod(index, _KNOTS)
        return guarded(piece.guard, apply(("min", "max")[side], operand, fitted(knots[knot])))

    return bend, columns
