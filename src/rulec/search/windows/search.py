"""Each fold evolves its own features, so that held-out windows judge the choice of them too."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulec.rule.windows import with_stride
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.front import front_of
from rulec.search.stats.selection import Curve, SettledCurve
from rulec.search.stats.splits import Split
from rulec.search.windows.allowance import Allowance
from rulec.search.windows.breeder import Breeder, stock_of
from rulec.search.windows.examples import Examples
from rulec.search.windows.finish import rules_of
from rulec.search.windows.growth import Growth, Stage
from rulec.search.windows.language import Language
from rulec.search.windows.terms import TermMaker
from rulec.threads import shared_map

_MOST_FEATURES = 32, 64  # Without a budget, about a screen; and with one.
_PROBE_FEATURES = 8  # Enough to tell whether varied copies help.
_EDGE = 1.08
"""Of the held-out error. Copies and a stride win a near tie, since they help more the larger a rule
grows, and all the windows bear a larger one than a fold's."""
_FRONT_GROWTH = 1.25  # From one point of the front to the next.
_ALL_WINDOWS_GROWTH = 1.2
_SOLVED = 0.02  # Of a constant's wrong windows.
_LEAST_FRONT = 4
_STRIDES, _LEAST_TAKEN = (4, 5, 3, 2), 16  # The first that divides the hop and leaves so many.


class _Workshop:
    """What the folds share, at one stride."""

    def __init__(self, run: Run, stride: int) -> None:
        data, rng = run.plan.data, np.random.default_rng([run.seed, 0])
        self.run, self.data = run, replace(data, signature=with_stride(data.signature, stride))
        self.examples = Examples(self.data, run.plan.n_varied_copies, rng)
        self.maker = TermMaker(Language(run, self.examples), self.examples)
        self.stock, self.allowance = stock_of(self.maker, rng), Allowance(run, self.examples)

    def growth(self, split: Split, n_sets: int, number: int) -> Growth:
        options, rng = self.run.options, np.random.default_rng([self.run.seed, 1, number])
        breeder = Breeder(self.maker, self.stock, options.population, options.generations, rng)
        return Growth(split, n_sets, self.run.loss, breeder, self.allowance)


class _Rival(NamedTuple):
    workshop: _Workshop
    n_sets: int
    folds: list[Growth]


class WindowSearch:
    def __init__(self, run: Run) -> None:
        self.run, self.monitor, self.splits = run, run.monitor, run.plan.splits()

    def _rival(self, workshop: _Workshop, n_sets: int) -> _Rival:
        folds = [workshop.growth(split, n_sets, n + 1) for n, split in enumerate(self.splits)]
        return _Rival(workshop, n_sets, folds)

    def _grow(self, growths: Sequence[Growth], most: int, progress: tuple[float, float]) -> None:
        def should_stop() -> bool:
            done = np.mean([1 if g.is_done else len(g.stage.chosen) / most for g in growths])
            count = max(len(growth.stage.chosen) for growth in growths)
            self.monitor.show(float(np.interp(done, (0, 1), progress)), f"{count} features")
            return self.monitor.should_stop()

        shared_map(lambda growth: growth.grow(most, should_stop), growths)

    def _curve(self, rival: _Rival) -> Curve:
        """Where hardly a window is wrong, more features would only add confidence."""
        curve = Curve([fold.trial() for fold in rival.folds], self.run.plan.feature_penalty)
        errors = {n: curve.units.mean(curve.errors(n)) for n in curve.sizes.tolist()}
        if not self.run.data.n_classes or errors[curve.chosen] > _SOLVED * errors[0]:
            return curve
        size = next(n for n, error in errors.items() if error <= errors[curve.chosen])
        return SettledCurve(curve.trials, curve.penalty, size)

    def _cost(self, rival: _Rival) -> float:
        curve = self._curve(rival)
        costs = curve.penalty.costs(curve.means, curve.sizes, float(curve.means[0]))
        n_edges = (rival.n_sets > 1) + (rival.workshop.examples.window.stride > 1)
        return float(costs.min()) - math.log(_EDGE) * n_edges

    def _stride(self, rival: _Rival) -> int:
        """More than one only if cycles hold the rule back."""
        allowance, window = rival.workshop.allowance, rival.workshop.examples.window
        is_short = (
            fold.was_refused
            or (not fold.is_done and allowance.is_short_of_cycles(fold.stage.terms))
            for fold in rival.folds
        )
        if not math.isfinite(allowance.most[-1]) or not any(is_short) or self.monitor.should_stop():
            return 1
        fitting = (n for n in _STRIDES if not window.hop % n and window.length >= n * _LEAST_TAKEN)
        return next(fitting, 1)

    def _winner(self) -> _Rival:
        """Held-out windows say whether to learn from varied copies, and to skip samples."""
        workshop = _Workshop(self.run, 1)
        rivals = [self._rival(workshop, n_sets) for n_sets in (workshop.examples.n_sets, 1)]
        self._grow([fold for each in rivals for fold in each.folds], _PROBE_FEATURES, (0.1, 0.3))
        rivals = [min(rivals, key=self._cost)]
        if (stride := self._stride(rivals[0])) > 1:
            rivals.insert(0, self._rival(_Workshop(self.run, stride), rivals[0].n_sets))
        most = _MOST_FEATURES[workshop.allowance.is_strict]
        self._grow([fold for each in rivals for fold in each.folds], most, (0.3, 0.8))
        return min(reversed(rivals), key=self._cost)

    def outcome(self) -> Outcome:
        workshop, n_sets, folds = rival = self._winner()
        curve, is_all = self._curve(rival), np.ones(len(workshop.data), bool)
        whole = workshop.growth(Split(workshop.data, workshop.data, is_all, is_all), n_sets, 0)
        most = max(round(curve.chosen * _FRONT_GROWTH) + 1, _LEAST_FRONT)
        self._grow([whole], min(most, _MOST_FEATURES[workshop.allowance.is_strict]), (0.8, 0.98))
        # A search that was stopped gives its furthest fold's rule.
        whole = max([whole, *folds * self.monitor.was_cut_short], key=lambda g: len(g.stage.chosen))
        for stage in whole.path:
            self.monitor.record(stage.error)
        wanted = int(curve.chosen * _ALL_WINDOWS_GROWTH)
        rules = rules_of(self._front(whole.path, wanted), whole, workshop.data.signature)
        chosen = sum(count <= wanted for count in rules) - 1
        return Outcome([Candidate(rule, count) for count, rule in rules.items()], chosen, curve)

    def _front(self, path: Sequence[Stage], chosen: int) -> dict[int, Stage]:
        """By their numbers of features. Under a limit, any of them may be the last that fits."""
        sizes = np.array([len(stage.chosen) for stage in path])
        best = {
            int(sizes[row]): path[row] for row in front_of(sizes, np.array([s.error for s in path]))
        }
        if self.run.budget or self.run.options.max_nodes:
            return best
        spaced = {round(_FRONT_GROWTH**n) for n in range(max(best))}
        spaced |= {0, max(n for n in best if n <= chosen), max(best)}
        return {size: stage for size, stage in best.items() if size in spaced}


def search(run: Run) -> Outcome:
    return WindowSearch(run).outcome()
