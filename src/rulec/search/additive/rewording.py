"""A stage's terms as they will be printed: collected, and with each column's pieces in a table."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulec.rule.algebra import Collector, Monomial
from rulec.rule.node import Node, const, is_truth, joined, operands_of, rewrite
from rulec.search.additive.costs import Use, by_table
from rulec.search.additive.pieces import guard_of, guarded, split_guard
from rulec.search.additive.stage import Scorer
from rulec.search.additive.tabulate import Layout


class Table(NamedTuple):
    layout: Layout
    uses: range
    """Those that are its rises."""


def reworded(
    uses: list[Use], rows: Scorer, wholes: Collection[Node], is_law: bool
) -> tuple[list[Use], list[Table]]:
    """A law keeps its slopes beyond the rows, which a table would level, and needs no guards."""
    loose: list[Use] = []
    rises: list[Use] = []
    tables = []
    for members in by_table(uses):
        group = [uses[index] for index in members]
        pieces = [use.term.piece for use in group if use.term.piece]
        is_ramp = (
            len(pieces) == 1 and len(pieces[0].bends) == 2
        )  # As short, and plainer, as a curve.
        if (len(pieces) < 2 and not is_ramp) or (
            is_law and any(any(piece.is_open) for piece in pieces)
        ):
            loose += group
            continue
        layout = Layout.of(pieces, rows.evaluate(pieces[0].operand))
        nodes = layout.rises()
        tables.append(Table(layout, range(len(rises), len(rises) + len(nodes))))
        model = group[0]._replace(term=replace(group[0].term, piece=None))
        rises += (_with_node(model, guarded(layout.guard, node), rows) for node in nodes)
        if layout.guard:  # Its rises start from zero, so its level is a term of its own.
            level = _with_node(model, layout.guard, rows)
            loose.append(level._replace(term=replace(level.term, sign=0)))
    if is_law:
        loose = [_with_node(use, _unguarded(use.term.node, rows), rows) for use in loose]
    if not any(use.term.sign for use in loose):
        loose = _uncentred(_with_levels(loose, rows, wholes), rows, wholes)
    distinct = {
        (use.output, guard_of(tests), body): use
        for use in loose
        for tests, body in [split_guard(use.term.node)]
    }
    return rises + list(distinct.values()), tables


def _with_node(use: Use, node: Node, rows: Scorer) -> Use:
    if node == use.term.node:
        return use
    values, shares = rows.evaluate(node), rows.data.weights / rows.data.weights.sum()
    mean = float(values.dot(shares))
    deviation = float(np.sqrt(np.square(values - mean).dot(shares)))
    deviation = deviation if deviation > 1e-12 * abs(mean) else 1
    return use._replace(
        term=replace(use.term, node=node, mean=mean, deviation=deviation, piece=None)
    )


def _unguarded(root: Node, rows: Scorer) -> Node:
    def bare(node: Node) -> Node:
        is_bound = node.op in ("min", "max") and node.args[1].op == "const"
        is_idle = is_bound and np.array_equal(rows.evaluate(node), rows.evaluate(node.args[0]))
        return node.args[0] if is_idle else node

    return rewrite(root, bare)


def _with_levels(uses: list[Use], rows: Scorer, wholes: Collection[Node]) -> list[Use]:
    """A condition that holds a centred column gets a constant, which can take up the centre."""
    conditions = {
        (use.output, guard_of(split_guard(use.term.node)[0]))
        for use in uses
        if is_truth(use.term.node)
    }
    levels = {}
    for use in uses:
        if (piece := use.term.piece) and piece.guard and _is_centred(piece.shape, wholes):
            levels[use.output, piece.guard] = use
    return uses + [
        _with_node(use, key[1], rows) for key, use in levels.items() if key not in conditions
    ]


def _is_centred(node: Node, wholes: Collection[Node]) -> bool:
    return node.op in ("add", "sub") and node.args[1].op == "const" and node not in wholes


def _uncentred(uses: list[Use], rows: Scorer, wholes: Collection[Node]) -> list[Use]:
    """Beside a term in a, (b - 2) * a is b * a, and the weight of a takes up the rest."""
    collect = Collector(wholes=wholes)

    def monomials(factors: list[Node]) -> set[Monomial]:
        return set(collect.polynomial(joined("mul", [const(1), *factors]), expands=True))

    parts = [(guard_of(tests), body) for tests, body in (split_guard(u.term.node) for u in uses)]
    present: dict[tuple[int, Node | None], set[Monomial]] = {
        (use.output, None): monomials([]) for use in uses
    }
    for use, (guard, body) in zip(uses, parts, strict=True):
        if len(own := monomials([body] if body else [])) == 1:
            present.setdefault((use.output, guard), set()).update(own)
    result = []
    for use, (guard, body) in zip(uses, parts, strict=True):
        factors = operands_of("mul", body) if body else []
        for index, factor in enumerate(factors):
            if _is_centred(factor, wholes):
                rest = monomials(factors[:index] + factors[index + 1 :])
                factors[index] = (
                    factor.args[0] if rest <= present.get((use.output, guard), set()) else factor
                )
        is_changed = body and factors != operands_of("mul", body)
        result.append(
            _with_node(use, guarded(guard, joined("mul", factors)), rows) if is_changed else use
        )
    return result
