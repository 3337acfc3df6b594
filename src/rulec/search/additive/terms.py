"""A term: an expression, made safe and short, with its values on the training rows."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulec.arrays import Array, Floats
from rulec.grammar.tables import Tables
from rulec.rule.evaluate import Evaluator
from rulec.rule.interval import UNBOUNDED, Interval, bounds
from rulec.rule.node import (
    Node,
    apply,
    const,
    is_truth,
    named,
    replaced,
    rewrite,
    size,
    walk,
)
from rulec.rule.operators import COMPARISON, OPERATORS
from rulec.rule.simplify import simplify
from rulec.search.genome.sentence import plain_constants
from rulec.search.stats.digits import roundings, shortest_near, threshold_between
from rulec.search.stats.safety import NEAR_MARGIN, is_tame
from rulec.table.dataset import Dataset

_POLE_MARGIN = 1.0  # No pole may lie within this many ranges of a column's range.
_LARGEST_TERM = 80


@dataclass(eq=False)
class Term:
    node: Node
    codons: Array
    nats: float
    values: Floats
    """Standardised by `mean` and `deviation`."""
    mean: float
    deviation: float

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


class TermBuilder:
    """Turns the kernel's expressions into terms for one set of rows."""

    def __init__(self, data: Dataset, tables: Tables, column_type: type) -> None:
        self.evaluate = Evaluator(data.signature, data.columns, tables.functions)
        self.functions, self.column_type = tables.functions, column_type
        self.inputs = {node for node in tables.inputs if node.args and not is_truth(node)}
        """Centred columns and differences, which stay whole."""
        self.shares = data.weights / data.weights.sum()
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
        return Term(
            node, codons, nats, values.astype(self.column_type, copy=False), mean, deviation
        )

    def finished(self, term: Term, tolerance: float) -> Term | None:
        """The term with short constants and no pole near the data, if it can be made so.
        Its standardised values may move by `tolerance`, as a root mean square."""
        short = self._shortened(self._trimmed(term, tolerance), tolerance)
        node = self._guarded(simplify(plain_constants(short)))
        result = term if node == term.node else node and self.term(node, term.codons, term.nats)
        return (
            result
            if result and size(result.node) <= _LARGEST_TERM and self.is_safe(result)
            else None
        )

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
                floor = const(shortest_near(nearest / 2, abs(nearest) / 5))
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
        root = term.node
        fitted = [node for node in walk(root) if node.op == "const" and node.slot]
        for constant in dict.fromkeys(reversed(fitted)):
            if (cut := self._threshold(root, constant)) is not None:
                root = replaced(root, constant, const(cut))
                continue
            for value in roundings(constant.value):
                rounded = replaced(root, constant, const(value))
                if self._is_near(self.term(rounded, term.codons, term.nats), term, tolerance):
                    root = rounded
                    break
        return root

    def _threshold(self, root: Node, constant: Node) -> float | None:
        for node in walk(root):
            is_order = node.op in OPERATORS and OPERATORS[node.op].precedence == COMPARISON
            if is_order and node.op not in ("eq", "ne") and node.args[1] == constant:
                return threshold_between(self.evaluate(node.args[0]), constant.value, node.op)
        return None
