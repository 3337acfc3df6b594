"""Changes to the terms that a sum has: better thresholds and knots, and shorter forms."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.rule.node import const, replaced
from rulec.search.additive import linear
from rulec.search.additive.costs import Use
from rulec.search.additive.linear import Design, Fit, Sample
from rulec.search.additive.merging import merged_bends
from rulec.search.additive.smoothing import smoothed
from rulec.search.additive.thresholds import best_cut, cuts_in
from rulec.search.additive.tidying import Tidier
from rulec.search.additive.tuning import tuned_terms
from rulec.search.additive.vetting import MOST_TOLERANCE, Vetter
from rulec.search.stats.loss import LAW

_LEAST_TUNING_NATS = 1.0
_PIECE_NATS = 2.0  # What a piece of a table saves by chance, with its knot and its value.
_MOST_TUNINGS, _TUNING_PROGRESS = 6, 0.9  # A law's constants go on paying for several steps.


class Refiner(NamedTuple):
    vetter: Vetter
    rng: Generator
    is_open: Callable[[list[Use]], bool]
    """Whether such a sum is new, and within the limit."""
    adopt: Callable[[list[Use], Design, Fit, Sample | None], None]

    def _sample(self) -> Sample | None:
        present = self.vetter.present
        return linear.draw_sample(present.fit, present.objective, self.rng)

    def _try(self, weights: dict[Use, float], least_gain: float, sample: Sample | None) -> bool:
        present, uses = self.vetter.present, list(weights)
        if not self.is_open(uses):
            return False
        design = present.design_of(uses)
        start: Floats = np.append(present.fit.weights[: design.n_outputs], list(weights.values()))
        fit = linear.solve(design, present.objective, start, sample)
        if is_better := fit.loss < present.fit.loss - least_gain:
            self.adopt(uses, design, fit, sample)
        return is_better

    def move_cuts(self, newest: list[Use], sample: Sample | None) -> None:
        """In a regression. Variation alone would have to move each term's separately."""
        present, builder = self.vetter.present, self.vetter.builder
        for cut in cuts_in(newest):
            if not (best := best_cut(cut, present, builder.evaluate)):
                continue
            tolerance = MOST_TOLERANCE * (present.objective.loss.noise > LAW)
            moved = cut._replace(
                args=(cut.args[0], const(Tidier(builder).short_threshold(best, tolerance)))
            )
            weights = present.weights_by_use()
            changed = {
                u: n for u in weights if (n := replaced(u.term.node, cut, moved)) != u.term.node
            }
            old = [(use.term, node, weights.pop(use)) for use, node in changed.items()]
            for term, node, weight in old:
                new = builder.term(node, term.codons, term.nats)
                if not new or not self.vetter.fits_among(Use(new, 0), weights):
                    break
                weights[Use(new, 0)] = weight
            else:
                self._try(weights, 0, sample)

    def tune(self) -> None:
        present = self.vetter.present
        for _ in range(_MOST_TUNINGS):
            error = present.error
            self._tune_once(self._sample())
            if present.error > _TUNING_PROGRESS * error:
                return

    def _tune_once(self, sample: Sample | None) -> None:
        present, vetter = self.vetter.present, self.vetter
        weights = list(present.weights_by_use().values())
        curvatures = present.fit.slopes.curvature.sum(axis=1)
        for moved in tuned_terms(present, vetter.builder, sample):
            uses = list(present.uses)
            for index, term in moved.items():
                output, others = uses[index].output, uses[:index] + uses[index + 1 :]
                safe = vetter.finished(term, weights[index] ** 2 * curvatures[output])
                if safe and vetter.fits_among(Use(safe, output), others):
                    uses[index] = Use(safe, output)
            if self._try(dict(zip(uses, weights, strict=True)), _LEAST_TUNING_NATS, sample):
                return

    def merge(self) -> None:
        present, vetter = self.vetter.present, self.vetter
        for moved in list(merged_bends(present, vetter.builder)):
            weights = present.weights_by_use()
            if not moved.keys() <= weights.keys():
                continue
            old = {use: weights.pop(use) for use in moved}
            for (term, output), weight in old.items():
                new = vetter.builder.term(moved[Use(term, output)], term.codons, term.nats)
                safe = new and vetter.finished(
                    new, sum(old.values()) ** 2 * present.fit.slopes.curvature[output].sum()
                )
                if safe and vetter.fits_among(Use(safe, output), weights):
                    weights[Use(safe, output)] = weight
            self._try(weights, -_PIECE_NATS, self._sample())

    def smooth(self) -> None:
        present, vetter = self.vetter.present, self.vetter
        for table, (curve, output) in list(smoothed(present, vetter.builder)):
            weights = present.weights_by_use()
            effect = sum(weights.pop(use) * use.term.values for use in table)
            term = vetter.finished(curve, np.square(effect) @ present.fit.slopes.curvature[output])
            if term and vetter.fits_among(use := Use(term, output), weights):
                self._try(weights | {use: 0}, -_PIECE_NATS * (len(table) - 1), self._sample())
