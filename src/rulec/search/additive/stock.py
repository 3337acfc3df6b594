"""A grammar's simplest terms, which every step tries again. They do not depend on any rows."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.native.kernel import Kernel, Library
from rulec.search.additive.blocks import block_symbols
from rulec.search.genome.subtrees import Derivations, random_derivations

_TERMS, _TERMS_PER_INPUT = 500, 3
_DRAWS_PER_TERM = 12
_TERMS_PER_EXTENSION = 4


class Stock(NamedTuple):
    library: Library
    terms: Array
    """The codons of those without a block."""
    extensions: Array
    """Of those with one."""
    block_places: tuple[Array, ...]
    """Where the extensions choose their blocks."""
    least_nats: float

    @classmethod
    def draw(cls, library: Library, genome_length: int, rng: Generator) -> Stock:
        tables = library.tables
        kernel = Kernel.for_mapping(library)
        count = _TERMS + _TERMS_PER_INPUT * sum(node.op != "block" for node in tables.inputs)
        length = tables.codons_for(genome_length)
        drawn = random_derivations(rng, kernel, (_DRAWS_PER_TERM * count, length))
        is_block = np.isin(drawn.symbols, list(block_symbols(tables).values()))
        drawn.genomes.codons[np.nonzero(is_block)] = 0  # Terms that differ only there are one.
        drawn, n_blocks = Derivations.of(drawn.genomes, kernel), is_block.sum(axis=1)
        terms = _simplest(drawn, n_blocks == 0, rng)[:count]
        extensions = _simplest(drawn, n_blocks == 1, rng)[: count // _TERMS_PER_EXTENSION]
        return cls(
            library,
            drawn.genomes.codons[terms],
            drawn.genomes.codons[extensions],
            np.nonzero(is_block[extensions]),
            float(drawn.reports["nats"][terms].min(initial=1e9)),
        )


def _simplest(drawn: Derivations, is_wanted: Array, rng: Generator) -> Array:
    """The rows of the distinct sentences among those wanted, the likeliest first."""
    rows = np.flatnonzero(is_wanted & np.isfinite(drawn.reports["loss"]))
    varies = np.any(drawn.tables.is_constant[drawn.symbols[rows]], axis=1)
    reports = drawn.reports[rows]
    first = np.unique(reports["shape"] + varies * rows.astype(np.uint64), return_index=True)[1]
    rarity = reports["nats"] + 2 * varies * rng.random(len(rows))
    return rows[first[np.lexsort((first, rarity[first]))]]
