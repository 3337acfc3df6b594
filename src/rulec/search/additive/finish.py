"""A stage of the search as a rule, with its weights refitted and rounded."""

import math

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node
from rulec.rule.rule import Rule
from rulec.rule.simplify import without_unused
from rulec.search.additive import linear
from rulec.search.additive.assemble import Sum, steps_of, terse_steps
from rulec.search.additive.linear import Fit
from rulec.search.additive.problem import Problem, Rows
from rulec.search.additive.stepwise import Stage
from rulec.search.stats.digits import shortest_near
from rulec.search.stats.objective import LAW


def finished_rule(stage: Stage, rows: Rows, max_nodes: int, rng: Generator) -> Rule | None:
    """The fullest form of the stage that fits the limit."""
    problem, objective, design = rows.problem, rows.objective, rows.design(stage)
    objective.noise = stage.noise
    sample = linear.draw_sample(linear.evaluate(design, objective, stage.weights), objective, rng)
    fit = linear.solve(design, objective, stage.weights, sample)
    hessian = design.hessian(fit.slopes, None if objective.is_regression else sample)
    sums, signature = _rounded(stage, fit, hessian, problem), problem.data.signature
    if signature.classes:
        sums = _in_class_order(_untied(sums, rows), problem)
        forms = [terse_steps(sums, signature)]
        forms.insert(0 if stage.uses else 1, steps_of(sums, signature))
    else:
        limits = problem.limits if stage.uses and stage.noise > LAW else None
        forms = [steps_of(sums, signature, limits), steps_of(sums, signature)]
    rules = (without_unused(Rule(signature, form, problem.functions)) for form in forms if form)
    return next((rule for rule in rules if rule.size <= max_nodes), None)


def _rounded(stage: Stage, fit: Fit, hessian: Floats, problem: Problem) -> list[Sum]:
    """Each weight in turn gets its fewest digits, and those still free make up for it."""
    n_terms, n_outputs = len(stage.uses), len(fit.scores)
    allowed = (0.2 + 5e-4 * fit.loss) / len(fit.weights)  # Nats that each rounding may cost.
    order = np.roll(np.arange(len(fit.weights)), -n_outputs)  # The intercepts come last.
    weights, hessian = fit.weights[order], hessian[np.ix_(order, order)]
    # Row i: how the later weights best follow a change in weight i, scaled by its uncertainty.
    follow = np.linalg.inv(np.linalg.cholesky(hessian[::-1, ::-1])[::-1, ::-1])
    terms: list[list[tuple[float, Node]]] = [[] for _ in range(n_outputs)]
    intercepts = np.full(n_outputs, problem.centre)
    for index, (term, output) in enumerate(stage.uses):
        unit, spread = problem.unit / term.deviation, follow[index, index]
        slack = min(spread * math.sqrt(2 * allowed), 0.2 * abs(weights[index]))
        weight = shortest_near(weights[index] * unit, slack * unit)
        weights += (weight / unit - weights[index]) / spread * follow[index]
        terms[output].append((weight, term.node))
        intercepts[output] -= weight * term.mean
    intercepts += weights[n_terms:] * problem.unit
    if n_outputs > 1:  # Only differences matter, so one intercept can be zero.
        intercepts -= intercepts[np.argmax([len(each) for each in terms])]
    slacks = np.minimum(np.sqrt(2 * allowed / hessian.diagonal()[n_terms:]), 0.03) * problem.unit
    return list(map(Sum, map(shortest_near, intercepts, slacks), terms))


def _untied(sums: list[Sum], rows: Rows) -> list[Sum]:
    """Round weights on whole-numbered columns can tie two classes exactly, and then the last bit
    of the arithmetic would decide. A nudge to the intercepts settles it for every number type."""
    scores = np.zeros((max(len(sums), 2), min(len(rows.data), 2000)))
    evaluate = Evaluator(
        rows.data.signature, [c[:2000] for c in rows.data.columns], rows.problem.functions
    )
    for score, (intercept, terms) in zip(scores, sums, strict=False):
        score += sum((weight * evaluate(node) for weight, node in terms), np.float64(intercept))
    second, first = np.sort(scores, axis=0)[-2:]
    if not any(output.terms for output in sums) or (first - second).min() > 1e-9:
        return sums
    ranks = np.argsort([output.intercept != 0 for output in sums], kind="stable").argsort() + (
        len(sums) == 1
    )
    return [
        s._replace(intercept=round(s.intercept + 0.0013 * int(k), 12))
        for s, k in zip(sums, ranks, strict=True)
    ]


def _in_class_order(sums: list[Sum], problem: Problem) -> list[Sum]:
    if len(sums) > 1:
        return [sums[output] for output in problem.classes.argsort()]
    if problem.classes[0]:
        return [Sum(-sums[0].intercept, [(-weight, node) for weight, node in sums[0].terms])]
    return sums
