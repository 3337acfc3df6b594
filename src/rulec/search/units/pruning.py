"""Dropping the inputs and the units that the others can best stand in for."""

import numpy as np

from rulec.arrays import Array
from rulec.search.units.network import Batch, Network

_RIDGE = 1e-3  # Of the mean variance. It keeps the weights that stand in from growing large.


def _without_least_missed(
    weights: Array, operands: Array, importance: Array, count: int
) -> tuple[Array, Array]:
    """The operands kept, and the weights whose sums come nearest to the old ones. Each is dropped
    as by the optimal brain surgeon, with the operands' covariance for the Hessian."""
    operands = np.nan_to_num(operands.astype(np.float64), posinf=0, neginf=0)
    means, covariance = operands.mean(axis=1), np.atleast_2d(np.cov(operands, bias=True))
    ridge = _RIDGE * covariance.diagonal().mean() + 1e-12
    inverse = np.linalg.inv(covariance + ridge * np.eye(len(means)))
    own, is_kept = weights[:, :-1].astype(np.float64), np.ones(len(means), bool)
    level = weights[:, -1] + own @ means
    for _ in range(len(means) - count):
        losses = importance @ own**2 / np.where(is_kept, inverse.diagonal(), 1)
        least = int(np.where(is_kept, losses, np.inf).argmin())
        shares = inverse[least] / inverse[least, least]
        own -= np.outer(own[:, least], shares)
        inverse -= np.outer(inverse[least], shares)
        is_kept[least] = False
    kept = np.flatnonzero(is_kept)
    return kept, np.column_stack([own[:, kept], level - own[:, kept] @ means[kept]])


def prune(network: Network, sample: Batch, widths: list[int]) -> None:
    """To those numbers of inputs and of units."""
    results = network.forward(sample)[0]
    importance = np.ones(network.layers[-1].weights.shape[:2])
    for index in reversed(range(len(widths))):
        layer = network.layers[index]
        if widths[index] < network.widths[index]:
            members = zip(layer.weights, results[index], importance, strict=True)
            pairs = [_without_least_missed(*member, widths[index]) for member in members]
            kept, weights = map(np.array, zip(*pairs, strict=True))
            layer.weights = weights.astype(np.float32)
            if index:
                earlier = network.layers[index - 1]
                own = np.take_along_axis(
                    earlier.by_unit(earlier.weights), kept[:, None, :, None], 2
                )
                earlier.weights = own.reshape(len(own), -1, own.shape[3])
                earlier.constants = np.take_along_axis(earlier.constants, kept[:, None], 2)
            else:
                network.inputs = np.take_along_axis(network.inputs, kept, 1)
        by_unit = (importance[:, :, None] * layer.weights[:, :, :-1] ** 2).sum(axis=1)
        importance = np.tile(by_unit, len(network.layers[index - 1].shape.sums))
