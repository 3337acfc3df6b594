"""A loss's derivatives by the scores, and by whatever the scores depend on."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats


class Slopes(NamedTuple):
    """A row's Hessian is diag(diagonal) minus the outer product of `coupling`, if there is one."""

    gradient: Floats
    diagonal: Floats
    coupling: Floats | None = None

    @property
    def curvature(self) -> Floats:
        return self.diagonal if self.coupling is None else self.diagonal - self.coupling**2

    def on(self, rows: Array, factors: Floats) -> Slopes:
        """For a sample of the rows, each standing for `factors` of them."""
        coupling = None if self.coupling is None else self.coupling[:, rows] * np.sqrt(factors)
        return Slopes(self.gradient[:, rows] * factors, self.diagonal[:, rows] * factors, coupling)

    def along(self, directions: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Gauss-Newton matrix, for changes that may touch every output."""
        flat = directions.reshape(len(directions), -1)
        hessian = (flat * self.diagonal.ravel()) @ flat.T
        if self.coupling is not None:
            coupled = (directions * self.coupling).sum(axis=1)
            hessian -= coupled @ coupled.T
        return flat @ self.gradient.ravel(), hessian

    def hessian(self, columns: Floats, outputs: Array) -> Floats:
        """By the weights of `columns`, each of which adds to one output."""
        if self.coupling is None:
            rooted = columns * np.sqrt(self.diagonal)
            return np.asarray(rooted @ rooted.T, np.float64)
        coupled = self.coupling[outputs]
        coupled *= columns
        hessian = np.asarray(coupled @ coupled.T, np.float64)
        hessian *= -1
        for output, diagonal in enumerate(self.diagonal):
            own = np.flatnonzero(outputs == output)
            hessian[own[:, None], own] += (columns[own] * diagonal) @ columns[own].T
        return hessian
