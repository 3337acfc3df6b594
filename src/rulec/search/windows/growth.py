"""One fold's sum of features, grown a feature at a time."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.additive.linear import Design, Fit, curvature_sample, draw_sample, solve
from rulec.search.stats.loss import NEARLY_EXACT, Loss
from rulec.search.stats.objective import Objective
from rulec.search.stats.predictions import from_outputs
from rulec.search.stats.slopes import Slopes
from rulec.search.stats.splits import Split
from rulec.search.stats.trial import Trial
from rulec.search.windows.allowance import Allowance, Spending
from rulec.search.windows.breeder import Breeder, Choice, Gains
from rulec.search.windows.terms import Term

_RIDGE = 2.0  # In nats, on the weight of a standardised feature.
_FLOOR = 0.05  # Of a constant's loss. Far below it, a classifier has nothing left to learn.
_TRUST_IN_A_CUT = 0.4  # Of its gain, much of which comes from singling out a few subjects.
_DECISIVE = 0.25  # Of the loss.
_MOST_CURVATURES = 6  # Each costs a product with every feature, so like contrasts share one.
_BATCH = 128  # Candidates, whose squares then stay in the processor's cache.
_MOST_SHARE = 0.95  # Of the loss, that a second-order estimate of a gain is believed.


def _by_contrast(slopes: Slopes) -> tuple[Floats, Floats]:
    """Gradients and curvatures along the Hessian's own axes, but for the one that moves no odds."""
    if slopes.coupling is None:
        return slopes.gradient, slopes.curvature
    hessian = np.diag(slopes.diagonal.sum(axis=1)) - slopes.coupling @ slopes.coupling.T
    axes = np.linalg.eigh(hessian)[1].T[1:]
    return axes @ slopes.gradient, axes**2 @ slopes.diagonal - (axes @ slopes.coupling) ** 2


class Stage(NamedTuple):
    chosen: tuple[Choice, ...]
    objective: Objective
    weights: Floats
    """The intercepts and then each feature's, by the scores."""
    error: float

    @property
    def terms(self) -> list[Term]:
        return [choice.term for choice in self.chosen]

    def design(self, rows: Array) -> Design:
        n_scores, design = len(self.objective.targets), Design.of_intercepts(self.objective)
        kind = design.columns[0].dtype
        columns = [choice.values[rows].astype(kind) for choice in self.chosen]
        repeated = [column for column in columns for _ in range(n_scores)]
        return design.widened(repeated, [*range(n_scores)] * len(columns), _RIDGE)

    def scores(self, rows: Array) -> Floats:
        columns = np.array([np.ones(len(rows)), *(choice.values[rows] for choice in self.chosen)])
        scores: Floats = self.weights.T @ columns
        return scores


class Growth:
    def __init__(
        self, split: Split, n_sets: int, loss: Loss, breeder: Breeder, allowance: Allowance
    ) -> None:
        """It learns from the first `n_sets` of the examples' sets of windows."""
        self.split, self.breeder, self.allowance, self.loss = split, breeder, allowance, loss
        count, train = len(split.is_trained), split.train
        self.rows = (np.flatnonzero(split.is_trained) + count * np.arange(n_sets)[:, None]).ravel()
        self.width, self.is_done, self.was_refused = count * n_sets, False, False
        targets, weights = (np.tile(a, n_sets) for a in (loss.targets(train.target), train.weights))
        objective = Objective(replace(loss, least_noise=NEARLY_EXACT), targets, weights / n_sets)
        self.path: list[Stage] = []
        self._settle(Stage((), objective, np.zeros((1, len(targets))), 0))
        self.floor = _FLOOR * self.fit.loss

    def _settle(self, stage: Stage, sample_by: Fit | None = None) -> None:
        objective, design = stage.objective, stage.design(self.rows)
        sample = sample_by and draw_sample(sample_by, objective, self.breeder.rng)
        fit = solve(design, objective, stage.weights.ravel(), sample)
        if objective.loss.has_noise:
            objective = objective.with_noise_of(fit.scores, len(fit.weights))
            fit = solve(design, objective, fit.weights, sample)
        weights, error = fit.weights.reshape(stage.weights.shape), objective.mean_error(fit.scores)
        self.fit, self.stage = fit, Stage(stage.chosen, objective, weights, error)
        self._hessian = partial(design.hessian, fit.slopes, curvature_sample(objective, sample))
        self.path.append(self.stage)

    def _share(self, nats: Floats) -> Floats:
        """Of the loss, as a logarithm."""
        objective = self.stage.objective
        least = objective.weights.sum() / 2 if objective.loss.has_noise else 0
        total = max(self.fit.loss + self.floor * (not least), least)
        shares: Floats = -np.log1p(-np.minimum(nats / total, _MOST_SHARE))
        return shares

    def _screen(self) -> Gains:
        """A score test of adding a feature to every score. Each contrast of the classes is taken on
        its own, since the rows that confuse one pair say nothing of another."""
        objective, rows, slopes = self.stage.objective, self.rows, self.fit.slopes
        if objective.loss.has_noise:
            slopes = objective.loss.for_screening(slopes, objective.weights)
        gradients, curvatures = _by_contrast(slopes)
        groups = np.array_split(np.arange(len(gradients)), min(len(gradients), _MOST_CURVATURES))
        curvatures = np.array([curvatures[group].mean(axis=0) for group in groups]).clip(0)
        columns = np.array([np.ones(len(rows)), *(c.values[rows] for c in self.stage.chosen)])

        def whitened(curvature: Floats) -> Floats:
            hessian = (weighted := columns * curvature) @ columns.T + _RIDGE * np.eye(len(columns))
            own: Floats = np.linalg.inv(np.linalg.cholesky(hessian)) @ weighted
            return own

        stacked = np.vstack([curvatures, gradients, *map(whitened, curvatures)])
        probes = np.zeros((len(stacked), self.width), np.float32)
        probes[:, rows] = np.where(np.abs(stacked) > 1e-20, stacked, 0)  # Denormals are slow.
        n_groups, sizes = len(groups), list(map(len, groups))

        def gains(values: Array) -> Floats:
            values = values[:, : self.width]
            own = np.square(values) @ probes[:n_groups].T
            products = np.square(values @ probes[n_groups:].T, dtype=np.float64)
            known = products[:, len(gradients) :].reshape(len(values), n_groups, len(columns))
            spreads = (own - known.sum(axis=2)).clip(0) + 1e-5 * own + _RIDGE
            nats = products[:, : len(gradients)] / (2 * spreads.repeat(sizes, axis=1))
            return self._share(nats.sum(axis=1))

        return lambda values: np.concatenate(
            [gains(values[first : first + _BATCH]) for first in range(0, len(values) or 1, _BATCH)]
        )

    def _worth(self, spending: Spending, term: Term, gain: float) -> float:
        price, fits = self.allowance.price(term, spending)
        gain *= _TRUST_IN_A_CUT if term.has_cut else 1
        is_allowed = fits or (gain > _DECISIVE and not self.allowance.is_strict)
        self.was_refused |= not is_allowed and gain > price
        is_new = all(term.node != choice.term.node for choice in self.stage.chosen)
        return gain - price if is_allowed and is_new else -math.inf

    def _spent(self) -> int | None:
        """An earlier feature that the later ones have left worth less than half its price."""
        stage = self.stage
        if len(terms := stage.terms) < 2:
            return None
        n_scores, covariance = stage.weights.shape[1], np.linalg.inv(self._hessian())
        blocks = covariance.reshape(len(terms) + 1, n_scores, -1, n_scores).diagonal(0, 0, 2).T
        nats = (np.linalg.solve(blocks, stage.weights[:, :, None])[:, :, 0] * stage.weights).sum(1)
        weakest = int(nats[1:-1].argmin())
        others = self.allowance.spending(terms[:weakest] + terms[weakest + 1 :])
        price = self.allowance.price(terms[weakest], others)[0]
        return weakest if self._share(nats[1 + weakest] / 2) < price / 2 else None

    def grow(self, most: int, should_stop: Callable[[], bool]) -> None:
        """To so many features, unless none is worth its price."""
        while not self.is_done and len(self.stage.chosen) < most and not should_stop():
            stage, spending = self.stage, self.allowance.spending(self.stage.terms)
            best = self.breeder.best(self._screen(), partial(self._worth, spending), should_stop)
            if best is None or best.worth <= 0 or len(self.path) > 3 * most:
                self.is_done = True
                return
            self.is_done = self._separates()  # One more widens the margin, if the folds want that.
            weights = np.vstack([stage.weights, np.zeros(stage.weights.shape[1])])
            self._settle(stage._replace(chosen=(*stage.chosen, best), weights=weights), self.fit)
            while (spent := self._spent()) is not None:
                chosen = self.stage.chosen[:spent] + self.stage.chosen[spent + 1 :]
                weights = np.delete(self.stage.weights, spent + 1, axis=0)
                self._settle(self.stage._replace(chosen=chosen, weights=weights), self.fit)

    def _separates(self) -> bool:
        """Whether every training window gets its class."""
        answers = self.loss.outputs_of(self.fit.scores).argmax(axis=0)
        truth = np.resize(self.split.train.target, len(answers))
        return bool(self.split.train.n_classes and (answers == truth).all())

    def trial(self) -> Trial:
        """A stage's size is its number of features."""
        held, rows = self.split.held, np.flatnonzero(self.split.is_held)
        trial = Trial(held, self.split.clusters, self.loss)
        for stage in self.path:
            outputs = self.loss.outputs_of(stage.scores(rows))
            trial.add(len(stage.chosen), stage.error, partial(from_outputs, outputs, held))
        return trial
