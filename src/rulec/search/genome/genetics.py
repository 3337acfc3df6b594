"""Selection and variation, a population at a time."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.grammar.tables import Tables

FULL_CODON = 1 << 16


def codon_range(tables: Tables) -> int:
    """The published 0 to 255, unless that cannot reach every alternative or place a constant."""
    return FULL_CODON if tables.has_constants or tables.symbols["count"].max() > 256 else 256


def random_codons(rng: Generator, shape: int | tuple[int, int], limit: int = FULL_CODON) -> Array:
    return rng.integers(limit, size=shape, dtype=np.uint16)


def tournament_ranks(rng: Generator, population: int, rivals: int, count: int) -> Array:
    """The winners' ranks, best first: the least of `rivals` uniform ranks, drawn at once."""
    return (population * (1 - (1 - rng.random(count)) ** (1 / rivals))).astype(np.intp)


def mutated_positions(rng: Generator, total: int, rate: float) -> Array:
    """Each of `total` positions with chance `rate`, drawn as the gaps between them."""
    if not 0 < rate < 1:
        return np.arange(total if rate else 0)
    enough = int(total * rate + 8 * (total * rate) ** 0.5 + 16)
    gaps = np.minimum(rng.standard_exponential(enough, np.float32) / -math.log1p(-rate), total)
    positions: Array = np.cumsum(gaps.astype(np.intp) + 1) - 1
    return positions[: positions.searchsorted(total)]


class Brood(NamedTuple):
    """The chance in one generation of one-point crossover and mutation. None of it depends on
    fitness, so it can be drawn while the last generation is still being scored."""

    ranks: Array
    tails: Array
    """For each couple, all ones from the cut onwards."""
    positions: Array
    codons: Array

    @classmethod
    def draw(
        cls,
        rng: Generator,
        shape: tuple[int, int],
        couples: int,
        rivals: int,
        rate: float,
        limit: int,
    ) -> Brood:
        population, length = shape
        step = np.repeat(np.array([0, FULL_CODON - 1], np.uint16), length)
        tails = np.ndarray((length, length), np.uint16, step, 2, (2, 2))
        positions = mutated_positions(rng, 2 * couples * length, rate)
        return cls(
            tournament_ranks(rng, population, rivals, 2 * couples),
            tails[rng.integers(length, size=couples)],
            positions,
            random_codons(rng, len(positions), limit),
        )

    def children(self, codons: Array, order: Array) -> Array:
        """`order` lists the individuals from best to worst."""
        children: Array = codons.take(order[self.ranks], axis=0)
        first, second = children.reshape(2, *self.tails.shape)
        difference = (first ^ second) & self.tails
        first ^= difference
        second ^= difference
        children.reshape(-1)[self.positions] = self.codons
        return children
