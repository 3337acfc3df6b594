"""Weights as small whole multiples of a power of two."""

import numpy as np

from rulec.arrays import Array
from rulec.search.units.network import Layer, Network

_BIAS_BITS = 8
_BIAS_ROOM = 1.3  # For a bias to grow while the weights are being rounded.
_FINEST_BIAS = 2.0**-6  # Of a weight's step. An export's sums have no more fraction bits than this.
_STEP_CHOICES = 2.0 ** np.arange(-2, 0.3, 0.25)  # Of the step that clips no weight.
_USUAL_BIAS = 4  # In weights. A unit with a larger one is hardly more than a constant.
_MOST_GROWTH = 4  # Of a unit's weights, which may be small because it is dead.
_ALL_FIXED = 0.87  # Of the schedule. The biases have the rest to themselves.


def _best_steps(layer: Layer, most: int) -> Array:
    """For each member, the step that moves its weights least."""
    weights = layer.weights[:, :, :-1].reshape(len(layer.weights), 1, -1)
    steps = (np.abs(weights).max(axis=2) + 1e-12) / most * _STEP_CHOICES
    counts = weights / steps[:, :, None]
    errors = ((counts.round().clip(-most, most - 1) - counts) ** 2).sum(axis=2) * steps**2
    return np.take_along_axis(steps, errors.argmin(axis=1)[:, None], 1)[:, :, None]


def _scale_units(layer: Layer, following: Layer, factors: Array) -> None:
    """`factors` are members by units. No score changes."""
    layer.by_unit(layer.weights)[:] *= factors[:, None, :, None]
    following.weights[:, :, :-1] /= factors[:, None, :]


def _balance(layer: Layer, following: Layer) -> None:
    """Each unit's weights in are then as large, for their layer, as its weights out."""
    sizes = np.abs(layer.by_unit(layer.weights))
    sizes[..., -1] /= _USUAL_BIAS
    inward = sizes.max(axis=(1, 3)) + 1e-9
    outward = np.abs(following.weights[:, :, :-1]).max(axis=1) + 1e-9
    inward, outward = (each / each.mean(axis=1, keepdims=True) for each in (inward, outward))
    _scale_units(layer, following, np.sqrt(outward / inward).clip(max=_MOST_GROWTH))


def _power_near(values: Array) -> Array:
    powers: Array = np.exp2(np.log2(values).round())
    return powers


class Grid:
    """Fixes one layer's weights a few at a time, the nearest to a multiple first, so that the
    others can make up for them."""

    def __init__(self, layer: Layer, most: int) -> None:
        step, weights = _power_near(_best_steps(layer, most)), layer.weights
        most_bias = 2 ** (_BIAS_BITS - 1)
        reach = _BIAS_ROOM * np.abs(weights[:, :, -1:]).max(axis=1, keepdims=True) / most_bias
        bias_step = np.exp2(np.ceil(np.log2(np.maximum(reach, step * _FINEST_BIAS))))
        self.is_bias = np.arange(weights.shape[2]) == weights.shape[2] - 1
        self.steps = layer.steps = np.where(self.is_bias, bias_step, step).astype(np.float32)
        counts = np.where(self.is_bias, most_bias, most).astype(np.float32)
        self.low, self.high = -counts * self.steps, (counts - 1) * self.steps
        self.weights, self.is_free = weights, np.ones(weights.shape, np.float32)

    def fix(self, progress: float) -> None:
        """At 1, the biases too."""
        counts = np.clip(self.weights, self.low, self.high) / self.steps
        distances = np.where(self.is_bias, 0.5, np.abs(counts - counts.round()))
        own = np.sort(distances[:, :, :-1].reshape(len(counts), -1))
        share = 1 - max(1 - progress / _ALL_FIXED, 0) ** 2
        is_fixed = distances <= own[:, int(share * (own.shape[1] - 1)), None, None]
        is_fixed[:, :, -1] = progress >= 1
        self.weights[:] = np.where(is_fixed, counts.round(), counts) * self.steps
        self.is_free = (~is_fixed).astype(np.float32)


def grids_for(network: Network, bits: int) -> list[Grid]:
    """Units that allow it are first scaled to suit their steps."""
    most, pairs = 2 ** (bits - 1), list(zip(network.layers, network.layers[1:], strict=False))
    pairs = [pair for pair in pairs if pair[0].shape.is_homogeneous]
    for pair in pairs:
        _balance(*pair)
    for layer, following in pairs:
        steps = _best_steps(layer, most)
        _scale_units(layer, following, (_power_near(steps) / steps)[:, 0])
    return [Grid(layer, most) for layer in network.layers]
