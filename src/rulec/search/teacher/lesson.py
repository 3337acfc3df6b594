"""A teacher's answers, for a small rule to learn from.

On a small table, most of a rule's error comes from choosing terms that happen to suit the sample.
An ensemble averages that luck out. It then labels as many new rows as the search can use.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.metrics import Predictions
from rulec.rule.rule import Rule
from rulec.search.plan import Plan
from rulec.search.run import Run
from rulec.search.stats.loss import LogLoss, Loss
from rulec.search.stats.objective import Objective
from rulec.search.stats.predictions import from_outputs, from_rule, with_shares
from rulec.search.stats.selection import CHANCE_NATS, Curve
from rulec.search.stats.splits import Split, clusters_of
from rulec.search.stats.trial import Trial
from rulec.search.teacher.blend import best_blend
from rulec.search.teacher.members import Member, kernel_models
from rulec.search.teacher.neighbours import Space, with_blended_rows
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

_EVIDENCE = 4  # How many real rows' worth of weight a lesson has, for each real row.
_LEAST_STUDENT_NOISE = 0.1  # Of the teacher's error. Following it more closely is no use.
_SMALL_ERROR, _MARGIN = 0.1, 1.25


class Lesson(NamedTuple):
    data: Dataset
    """The real rows, then the new ones."""
    objective: Objective
    """With the teacher's answers as targets."""
    error: float
    """The teacher's own, on rows it has not seen."""
    held_out: Floats
    """Its scores on the real rows, each from a fit that did not see the row."""
    leak: Floats
    """What seeing each real row adds to those."""

    @property
    def class_shares(self) -> Floats:
        """The teacher's probabilities: classes by rows."""
        assert isinstance(self.objective.loss, LogLoss)
        return self.objective.loss.shares_of(self.objective.targets)

    def without_leak(self, scores: Floats) -> Floats:
        """A student's scores on the real rows, as if they were held out. Whatever they share with
        the teacher's leak is removed, so a student gets no credit for a row's own target."""
        loss = self.objective.loss
        gaps = _centred(scores - self.held_out)
        middle = scores / 2 + self.held_out / 2
        weights = loss.evaluate(middle, loss.expected(middle), np.ones(gaps.shape[1]))[1].curvature
        share = np.sum(weights * gaps * self.leak) / (np.sum(weights * self.leak**2) or 1)
        return scores - float(np.clip(share, 0, 2)) * self.leak

    def trial_of(self, rules: Sequence[Rule], sizes: Array, run: Run, splits: list[Split]) -> Trial:
        """Of classifiers that learned this lesson. Each is taken to follow it best for its size."""
        real, loss = run.plan.data, run.loss

        def predictions(rule: Rule) -> Predictions:
            scores = loss.scores_of(from_rule(with_shares(rule, real), real).outputs)
            scores = self.without_leak(scores) if rule.used_columns else scores
            return from_outputs(loss.outputs_of(scores), real)

        trial = Trial(real, clusters_of(splits), loss)
        for rule, size in zip(rules, sizes.tolist(), strict=True):
            trial.add(size, 1 / size, partial(predictions, rule))
        return trial


def can_teach(plan: Plan, splits: Sequence[Split]) -> bool:
    """Its members are blended by their answers on every row, held out once."""
    return plan.has_teacher and bool(np.all(sum(split.is_held * 1 for split in splits) == 1))


def is_worth_learning_from(teacher: float, own: float, constant: float) -> bool:
    """The one test of whether to use a teacher, from the held-out errors of it, of the method on
    its own, and of a constant. A method that is nearly exact has found a structure that a smooth
    teacher would only blur, so it must be beaten by a margin."""
    if own < _SMALL_ERROR * constant:
        return own >= _MARGIN * teacher + 1e-3 * constant
    return teacher < _MARGIN * own


class Teacher:
    """Kernel models, blended with any other members by their held-out scores."""

    def __init__(
        self, plan: Plan, loss: Loss, splits: Sequence[Split], members: Sequence[Member] = ()
    ) -> None:
        self.plan, self.members, data = plan, members, plan.data
        objective, self.space = Objective.of(loss, data), Space(data)
        self.points = self.space(data)
        folds = () if plan.splitter.are_rows_independent else splits
        self.models = kernel_models(self.points, objective.targets, data.weights, folds)
        answers = np.array(
            [*(_centred(m.held_out) for m in members), *(m.held_out for m in self.models)]
        )
        self.constant = objective.mean_error(best_blend(answers[:0], objective)(answers[:0]))
        if members:
            objective = objective.with_noise_of(members[0].held_out)
        blend = best_blend(answers, objective)
        self.error = objective.mean_error(blend(answers))
        gain = len(data) / 2 * np.log(self.constant / self.error)
        self.blend = blend.shrunk(max(1 - CHANCE_NATS / max(gain, 1e-9), 0), answers)
        self.held_out, self.loss = self.blend(answers), loss

    @property
    def misses(self) -> float:
        """The share of held-out rows that it gets wrong."""
        data = self.plan.data
        return data.error(from_outputs(self.loss.outputs_of(self.held_out), data).answers)

    def lesson(self, rng: Generator, linked: Collection[int] = ()) -> Lesson:
        data = self.plan.data
        rows = with_blended_rows(data, self.points, self.plan.lesson_rows - len(data), rng, linked)
        rows = replace(rows, weights=rows.weights * (_EVIDENCE * len(data) / len(rows)))
        points = self.space(rows)
        answers = [_centred(member.scores(rows)) for member in self.members]
        scores = self.blend(np.array([*answers, *shared_map(lambda m: m(points), self.models)]))
        loss = replace(self.loss.for_student(), least_noise=_LEAST_STUDENT_NOISE * self.error)
        taught = Objective(loss, loss.expected(scores), rows.weights)
        leak = _centred(scores[:, : len(data)] - self.held_out)
        return Lesson(rows, taught, self.error, self.held_out, leak)


def _centred(scores: Floats) -> Floats:
    return scores - scores.mean(axis=0) if len(scores) > 1 else scores


def lesson_in_classes(run: Run, splits: list[Split], folds: Curve, rng: Generator) -> Lesson | None:
    """For a method that counts wrong classes, if a teacher gets fewer wrong than its folds."""
    if not can_teach(run.plan, splits) or run.monitor.should_stop():
        return None
    teacher, own = Teacher(run.plan, run.loss, splits), folds.least_error
    is_worthy = is_worth_learning_from(teacher.misses, own, run.plan.data.baseline)
    return teacher.lesson(rng) if is_worthy else None
