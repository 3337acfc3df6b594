"""Adam in the eigenbases of a gradient's row and column covariances (SOAP; Vyas et al., 2024).

A small layer's inputs are correlated and its units compete, which plain Adam is slow to undo.
"""

import numpy as np

from rulec.arrays import Array

_MOMENTUM, _VARIANCE, _COVARIANCE = 0.1, 0.02, 0.2  # The share of each that a step renews.
_COVARIANCE_INTERVAL = 4
_BASIS_GROWTH, _LEAST_BASIS_INTERVAL = 0.3, 10  # The bases settle, so they are renewed less often.


class Optimiser:
    """Of one array of members by rows by columns."""

    def __init__(self, like: Array) -> None:
        members, *sides = like.shape
        self.mean, self.variance = np.zeros_like(like), np.zeros_like(like)
        self.covariances = [np.zeros((members, side, side), np.float32) for side in sides]
        bases: list[Array] = [np.eye(side, dtype=np.float32) for side in sides]
        self.left, self.right = bases
        self.count = self.next_basis = 0

    def _renew_bases(self) -> None:
        left, right = (np.linalg.eigh(each)[1] for each in self.covariances)
        before, after = left.mT @ self.left, self.right.mT @ right
        self.mean = before @ self.mean @ after
        self.variance = before**2 @ self.variance @ after**2
        self.left, self.right = left, right
        self.next_basis = self.count + max(int(_BASIS_GROWTH * self.count), _LEAST_BASIS_INTERVAL)

    def direction(self, gradient: Array) -> Array:
        """Uphill, with entries of about 1."""
        if not self.count % _COVARIANCE_INTERVAL:
            for covariance, own in zip(self.covariances, (gradient, gradient.mT), strict=True):
                covariance += _COVARIANCE * (own @ own.mT - covariance)
        if self.count == self.next_basis:
            self._renew_bases()
        self.count += 1
        turned = self.left.mT @ gradient @ self.right
        self.mean += _MOMENTUM * (turned - self.mean)
        self.variance += max(_VARIANCE, 1 / self.count) * (turned * turned - self.variance)
        direction: Array = self.left @ (self.mean / (np.sqrt(self.variance) + 1e-7)) @ self.right.mT
        return direction
