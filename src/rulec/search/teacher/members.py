"""The models that a teacher blends."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.stats.splits import Split
from rulec.search.teacher.neighbours import squared_distances
from rulec.table.dataset import Dataset
from rulec.threads import shared_map


class Member(NamedTuple):
    """A model that joins the kernel models."""

    held_out: Floats
    """Its scores on the training rows, each from a fit that did not see the row."""
    scores: Callable[[Dataset], Floats]


type Similarity = Callable[[Array, Array], Array]


def _linear(a: Array, b: Array) -> Array:
    products: Array = a @ b.T
    return products


def _laplace(a: Array, b: Array) -> Array:
    similarities: Array = np.exp(np.sqrt(squared_distances(a, b)) / np.float32(-1.5))
    return similarities


def _gaussian(width: float) -> Similarity:
    return lambda a, b: np.exp(squared_distances(a, b) / np.float32(-width))


def _whitener(matrix: Array) -> Array:
    """The inverse of a Cholesky factor, by halves and in float32. NumPy's inverse works in double
    precision and ignores the symmetry, which makes it several times slower."""
    if (half := len(matrix) // 2) < 32:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    whole = np.zeros_like(matrix)
    first = whole[:half, :half] = _whitener(matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    second = whole[half:, half:] = _whitener(matrix[half:, half:] - below @ below.T)
    whole[half:, :half] = -(second @ below) @ first
    return whole


class KernelModel:
    """Kernel ridge regression, whose held-out predictions need no second fit."""

    def __init__(
        self,
        points: Array,
        targets: Floats,
        similarity: Similarity,
        ridge: Floats,
        scales: Floats,
        folds: Sequence[Split],
    ) -> None:
        """With no `folds`, each row is held out alone."""
        # Scaled so that the mean squared distance between rows is about one.
        self.scales = (scales / np.sqrt(2 * scales @ scales)).astype(np.float32)
        self.points, self.similarity = points * self.scales, similarity
        self.mean = targets.mean(axis=1, keepdims=True)
        matrix = similarity(self.points, self.points)
        matrix[np.diag_indices_from(matrix)] += np.maximum(ridge, 0.02)
        whitener = _whitener(matrix)
        self.duals = (targets - self.mean).astype(np.float32) @ whitener.T @ whitener
        self.held_out: Floats = targets - self.duals / np.einsum("ij,ij->j", whitener, whitener)
        for fold in folds:
            unseen, held = ~fold.is_trained, fold.is_held
            block = whitener[:, unseen]
            errors = np.linalg.solve(block.T @ block, self.duals[:, unseen].T).T
            self.held_out[:, held] = targets[:, held] - errors[:, held[unseen]]

    def __call__(self, points: Array) -> Floats:
        similarities = self.similarity(self.points, points * self.scales)
        predictions: Floats = self.mean + self.duals @ similarities
        return predictions

    def relevance(self) -> Floats:
        """How steeply a Laplace model's predictions change along each coordinate."""
        points = self.points
        pull = _laplace(points, points) / (np.sqrt(squared_distances(points, points)) + 0.01)
        np.fill_diagonal(pull, 0)
        steepness = np.zeros(points.shape[1])
        for duals in self.duals:
            slopes = pull @ (duals[:, None] * points) - (pull @ duals)[:, None] * points
            steepness += (slopes**2).mean(axis=0)
        relevance: Floats = np.sqrt(steepness / (steepness.max() or 1)) + 1e-6
        return relevance


def kernel_models(
    points: Array, targets: Floats, weights: Floats, folds: Sequence[Split]
) -> list[KernelModel]:
    """From flat to sharply local, on all columns alike and on those that matter most."""
    noise, even = 1 / weights, np.ones(points.shape[1])
    pilot = KernelModel(points, targets, _laplace, 0.05 * noise, even, folds)
    relevance = pilot.relevance()
    others = [
        (_linear, noise, even),
        (_gaussian(0.4), 0.1 * noise, even),
        (_laplace, 0.05 * noise, relevance),
        (_gaussian(1.5), 0.1 * noise, relevance),
    ]
    return [pilot, *shared_map(lambda other: KernelModel(points, targets, *other, folds), others)]
