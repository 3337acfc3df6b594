"""What any number of candidate terms would gain, from two matrix products."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.additive.linear import Design, Fit, Sample


class Gains(NamedTuple):
    added: Array
    """Candidates by outputs: the loss saved by adding the candidate to the output."""
    swapped: Array
    """Candidates by weights: the loss saved by putting the candidate in that weight's place."""


def swap_gains(slope: Array, spread: Array, lean: Array, weights: Array, variance: Array) -> Array:
    """The loss saved when a candidate replaces a weight and all the others are refitted.

    `slope` and `spread` are the candidate's descent and curvature once the present columns are
    projected out, `lean` its regression on each of them, and `variance` the inverse Hessian's
    diagonal. Removing a weight gives back its part of both.
    """
    saved = slope * slope + (2 * slope * lean - spread * weights) * (weights / variance)
    gains: Array = saved / (2 * (spread + lean * lean / variance))
    return gains


class Screen:
    """A second-order model of the loss in which each output is taken on its own."""

    def __init__(
        self, design: Design, fit: Fit, sample: Sample | None, width: int, ridge: float
    ) -> None:
        """`width` is the candidates' number of rows, with the kernel's padding."""
        slopes = fit.slopes.on(*sample) if sample else fit.slopes
        columns = design.matrix(sample)
        curvature, outputs = slopes.curvature, design.outputs
        members = outputs == np.arange(design.n_outputs)[:, None]
        weighted = curvature[outputs].astype(np.float64, copy=False)
        weighted *= columns
        hessian = np.diag(design.ridge)
        for output in range(design.n_outputs):
            own = np.flatnonzero(outputs == output)
            hessian[own[:, None], own] += weighted[own] @ columns[own].T
        whitener = np.linalg.inv(np.linalg.cholesky(hessian))
        gradient = slopes.gradient
        if sample:  # On a sample, the present columns are no longer at their optimum.
            slopes_of = (column @ gradient[k] for column, k in zip(columns, outputs, strict=True))
            residue = np.fromiter(slopes_of, np.float64) + design.ridge * fit.weights
            gradient = gradient - (members * (whitener.T @ (whitener @ residue))) @ weighted
        count = self.n_outputs = design.n_outputs
        self.probes = np.vstack([_padded(-gradient, width), _padded(whitener @ weighted, width)])
        self.curvature = _padded(curvature, width)
        self.members = members.T.astype(np.float32)
        self.whitener = whitener[:, count:].astype(np.float32)
        self.variance = (self.whitener**2).sum(axis=0)
        self.weights, self.outputs = fit.weights[count:].astype(np.float32), outputs[count:]
        self.ridge = ridge

    def products(self, candidates: Array) -> tuple[Array, Array]:
        """`candidates` are standardised float32 columns, which this overwrites."""
        return candidates @ self.probes.T, np.square(candidates, out=candidates) @ self.curvature.T

    def gains(self, products: Array, own: Array) -> Gains:
        slope, projection = products[:, : self.n_outputs], products[:, self.n_outputs :]
        # The floor covers what float32 cannot resolve.
        spread = np.maximum(own - projection**2 @ self.members, 0) + 3e-6 * own + self.ridge
        own_output = self.outputs if self.n_outputs > 1 else slice(None)
        lean = projection @ self.whitener
        swapped = swap_gains(
            slope[:, own_output], spread[:, own_output], lean, self.weights, self.variance
        )
        return Gains(slope * slope / (2 * spread), swapped)


def _padded(rows: Floats, width: int) -> Array:
    padded = np.zeros((len(rows), width), np.float32)
    padded[:, : rows.shape[1]] = rows
    padded[~(np.abs(padded) > 1e-20)] = 0  # Denormals are slow.
    return padded
