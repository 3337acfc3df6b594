"""A stage of the search as a rule, with its weights refitted and rounded."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.rule.evaluate import Evaluator
from rulec.rule.interval import Interval
from rulec.rule.node import Node, const, named
from rulec.rule.rule import VALUE, Rule, Step
from rulec.rule.signature import Signature
from rulec.rule.simplify import without_unused
from rulec.search.additive import linear
from rulec.search.additive.assemble import Sum, steps_of, terse_steps
from rulec.search.additive.linear import Fit
from rulec.search.additive.stage import Scorer, Stage
from rulec.search.run import Run
from rulec.search.stats.digits import shortest_near
from rulec.search.stats.loss import LAW, LogLoss, RegressionLoss
from rulec.search.stats.safety import clamping_step

_TIE_GRID = 0.01  # Scores on so coarse a grid will tie on new rows, even if none has yet.
_LEAST_SHARE_ON_GRID = 0.1  # A teacher's rows lie between the real ones, and so off it.


def finished_rule(stage: Stage, rows: Scorer, run: Run, rng: Generator) -> Rule | None:
    """The fullest form of the stage that fits the limit."""
    objective = rows.objective.with_noise(stage.noise).discounted(stage.design_effect)
    design = rows.design(stage)
    sample = linear.draw_sample(linear.evaluate(design, objective, stage.weights), objective, rng)
    fit = linear.solve(design, objective, stage.weights, sample)
    hessian = design.hessian(fit.slopes, linear.curvature_sample(objective, sample))
    loss, signature, most = run.loss, rows.data.signature, run.max_nodes
    if isinstance(loss, LogLoss):
        centres = -loss.scores_of(np.zeros((len(loss.classes), 1)))[:, 0]
        sums = _in_class_order(_untied(_rounded(stage, fit, hessian, centres), rows), loss.classes)
        forms = [None if run.detector else terse_steps(sums, signature)]
        forms.insert(0 if stage.uses else 1, steps_of(sums, signature))
        most -= run.reserved_nodes * (len(sums) > 1)
    else:
        assert isinstance(loss, RegressionLoss) and rows.limits
        sums = _rounded(stage, fit, hessian, loss.centre, loss.unit)
        forms = list(_regression_forms(sums, stage, loss, rows.limits, signature))
    rules = (without_unused(Rule(signature, form, rows.functions)) for form in forms if form)
    return next((rule for rule in rules if rule.size <= most), None)


def _regression_forms(
    sums: list[Sum], stage: Stage, loss: RegressionLoss, limits: Interval, signature: Signature
) -> Iterator[tuple[Step, ...]]:
    """With the loss's inverse link; and with a clamp, unless it is a law, then without."""
    if not stage.uses:
        level = float(loss.inverse_link(np.array(sums[0].intercept)))
        is_linked = level != sums[0].intercept
        yield (Step(VALUE, const(shortest_near(level, 1e-3 * abs(level) * is_linked))),)
        return
    value = loss.written_inverse(named(VALUE))
    if stage.noise > LAW:
        yield steps_of(sums, signature, [clamping_step(limits, value)])
    yield steps_of(sums, signature, [Step(VALUE, value)] * bool(value.args))


def _rounded(
    stage: Stage, fit: Fit, hessian: Floats, centre: float | Floats, scale: float = 1
) -> list[Sum]:
    """Each weight in turn gets its fewest digits, and those still free make up for it."""
    n_terms, n_outputs = len(stage.uses), len(fit.scores)
    allowed = (0.2 + 5e-4 * fit.loss) / len(fit.weights)  # Nats that each rounding may cost.
    order = np.roll(np.arange(len(fit.weights)), -n_outputs)  # The intercepts come last.
    weights, hessian = fit.weights[order], hessian[np.ix_(order, order)]
    # Row i: how the later weights best follow a change in weight i, scaled by its uncertainty.
    follow = np.linalg.inv(np.linalg.cholesky(hessian[::-1, ::-1])[::-1, ::-1])
    terms: list[list[tuple[float, Node]]] = [[] for _ in range(n_outputs)]
    intercepts = np.full(n_outputs, centre, np.float64)
    for index, (term, output) in enumerate(stage.uses):
        unit, spread = scale / term.deviation, follow[index, index]
        slack = min(spread * math.sqrt(2 * allowed), 0.2 * abs(weights[index]))
        weight = shortest_near(weights[index] * unit, slack * unit)
        weights += (weight / unit - weights[index]) / spread * follow[index]
        terms[output].append((weight, term.node))
        intercepts[output] -= weight * term.mean
    intercepts += weights[n_terms:] * scale
    if n_outputs > 1:  # Only differences matter, so one intercept can be zero.
        intercepts -= intercepts[np.argmax([len(each) for each in terms])]
    slacks = np.minimum(np.sqrt(2 * allowed / hessian.diagonal()[n_terms:]), 0.03) * scale
    return list(map(Sum, map(shortest_near, intercepts, slacks), terms))


def _untied(sums: list[Sum], rows: Scorer) -> list[Sum]:
    """Round weights on whole-numbered columns can tie two classes exactly, and then the last bit
    of the arithmetic would decide. A nudge to the intercepts settles it for every number type."""
    scores = np.zeros((max(len(sums), 2), min(len(rows.data), 2000)))
    evaluate = Evaluator(rows.data.signature, [c[:2000] for c in rows.data.columns], rows.functions)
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


def _in_class_order(sums: list[Sum], classes: tuple[int, ...]) -> list[Sum]:
    if len(sums) > 1:
        return [sums[output] for output in np.argsort(classes)]
    if classes[0]:
        return [Sum(-sums[0].intercept, [(-weight, node) for weight, node in sums[0].terms])]
    return sums
