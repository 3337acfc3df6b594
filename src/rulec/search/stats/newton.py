"""Newton's method, and the kinds of step that it can take."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from rulec.arrays import Array, Floats

_ROUNDING = 1e-8  # Of a loss. Shorter steps would not cure so slight a rise.


class Point(Protocol):
    @property
    def weights(self) -> Floats: ...

    @property
    def loss(self) -> float: ...


type Steps = Callable[[Floats, Floats, Floats], Iterable[Floats]]
"""From the Hessian, the gradient and the weights: the steps to try, the boldest first."""


def minimise[P: Point](
    start: P,
    evaluate: Callable[[Floats], P],
    derivatives: Callable[[P], tuple[Floats, Floats]],
    steps: Steps,
    least_gain: Callable[[float], float],
    most_steps: int = 25,
) -> P:
    """`derivatives` gives the gradient and the Hessian. It ends when no step helps, or when the
    boldest gains less than `least_gain` of the loss."""
    point = start
    for _ in range(most_steps):
        gradient, hessian = derivatives(point)
        trials = (evaluate(point.weights + s) for s in steps(hessian, gradient, point.weights))
        loss, most = point.loss, point.loss + _ROUNDING * abs(point.loss)
        if not (found := next(((n, t) for n, t in enumerate(trials) if t.loss <= most), None)):
            break
        n_refused, point = found
        if loss - point.loss < (1e-3 if n_refused else 1) * least_gain(point.loss):
            break
    return point


def _shortened(step: Array) -> Iterator[Floats]:
    return (share * step for share in 0.4 ** np.arange(12))


def line_search(hessian: Floats, gradient: Floats, _weights: Floats) -> Iterator[Floats]:
    return _shortened(-np.linalg.solve(hessian, gradient))


def bounded_line_search(floor: Floats) -> Steps:
    """Holds at its floor one weight after another that a step would take past it."""

    def steps(hessian: Floats, gradient: Floats, weights: Floats) -> Iterator[Floats]:
        room, is_held = floor - weights, np.zeros(len(floor), bool)
        while True:
            step, free = np.where(is_held, room, 0), ~is_held
            step[free] = np.linalg.solve(
                hessian[np.ix_(free, free)], -(gradient + hessian @ step)[free]
            )
            if (step >= room).all():
                return _shortened(step)
            is_held[(step - room).argmin()] = True

    return steps


def constrained_step(hessian: Floats, gradient: Floats, rows: Floats, least: Floats) -> Floats:
    """Newton's step among those whose products with the `rows` are at `least` so much. Its dual is
    a problem in non-negative least squares."""
    from scipy.optimize import nnls

    scales = 1 / np.sqrt(hessian.diagonal())
    scaled = hessian * scales * scales[:, None] + 1e-12 * np.eye(len(scales))
    whitener = np.linalg.inv(np.linalg.cholesky(scaled)) * scales
    normals, slope = whitener @ rows.T, whitener @ gradient
    lengths = np.linalg.norm(normals, axis=0)
    gaps = (least + normals.T @ slope) / lengths
    unit = float(np.abs(gaps).max(initial=0)) or 1.0
    system, last = np.vstack([normals / lengths, gaps / unit]), np.eye(len(slope) + 1)[-1]
    residual = system @ nnls(system, last, maxiter=100 * len(rows))[0] - last
    step: Floats = whitener.T @ (-unit * residual[:-1] / residual[-1] - slope)
    return step


def constrained_line_search(rows: Floats) -> Steps:
    """Keeps the products of the `rows` and the weights from falling below zero."""
    return lambda hessian, gradient, weights: _shortened(
        constrained_step(hessian, gradient, rows, -rows @ weights)
    )


def damped_step(hessians: Array, gradients: Array, damping: ArrayLike) -> Floats:
    """Levenberg-Marquardt's, for one problem or a stack of them, in whatever units. An unknown
    whose curvature has overflowed or underflowed stays where it is."""
    least = 1e6 * float(np.finfo(hessians.dtype).tiny)
    hessians = np.nan_to_num(hessians.astype(np.float64), posinf=0, neginf=0)
    curvatures = hessians.diagonal(axis1=-2, axis2=-1)
    scales = (curvatures > least) / np.sqrt(np.maximum(curvatures, least))
    scaled = (hessians * scales[..., None, :] * scales[..., None]).clip(-1, 1)
    scaled += np.asarray(damping)[..., None, None] * np.eye(hessians.shape[-1])
    right = np.nan_to_num(gradients, posinf=0, neginf=0) * scales
    step: Floats = -np.linalg.solve(scaled, right[..., None])[..., 0] * scales
    return step


def levenberg_marquardt(hessian: Floats, gradient: Floats, _weights: Floats) -> Iterator[Floats]:
    return (damped_step(hessian, gradient, damping) for damping in np.logspace(-12, 6, 13))
