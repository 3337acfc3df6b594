"""Fitting and rounding the constants of a whole rule, in double precision.

A constant is free when its `slot` is above zero, and those with one `slot` share a value.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats
from rulec.rule import evaluate
from rulec.rule.digits import roundings, threshold_between
from rulec.rule.node import Node, rewrite, walk
from rulec.rule.operators import ORDERINGS
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import CLASS, VALUE, Rule
from rulec.search.genome.seeding import numbers_in
from rulec.search.genome.sentence import plain_constants
from rulec.search.numbering import as_regression
from rulec.search.stats.loss import EXACT, Loss
from rulec.search.stats.newton import damped_step, levenberg_marquardt, minimise
from rulec.search.stats.objective import Objective
from rulec.search.stats.scan import best_threshold
from rulec.table.dataset import Dataset

_UNDEFINED_NATS = 1e200  # For a row on which the rule has no value.
_LEAST_DAMPING = 1e-12


def with_free_constants(rule: Rule) -> Rule:
    """Free every constant but zeros, exponents, knots, and those that turn a score into a class."""
    slots = count(1)

    def free(node: Node) -> Node:
        if node.op in ("pow", "eq", "ne"):
            return node._replace(args=(node.args[0], plain_constants(node.args[1])))
        if node.op in PIECEWISE:
            args = (plain_constants(arg) if n % 2 else arg for n, arg in enumerate(node.args))
            return node._replace(args=tuple(args))
        return node._replace(slot=next(slots)) if node.op == "const" and node.value else node

    has_decision = bool(rule.has_log_odds or numbers_in(rule))
    steps = [step.mapped(lambda root: rewrite(root, free)) for step in rule.steps]
    return replace(rule, steps=(*steps[:-1], rule.steps[-1] if has_decision else steps[-1]))


class _Point(NamedTuple):
    weights: Floats
    loss: float


class Constants:
    def __init__(self, rule: Rule, data: Dataset, loss: Loss) -> None:
        self.rule, self.data = rule, data
        self.values = {n.slot: n.value for n in rule.nodes() if n.op == "const" and n.slot}
        self.fixed: set[int] = set()
        self.most_steps = 25
        numbers = numbers_in(rule)
        self.objective: Objective | None = None
        """None where the rule has no smooth output, and wrong classes are counted."""
        if rule.has_log_odds:
            self.objective = Objective.of(loss, data)
        elif numbers or not data.n_classes:
            data, loss = as_regression(data, numbers, loss)
            self.objective = Objective.of(loss, data)

    def _with(self, values: dict[int, float]) -> Rule:
        def change(node: Node) -> Node:
            is_free = node.op == "const" and node.slot
            return node._replace(value=values[node.slot] + 0.0) if is_free else node

        return self.rule.mapped(lambda root: rewrite(root, change))

    def result(self) -> Rule:
        return self._with(self.values).mapped(plain_constants)

    def _scores(self, changes: dict[int, float]) -> Floats:
        rule = self._with(self.values | changes)
        if rule.has_log_odds:
            outputs = evaluate.answers_and_outputs(rule, self.data.columns)[1]
        else:
            variables = evaluate.run(rule, self.data.columns).variables
            outputs = variables[VALUE if self.objective else CLASS][None]
        with np.errstate(all="ignore"):
            return self.objective.loss.scores_of(outputs) if self.objective else outputs

    def _row_losses(self, changes: dict[int, float]) -> Floats:
        scores, data = self._scores(changes), self.data
        if not self.objective:
            return np.where(scores[0] == data.target, 0, data.weights / data.weights.sum())
        with np.errstate(all="ignore"):
            return np.fmin(self.objective.row_losses(scores), _UNDEFINED_NATS)

    def loss(self, changes: dict[int, float] | None = None) -> float:
        return float(self._row_losses(changes or {}).sum())

    def _thresholds(self) -> Iterator[tuple[int, Floats, str]]:
        """Each free constant that something is compared with, that thing's values, and how."""
        rule = self._with(self.values)
        evaluator = evaluate.Evaluator(rule.signature, self.data.columns, rule.functions)
        for step in rule.steps:
            for node in (node for root in step.expressions for node in walk(root)):
                for side in (0, 1) if node.op in ORDERINGS else ():
                    if node.args[side].op == "const" and node.args[side].slot:
                        op = node.op if side else ORDERINGS[(ORDERINGS.index(node.op) + 2) % 4]
                        yield node.args[side].slot, evaluator(node.args[1 - side]), op
            evaluator.run(step)

    def fit(self, most_rounds: int = 8) -> None:
        for _ in range(most_rounds):
            if self.objective and self.loss() < _UNDEFINED_NATS:
                self.objective = self.objective.with_noise_of(self._scores({}))
            before = self.loss()
            if self.objective and before < _UNDEFINED_NATS:
                self._descend(self.objective)
            for slot, values, _ in self._thresholds():
                below, above = (self._row_losses({slot: end}) for end in (math.inf, -math.inf))
                cut, _ = best_threshold(values, below.clip(max=before), above.clip(max=before))
                self.values[slot] = min(self.values[slot], cut, key=lambda v: self.loss({slot: v}))
            if self.loss() >= before * (1 - 1e-4):
                return

    def _smooth_slots(self) -> list[int]:
        return sorted(self.values.keys() - self.fixed - {slot for slot, _, _ in self._thresholds()})

    def _derivatives(self, objective: Objective, values: dict[int, float]) -> tuple[Floats, Floats]:
        """The gradient and the Gauss-Newton matrix, by differences."""
        scores, steps = self._scores(values), [1e-7 * (abs(v) or 1) for v in values.values()]
        with np.errstate(all="ignore"):
            jacobian = [
                (self._scores(values | {slot: values[slot] + step}) - scores) / step
                for slot, step in zip(values, steps, strict=True)
            ]
            return objective.evaluate(scores)[1].along(np.nan_to_num(jacobian, posinf=0, neginf=0))

    def _descend(self, objective: Objective) -> None:
        if not (slots := self._smooth_slots()):
            return

        def changes(weights: Floats) -> dict[int, float]:
            return dict(zip(slots, weights.tolist(), strict=True))

        def at(weights: Floats) -> _Point:
            return _Point(
                weights, self.loss(changes(weights)) if np.isfinite(weights).all() else math.inf
            )

        def derivatives(point: _Point) -> tuple[Floats, Floats]:
            return self._derivatives(objective, changes(point.weights))

        start = at(np.array([self.values[slot] for slot in slots]))
        best = minimise(
            start, at, derivatives, levenberg_marquardt, lambda loss: 1e-5 * loss, self.most_steps
        )
        self.values |= changes(best.weights)

    def deviations(self) -> dict[int, float]:
        """How far each free constant can move for half a nat, if the others follow it."""
        if not (self.objective and (slots := self._smooth_slots())):
            return {}
        hessian = self._derivatives(self.objective, {s: self.values[s] for s in slots})[1]
        with np.errstate(all="ignore"):
            variances = -damped_step(hessian, np.eye(len(slots)), _LEAST_DAMPING).diagonal()
        # Where the damping alone holds a constant, the others can stand in for it wholly.
        is_loose = (variances * hessian.diagonal() * _LEAST_DAMPING > 1e-3) | (variances == 0)
        return dict(
            zip(
                slots,
                np.where(is_loose, math.inf, np.sqrt(np.abs(variances))).tolist(),
                strict=True,
            )
        )

    def fixes(self, values: dict[int, float], slack: float) -> bool:
        """Hold constants at these values and refit the rest, unless it costs over `slack` nats."""
        assert self.objective
        before, loss = self.values.copy(), self.loss()
        self.values |= values
        self.fixed |= values.keys()
        if self.loss() < _UNDEFINED_NATS:
            self._descend(self.objective)
        if not self.loss() <= loss + slack:
            self.values = before
            self.fixed -= values.keys()
        return values.keys() <= self.fixed

    def shorten(self) -> None:
        """Give each constant the fewest digits that keep the loss."""
        loss = self.loss()
        exact = EXACT * len(self.data) / self.objective.loss.noise if self.objective else 0
        slack = (2e-3 * loss + exact) / max(len(self.values), 1)
        cuts = {
            slot: threshold_between(v, self.values[slot], op) for slot, v, op in self._thresholds()
        }
        for slot, value in self.values.items():
            if slot in self.fixed:
                continue
            for short in [cuts[slot]] if slot in cuts else roundings(value):
                if short == value or (trial := self.loss({slot: short})) <= loss + slack:
                    self.values[slot], loss = short, loss if short == value else trial
                    break


def refitted(rule: Rule, data: Dataset, loss: Loss) -> Rule:
    constants = Constants(with_free_constants(rule), data, loss)
    constants.fit()
    constants.shorten()
    return constants.result()
