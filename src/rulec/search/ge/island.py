"""One population of whole rules, with the best that it has seen at every size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.native.kernel import Genomes, Kernel
from rulec.rule.interval import bounds
from rulec.rule.node import Node
from rulec.search.ge.descent import descend
from rulec.search.genome.genetics import tournament_ranks
from rulec.search.genome.subtrees import (
    Derivations,
    creep,
    hoist,
    insert,
    random_derivations,
    splice,
)
from rulec.search.stats.front import SizePenalty, front_of
from rulec.search.stats.loss import LAW
from rulec.search.stats.safety import is_tame, near_ranges
from rulec.table.dataset import Dataset

_PER_NODE = 0.002  # The share of its loss that each node of a rule must save.
_LEAST_FALL = 1e-4  # Of the loss. A smaller one is the kernel's rounding.


class Population(NamedTuple):
    genomes: Genomes
    reports: Array

    def rows(self, rows: Array | slice) -> "Population":
        return Population(self.genomes[rows], self.reports[rows])

    def plus(self, other: "Population") -> "Population":
        genomes = Genomes.joined([self.genomes, other.genomes])
        return Population(genomes, np.concatenate([self.reports, other.reports]))


class Island:
    def __init__(
        self, kernel: Kernel, data: Dataset, shape: tuple[int, int], is_smooth: bool, rng: Generator
    ) -> None:
        self.kernel, self.data, self.shape, self.rng = kernel, data, shape, rng
        self.stores = kernel.tables.has_constants
        self.descends = self.stores and is_smooth
        self.penalty = SizePenalty(_PER_NODE, 1e-7 if kernel.rows.aims_at_values else 0.05)
        self.is_safe: dict[int, bool] = {}
        self.ranges = {} if data.n_classes else near_ranges(data)
        self.donors = self._random(3 * shape[0], 16)
        self.front = Population(self.donors.genomes[:0], self.donors.reports[:0])
        """The rules that no smaller one matches, smallest first."""
        self.population = self.front
        self.evaluations = 0

    def _random(self, count: int, budget: int) -> Derivations:
        budget = min(budget + int(self.kernel.tables.symbols["least"][0]), self.shape[1])
        return random_derivations(
            self.rng, self.kernel, (count, self.shape[1]), budget, self.stores
        )

    def costs(self, reports: Array) -> Array:
        return self.penalty.costs(reports["loss"], reports["size"])

    @property
    def record(self) -> float:
        return float(self.costs(self.population.reports).min(initial=np.inf))

    def restart(self, migrants: Genomes | None = None) -> None:
        """A new population of valid rules from short to long. The front is kept apart."""
        size, length = self.shape
        parts = [self._random(size // 3 + 1, length // share).genomes for share in (16, 8, 3)]
        self.population = self.population.rows(slice(0))
        self._admit(Genomes.joined([*parts, migrants] if migrants else parts))

    def breed(self) -> None:
        if not len(self.population.reports):
            self.restart()
            return
        rng, size = self.rng, self.shape[0]
        parents = Derivations.of(self.population.genomes, self.kernel)
        if rng.random() < 0.15:
            self.donors = self._random(3 * size, 16)
        rows = tournament_ranks(rng, len(parents), 4, size)
        rows[::4] = rng.choice(_unbeaten(self.population.reports), len(rows[::4]))
        shares = np.array(
            [0.15, 0.3, 0.25, 0.08, 0.22 * self.stores * (0.4 if self.descends else 1)]
        )
        crossed, mutated, grown, cut, nudged = np.split(
            rows, (size * shares.cumsum() / shares.sum())[:-1].round().astype(int)
        )
        is_constant = self.kernel.tables.is_constant[parents.symbols[nudged]]
        children = [
            splice(rng, parents, crossed, parents),
            splice(rng, parents, mutated, self.donors),
            insert(rng, parents, grown, self.donors),
            hoist(rng, parents, cut),
            creep(rng, parents.genomes[nudged], is_constant),
        ]
        self._admit(Genomes.joined(children))

    def _admit(self, genomes: Genomes) -> None:
        """Score newcomers, and keep the best of each shape."""
        self.evaluations += len(genomes)
        if self.descends:
            worst = self.population.reports["loss"]
            reports = descend(
                self.kernel, genomes, 2, float(np.median(worst)) if len(worst) else np.inf
            )
        else:
            reports = self.kernel.score(genomes)
        everyone = self.population.plus(Population(genomes, reports))
        everyone = self._without_poles(everyone.rows(np.isfinite(everyone.reports["loss"])))
        reports = everyone.reports
        order = self.costs(reports).argsort(kind="stable")
        order = order[np.sort(np.unique(reports["shape"][order], return_index=True)[1])]
        if self.descends or not self.stores:  # One rule can have many spellings.
            losses = np.log(reports["loss"][order] + self.penalty.floor).round(
                4 if self.descends else 7
            )
            order = order[np.sort(np.unique(losses, return_index=True)[1])]
        is_kept = np.arange(len(order)) < self.shape[0]
        is_kept[_unbeaten(reports[order])] = True
        self.population = everyone.rows(order[is_kept])
        known = self.front.plus(self.population.rows(_unbeaten(self.population.reports)))
        self.front = known.rows(_unbeaten(known.reports))

    def _without_poles(self, population: Population) -> Population:
        """Drop the leading regressions that have a pole or blow up in or near the data's range."""
        while self.ranges:
            reports = population.reports
            leaders = [row for row in _unbeaten(reports) if reports["key"][row] not in self.is_safe]
            leaders = [row for row in leaders if reports["loss"][row] > LAW]
            trees = self.kernel.decode(population.genomes[leaders])
            for row, tree in zip(leaders, trees, strict=True):
                self.is_safe[reports["key"][row]] = tree is not None and self._is_tame(tree)
            unsafe = [
                row for row in _unbeaten(reports) if not self.is_safe.get(reports["key"][row], True)
            ]
            if not unsafe:
                break
            population = population.rows(~np.isin(reports["shape"], reports["shape"][unsafe]))
        return population

    def _is_tame(self, tree: Node) -> bool:
        reach = bounds(tree, self.ranges, self.kernel.tables.functions)
        return is_tame(reach, float(np.ptp(self.data.target)))


@dataclass
class Schedule:
    """Restarts an island when it stalls, and stops when a restart has brought nothing either."""

    island: Island
    generations_left: int
    patience: int
    is_last: bool
    """The last population is held to a finer standard, and keeps its front when it restarts."""
    record: float
    record_before_restart: float = np.inf
    stalled: int = 0

    def advance(self) -> None:
        island = self.island
        island.breed()
        self.generations_left -= 1
        if island.record < self.record - (0.003 if self.is_last else 0.01):
            self.record, self.stalled = island.record, 0
            return
        self.stalled += 1
        if self.stalled < self.patience:
            return
        if self.record > self.record_before_restart - 0.01 or island.descends:
            self.generations_left = 0
        else:
            island.restart(island.front.genomes if self.is_last else None)
            self.record_before_restart, self.record, self.stalled = self.record, island.record, 0


def _unbeaten(reports: Array) -> Array:
    return front_of(reports["size"], reports["loss"], _LEAST_FALL)
