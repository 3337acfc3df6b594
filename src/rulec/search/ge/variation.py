"""A generation's children, by crossover and by five kinds of mutation."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.native.kernel import Genomes, Kernel
from rulec.options import Options
from rulec.search.genome.subtrees import Derivations, creep, hoist, insert, join, relabel, splice

_CROSSOVER_RATE = 0.25
_JOINED = 0.6  # Of the crosses. The rest swap subtrees.
_WRAPPER_DRAWS = 4
_MUTATIONS = np.array([0.3, 0.25, 0.08, 0.1, 0.22])
"""How often a subtree is replaced, wrapped, hoisted or relabelled, and a constant nudged."""
_NUDGES_WITH_DESCENT = 0.4  # It leaves them little to do but move thresholds.


class Rates(NamedTuple):
    """Shares of the children. As few as can be get both changes, or neither."""

    crossover: float
    mutation: float

    @classmethod
    def of(cls, options: Options) -> Rates:
        crossover, mutation = options.crossover_rate, options.mutation_rate
        if crossover is None:
            crossover = _CROSSOVER_RATE if mutation is None else 1 - mutation
        return cls(crossover, 1 - crossover if mutation is None else mutation)


def children_of(
    rng: Generator,
    kernel: Kernel,
    parents: Derivations,
    rows: Array,
    donors: Derivations,
    rates: Rates,
    descends: bool,
) -> Genomes:
    """One for each of the `rows`, whose order must be random."""
    n_crossed, n_spared = (
        round(rates.crossover * len(rows)),
        round((1 - rates.mutation) * len(rows)),
    )
    n_joined = round(_JOINED * n_crossed)
    crossed = Genomes.joined(
        [
            join(rng, parents, rows[:n_joined], donors),
            splice(rng, parents, rows[n_joined:n_crossed], parents),
        ]
    )
    children = [crossed[:n_spared], parents.genomes[rows[n_crossed:n_spared]]]
    children += _mutants(rng, parents, rows[max(n_crossed, n_spared) :], donors, descends)
    if n_crossed > n_spared:
        both = Derivations.of(crossed[n_spared:], kernel)
        children += _mutants(rng, both, np.flatnonzero(both.reports["used"]), donors, descends)
    return Genomes.joined(children)


def _mutants(
    rng: Generator, parents: Derivations, rows: Array, donors: Derivations, descends: bool
) -> list[Genomes]:
    shares = _MUTATIONS.copy()
    shares[-1] *= parents.tables.has_constants * (_NUDGES_WITH_DESCENT if descends else 1)
    replaced, wrapped, hoisted, relabelled, nudged = np.split(
        rows, (len(rows) * shares.cumsum() / shares.sum())[:-1].round().astype(int)
    )
    return [
        splice(rng, parents, replaced, donors),
        insert(rng, parents, wrapped, donors, _WRAPPER_DRAWS),
        hoist(rng, parents, hoisted),
        relabel(rng, parents, relabelled),
        creep(rng, parents.genomes[nudged], parents.tables.is_constant[parents.symbols[nudged]]),
    ]
