"""Fitting and rounding the constants of a whole rule, in double precision.

A constant is free when its `slot` is above zero, and those with one `slot` share a value.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from rulec.arrays import Floats
from rulec.rule import evaluate
from rulec.rule.node import Node, rewrite, walk
from rulec.rule.rule import CLASS, VALUE, Rule
from rulec.search.genome.seeding import numbers_in
from rulec.search.genome.sentence import plain_constants
from rulec.search.stats.digits import roundings, threshold_between
from rulec.search.stats.objective import EXACT, Objective
from rulec.table.dataset import Dataset

_ORDERINGS = ("lt", "le", "gt", "ge")


def with_free_constants(rule: Rule) -> Rule:
    """Free every constant but zeros, exponents, and those that turn a score into a class."""
    marks = count(1)

    def free(node: Node) -> Node:
        if node.op in ("pow", "eq", "ne"):
            return node._replace(args=(node.args[0], plain_constants(node.args[1])))
        return node._replace(slot=next(marks)) if node.op == "const" and node.value else node

    has_decision = bool(rule.score_names or numbers_in(rule))
    steps = [step.mapped(lambda root: rewrite(root, free)) for step in rule.steps]
    return replace(rule, steps=(*steps[:-1], rule.steps[-1] if has_decision else steps[-1]))


class Constants:
    def __init__(self, rule: Rule, data: Dataset) -> None:
        self.rule, self.data = rule, data
        self.values = {n.slot: n.value for n in rule.nodes() if n.op == "const" and n.slot}
        self.names, self.objective = self._goal()

    def _goal(self) -> tuple[list[str], Objective | None]:
        """The outputs that have a smooth loss, if any do."""
        rule, data = self.rule, self.data
        if rule.score_names and len(rule.score_names) in (1, data.n_classes):
            objective = Objective.of_classes(data.target, data.n_classes, data.weights)
            if len(rule.score_names) == 2:
                objective.targets = objective.shares
            return rule.score_names, objective
        numbers = numbers_in(rule) if data.n_classes else None
        if numbers == []:
            return [CLASS], None
        target = np.take(numbers, data.target) if numbers else data.target
        objective = Objective(target[None], data.weights, True)
        objective.noise = float(target.var()) or 1.0
        return [VALUE], objective

    def _with(self, values: dict[int, float]) -> Rule:
        def change(node: Node) -> Node:
            is_free = node.op == "const" and node.slot
            return node._replace(value=values[node.slot] + 0.0) if is_free else node

        return self.rule.mapped(lambda root: rewrite(root, change))

    def result(self) -> Rule:
        return self._with(self.values).mapped(plain_constants)

    def _outputs(self, values: dict[int, float]) -> Floats:
        variables = evaluate.run(self._with(values), self.data.columns).variables
        return np.array([variables[name] for name in self.names])

    def loss(self, changes: dict[int, float] | None = None) -> float:
        outputs = self._outputs(self.values | (changes or {}))
        with np.errstate(all="ignore"):
            loss = (
                self.objective.evaluate(outputs)[0]
                if self.objective
                else self.data.error(outputs[0])
            )
        return loss if math.isfinite(loss) else math.inf

    def _thresholds(self) -> Iterator[tuple[int, Floats, str]]:
        """Each free constant that something is compared with, that thing's values, and how."""
        rule = self._with(self.values)
        evaluator = evaluate.Evaluator(rule.signature, self.data.columns, rule.functions)
        for step in rule.steps:
            for node in (node for root in step.expressions for node in walk(root)):
                for side in (0, 1) if node.op in _ORDERINGS else ():
                    if node.args[side].op == "const" and node.args[side].slot:
                        op = node.op if side else _ORDERINGS[(_ORDERINGS.index(node.op) + 2) % 4]
                        yield node.args[side].slot, evaluator(node.args[1 - side]), op
            evaluator.run(step)

    def fit(self) -> None:
        for _ in range(8):
            before = self.loss()
            if self.objective:
                self._descend(self.objective)
            for mark, values, _ in self._thresholds():
                self._scan(mark, np.unique(values[np.isfinite(values)]))
            if self.loss() >= before * (1 - 1e-4):
                return

    def _scan(self, mark: int, levels: Floats) -> None:
        """Try the gaps between a threshold's levels, from coarse to fine."""
        gaps, stride = levels[:-1] / 2 + levels[1:] / 2, max(len(levels) // 16, 1)
        tried = gaps[::stride]
        while True:
            self.values[mark] = min(
                [self.values[mark], *tried.tolist()], key=lambda v: self.loss({mark: v})
            )
            if stride == 1:
                return
            centre, wide, stride = (
                int(gaps.searchsorted(self.values[mark])),
                stride,
                max(stride // 6, 1),
            )
            tried = gaps[max(centre - wide, 0) : centre + wide : stride]

    def _descend(self, objective: Objective) -> None:
        """Levenberg-Marquardt, on differences."""
        marks = sorted(self.values.keys() - {mark for mark, _, _ in self._thresholds()})
        damping, loss = 1e-6, self.loss()
        for _ in range(30 * (bool(marks) and loss < math.inf)):
            outputs = self._outputs(self.values)
            jacobian = np.array([self._slope(mark, outputs) for mark in marks])
            gradient, hessian = objective.evaluate(outputs)[1].along(jacobian)
            scale, start = (
                np.sqrt(np.abs(hessian.diagonal())) + 1e-150,
                [self.values[m] for m in marks],
            )
            hessian, gradient = hessian / scale / scale[:, None], gradient / scale
            while damping < 1e6:
                step = np.linalg.solve(hessian + damping * np.eye(len(marks)), gradient) / scale
                changes = dict(zip(marks, (start - step).tolist(), strict=True))
                if np.isfinite(step).all() and (trial := self.loss(changes)) < loss:
                    break
                damping *= 10
            else:
                return
            self.values |= changes
            gain, loss, damping = loss - trial, trial, max(damping / 10, 1e-12)
            if gain < (1e-6 * loss if objective.is_regression else 0.05):
                return

    def _slope(self, mark: int, outputs: Floats) -> Floats:
        step = 1e-7 * (abs(self.values[mark]) or 1)
        with np.errstate(all="ignore"):
            change = self._outputs(self.values | {mark: self.values[mark] + step}) - outputs
            return np.nan_to_num(change / step, posinf=0, neginf=0)

    def shorten(self) -> None:
        """Give each constant the fewest digits that keep the loss."""
        loss = self.loss()
        slack = (2e-3 * loss + EXACT * len(self.data) * bool(self.objective)) / max(
            len(self.values), 1
        )
        cuts = {
            mark: threshold_between(v, self.values[mark], op) for mark, v, op in self._thresholds()
        }
        for mark, value in self.values.items():
            for short in [cuts[mark]] if mark in cuts else roundings(value):
                if short == value or (trial := self.loss({mark: short})) <= loss + slack:
                    self.values[mark], loss = short, loss if short == value else trial
                    break


def refitted(rule: Rule, data: Dataset) -> Rule:
    constants = Constants(with_free_constants(rule), data)
    constants.fit()
    constants.shorten()
    return constants.result()
