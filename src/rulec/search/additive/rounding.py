"""Fitted weights as short numbers, in the table's own units."""

import math
from collections.abc import Sequence

import numpy as np

from rulec.arrays import Floats
from rulec.rule.digits import shortest_near
from rulec.rule.node import Node
from rulec.search.additive.assemble import Sum
from rulec.search.additive.costs import Use
from rulec.search.additive.linear import Fit
from rulec.search.additive.pieces import guarded
from rulec.search.additive.rewording import Table
from rulec.search.additive.stage import Scorer

_TIE_GRID = 0.01  # Scores on so coarse a grid will tie on new rows, even if none has yet.
_LEAST_SHARE_ON_GRID = 0.1  # A teacher's rows lie between the real ones, and so off it.
_MOST_CHANGE = 0.2  # Of a weight that is kept, or of a table's largest rise.


def rounded(
    uses: list[Use],
    tables: Sequence[Table],
    fit: Fit,
    hessian: Floats,
    centre: float | Floats,
    scale: float = 1,
) -> list[Sum]:
    """Each weight in turn gets its fewest digits, or goes if it changes nothing, and those still
    free make up for it. A table's values all get the same number of decimals."""
    n_terms, n_outputs = len(uses), len(fit.scores)
    allowed = (0.2 + 5e-4 * fit.loss) / len(fit.weights)  # Nats that each rounding may cost.
    order = np.roll(np.arange(len(fit.weights)), -n_outputs)  # The intercepts come last.
    weights, hessian = fit.weights[order], hessian[np.ix_(order, order)]
    signs = np.sign(weights.round(9))
    # Row i: how the later weights best follow a change in weight i, scaled by its uncertainty.
    follow = np.linalg.inv(np.linalg.cholesky(hessian[::-1, ::-1])[::-1, ::-1])
    slacks = follow.diagonal()[:n_terms] * math.sqrt(2 * allowed)
    units = scale / np.array([use.term.deviation for use in uses])
    decimals: dict[int, int] = {}
    for _, own in tables:
        slack: float = min(
            float(np.median(2 * slacks[own] * units[own])),
            _MOST_CHANGE * np.abs(weights[own] * units[own]).max(),
        )
        decimals |= dict.fromkeys(own, -math.floor(math.log10(slack or 1)))
    short = []
    intercepts = np.full(n_outputs, centre, np.float64)
    for index, (term, output) in enumerate(uses):
        weight, unit, slack = float(weights[index]), float(units[index]), float(slacks[index])
        if term.sign and weight * signs[index] <= 0:  # Making up for others must not turn it.
            short.append(0.0)
        elif index in decimals:
            short.append(round(weight * unit, decimals[index]))
        else:
            slack = slack if abs(weight) <= slack else min(slack, _MOST_CHANGE * abs(weight))
            short.append(shortest_near(weight * unit, slack * unit))
        weights += (short[-1] / unit - weight) / follow[index, index] * follow[index]
        intercepts[output] -= short[-1] * term.mean
    intercepts += weights[n_terms:] * scale
    terms: list[list[tuple[float, Node]]] = [[] for _ in range(n_outputs)]
    for layout, own in tables:
        if table := layout.filled([short[index] for index in own]):
            terms[uses[own[0]].output].append((1.0, guarded(layout.guard, table)))
    for (term, output), weight in list(zip(uses, short, strict=True))[len(decimals) :]:
        terms[output] += [(weight, term.node)] * bool(weight)
    if n_outputs > 1:  # Only differences matter, so one intercept can be zero.
        intercepts -= intercepts[np.argmax([len(each) for each in terms])]
    slacks = np.minimum(np.sqrt(2 * allowed / hessian.diagonal()[n_terms:]), 0.03) * scale
    return list(map(Sum, map(shortest_near, intercepts, slacks, strict=True), terms, strict=True))


def untied(sums: list[Sum], rows: Scorer) -> list[Sum]:
    """Round weights on whole-numbered columns can tie two classes exactly, and then the last bit
    of the arithmetic would decide. A nudge to the intercepts settles it for every number type."""
    evaluate = rows.sample
    scores = np.zeros((max(len(sums), 2), len(evaluate.columns[0])))
    for score, (intercept, terms) in zip(scores, sums, strict=False):
        score += sum((weight * evaluate(node) for weight, node in terms), np.float64(intercept))
    second, first = np.sort(scores, axis=0)[-2:]
    leads = (first - second) / _TIE_GRID
    is_on_grid = np.abs(leads - leads.round()) < 1e-7
    can_tie = leads.min() < 1e-7 or is_on_grid.mean() > _LEAST_SHARE_ON_GRID
    if not (can_tie and any(output.terms for output in sums)):
        return sums
    ranks = np.argsort([output.intercept != 0 for output in sums], kind="stable").argsort() + (
        len(sums) == 1
    )
    return [
        s._replace(intercept=round(s.intercept + 0.0013 * int(k), 12))
        for s, k in zip(sums, ranks, strict=True)
    ]
