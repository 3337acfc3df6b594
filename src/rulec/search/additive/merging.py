"""Two neighbouring bends may share the work of one, and neither could go unless the other moved."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rulec.rule.node import Node, rewrite
from rulec.search.additive.costs import Use, by_table
from rulec.search.additive.pieces import values_at
from rulec.search.additive.present import PresentSum
from rulec.search.additive.terms import TermBuilder, fitted

_MOST_NATS = 15.0  # Before the weights are refitted, which takes most of it back.


def merged_bends(present: PresentSum, builder: TermBuilder) -> Iterator[dict[Use, Node]]:
    """For each table, the terms of the two knots that would lose least by meeting, with their new
    forms."""
    weights = present.weights_by_use()
    for members in by_table(present.uses):
        uses = [present.uses[index] for index in members]
        pieces = [use.term.piece for use in uses if use.term.piece]
        knots = sorted({knot for piece in pieces for knot in piece.bends})
        if len(knots) < 2:
            continue
        points = [2 * knots[0] - knots[1], *knots, 2 * knots[-1] - knots[-2]]
        slopes = np.array([weights[use] / use.term.deviation for use in uses])
        slopes *= [not piece.jumps for piece in pieces]
        turns = np.diff(np.diff(slopes @ values_at(pieces, points)) / np.diff(points))
        options = []
        for pair, own in zip(pairwise(knots), pairwise(turns), strict=True):
            if own[0] * own[1] > 0 and (moved := _moved(uses, pair, np.average(pair, weights=own))):
                options.append((_nats(moved, weights, present, builder), moved))
        if options and (best := min(options, key=lambda option: option[0]))[0] < _MOST_NATS:
            yield best[1]


def _moved(uses: list[Use], knots: tuple[float, float], meeting: float) -> dict[Use, Node]:
    def move(node: Node) -> Node:
        return fitted(meeting) if node.op == "const" and node.value in knots else node

    nodes = {use: rewrite(use.term.node, move) for use in uses}
    return {use: node for use, node in nodes.items() if node != use.term.node}


def _nats(
    moved: dict[Use, Node], weights: dict[Use, float], present: PresentSum, builder: TermBuilder
) -> float:
    change = np.zeros(len(builder.shares))
    for use, node in moved.items():
        change += weights[use] * (builder.evaluate(node) / use.term.deviation - use.term.values)
    curvature = present.fit.slopes.curvature[next(iter(moved)).output]
    return float(np.square(change - change @ builder.shares) @ curvature / 2)
