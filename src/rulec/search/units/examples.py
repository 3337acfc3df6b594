"""The rows that each member learns from, as arrays to draw batches of."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.rule.node import Node
from rulec.search.units.inputs import Input, values_of
from rulec.search.units.network import Batch, Network
from rulec.search.units.plain import Terms
from rulec.table.dataset import Dataset

BATCH_ROWS = 256
_NOISE_ROWS = 2048


class Rows:
    """One member's, with whatever has been worked out on them."""

    def __init__(self, data: Dataset, targets: Array) -> None:
        """`targets` are scores by rows."""
        self.data, self.targets = data, np.ascontiguousarray(targets.T, np.float32)
        self.shares = data.weights.cumsum() / data.weights.sum()
        self._values: dict[tuple[Node, ...], Array] = {}

    def joined(self, more: Dataset, targets: Array) -> Rows:
        """With more rows, each of which weighs about as much as one of these."""
        arrays = ("target", "counts", "weights", "ids")
        own: dict[str, Any] = {
            name: np.append(getattr(self.data, name), getattr(more, name)) for name in arrays
        }
        columns = list(map(np.append, self.data.columns, more.columns, strict=True))
        return Rows(
            replace(self.data, columns=columns, **own), np.hstack([self.targets.T, targets])
        )

    def values(self, nodes: Sequence[Node]) -> Array:
        if (key := tuple(nodes)) not in self._values:
            self._values[key] = values_of(nodes, self.data)
        return self._values[key]

    def draw(self, count: int, rng: Generator) -> Array:
        """In proportion to their weights, as evenly as the count allows, in a random order."""
        places = (rng.random() + np.arange(count)) / count
        return rng.permutation(self.shares.searchsorted(places).clip(max=len(self.shares) - 1))


class Operands(NamedTuple):
    """What a network may read."""

    inputs: Sequence[Input]
    limit: float
    terms: Sequence[Terms]
    """For each member."""


class Examples:
    """All the members' rows, end to end, as one network reads them."""

    def __init__(self, members: Sequence[Rows], operands: Operands, network: Network) -> None:
        self.members, inputs = members, [each.written(operands.limit) for each in operands.inputs]
        self.starts = np.cumsum([0, *(len(rows.data) for rows in members)])
        self.targets = np.concatenate([rows.targets for rows in members])
        own = zip(members, network.inputs, strict=True)
        self.inputs = np.concatenate([rows.values(inputs).take(kept, axis=1) for rows, kept in own])
        nodes = ([node for _, node in layer.shape.columns] for layer in network.layers)
        self.columns = [np.concatenate([rows.values(each) for rows in members]) for each in nodes]
        self.terms = np.zeros((len(self.targets), network.routes.shape[2]), np.float32)
        for rows, terms, start in zip(members, operands.terms, self.starts, strict=False):
            values = rows.values(terms.standardised)
            self.terms[start : start + len(values), : values.shape[1]] = values

    def batch(self, rows: Array) -> Batch:
        """`rows` are members by rows."""

        def taken(values: Array) -> Array:
            return np.asarray(values.take(rows, axis=0).mT if values.size else values)

        return Batch(taken(self.inputs), list(map(taken, self.columns)), taken(self.terms))

    def drawn(self, count: int, rng: Generator) -> Array:
        own = zip(self.members, self.starts, strict=False)
        return np.array([start + rows.draw(count, rng) for rows, start in own])

    def batches(self, count: int, noise: float, rng: Generator) -> Iterator[tuple[Batch, Array]]:
        """With their targets, as scores by members by rows. The inputs get that much noise."""
        size = min(BATCH_ROWS, max(len(rows.data) for rows in self.members))
        shape = (_NOISE_ROWS * bool(noise) + size, self.inputs.shape[1])
        noises = noise * rng.standard_normal(shape, np.float32)
        drawn = self.drawn(count * size, rng).reshape(len(self.members), count, size)
        for step, start in enumerate(rng.integers(_NOISE_ROWS, size=count).tolist()):
            batch = self.batch(rows := drawn[:, step])
            if noise:
                batch.inputs.mT[:] += noises[start : start + size]
            yield batch, self.targets.take(rows, axis=0).transpose(2, 0, 1)

    def scores(self, network: Network) -> list[Array]:
        """For each member, scores by its rows."""
        lengths, blocks = np.diff(self.starts), []
        for first in range(0, lengths.max(), 4 * BATCH_ROWS):
            rows = np.arange(first, min(first + 4 * BATCH_ROWS, lengths.max()))
            rows = self.starts[:-1, None] + np.minimum(rows, lengths[:, None] - 1)
            blocks.append(network.forward(self.batch(rows))[0][-1])
        scores = np.nan_to_num(np.concatenate(blocks, axis=2), nan=1e9).clip(-1e9, 1e9)
        return [
            own[:, :length].astype(np.float64) for own, length in zip(scores, lengths, strict=True)
        ]
