"""A term: an expression, made safe and short, with its values on the training rows."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rulec.arrays import Array, Floats
from rulec.grammar.tables import Tables
from rulec.rule.algebra import Collector
from rulec.rule.digits import roundings, shortest_near, threshold_between
from rulec.rule.evaluate import Evaluator
from rulec.rule.interval import UNBOUNDED, Interval, bounds
from rulec.rule.node import (
    Node,
    apply,
    const,
    is_truth,
    leads_with_minus,
    named,
    negated,
    replaced,
    rewrite,
    size,
    walk,
)
from rulec.rule.simplify import simplify
from rulec.search.additive.pieces import Piece, is_cut, piece_of
from rulec.search.additive.standard import Standard
from rulec.search.additive.support import Support
from rulec.search.genome.sentence import plain_constants
from rulec.search.stats.safety import NEAR_MARGIN, is_tame
from rulec.table.dataset import Dataset
from rulec.table.spread import is_whole

_POLE_MARGIN = 1.0  # No pole may lie within this many ranges of a column's range.
_LARGEST_TERM = 80
_MOVED_ROWS = 0.1  # Times the tolerance: the share of the rows that rounding may move across a cut.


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
    def bare(self) -> "Term":
        """Without its values, for a record that outlives it."""
        return replace(self, values=np.empty(0))


def _simpler_forms(node: Node) -> list[Node]:
    if node.op == "clamp":
        held, low, high = node.args
        steps = [apply("lt", held, low)] * (high.op == low.op == "const" and high.value < low.value)
        return [apply("max", held, low), apply("min", held, high), *steps]
    match node.op, node.args:  # Two constants that can be one.
        case "lt" | "gt" | "add" | "sub", (
            Node("add" | "sub" | "mul") as inner,
            Node("const") as outer,
        ):
            constants = [arg for arg in inner.args if arg.op == "const"]
            if len(constants) == 1 and constants[0].value:
                rest, value = inner.args[inner.args[0].op == "const"], constants[0].value
                merged = (outer.value + value, outer.value - value, outer.value / value)
                return [apply(node.op, rest, outer._replace(value=each)) for each in merged]
    is_reducible = node.op in ("min", "max", "abs", "add", "sub", "and", "or")
    return [arg for arg in node.args if arg.op != "const"] if is_reducible else []


def _short_of(value: float) -> float:
    """A short number a little nearer to zero. A floor there keeps a ratio to its known size."""
    return shortest_near(0.86 * value, 0.13 * abs(value))


def _unsigned(term: Node) -> Node:
    """The same but for its sign, with sin(2 * x) for sin(-2 * x)."""
    if term.op in ("mul", "div"):
        return term._replace(args=tuple(map(_unsigned, term.args)))
    is_turned = term.op in ("sin", "cos") and leads_with_minus(term.args[0])
    return apply(term.op, negated(term.args[0])) if is_turned else term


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
                floors[column] = apply("max", column, const(_short_of(least)))

        def floored(columns: Collection[Node]) -> Node:
            return rewrite(term.node, lambda node: floors[node] if node in columns else node)

        needed = set(floors)
        for column in floors:
            if self._piece_and_sign(floored(needed - {column}))[1] is not None:
                needed.remove(column)
        result = self.term(floored(needed), term.codons, term.nats)
        return result if result and result.sign is not None else None

    def finished(self, term: Term, tolerance: float) -> Term | None:
        """The term with short constants and no pole near the data, if it can be made so.
        Its standardised values may move by `tolerance`, as a root mean square."""
        short = self._shortened(self._trimmed(term, tolerance), tolerance)
        tidy = simplify(plain_constants(short))
        if self.standard.is_reworded:
            tidy = Collector(is_canonical=True, wholes=self.inputs)(_unsigned(tidy))
        node = self._guarded(tidy)
        result = term if node == term.node else node and self.term(node, term.codons, term.nats)
        result = result and self.provable(result)
        if not result or size(result.node) > _LARGEST_TERM or not self.is_safe(result):
            return None
        is_allowed = term.is_given or self.standard.allows(result.node, self.inputs)
        return result if is_allowed else None

    def is_safe(self, term: Term) -> bool:
        reach = self._bounds(term.node, NEAR_MARGIN, self.inputs)
        return is_tame(reach, term.deviation * float(np.ptp(term.values)))

    def _bounds(self, root: Node, margin: float, wholes: Collection[Node] = ()) -> Interval:
        """The `wholes` keep to their own ranges, which those of their columns would overstate."""
        leaves: dict[Node, Interval] = {}
        for node in dict.fromkeys(
            n for n in walk(root) if n.op == "feature" or (wholes and n in wholes)
        ):
            if node not in self._ranges:
                values = self.evaluate(node)
                self._ranges[node] = np.fmin.reduce(values), np.fmax.reduce(values)
            low, high = map(float, self._ranges[node])
            leaf = named(str(len(leaves))) if node.args else node
            leaves[leaf] = low - margin * (high - low), high + margin * (high - low)
            root = replaced(root, node, leaf) if node.args else root
        return bounds(root, leaves, self.functions)

    def _guarded(self, root: Node) -> Node | None:
        def guard(node: Node) -> Node:
            if not node.args or self._bounds(node, _POLE_MARGIN) != UNBOUNDED:
                return node
            for index in reversed(range(len(node.args))):
                values = self.evaluate(operand := node.args[index])
                nearest = float(values.min() if values.min() >= 0 else min(values.max(), 0))
                floor = const(_short_of(nearest))
                held = apply("max" if values.min() >= 0 else "min", operand, floor)
                trial = node._replace(args=(*node.args[:index], held, *node.args[index + 1 :]))
                if self._bounds(trial, _POLE_MARGIN) != UNBOUNDED:
                    return trial
            return node

        if self._bounds(root, _POLE_MARGIN) == UNBOUNDED:
            root = rewrite(root, guard)
            return None if self._bounds(root, _POLE_MARGIN) == UNBOUNDED else root
        return root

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

    def _is_near(self, trial: Term | None, term: Term, tolerance: float) -> bool:
        if trial is None:
            return False
        return bool(np.square(trial.values - term.values).dot(self.shares) <= tolerance**2)

    def _trimmed(self, term: Term, tolerance: float) -> Term:
        """The term without operations that change next to nothing, such as an idle `min`."""
        for node in dict.fromkeys(walk(term.node)):
            for simpler in () if node in self.inputs else _simpler_forms(node):
                trial = self.term(replaced(term.node, node, simpler), term.codons, term.nats)
                if trial and self._is_near(trial, term, tolerance):
                    return self._trimmed(trial, tolerance / 2)
        return term

    def _shortened(self, term: Term, tolerance: float) -> Node:
        root, piece = term.node, term.piece
        fitted = [node for node in walk(root) if node.op == "const" and node.slot]
        for constant in dict.fromkeys(reversed(fitted)):
            cut = next((n for n in walk(root) if is_cut(n) and n.args[1] == constant), None)
            if cut:
                root = replaced(root, constant, const(self.short_threshold(cut, tolerance)))
                term = self.term(root, term.codons, term.nats) or term
                continue
            if (
                piece
                and constant.value in piece.bends
                and is_whole(self.support.evaluate(piece.operand))
            ):
                root = replaced(root, constant, const(round(constant.value)))
                term = self.term(root, term.codons, term.nats) or term
                continue
            for value in roundings(constant.value):
                rounded = replaced(root, constant, const(value))
                if self._is_near(self.term(rounded, term.codons, term.nats), term, tolerance):
                    root = rounded
                    break
        return root

    def short_threshold(self, cut: Node, tolerance: float) -> float:
        """In the gap between two rows. A column's own may pass a few rows, to get fewer digits:
        unlike arithmetic on it, it compares alike in every number type."""
        operand, values = cut.args[0], self.evaluate(cut.args[0])
        exact = threshold_between(values, cut.args[1].value, cut.op)
        if is_whole(real := self.support.evaluate(operand)):  # A teacher's rows lie between them.
            return threshold_between(real, exact, cut.op)
        share = float(self.shares @ (values > exact))
        most = min(_MOVED_ROWS * tolerance, share / 5, (1 - share) / 5) * (operand.op == "feature")
        return next(
            short
            for short in roundings(exact)
            if short == exact
            or self.shares @ ((values >= min(short, exact)) & (values <= max(short, exact))) < most
        )
