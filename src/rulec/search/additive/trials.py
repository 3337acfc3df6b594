"""Paths grown side by side and judged on other rows, until more nodes stop paying."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from rulec.arrays import Floats
from rulec.search.additive.problem import Rows
from rulec.search.additive.stepwise import Stage, Stepwise
from rulec.search.run import Monitor

_STEPS_PER_ROUND = 5


class Trial:
    def __init__(self, path: Stepwise, judge: Rows, leniency: float = 0) -> None:
        """`leniency` mixes in the path's training error, which steadies a small judge's verdict."""
        self.path, self.judge, self.leniency = path, judge, leniency
        self.errors: list[Floats] = []
        """For each stage, the judge's total squared error and total misses."""

    def grow(self, nodes: int, monitor: Monitor) -> Self:
        path, objective = self.path, self.judge.objective
        for _ in range(_STEPS_PER_ROUND):
            if path.stages[-1].nodes >= nodes or path.is_spent or monitor.should_stop():
                break
            path.step()
        for stage in path.stages[len(self.errors) :]:
            scores = self.judge.scores(stage)
            squared, misses = objective.squared_errors(scores), objective.misses(scores)
            squared = (1 - self.leniency) * squared + self.leniency * stage.squared_error
            self.errors.append(np.array([squared, misses]) @ objective.weights)
        return self

    def best_within(self, nodes: float) -> Stage:
        return self.path.stages[int(self.best_indices(np.array([nodes]))[0])]

    def best_indices(self, sizes: Floats) -> np.ndarray:
        """For each size, the stage within it that fits its own rows best."""
        nodes, errors = np.array([(stage.nodes, stage.error) for stage in self.path.stages]).T
        indices: np.ndarray = np.where(nodes <= sizes[:, None], errors, np.inf).argmin(axis=1)
        return indices


class Curve(NamedTuple):
    """Errors on the judges' rows for each size from 0 up, and the size that pays best."""

    squared: Floats
    misses: Floats
    best: int


class SizePenalty(NamedTuple):
    """The trade between a rule's error and its size."""

    penalty: float
    """The share of the error that the first nodes must each save."""
    knee: float
    """The size at which the mean penalty of a node has doubled."""
    floor: float
    """Errors far below this share of a constant's are not gain_ratios chasing."""
    fixed: float = 0.0
    """Error that no size removes and the judge does not see."""

    def best(self, errors: Floats) -> int:
        """The size that pays best, given the error at each size from 0 up."""
        errors, sizes = errors + self.fixed, np.arange(len(errors))
        costs = np.log(errors + self.floor * errors[0] + 1e-300)
        return int((costs + self.penalty * sizes * (1 + sizes / self.knee)).argmin())


def curve_of(trials: Sequence[Trial], size_penalty: SizePenalty) -> Curve:
    sizes = np.arange(max(stage.nodes for trial in trials for stage in trial.path.stages) + 1.0)
    totals = np.sum([np.array(trial.errors)[trial.best_indices(sizes)] for trial in trials], axis=0)
    squared, misses = totals.T / sum(trial.judge.objective.weights.sum() for trial in trials)
    return Curve(squared, misses, size_penalty.best(squared))


class Growth:
    """Ends once the paths are `patience` times as large as the best size so far."""

    def __init__(self, trials: list[Trial], size_penalty: SizePenalty, patience: float) -> None:
        self.trials, self.size_penalty, self.patience = trials, size_penalty, patience
        self.slack = 12 + 3 * trials[0].path.n_outputs + int(size_penalty.knee - 150) // 4
        self.reach, self.share_done, self.is_done = self.slack, 0.0, False

    def advance(self, monitor: Monitor) -> None:
        jobs = [partial(trial.grow, self.reach, monitor) for trial in self.trials]
        self.trials = list(monitor.gather(jobs))
        self.curve = curve_of(self.trials, self.size_penalty)
        enough = self.patience * self.curve.best + self.slack
        self.share_done = min(self.reach / (enough + self.reach / 3), 1)
        self.is_done = self.reach >= enough or all(trial.path.is_spent for trial in self.trials)
        self.reach += self.reach // 4 + 4
