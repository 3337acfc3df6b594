"""Layers of units, for several members at once: one for each fold, and one for all the rows.

A small table's time goes in calls, not in arithmetic, so members share every call. Arrays are
members by values by rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.search.units.shapes import SUM, Shape, Values

_FIRST_WEIGHTS, _FIRST_BIASES = 0.5, 0.2  # Deviations: of a sum, and of a bias.


class Batch(NamedTuple):
    inputs: Array
    columns: list[Array]
    """For each layer, those that its shape reads."""
    terms: Array


@dataclass
class Layer:
    shape: Shape
    weights: Array
    """Members by sums by operands, and last the bias. Each of the shape's sums has a block."""
    constants: Array
    """Members by the shape's constants by units."""
    steps: Array | None = None
    """Once it is quantised: of what each weight is a whole multiple."""

    @property
    def width(self) -> int:
        return int(self.constants.shape[2])

    def by_unit(self, array: Array) -> Array:
        """A view of something like the weights, as members by the shape's sums by units by rest."""
        return array.reshape(len(array), len(self.shape.sums), self.width, -1)

    def forward(self, operands: Array, columns: Array) -> tuple[Array, Values]:
        sums = self.weights[:, :, :-1] @ operands
        sums += self.weights[:, :, -1:]
        shape, by_unit = self.shape, self.by_unit(sums)
        values: Values = {name: by_unit[:, k] for k, name in enumerate(shape.sums)}
        values |= {name: self.constants[:, k, :, None] for k, name in enumerate(shape.constants)}
        values |= {name: columns[:, k, None] for k, (name, _) in enumerate(shape.columns)}
        return shape.forward(values), values


@dataclass
class Network:
    """The last layer is of plain sums, and gives the scores."""

    layers: list[Layer]
    inputs: Array
    """For each member, which of the candidates it reads."""
    term_weights: Array
    """Members by 1 by plain terms."""
    routes: Array
    """Members by scores by plain terms: 1 where the term adds to the score."""

    @classmethod
    def random(
        cls,
        shapes: list[Shape],
        widths: list[int],
        term_weights: Array,
        routes: Array,
        rng: Generator,
    ) -> Network:
        """`widths` begin with the number of inputs."""
        (members, n_scores, n_terms), layers = routes.shape, []
        for shape, fan, width in zip([*shapes, SUM], widths, [*widths[1:], n_scores], strict=True):
            weights = rng.standard_normal((members, len(shape.sums) * width, fan + 1), np.float32)
            weights *= np.append(np.full(fan, _FIRST_WEIGHTS / fan**0.5), _FIRST_BIASES)
            constants = rng.uniform(0.5, 1.5, (members, len(shape.constants), width))
            layers.append(Layer(shape, weights, constants.astype(np.float32)))
        layers[-1].weights *= 0.1 if n_terms else 1  # The terms are already near the answer.
        return cls(layers, np.tile(np.arange(widths[0]), (members, 1)), term_weights.copy(), routes)

    def copy(self) -> Network:
        layers = [Layer(a.shape, a.weights.copy(), a.constants.copy()) for a in self.layers]
        return replace(self, layers=layers, term_weights=self.term_weights.copy())

    @property
    def widths(self) -> list[int]:
        return [layer.weights.shape[2] - 1 for layer in self.layers]

    @property
    def parameters(self) -> list[Array]:
        """The layers' weights come first."""
        others = [*(layer.constants for layer in self.layers), self.term_weights]
        return [layer.weights for layer in self.layers] + [each for each in others if each.size]

    def forward(self, batch: Batch) -> tuple[list[Array], list[Values]]:
        """The inputs, each layer's units, and last the scores; and what `backward` needs."""
        results, values = [batch.inputs], []
        for layer, columns in zip(self.layers, batch.columns, strict=True):
            result, own = layer.forward(results[-1], columns)
            results.append(result)
            values.append(own)
        if self.term_weights.size:
            results[-1] += (self.routes * self.term_weights) @ batch.terms
        return results, values

    def backward(
        self, batch: Batch, results: list[Array], values: list[Values], gradient: Array
    ) -> list[Array]:
        """By the `parameters`, from the gradient by the scores."""
        weights: list[Array] = []
        others: list[Array] = []
        if self.term_weights.size:
            by_term = gradient @ batch.terms.mT * self.routes
            others.append(by_term.sum(axis=1, keepdims=True))
        for layer, operands, own in zip(
            self.layers[::-1], results[-2::-1], values[::-1], strict=True
        ):
            shape, by_name = layer.shape, layer.shape.backward(own, gradient)
            by_name = {n: by_name[n] if n in by_name else 0 * gradient for n in own if not n.args}
            sums = [by_name[name] for name in shape.sums]
            by_sum = sums[0] if len(sums) == 1 else np.concatenate(sums, axis=1)
            weights.append(by_weight := np.empty_like(layer.weights))
            by_weight[:, :, :-1] = by_sum @ operands.mT
            by_weight[:, :, -1] = by_sum @ np.ones(by_sum.shape[2], np.float32)
            if shape.constants:
                others.append(np.stack([by_name[c].sum(axis=2) for c in shape.constants], axis=1))
            if layer is not self.layers[0]:
                gradient = layer.weights[:, :, :-1].mT @ by_sum
        return weights[::-1] + others[::-1]
