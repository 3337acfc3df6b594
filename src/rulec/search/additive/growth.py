"""Sums grown side by side and scored on held-out rows, until more nodes stop paying."""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from rulec.arrays import Array, Floats
from rulec.metrics import Predictions
from rulec.search.additive.laws import is_near_law
from rulec.search.additive.stage import Scorer, Stage
from rulec.search.additive.stepwise import Stepwise
from rulec.search.plan import CHANCE_NATS_PER_NODE
from rulec.search.run import Monitor
from rulec.search.stats.front import SizePenalty, best_within
from rulec.search.stats.predictions import from_outputs
from rulec.search.stats.selection import Curve
from rulec.search.stats.trial import Trial

_STEPS_PER_ROUND = 5
_PATIENCE = 1.1  # Times the best size so far. Growing further seldom finds a better one.


def grow(stepwise: Stepwise, nodes: float, monitor: Monitor) -> None:
    for _ in range(_STEPS_PER_ROUND):
        if stepwise.stages[-1].nodes >= nodes or stepwise.is_finished or monitor.should_stop():
            break
        stepwise.step()
    if not monitor.should_stop():
        stepwise.refine()


def sizes_and_errors(stages: list[Stage]) -> tuple[Array, Floats]:
    return np.array([s.nodes for s in stages]), np.array([s.error for s in stages])


def best_stages(stages: list[Stage], limits: Array) -> Array:
    """For each limit on the nodes, the stage within it that fits its own rows best."""
    return best_within(limits, *sizes_and_errors(stages))


def cheapest(stages: list[Stage], penalty: SizePenalty, most: float = math.inf) -> int:
    """The size, within the `most` nodes, whose training error and penalty are least."""
    sizes, errors = sizes_and_errors(stages)
    return int(
        sizes[np.where(sizes <= most, penalty.costs(errors, sizes, errors[0]), np.inf).argmin()]
    )


def beating_chance(stages: list[Stage], size: int, rows: Scorer) -> tuple[Array, Floats]:
    """The sizes and the losses in nats of the best stage within `size`, and of those larger ones
    that beat chance. No held-out rows vouch for them."""
    first = stages[int(best_stages(stages, np.array(size)))]
    objective = rows.objective.with_noise(first.noise).discounted(first.design_effect)
    rivals = [first, *(stage for stage in stages if stage.nodes > first.nodes)]
    losses = np.array([objective.evaluate(rows.scores(stage))[0] for stage in rivals])
    sizes = sizes_and_errors(rivals)[0]
    is_kept = sizes <= sizes[np.argmin(losses + CHANCE_NATS_PER_NODE * sizes)]
    return sizes[is_kept], losses[is_kept]


class Fold:
    """One growing sum, and how each of its stages does on rows that it has not learned from."""

    def __init__(
        self,
        stepwise: Stepwise,
        held_out: Scorer,
        clusters: Array | None,
        without_leak: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self.stepwise, self.held_out, self._without_leak = stepwise, held_out, without_leak
        self.trial = Trial(held_out.data, clusters, held_out.objective.loss)

    def _predictions(self, stage: Stage) -> Predictions:
        scores = self.held_out.scores(stage)
        if self._without_leak and stage.uses:
            scores = self._without_leak(scores)
        return from_outputs(self.trial.loss.outputs_of(scores), self.held_out.data)

    def grow(self, nodes: float, monitor: Monitor) -> Self:
        grow(self.stepwise, nodes, monitor)
        for stage in self.stepwise.stages[len(self.trial.sizes) :]:
            self.trial.add(stage.nodes, stage.error, partial(self._predictions, stage))
        return self

    def best_within(self, nodes: float) -> Stage:
        return self.stepwise.stages[int(self.trial.best_within(np.array(nodes)))]


class Growth:
    """Ends once the sums are well past the best size so far, or have the `most` nodes."""

    def __init__(
        self,
        folds: list[Fold],
        penalty: SizePenalty,
        most: float = math.inf,
        law_penalty: SizePenalty | None = None,
    ) -> None:
        self.folds, self.penalty, self.most, self.law_penalty = folds, penalty, most, law_penalty
        self.slack = 12 + 3 * folds[0].stepwise.n_outputs + penalty.spare
        self.reach, self.share_done, self.is_done = self.slack, 0.0, False
        self._last_best = 0

    @property
    def best_size(self) -> int:
        """Near a law, no rule will be picked that its own rows find too large for that penalty."""
        best = self.curve.cheapest()
        if self.law_penalty and is_near_law(self.curve):
            return min(best, max(cheapest(f.stepwise.stages, self.law_penalty) for f in self.folds))
        return best

    @property
    def is_whole(self) -> bool:
        """Whether it would have ended where it did without a limit."""
        return _PATIENCE * self.best_size + self.slack <= self.most

    def with_folds(self, folds: list[Fold]) -> Growth:
        """Joined by others that are fully grown."""
        growth = Growth([*self.folds, *folds], self.penalty, self.most, self.law_penalty)
        growth.curve = Curve([fold.trial for fold in growth.folds], self.penalty, self.most)
        return growth

    def advance(self, monitor: Monitor) -> None:
        jobs = [partial(fold.grow, min(self.reach, self.most), monitor) for fold in self.folds]
        self.folds = list(monitor.gather(jobs, prefer="turns"))
        self.curve = Curve([fold.trial for fold in self.folds], self.penalty, self.most)
        best = self.best_size
        enough = min(_PATIENCE * best + self.slack, self.most)
        self.share_done = min(self.reach / (enough + self.reach / 3), 1)
        # A round has few steps, so the sums may be far short of the reach, and still gaining.
        is_short = max(max(fold.trial.sizes) for fold in self.folds) < enough < self.most
        is_gaining, self._last_best = best > self._last_best, best
        is_far_enough = self.reach >= enough and not (is_short and is_gaining)
        self.is_done = is_far_enough or all(fold.stepwise.is_finished for fold in self.folds)
        self.reach += self.reach // 4 + 4


class StudentGrowth(Growth):
    """A student's error is about its teacher's plus its distance from the teacher. That is free of
    the noise in held-out rows."""

    def __init__(self, fold: Fold, penalty: SizePenalty, teacher_error: float) -> None:
        super().__init__([fold], penalty)
        self.teacher_error = teacher_error

    @property
    def best_size(self) -> int:
        sizes, distances = sizes_and_errors(self.folds[0].stepwise.stages)
        errors = distances + self.teacher_error
        return int(sizes[self.penalty.costs(errors, sizes, errors[0]).argmin()])
