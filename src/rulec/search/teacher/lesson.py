"""A large model for a small rule to learn from.

On a small table, most of a rule's error comes from choosing terms that happen to suit the sample.
An ensemble averages that luck out. It then labels as many new rows as the search can use.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.search.stats.objective import EXACT, Objective
from rulec.search.teacher.neighbours import Space, kernel_models, with_blended_rows
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

MOST_TAUGHT_ROWS = 1500
_EVIDENCE = 4  # How many real rows' worth of weight a lesson has, for each real row.
CHANCE_NATS = 2.5  # About what blending a few useless models gains.


class Lesson(NamedTuple):
    data: Dataset
    objective: Objective
    """With the teacher's answers as targets."""
    error: float
    """The teacher's own squared error on rows it has not seen."""
    misses: float


class Member(NamedTuple):
    """A model that joins the kernel models."""

    held_out: Floats
    """Its scores on the training rows, each from a fit that did not see the row."""
    scores: Callable[[Dataset], Floats]


def can_teach(data: Dataset) -> bool:
    """Copies of a row would vouch for each other, and the cost is cubic in the rows."""
    return 20 <= len(data) <= MOST_TAUGHT_ROWS and data.counts.max() == 1 and bool(data.usable)


class Teacher:
    def __init__(self, data: Dataset, objective: Objective) -> None:
        self.data, self.objective = data, objective
        self.space = Space(data)
        self.points = self.space(data)
        self.models = kernel_models(self.points, objective.targets, data.weights)

    def lesson(
        self,
        members: Sequence[Member],
        rng: Generator,
        n_rows: int = 2000,
        linked: Collection[int] = (),
    ) -> Lesson | None:
        """There is none where a member is nearly exact alone, and the kernels add nothing."""
        objective, data = self.objective, self.data
        answers = np.array(
            [*(_centred(m.held_out) for m in members), *(m.left_out for m in self.models)]
        )
        constant = objective.mean_squared_error(_blend(answers[:0], objective)(answers[:0]))
        alone = min((objective.mean_squared_error(m.held_out) for m in members), default=constant)
        objective.noise = max(alone, EXACT)
        blend = _blend(answers, objective)
        error = objective.mean_squared_error(blend(answers))
        if alone < 0.1 * constant and alone < 1.25 * error + 1e-3 * constant:
            return None
        gain = len(data) / 2 * np.log(constant / error)
        blend = blend.shrunk(max(1 - CHANCE_NATS / max(gain, 1e-9), 0), answers)
        rows = with_blended_rows(data, self.points, max(n_rows - len(data), len(data)), rng, linked)
        rows = replace(rows, weights=rows.weights * (_EVIDENCE * len(data) / len(rows)))
        points = self.space(rows)
        scores = [_centred(member.scores(rows)) for member in members]
        scores += shared_map(lambda model: model(points), self.models)
        targets = objective.predictions(blend(np.array(scores)))
        taught = Objective(targets, rows.weights, objective.is_regression)
        taught.least_noise = 0.1 * error
        misses = np.average(objective.misses(blend(answers)), weights=data.weights)
        return Lesson(rows, taught, error, float(misses))


def _centred(scores: Floats) -> Floats:
    return scores - scores.mean(axis=0) if len(scores) > 1 else scores


class _Blend(NamedTuple):
    shares: Floats
    intercepts: Floats

    def __call__(self, answers: Floats) -> Floats:
        return np.tensordot(self.shares, answers, 1) + self.intercepts[:, None]

    def shrunk(self, factor: float, answers: Floats) -> "_Blend":
        level = self.shares @ answers.mean(axis=2)
        return _Blend(factor * self.shares, self.intercepts + (1 - factor) * level)


def _blend(answers: Floats, objective: Objective) -> _Blend:
    """The best non-negative share of each model's answers, by projected Newton steps."""
    count, n_outputs, n_rows = answers.shape
    basis = np.concatenate([answers, np.eye(n_outputs)[:, :, None].repeat(n_rows, axis=2)])
    ridge = np.append(answers.var(axis=2).mean(axis=1) + 1e-9, np.full(n_outputs, 0.01))
    floor = np.append(np.zeros(count), np.full(n_outputs, -np.inf))

    def loss(weights: Floats) -> float:
        return (
            objective.evaluate(np.tensordot(weights, basis, 1))[0] + float(ridge @ weights**2) / 2
        )

    weights = np.zeros(len(basis))
    for _ in range(20):
        slopes, before = objective.evaluate(np.tensordot(weights, basis, 1))[1], loss(weights)
        gradient, hessian = slopes.along(basis)
        step = _bounded_step(hessian + np.diag(ridge), gradient + ridge * weights, floor - weights)
        trials = (weights + 0.5**halvings * step for halvings in range(8))
        weights = next((trial for trial in trials if loss(trial) < before), weights)
        if before - loss(weights) < 0.01:
            break
    return _Blend(weights[:count], weights[count:])


def _bounded_step(hessian: Floats, gradient: Floats, floor: Floats) -> Floats:
    """Newton's step, holding at its floor one coordinate after another that would pass it."""
    is_held = np.zeros(len(floor), bool)
    while True:
        step, free = np.where(is_held, floor, 0), ~is_held
        step[free] = np.linalg.solve(
            hessian[np.ix_(free, free)], -(gradient + hessian @ step)[free]
        )
        if (step >= floor).all():
            return step
        is_held[(step - floor).argmin()] = True
