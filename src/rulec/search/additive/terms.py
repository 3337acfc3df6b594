"""A term: an expression with its values on the training rows."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rulec.arrays import Array, Floats
from rulec.grammar.tables import Tables
from rulec.rule.digits import shortest_near
from rulec.rule.evaluate import Evaluator
from rulec.rule.interval import Interval, bounds
from rulec.rule.node import (
    Node,
    apply,
    const,
    is_truth,
    named,
    replaced,
    rewrite,
    walk,
)
from rulec.search.additive.pieces import Piece, piece_of
from rulec.search.additive.standard import Standard
from rulec.search.additive.support import Support
from rulec.search.stats.safety import NEAR_MARGIN, is_tame
from rulec.table.dataset import Dataset


@dataclass(eq=False)
class Term:
    node: Node
    codons: Array
    nats: float
    values: Floats
    """Standardised by `mean` and `deviation`."""
    mean: float
    deviation: float
    piece: Piece | None = None
    sign: int | None = 0
    """Which its weight must have, or its table's slopes: 0 for either, and None for neither."""
    is_plain: bool = False
    is_given: bool = False
    """Whether it is from the user's own starting rule, and so need not be plain."""

    @cached_property
    def bare(self) -> Term:
        """Without its values, for a record that outlives it."""
        return replace(self, values=np.empty(0))


def short_of(value: float) -> float:
    """A short number a little nearer to zero. A floor there keeps a ratio to its known size."""
    return shortest_near(0.86 * value, 0.13 * abs(value))


def fitted(value: float) -> Node:
    """A constant that has yet to be shortened."""
    return const(value)._replace(slot=1)


def wholes_of(tables: Tables) -> set[Node]:
    """Centred columns and differences, which stand for columns and stay whole."""
    inputs = [node for node in tables.inputs if node.args and not is_truth(node)]
    return {*inputs, *(node.args[0] for node in inputs if node.op == "mul" and node.args[0].args)}


class TermBuilder:
    """Turns the kernel's expressions into terms for one set of rows."""

    def __init__(
        self, data: Dataset, real: Dataset, tables: Tables, standard: Standard, column_type: type
    ) -> None:
        """The `real` rows are the same, or those that a teacher's were drawn between."""
        self.evaluate = evaluate = Evaluator(data.signature, data.columns, tables.functions)
        if real is not data:
            evaluate = Evaluator(real.signature, real.columns, tables.functions)
        self.standard, self.support = standard, Support(evaluate, real.counts, standard.least_rows)
        self.functions, self.column_type = tables.functions, column_type
        self.inputs = wholes_of(tables)
        self.counts, self.shares = data.counts, data.weights / data.weights.sum()
        self._ranges: dict[Node, Interval] = {}

    def term(self, node: Node, codons: Array, nats: float) -> Term | None:
        values = self.evaluate(node)
        with np.errstate(all="ignore"):
            mean = float(values.dot(self.shares))
            values = values - mean
            deviation = math.sqrt(np.square(values).dot(self.shares))
        if not 1e-12 * abs(mean) < deviation < math.inf:
            return None
        values *= 1 / deviation
        values = values.astype(self.column_type, copy=False)
        piece, sign = self._piece_and_sign(node)
        return Term(
            node, codons, nats, values, mean, deviation, piece, sign, self.standard.is_plain
        )

    def _piece_and_sign(self, node: Node) -> tuple[Piece | None, int | None]:
        """A table can answer for its operand's trend, but not for its guard's."""
        sign_for = partial(self.standard.sign_for, functions=self.functions)
        piece = piece_of(node, self.inputs) if self.standard.is_reworded else None
        if piece and (piece.guard is None or sign_for(piece.guard) == 0):
            return piece, sign_for(piece.operand)
        return None, sign_for(node)

    def provable(self, term: Term) -> Term | None:
        """A product has a trend only while its factors keep their signs. So the columns that are
        never negative get a floor, where the proof needs one."""
        if term.sign is not None:
            return term
        floors = {}
        for column in (node for node in walk(term.node) if node.op == "feature"):
            if (least := float(self.evaluate(column).min())) >= 0:
                floors[column] = apply("max", column, const(short_of(least)))

        def floored(columns: Collection[Node]) -> Node:
            return rewrite(term.node, lambda node: floors[node] if node in columns else node)

        needed = set(floors)
        for column in floors:
            if self._piece_and_sign(floored(needed - {column}))[1] is not None:
                needed.remove(column)
        result = self.term(floored(needed), term.codons, term.nats)
        return result if result and result.sign is not None else None

    def is_safe(self, term: Term) -> bool:
        reach = self.bounds(term.node, NEAR_MARGIN, self.inputs)
        return is_tame(reach, term.deviation * float(np.ptp(term.values)))

    def bounds(self, root: Node, margin: float, wholes: Collection[Node] = ()) -> Interval:
        """The `wholes` keep to their own ranges, which those of their columns would overstate."""
        leaves: dict[Node, Interval] = {}
        for node in dict.fromkeys(
            n for n in walk(root) if n.op == "feature" or (wholes and n in wholes)
        ):
            if node not in self._ranges:
                values = self.evaluate(node)
                self._ranges[node] = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
            low, high = self._ranges[node]
            leaf = named(str(len(leaves))) if node.args else node
            leaves[leaf] = low - margin * (high - low), high + margin * (high - low)
            root = replaced(root, node, leaf) if node.args else root
        return bounds(root, leaves, self.functions)

    def reductions(self, term: Term) -> list[Term]:
        """The term with one operation fewer, in every way. An exact law often needs no more."""
        nodes = (
            replaced(term.node, node, arg)
            for node in walk(term.node)
            for arg in node.args
            if node.op in ("add", "sub", "mul", "div") and arg.op != "const"
        )
        terms = (self.term(node, term.codons, term.nats - 1) for node in dict.fromkeys(nodes))
        return [each for each in terms if each]
