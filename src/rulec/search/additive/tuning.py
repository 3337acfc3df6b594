"""Moves the knots and the other constants of a sum's terms, together with its weights."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats
from rulec.rule.node import Node, replaced, walk
from rulec.search.additive import linear
from rulec.search.additive.costs import Use
from rulec.search.additive.linear import Sample
from rulec.search.additive.pieces import split_guard
from rulec.search.additive.present import PresentSum
from rulec.search.additive.terms import Term, TermBuilder, fitted

_LEAST_NATS = 1.5  # What moving one constant must promise. Less is what chance would give.
_NUDGE = 1e-6
_ROUNDING = 1e-11  # A nudge that moves a term by less is lost in its last bits.
_MOST_CHANGE = 0.5  # Of a term's deviation, beyond which its slope by a constant says little.
_SHARES = (1, 0.4)  # Of the Gauss-Newton step.


class _Knob(NamedTuple):
    use: int
    constant: Node
    slope: Floats
    """Of the term's standardised values by the constant, over `scale`."""
    scale: float


def _knobs(uses: list[Use], builder: TermBuilder) -> Iterator[_Knob]:
    """A zero is part of a term's form, and a term that several classes share stays as it is."""
    counts = Counter(use.term for use in uses)
    for index, (term, _) in enumerate(uses):
        if counts[term] > 1 and not term.is_plain:
            continue
        nodes = list(walk(body)) if (body := split_guard(term.node)[1]) else []
        fixed = {part for node in nodes if node in builder.inputs for part in walk(node)}
        for constant in dict.fromkeys(n for n in nodes if n.op == "const" and n.value):
            nudge = _NUDGE * abs(constant.value)
            nudged = replaced(term.node, constant, constant._replace(value=constant.value + nudge))
            with np.errstate(all="ignore"):
                slope = builder.evaluate(nudged) - builder.evaluate(term.node)
                slope -= slope.dot(builder.shares)
                spread = math.sqrt(np.square(slope).dot(builder.shares))
            if (
                constant not in fixed
                and _ROUNDING * (term.deviation + abs(term.mean)) < spread < math.inf
            ):
                column: Floats = (slope / spread).astype(builder.column_type)
                yield _Knob(index, constant, column, spread / nudge / term.deviation)


def tuned_terms(
    present: PresentSum, builder: TermBuilder, sample: Sample | None
) -> Iterator[dict[int, Term]]:
    """New terms for some of the uses, by one step of Gauss-Newton and then by a shorter one."""
    if not (knobs := list(_knobs(present.uses, builder))):
        return
    fit, uses, first = present.fit, present.uses, len(present.fit.weights)
    outputs = [uses[knob.use].output for knob in knobs]
    design = present.design.widened([knob.slope for knob in knobs], outputs, present.ridge)
    hessian = design.hessian(fit.slopes, linear.curvature_sample(present.objective, sample))
    gradient = design.gradient(fit.slopes, np.append(fit.weights, np.zeros(len(knobs))))[first:]
    cross = hessian[:first, first:]
    rest = hessian[first:, first:] - cross.T @ np.linalg.solve(hessian[:first, :first], cross)
    rest += 1e-9 * np.diag(hessian.diagonal()[first:])
    moving = np.flatnonzero(gradient**2 > 2 * _LEAST_NATS * rest.diagonal())
    steps = -np.linalg.solve(rest[np.ix_(moving, moving)], gradient[moving])
    weights = fit.weights[design.n_outputs :]
    for share in _SHARES if len(moving) else ():
        nodes: dict[int, Node] = {}
        for number, step in zip(moving, steps, strict=True):
            index, constant, _, scale = knobs[number]
            change = share * np.clip(step / (weights[index] or 1), -_MOST_CHANGE, _MOST_CHANGE)
            moved = fitted(constant.value + change / scale)
            nodes[index] = replaced(nodes.get(index, uses[index].term.node), constant, moved)
        terms = {
            i: builder.term(n, uses[i].term.codons, uses[i].term.nats) for i, n in nodes.items()
        }
        yield {index: term for index, term in terms.items() if term}
