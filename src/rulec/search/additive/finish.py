"""A stage of the search as a rule, with its weights refitted and rounded."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.rule.digits import shortest_near
from rulec.rule.interval import ANY_INPUT, bounds
from rulec.rule.monotone import is_proved
from rulec.rule.node import Node, columns_in, const, feature, named
from rulec.rule.rule import VALUE, Rule, Step
from rulec.rule.simplify import without_unused
from rulec.search.additive import linear
from rulec.search.additive.assemble import Sum, by_importance, steps_of, terse_steps
from rulec.search.additive.constraints import constraints_on
from rulec.search.additive.linear import Design
from rulec.search.additive.rewording import Table, reworded
from rulec.search.additive.rounding import rounded, untied
from rulec.search.additive.stage import SAMPLE_ROWS, Scorer, Stage
from rulec.search.additive.standard import LAW_NODES, Standard
from rulec.search.additive.whole import WholeTable
from rulec.search.run import Run
from rulec.search.stats.loss import EXACT, LAW, LogLoss
from rulec.search.stats.regression import RegressionLoss
from rulec.search.stats.safety import clamping_step

_MOST_LAW_TERMS = 2  # In one column alone. More only follow a curve that they do not know.


class Finisher(NamedTuple):
    run: Run
    rows: Scorer
    """Where the weights are fitted for the last time."""
    standard: Standard
    wholes: Collection[Node]
    rng: Generator
    whole: WholeTable | None = None
    """Where the `rows` are a sample, and the weights are to see the rest too."""

    def rule(self, stage: Stage) -> Rule | None:
        """The fullest form of the stage that fits the limit and provably keeps its directions."""
        run, rows = self.run, self.rows
        most = run.max_nodes
        if rows.data.n_classes > 2:
            most -= run.reserved_nodes
        for is_law in dict.fromkeys([_is_law(stage) and not run.directions, False]):
            for steps in self._forms(stage, is_law):
                rule = without_unused(Rule(rows.data.signature, steps, rows.functions))
                if rule.size <= most and all(is_proved(rule, *d) for d in run.directions.items()):
                    return rule
        return None

    def _forms(self, stage: Stage, is_law: bool) -> Iterator[tuple[Step, ...]]:
        sums, loss = self._sums(stage, is_law), self.run.loss
        signature, names_parts = self.rows.data.signature, not self.standard.is_plain
        is_constant = not any(output.terms for output in sums)
        if isinstance(loss, LogLoss):
            sums = _in_class_order(untied(sums, self.rows), loss.classes)
            forms = [None if self.run.detector else terse_steps(sums, signature)]
            forms.insert(int(is_constant), steps_of(sums, signature, names_parts))
            yield from filter(None, forms)
            return
        assert isinstance(loss, RegressionLoss) and self.rows.limits
        if is_constant:
            level = float(loss.inverse_link(np.array(sums[0].intercept)))
            is_linked = level != sums[0].intercept
            yield (Step(VALUE, const(shortest_near(level, 1e-3 * abs(level) * is_linked))),)
            return
        steps, value = steps_of(sums, signature, names_parts), loss.written_inverse(named(VALUE))
        low, high = self.rows.limits
        with np.errstate(over="ignore"):
            least, most = loss.inverse_link(self._reach(sums[0]))
        if not is_law and not low <= least <= most <= high:
            yield *steps, clamping_step(self.rows.limits, value)
        yield *steps, *[Step(VALUE, value)] * bool(value.args)

    def _reach(self, output: Sum) -> Floats:
        """Its least and its greatest value on any input."""
        ends = np.full(2, output.intercept)
        for weight, node in output.terms:
            ranges = dict.fromkeys(map(feature, columns_in([node])), ANY_INPUT)
            ends += np.sort(np.multiply(weight, bounds(node, ranges, self.rows.functions)))
        return ends

    def _sums(self, stage: Stage, is_law: bool) -> list[Sum]:
        rows, loss = self.rows, self.run.loss
        objective = rows.objective.with_noise(stage.noise).discounted(stage.design_effect)
        design, weights, uses = rows.design(stage), stage.weights, stage.uses
        tables: list[Table] = []
        if self.standard.is_reworded:
            uses, tables = reworded(uses, rows, self.wholes, is_law)
        if uses != stage.uses:
            scores = design.scores(weights, slice(SAMPLE_ROWS))
            design = rows.design(stage._replace(uses=uses))
            weights = _matching_weights(design, scores)
        design.constraints = constraints_on(uses, design.n_outputs)
        sample = linear.draw_sample(
            linear.evaluate(design, objective, weights), objective, self.rng
        )
        fit = linear.solve(design, objective, weights, sample)
        hessian = design.hessian(fit.slopes, linear.curvature_sample(objective, sample))
        if self.whole:
            fit = self.whole.refitted(stage._replace(uses=uses), design, objective, fit, hessian)
        if isinstance(loss, LogLoss):
            sums = rounded(
                uses, tables, fit, hessian, -loss.scores_of(np.zeros((len(loss.classes), 1)))[:, 0]
            )
        else:
            assert isinstance(loss, RegressionLoss)
            sums = rounded(uses, tables, fit, hessian, loss.centre, loss.unit)
        return [by_importance(output, rows.sample) for output in sums]


def _is_law(stage: Stage) -> bool:
    """Whether it is trusted beyond its rows: exact, or nearly so without merely tracing them."""
    read = (columns_in([use.term.node]) for use in stage.uses)
    counts = Counter(columns[0] for columns in read if len(columns) == 1)
    is_short = stage.nodes <= LAW_NODES and max(counts.values(), default=0) <= _MOST_LAW_TERMS
    return stage.noise <= (LAW if is_short else EXACT)


def _matching_weights(design: Design, scores: Floats) -> Floats:
    """Those that come nearest to the scores of the first rows."""
    weights = np.zeros(len(design.columns))
    for (own, columns), target in zip(design.by_output(slice(SAMPLE_ROWS)), scores, strict=True):
        some = columns.astype(np.float64)
        weights[own] = np.linalg.solve(some @ some.T + 1e-6 * np.eye(len(own)), some @ target)
    return weights


def _in_class_order(sums: list[Sum], classes: tuple[int, ...]) -> list[Sum]:
    if len(sums) > 1:
        return [sums[output] for output in np.argsort(classes)]
    if classes[0]:
        return [Sum(-sums[0].intercept, [(-weight, node) for weight, node in sums[0].terms])]
    return sums
