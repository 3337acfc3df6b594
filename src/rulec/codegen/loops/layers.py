"""Weighted sums of the same slots as one block of 4-, 8- or 16-bit weights."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.codegen.interface import MOST
from rulec.codegen.loops.affine import MOST_NUMBER, Affine, Slot, exponent_above
from rulec.codegen.loops.program import ACTIVATIONS, LINEAR, Layer

MOST_UNITS = 255
_OPERATION_BYTES, _HEADER_BYTES = 4, 6


class PlannedLayer(NamedTuple):
    """A layer whose slots have no places yet."""

    activation: str
    slots: list[int]
    weights: Array
    biases: Array
    bias_shift: int
    sum_shift: int
    """The fraction bits of its sums."""
    shift: int
    sum_bounds: Array
    """Least and greatest, by unit."""

    @property
    def result_bounds(self) -> list[tuple[int, int]]:
        return _activated(self.activation, self.sum_bounds, self.shift)

    def placed(self, places: Mapping[int, int]) -> Layer:
        own = np.array([places[slot] for slot in self.slots])
        weights = np.zeros((len(self.weights), np.ptp(own) + 1), np.int64)
        weights[:, own - own.min()] = self.weights
        first = int(own.min())
        return Layer(self.activation, first, weights, self.biases, self.bias_shift, self.shift)


def weight_bits(weights: Array) -> int:
    """Two's complement, as narrow as holds them."""
    reach = max(int(weights.max()), -int(weights.min()) - 1)
    return next(bits for bits in (4, 8, 16) if reach < 1 << bits - 1)


def _activated(activation: str, sum_bounds: Array, shift: int) -> list[tuple[int, int]]:
    nearest_zero = np.clip(0, *sum_bounds.T)
    values = ACTIVATIONS[activation](np.column_stack([sum_bounds, nearest_zero])) >> shift
    return list(zip(values.min(axis=1).tolist(), values.max(axis=1).tolist(), strict=True))


def _least_whole_shift(numbers: Floats, finest: int) -> int:
    """The least, up to `finest`, at which they are all whole."""
    whole = np.ldexp(numbers, finest)
    if not whole.any() or (whole != whole.round()).any():
        return finest
    common = int(np.bitwise_or.reduce(whole.astype(np.int64), axis=None))
    return finest - (common & -common).bit_length() + 1


def planned_layer(
    sums: Sequence[Affine], activation: str, slots: Sequence[Slot], result_bits: int
) -> PlannedLayer | None:
    """None where an operation for each weight would take fewer bytes."""
    used = sorted({slot for each in sums for slot in each.weights})
    if not used or len(sums) > MOST_UNITS:
        return None
    real = np.array([[each.weights.get(slot, 0) for slot in used] for each in sums])
    offsets = np.array([each.offset for each in sums])
    ends = np.array([slots[slot][:2] for slot in used])
    reach = float((np.abs(real) @ np.abs(ends).max(axis=1) + np.abs(offsets)).max())
    largest = float(np.abs(real).max())
    finest = -exponent_above(max(largest / MOST_NUMBER, reach / (0.98 * MOST)))
    sum_shift = _least_whole_shift(real, finest)
    weights = np.ldexp(real, sum_shift).round().astype(np.int64)
    dense = _HEADER_BYTES + len(sums) + weights.size * weight_bits(weights) / 8
    if dense >= _OPERATION_BYTES * (np.count_nonzero(weights) + len(sums) * (activation != LINEAR)):
        return None
    exact = np.ldexp(offsets, sum_shift).round()
    bias_shift = max(-_least_whole_shift(exact, 0), 0)
    bias_shift = max(bias_shift, exponent_above(float(np.abs(exact).max()) / MOST_NUMBER or 1))
    biases = np.ldexp(exact, -bias_shift).round().astype(np.int64)
    products = np.sort(weights[:, :, None] * ends, axis=2)
    if (np.abs(products).max(axis=2).sum(axis=1) + (np.abs(biases) << bias_shift)).max() > MOST:
        return None
    bounds = products.sum(axis=1) + (biases << bias_shift)[:, None]
    most = int(np.abs(_activated(activation, bounds, 0)).max())
    shift = next(shift for shift in range(32) if -(-most >> shift) < 1 << result_bits)
    return PlannedLayer(activation, used, weights, biases, bias_shift, sum_shift, shift, bounds)
