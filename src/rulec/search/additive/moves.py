"""Which terms to add, remove and replace, decided in a quadratic model of the loss."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.additive.screen import swap_gains

SWAP_NATS = 0.5
"""What a replacement must save, at the least, to be worth making."""


class Market(NamedTuple):
    """The present weights, intercepts first, followed by those on offer."""

    hessian: Floats
    pull: Floats
    """The Hessian times the present weights, minus the gradient."""
    charges: Floats
    tolls: Floats
    nodes: Array
    n_fixed: int
    n_present: int


class Basket:
    """The weights kept so far, and what every next move would save."""

    def __init__(self, market: Market, room: int, pinned: Array) -> None:
        """`room` is how many nodes may be added. `pinned` weights must stay."""
        self.market, self.room, self.pinned = market, room, pinned
        self.kept = list(range(market.n_present))
        self.price = 0.0
        """The loss that a unit of charge has to save."""
        self._is_free = np.arange(len(market.pull)) >= market.n_present
        self._reckon()

    def _reckon(self) -> None:
        hessian, pull, n_fixed = self.market.hessian, self.market.pull, self.market.n_fixed
        kept = np.array(self.kept)
        inverse = np.linalg.inv(hessian[np.ix_(kept, kept)])
        self.weights = inverse @ pull[kept]
        offers = self._offers = np.flatnonzero(self._is_free)
        self._own = kept[n_fixed:]
        cross, alone = hessian[np.ix_(offers, kept)], hessian[offers, offers]
        lean, slope = cross @ inverse, pull[offers] - cross @ self.weights
        spread = np.maximum(alone - (lean * cross).sum(axis=1), 0) + 1e-12 * alone
        weights, variance = self.weights[n_fixed:], inverse.diagonal()[n_fixed:]
        # Rows are what comes in and columns what goes out; the last of each is nothing.
        saved = self._saved = np.zeros((len(offers) + 1, len(weights) + 1))
        saved[:-1, :-1] = swap_gains(
            slope[:, None], spread[:, None], lean[:, n_fixed:], weights, variance
        )
        saved[:-1, :-1] -= SWAP_NATS * max(1, 0.2 * self.price)
        saved[:-1, -1] = slope**2 / (2 * spread)
        saved[-1, :-1] = -(weights**2) / (2 * variance)
        saved -= self._change(self.market.tolls)
        saved[:, np.append(self.pinned[self._own], False)] = -np.inf
        self._growth = self._change(self.market.nodes)

    def _change(self, amounts: Array) -> Array:
        change: Array = np.append(amounts[self._offers], 0)[:, None] - np.append(
            amounts[self._own], 0
        )
        return change

    def _make(self, move: int) -> None:
        coming, going = divmod(move, len(self._own) + 1)
        self.room -= int(self._growth[coming, going])
        if going < len(self._own):
            self.kept.remove(self._own[going])
        if coming < len(self._offers):
            self.kept.append(int(self._offers[coming]))
            self._is_free[self._offers[coming]] = False
        self._reckon()

    def trade(
        self, most_added: int, refund: float, credit: int = 0, least_price: float = 0
    ) -> None:
        """Set the price a little below the best offer's, then make whichever move pays best until
        none does. Charge given up is refunded at a lower price, so that moves cannot cycle.
        `credit` is how far the room may be overdrawn."""
        worth = self._saved[:-1, -1] / self.market.charges[self._offers]
        fits = self._growth[:-1, -1] <= self.room + credit
        self.price = max(0.7 * float(worth.max(where=fits, initial=1e-9)), least_price)
        for _ in range(2 * most_added + 3):
            extra = self._change(self.market.charges)
            profit = self._saved - extra * np.where(extra > 0, self.price, self.refund(refund))
            profit[self._growth > max(self.room + credit, 0)] = -np.inf
            if len(self.kept) - self.market.n_present >= most_added:
                profit[:-1, -1] = -np.inf
            if profit.max() <= 0:
                return
            self._make(int(profit.argmax()))

    def refund(self, at_most: float) -> float:
        return min(at_most, 0.6 * self.price)

    def settle(self) -> None:
        """Get back within the room, giving up as little as possible for each node."""
        while self.room < 0:
            freed = np.minimum(-self._growth, -self.room)
            rate = np.where(freed > 0, self._saved / np.maximum(freed, 1), -np.inf)
            if np.isinf(rate.max()):
                return
            self._make(int(rate.argmax()))
