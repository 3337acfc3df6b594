"""Weighted terms as a rule that a person can read."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rulec.rule.decisions import by_scores
from rulec.rule.digits import decimal_sum, shortest_near
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import (
    Node,
    apply,
    columns_in,
    const,
    is_truth,
    joined,
    label,
    named,
    operands_of,
    size,
)
from rulec.rule.piecewise import CURVE, PIECEWISE, entries_of, piecewise
from rulec.rule.rule import CLASS, Step, output_names
from rulec.rule.signature import Signature
from rulec.rule.simplify import simplify
from rulec.search.additive.pieces import guard_of, split_guard


class Sum(NamedTuple):
    """One output, in the table's own units."""

    intercept: float
    terms: list[tuple[float, Node]]


def by_importance(output: Sum, evaluate: Evaluator) -> Sum:
    """The terms that move it most come first. One column's, or one condition's, stay together."""
    parts = [split_guard(node) for _, node in output.terms]
    conditions = {guard_of(tests) for tests, body in parts if body}
    groups: dict[object, list[tuple[float, Node]]] = {}
    for term, (tests, _) in zip(output.terms, parts, strict=True):
        columns, guard = columns_in([term[1]]), guard_of(tests)
        is_alone = len(columns) == 1 and not (guard and guard in conditions)
        groups.setdefault(columns[0] if is_alone else guard or term[1], []).append(term)

    def spread(terms: list[tuple[float, Node]]) -> float:
        with np.errstate(all="ignore"):
            return float(np.std(sum(weight * evaluate(node) for weight, node in terms)))

    ordered = sorted(groups.values(), key=spread, reverse=True)
    return output._replace(terms=[term for group in ordered for term in group])


class _Namer:
    """Gives a step of its own to each sub-expression that the roots use more than once."""

    def __init__(self, roots: Sequence[Node], taken: Collection[str]) -> None:
        self.uses: Counter[Node] = Counter()
        pending = list(roots)
        while pending:
            self.uses[node := pending.pop()] += 1
            pending += node.args if self.uses[node] == 1 else ()
        self.names = (name for n in range(1, 1 << 30) if (name := f"t{n}") not in taken)
        self.steps: list[Step] = []
        self._named: dict[Node, Node] = {}

    def __call__(self, node: Node) -> Node:
        if node in self._named:
            return self._named[node]
        rebuilt = node._replace(args=tuple(map(self, node.args)))
        if (size(rebuilt) - 1) * (self.uses[node] - 1) < 2:
            return rebuilt
        self.steps.append(Step(next(self.names), rebuilt))
        self._named[node] = named(self.steps[-1].name)
        return self._named[node]


type _Weighted = tuple[float, Node | None]
"""None stands for one."""


def times(weight: float, body: Node | None) -> Node:
    """weight * a * b / c, written from left to right so that it needs no brackets."""
    if body is None:
        return const(weight)
    if body.op in PIECEWISE:
        return piecewise(
            body.op, body.args[0], [(k, float(f"{weight * v:.15g}")) for k, v in entries_of(body)]
        )
    if body.op == "const":
        return const(float(f"{weight * body.value:.15g}"))
    if body.op not in ("mul", "div"):
        return simplify(apply("mul", const(weight), body))
    left, right = body.args
    factors = operands_of("mul", right) if body.op == "mul" else [right]
    return simplify(joined(body.op, [times(weight, left), *factors]))


def _total(parts: Sequence[_Weighted]) -> Node:
    """A sum of products, with its constant first. A curve takes the constant in."""
    parts = sorted((part for part in parts if part[0]), key=lambda part: bool(part[1]))
    if parts and parts[0][0] == -1:  # Leading, it would need a sign of its own.
        parts[:2] = parts[1::-1] if parts[0][1] else parts[:2]
    curves = [place for place, (_, body) in enumerate(parts) if body and body.op == CURVE]
    if curves and parts[0][1] is None:
        (level, _), (weight, curve) = parts[0], parts[curves[0]]
        assert curve
        entries = (
            (knot, decimal_sum([weight * value, level])) for knot, value in entries_of(curve)
        )
        parts[curves[0]] = 1, piecewise(CURVE, curve.args[0], entries)
        del parts[0]
    total = times(*parts[0]) if parts else const(0)
    for weight, body in parts[1:]:
        is_added = weight > 0 or (body is not None and body.op in PIECEWISE)
        total = apply(
            "add" if is_added else "sub", total, times(weight if is_added else -weight, body)
        )
    return total


def _lines(output: Sum) -> list[tuple[Node | None, list[_Weighted]]]:
    """One for each condition, each table, and each run of other terms."""
    lines: list[tuple[Node | None, list[_Weighted]]] = [(None, [(output.intercept, None)])]
    by_guard: dict[Node, list[_Weighted]] = {}
    for weight, term in output.terms:
        tests, body = split_guard(term)
        if guard := guard_of(tests):
            if guard not in by_guard:
                lines.append((guard, by_guard.setdefault(guard, [])))
            by_guard[guard].append((weight, body))
            continue
        has_table = any(node and node.op in PIECEWISE for node in (body, lines[-1][1][-1][1]))
        is_whole_rule = len(output.terms) == 1 or (
            len(lines) == 1 and not output.intercept and not lines[0][1][1:]
        )
        if lines[-1][0] or (has_table and not is_whole_rule):
            lines.append((None, []))
        lines[-1][1].append((weight, body))
    unguarded = [index for index, (guard, _) in enumerate(lines) if guard is None]
    if lines[0][1] == [(0, None)] and unguarded[1:]:  # A line that says only zero is no start.
        lines[0] = lines.pop(unguarded[1])
    return lines


def steps_of(sums: Sequence[Sum], signature: Signature, names_parts: bool) -> tuple[Step, ...]:
    """`sums` holds one output per class, or one for two classes or for regression.
    `names_parts` says whether a repeated sub-expression gets a name."""
    n_classes, outputs = len(signature.classes), list(map(_lines, sums))
    roots = (
        root
        for lines in outputs
        for guard, parts in lines
        for root in (guard, *(body for _, body in parts))
    )
    namer = _Namer(list(filter(None, roots)) * names_parts, {f.name for f in signature.features})
    steps = [
        Step(
            name,
            _total([(w, body and namer(body)) for w, body in parts]),
            guard and namer(guard),
            index > 0,
        )
        for name, lines in zip(output_names(n_classes), outputs, strict=True)
        for index, (guard, parts) in enumerate(lines)
    ]
    return (*namer.steps, *steps, *([by_scores(n_classes)] if n_classes else ()))


def terse_steps(sums: Sequence[Sum], signature: Signature) -> tuple[Step, ...] | None:
    """A classifier in which at most one score varies, as one comparison with no log odds."""
    sums = [Sum(0, []), *sums] if len(sums) == 1 else sums
    varying = [index for index, output in enumerate(sums) if output.terms]
    if len(varying) > 1:
        return None
    rival = max((i for i in range(len(sums)) if i not in varying), key=lambda i: sums[i].intercept)
    if not varying:
        return (Step(CLASS, label(rival)),)
    intercept, terms = sums[varying[0]]
    unit = terms[0][0]

    def relative(value: float) -> float:
        return shortest_near(value / unit, abs(value / unit) * 5e-4)

    left = _total([(relative(weight), term) for weight, term in terms])
    cut = relative(sums[rival].intercept - intercept)
    test = left if is_truth(left) and 0 < cut < 1 else apply("gt", left, const(cut))
    outcomes = label(varying[0]), label(rival)
    return (Step(CLASS, apply("if", test, *outcomes[:: 1 if unit > 0 else -1])),)
