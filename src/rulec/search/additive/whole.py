"""What a large table has to teach beyond the sample that was searched."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.search.additive.linear import Design, Fit
from rulec.search.additive.stage import Scorer, Stage
from rulec.search.plan import Plan
from rulec.search.stats.newton import constrained_line_search, line_search
from rulec.search.stats.objective import Objective
from rulec.search.stats.slopes import Slopes
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

_BLOCK_CELLS = 1 << 21  # Rows by terms, at once on each thread.
_LEAST_BLOCK_ROWS = 8192


class WholeTable:
    def __init__(self, plan: Plan, scorer: Callable[[Dataset], Scorer]) -> None:
        self.plan, self.scorer = plan, scorer

    @cached_property
    def data(self) -> Dataset:
        """A row that lies far outside the sample has no weight: one glitch could decide a slope."""
        whole, sample = self.plan.whole, self.plan.data
        weights = whole.weights * (len(whole) / whole.weights.sum())
        if self.plan.emphasis is not None:
            weights *= self.plan.emphasis[whole.target]

        def far_rows(column: int) -> Array:
            values, seen = whole.columns[column], sample.columns[column]
            seen = seen[np.isfinite(seen)]
            if not len(seen) or (low := float(seen.min())) == (high := float(seen.max())):
                return np.empty(0, np.intp)
            rows = np.flatnonzero((values < 2 * low - high) | (values > 2 * high - low))
            return rows[np.isfinite(values[rows])]

        numeric = [c for c in whole.usable if not whole.signature.features[c].categories]
        for rows in shared_map(far_rows, numeric):
            weights[rows] = 0
        return replace(whole, weights=weights)

    def _in_blocks[T](self, stage: Stage, result: Callable[[Design, Slopes], T]) -> list[T]:
        data, size = self.data, max(_BLOCK_CELLS // len(stage.weights), _LEAST_BLOCK_ROWS)

        def block(start: int) -> T:
            rows = self.scorer(data.rows(slice(start, start + size)))
            design, objective = rows.design(stage), rows.objective.with_noise(stage.noise)
            return result(design, objective.evaluate(design.scores(stage.weights))[1])

        return shared_map(block, range(0, len(data), size))

    def telling_rows(self, stage: Stage, rng: Generator) -> Dataset:
        """Another sample. Half is drawn evenly, and half by how badly the stage fits each row, so
        it has most of any rare case that the stage misses. Its weights undo that bias, and add up
        to the evidence that it holds."""
        data = self.data
        squares = self._in_blocks(stage, lambda _, slopes: np.square(slopes.gradient).sum(axis=0))
        misfits = np.concatenate(squares) / np.maximum(data.weights, 1e-300) + 1e-300 * data.weights
        chances = misfits / misfits.sum() + data.weights / data.weights.sum()
        chances = np.minimum(chances * (self.plan.most_rows / 2), 1, out=chances)
        rows = np.flatnonzero(rng.random(len(data)) < chances)
        drawn, factors, misfits = data.rows(rows), 1 / chances[rows], misfits[rows]
        weights = drawn.weights * factors
        weights *= (misfits @ factors) / (misfits @ (weights * factors))
        return replace(drawn, weights=weights, counts=np.ones(len(rows)))

    def refitted(
        self, stage: Stage, design: Design, own: Objective, fit: Fit, hessian: Floats
    ) -> Fit:
        """The `fit` of a sample is so near the whole table's that one Newton step gets there, and
        only its gradient needs every row."""
        zeros = np.zeros(len(fit.weights))
        stage = stage._replace(weights=fit.weights)
        parts = self._in_blocks(stage, lambda rows, slopes: rows.gradient(slopes, zeros))
        gradient = sum(parts, zeros) * (own.weights.sum() / self.data.weights.sum())
        rows = design.constraints
        steps = line_search if rows is None else constrained_line_search(rows)
        step = next(iter(steps(hessian, gradient + design.ridge * fit.weights, fit.weights)))
        return fit._replace(weights=fit.weights + step)
