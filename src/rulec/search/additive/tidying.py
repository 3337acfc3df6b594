"""Making a chosen term short, and safe from poles."""

from typing import NamedTuple

import numpy as np

from rulec.rule.algebra import Collector
from rulec.rule.digits import roundings, threshold_between
from rulec.rule.interval import UNBOUNDED
from rulec.rule.node import (
    Node,
    apply,
    const,
    leads_with_minus,
    negated,
    replaced,
    rewrite,
    size,
    walk,
)
from rulec.rule.simplify import simplify
from rulec.search.additive.pieces import is_cut
from rulec.search.additive.terms import Term, TermBuilder, short_of
from rulec.search.genome.sentence import plain_constants
from rulec.table.spread import is_whole

_POLE_MARGIN = 1.0  # No pole may lie within this many ranges of a column's range.
_LARGEST_TERM = 80
_MOVED_ROWS = 0.1  # Times the tolerance: the share of the rows that rounding may move across a cut.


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


def _unsigned(term: Node) -> Node:
    """The same but for its sign, with sin(2 * x) for sin(-2 * x)."""
    if term.op in ("mul", "div"):
        return term._replace(args=tuple(map(_unsigned, term.args)))
    is_turned = term.op in ("sin", "cos") and leads_with_minus(term.args[0])
    return apply(term.op, negated(term.args[0])) if is_turned else term


class Tidier(NamedTuple):
    builder: TermBuilder

    def finished(self, term: Term, tolerance: float) -> Term | None:
        """The term with short constants and no pole near the data, if it can be made so.
        Its standardised values may move by `tolerance`, as a root mean square."""
        short = self._shortened(self._trimmed(term, tolerance), tolerance)
        tidy = simplify(plain_constants(short))
        if self.builder.standard.is_reworded:
            tidy = Collector(is_canonical=True, wholes=self.builder.inputs)(_unsigned(tidy))
        node = self._guarded(tidy)
        result = (
            term if node == term.node else node and self.builder.term(node, term.codons, term.nats)
        )
        result = result and self.builder.provable(result)
        if not result or size(result.node) > _LARGEST_TERM or not self.builder.is_safe(result):
            return None
        is_allowed = term.is_given or self.builder.standard.allows(result.node, self.builder.inputs)
        return result if is_allowed else None

    def _guarded(self, root: Node) -> Node | None:
        def guard(node: Node) -> Node:
            if not node.args or self.builder.bounds(node, _POLE_MARGIN) != UNBOUNDED:
                return node
            for index in reversed(range(len(node.args))):
                values = self.builder.evaluate(operand := node.args[index])
                nearest = float(values.min() if values.min() >= 0 else min(values.max(), 0))
                floor = const(short_of(nearest))
                held = apply("max" if values.min() >= 0 else "min", operand, floor)
                trial = node._replace(args=(*node.args[:index], held, *node.args[index + 1 :]))
                if self.builder.bounds(trial, _POLE_MARGIN) != UNBOUNDED:
                    return trial
            return node

        if self.builder.bounds(root, _POLE_MARGIN) == UNBOUNDED:
            root = rewrite(root, guard)
            return None if self.builder.bounds(root, _POLE_MARGIN) == UNBOUNDED else root
        return root

    def _is_near(self, trial: Term | None, term: Term, tolerance: float) -> bool:
        if trial is None:
            return False
        return bool(np.square(trial.values - term.values).dot(self.builder.shares) <= tolerance**2)

    def _trimmed(self, term: Term, tolerance: float) -> Term:
        """The term without operations that change next to nothing, such as an idle `min`."""
        for node in dict.fromkeys(walk(term.node)):
            for simpler in () if node in self.builder.inputs else _simpler_forms(node):
                trial = self.builder.term(
                    replaced(term.node, node, simpler), term.codons, term.nats
                )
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
                term = self.builder.term(root, term.codons, term.nats) or term
                continue
            if (
                piece
                and constant.value in piece.bends
                and is_whole(self.builder.support.evaluate(piece.operand))
            ):
                root = replaced(root, constant, const(round(constant.value)))
                term = self.builder.term(root, term.codons, term.nats) or term
                continue
            for value in roundings(constant.value):
                rounded = replaced(root, constant, const(value))
                if self._is_near(
                    self.builder.term(rounded, term.codons, term.nats), term, tolerance
                ):
                    root = rounded
                    break
        return root

    def short_threshold(self, cut: Node, tolerance: float) -> float:
        """In the gap between two rows. A column's own may pass a few rows, to get fewer digits:
        unlike arithmetic on it, it compares alike in every number type."""
        operand, values = cut.args[0], self.builder.evaluate(cut.args[0])
        exact = threshold_between(values, cut.args[1].value, cut.op)
        if is_whole(
            real := self.builder.support.evaluate(operand)
        ):  # A teacher's rows lie between them.
            return threshold_between(real, exact, cut.op)
        share = float(self.builder.shares @ (values > exact))
        most = min(_MOVED_ROWS * tolerance, share / 5, (1 - share) / 5) * (operand.op == "feature")
        return next(
            short
            for short in roundings(exact)
            if short == exact
            or self.builder.shares @ ((values >= min(short, exact)) & (values <= max(short, exact)))
            < most
        )
