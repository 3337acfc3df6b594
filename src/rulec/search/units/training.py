"""Fitting all of a network's numbers together, by gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rulec.search.run import Monitor
from rulec.search.stats.loss import Loss
from rulec.search.units.examples import Examples, Operands, Rows
from rulec.search.units.network import Network
from rulec.search.units.optimiser import Optimiser
from rulec.search.units.pruning import prune
from rulec.search.units.quantising import Grid, grids_for

_RATE = 0.02
_SHORT_STEPS, _SLOWING = 700, 0.4  # At the full rate, a longer first descent kills units.
_WARM_UP_STEPS, _FULL_RATE_SHARE = 20, 1 / 3
_FIXING_INTERVAL = 8
_PRUNING_ROWS = 1024
_MOST_GRADIENT = 1e4


@dataclass
class Trainer:
    members: Sequence[Rows]
    operands: Operands
    loss: Loss
    decay: float
    noise: float
    rng: Generator
    monitor: Monitor

    def learn(self, network: Network, steps: int) -> None:
        """From random weights."""
        self._descend(network, steps, _RATE * min(_SHORT_STEPS / steps, 1) ** _SLOWING)

    def _descend(
        self, network: Network, steps: int, rate: float, grids: Sequence[Grid] = ()
    ) -> None:
        examples, parameters = Examples(self.members, self.operands, network), network.parameters
        optimisers = list(map(Optimiser, parameters))
        for step, (batch, targets) in enumerate(examples.batches(steps, self.noise, self.rng)):
            if not step % _FIXING_INTERVAL:
                if self.monitor.should_stop():
                    break
                for grid in grids:
                    grid.fix(step / steps)
            results, values = network.forward(batch)
            errors = self.loss.gradient(results[-1].swapaxes(0, 1), targets).swapaxes(0, 1)
            errors = np.multiply(errors, 1 / errors.shape[2], dtype=np.float32, order="C")
            gradients = network.backward(batch, results, values, errors)
            own = rate * min(
                (step + 1) / _WARM_UP_STEPS, (1 - step / steps) / (1 - _FULL_RATE_SHARE), 1
            )
            for index, (array, gradient) in enumerate(zip(parameters, gradients, strict=True)):
                if not np.vdot(gradient, gradient) < _MOST_GRADIENT**2:  # Beside a pole.
                    gradient = np.nan_to_num(gradient).clip(-1, 1)
                if index < len(network.layers):
                    gradient[:, :, :-1] += self.decay * array[:, :, :-1]
                if index < len(grids):
                    is_free = grids[index].is_free
                    array -= optimisers[index].direction(gradient * is_free) * (own * is_free)
                else:
                    array -= own * optimisers[index].direction(gradient)

    def prune(self, network: Network, widths: list[int], steps: int) -> None:
        if widths != network.widths:
            examples = Examples(self.members, self.operands, network)
            prune(network, examples.batch(examples.drawn(_PRUNING_ROWS, self.rng)), widths)
            self._descend(network, steps, _RATE)

    def quantised(self, network: Network, bits: int, steps: int) -> Network:
        grids = grids_for(network := network.copy(), bits)
        self._descend(network, steps, _RATE, grids)
        for grid in grids:
            grid.fix(1)
        return network
