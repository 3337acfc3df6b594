"""Which terms to add, remove and replace, decided in a quadratic model of the loss."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.additive.screen import swap_gains

SWAP_NATS = 0.5
"""What a replacement must save, at the least, to be worth making."""
_SWAP_PENALTIES = 0.2  # While terms still gain much, a replacement must too.
_MARGIN = 0.7  # Of the best gain ratio. Candidates that come so near join it in one step.
_ROUNDING = 1e-12  # Of a column's variance. What others leave of it below this is noise.
_MOST_FALL = 0.2  # Of the penalty, within a step. The candidates were bred for a higher one.


class QuadraticModel(NamedTuple):
    """The present weights, intercepts first, followed by the candidates'."""

    hessian: Floats
    pull: Floats
    """The Hessian times the present weights, minus the gradient."""
    complexities: Floats
    optimism: Floats
    nodes: Array
    n_fixed: int
    n_present: int


def _swept(hessian: Floats, pull: Floats, count: int) -> Floats:
    """The Hessian, bordered by the pull, with the first `count` weights swept in. Among those it
    holds minus the inverse, beside them the others' regressions on them, and among the others
    what they leave unexplained."""
    matrix = np.zeros((len(pull) + 1, len(pull) + 1))
    matrix[:-1, :-1], matrix[:-1, -1], matrix[-1, :-1] = hessian, pull, pull
    inverse, cross = np.linalg.inv(hessian[:count, :count]), matrix[count:, :count]
    lean = cross @ inverse
    matrix[count:, count:] -= lean @ cross.T
    matrix[:count, :count], matrix[count:, :count], matrix[:count, count:] = -inverse, lean, lean.T
    return matrix


def _sweep(matrix: Floats, index: int, pivot: float) -> None:
    """Take a weight in, or out again, which costs far less than inverting anew."""
    row = matrix[index].copy()
    matrix -= row[:, None] * (row / pivot)
    matrix[index] = matrix[:, index] = row / abs(pivot)
    matrix[index, index] = -1 / pivot


class ActiveSet:
    """The weights kept so far, and what every next move would save."""

    def __init__(self, model: QuadraticModel, room: int, pinned: Array) -> None:
        """`room` is how many nodes may be added. `pinned` weights must stay."""
        self.model, self.room = model, room
        self.kept = list(range(model.n_present))
        self.penalty = 0.0
        """The loss that a unit of complexity has to save."""
        # The last place in each of these stands for no weight at all.
        self._is_free = np.arange(len(model.pull) + 1) >= model.n_present
        self._coming = np.zeros((3, len(self._is_free)))
        self._coming[:, :-1] = model.optimism, model.complexities, model.nodes
        self._going = self._coming.copy()
        self._going[0, :-1][pinned] = -np.inf
        self._swept = _swept(model.hessian, model.pull, model.n_present)
        self._least_spreads = _ROUNDING * model.hessian.diagonal()
        self._update()

    @property
    def weights(self) -> Floats:
        weights: Floats = self._swept[-1].take(self.kept)
        return weights

    def _spreads(self, candidates: Array | int) -> Floats:
        spreads: Floats = np.maximum(self._swept.diagonal()[candidates], 0)
        return spreads + self._least_spreads[candidates]

    def _update(self) -> None:
        going, coming = np.array([*self.kept[self.model.n_fixed :], -1]), self._is_free.nonzero()[0]
        swept, own, candidates = self._swept, going[:-1], coming[:-1]
        self._own, self._candidates = own, candidates
        slope, spread = swept[-1].take(candidates), self._spreads(candidates)
        weights, variance = swept[-1].take(own), -swept.diagonal().take(own)
        lean = swept.take(candidates, axis=0).take(own, axis=1)
        # Rows are what comes in and columns what goes out; the last of each is nothing.
        saved = self._saved = np.zeros((len(candidates) + 1, len(weights) + 1))
        swapped = swap_gains(slope[:, None], spread[:, None], lean, weights, variance)
        saved[:-1, :-1] = swapped - SWAP_NATS * max(1, _SWAP_PENALTIES * self.penalty)
        saved[:-1, -1] = slope * slope / (2 * spread)
        saved[-1, :-1] = weights * weights / (-2 * variance)
        optimism, self._extra, self._growth = (
            self._coming.take(coming, 1)[:, :, None] - self._going.take(going, 1)[:, None]
        )
        saved -= optimism

    def _make(self, move: int) -> None:
        coming, going = divmod(move, len(self._own) + 1)
        self.room -= int(self._growth[coming, going])
        if going < len(self._own):
            self.kept.remove(index := int(self._own[going]))
            _sweep(self._swept, index, self._swept[index, index])
        if coming < len(self._candidates):
            self.kept.append(index := int(self._candidates[coming]))
            self._is_free[index] = False
            _sweep(self._swept, index, float(self._spreads(index)))
        self._update()

    def select(
        self, most_added: int, removal_penalty: float, overshoot: int = 0, least_penalty: float = 0
    ) -> None:
        """Set the penalty a little below the best candidate's gain ratio, then make whichever move
        gains most until none does. If that adds little, as after a few outstanding candidates, set
        it anew. Removal earns a lower penalty back, so that moves cannot cycle. `overshoot` is how
        far the room may be exceeded."""
        self.penalty = max(self._going_rate(overshoot), least_penalty)
        least_penalty = max(least_penalty, _MOST_FALL * self.penalty)
        for _ in range(3 * most_added + 3):
            rates = np.where(self._extra > 0, self.penalty, self.removal_penalty(removal_penalty))
            net_gains = self._saved - self._extra * rates
            net_gains[self._growth > max(self.room + overshoot, 0)] = -np.inf
            if (n_added := len(self.kept) - self.model.n_present) >= most_added:
                net_gains[:-1, -1] = -np.inf
            if net_gains.flat[best := int(net_gains.argmax())] > 0:
                self._make(best)
            elif (
                2 * n_added < most_added
                and least_penalty < (rate := self._going_rate(overshoot)) < self.penalty
            ):
                self.penalty = rate
            else:
                return

    def _going_rate(self, overshoot: int) -> float:
        gain_ratios = self._saved[:-1, -1] / self._extra[:-1, -1]
        fits = self._growth[:-1, -1] <= self.room + overshoot
        return _MARGIN * float(gain_ratios.max(where=fits, initial=1e-9))

    def removal_penalty(self, at_most: float) -> float:
        return min(at_most, 0.6 * self.penalty)

    def shrink_to_fit(self) -> None:
        """Get back within the room, giving up as little as possible for each node."""
        while self.room < 0:
            freed = np.minimum(-self._growth, -self.room)
            rate = np.where(freed > 0, self._saved / np.maximum(freed, 1), -np.inf)
            if np.isinf(rate.max()):
                return
            self._make(int(rate.argmax()))
