"""One population of whole rules, with the best that it has seen at every size."""

from math import inf
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.codegen.kernel import SAMPLE
from rulec.native.kernel import Genomes, Kernel
from rulec.rule.interval import bounds
from rulec.rule.node import Node
from rulec.search.ge.descent import descend
from rulec.search.ge.reading import Reading
from rulec.search.ge.selection import lexicase, passes_of_misses, passes_within_epsilon
from rulec.search.ge.style import Style
from rulec.search.ge.variation import Rates, children_of
from rulec.search.genome.genetics import tournament_ranks
from rulec.search.genome.subtrees import Derivations, random_derivations
from rulec.search.log import Generation
from rulec.search.stats.front import SizePenalty, front_of
from rulec.search.stats.loss import LAW
from rulec.search.stats.safety import is_tame, near_ranges
from rulec.table.dataset import Dataset

_PER_NODE, _MOST_PER_NODE = 0.002, 0.05  # The share of its loss that each node of a rule must save.
_LEAST_FALL = 1e-4  # Of the loss. A smaller one is the kernel's rounding.
_EXACT, _ROUNDING = 1e-10, 1e-12  # Of the targets' variance, and of their mean square.
_CASE_ROWS = 2 * SAMPLE  # The down-sample of epsilon-lexicase.
_FULL_SHARE, _GROWTH = 0.7, 1.5  # Genomes grow once the best rule fills so much of them.


class Breeding(NamedTuple):
    style: Style
    length: int
    most_length: int
    rivals: int | None
    """In a tournament. None selects by lexicase."""
    rates: Rates
    is_logged: bool

    @property
    def size(self) -> int:
        return self.style.population


class Population(NamedTuple):
    genomes: Genomes
    reports: Array
    misses: Array
    """A bit for each row, where wrong classes are counted."""

    def rows(self, rows: Array | slice) -> Population:
        return Population(self.genomes[rows], self.reports[rows], self.misses[rows])

    def plus(self, other: Population) -> Population:
        return Population(
            Genomes.joined([self.genomes, other.genomes]),
            np.concatenate([self.reports, other.reports]),
            np.concatenate([self.misses, other.misses]),
        )


class Island:
    def __init__(
        self, kernel: Kernel, data: Dataset, reading: Reading, breeding: Breeding, rng: Generator
    ) -> None:
        self.kernel, self.data, self.reading = kernel, data, reading
        self.breeding, self.rng, self.length = breeding, rng, breeding.length
        self.stores = kernel.tables.has_constants
        self.descends = self.stores and reading.is_smooth
        self.counts_misses = not reading.is_smooth and not (self.stores and breeding.rivals)
        self.exact = self._exact_loss()
        self.penalty = SizePenalty(_PER_NODE, self.exact or 0.05)
        self.is_safe: dict[int, bool] = {}
        self.ranges = {} if data.n_classes or not reading.is_smooth else near_ranges(data)
        self.donors = self._random(3 * breeding.size, 16)
        self.most_size = kernel.max_size
        words = kernel.rows.padded // SAMPLE * self.counts_misses
        self.front = Population(
            self.donors.genomes[:0], self.donors.reports[:0], np.zeros((0, words), np.uint32)
        )
        """The rules that no smaller one matches, smallest first."""
        self.population = self.front
        """Cheapest first."""
        self.evaluations, self.most_evaluations = 0, inf
        self.log: list[Generation] = []
        self._mixers = rng.integers(1 << 63, size=words, dtype=np.uint64)

    def _exact_loss(self) -> float:
        if not self.kernel.rows.aims_at_values:
            return 0
        target = self.data.target / (np.abs(self.data.target).max() or 1)
        return max(_EXACT, min(_ROUNDING * np.mean(target**2) / (target.var() or 1), 1e3 * _EXACT))

    def _random(self, count: int, budget: int) -> Derivations:
        budget = min(self.kernel.tables.codons_for(budget), self.length)
        return random_derivations(self.rng, self.kernel, (count, self.length), budget, self.stores)

    def costs(self, reports: Array) -> Array:
        return self.penalty.costs(reports["loss"], reports["size"])

    @property
    def record(self) -> float:
        return float(self.costs(self.population.reports).min(initial=inf))

    @property
    def least_loss(self) -> float:
        return float(self.front.reports["loss"].min(initial=inf))

    @property
    def exact_size(self) -> float:
        """Of the smallest rule that fits every row, if there is one."""
        reports = self.front.reports
        return float(min(reports["size"][reports["loss"] <= self.exact], default=inf))

    def restart(self, migrants: Genomes | None = None) -> None:
        """A new population of valid rules from short to long. The front is kept apart."""
        parts = [migrants] if migrants else []
        self._lengthen(migrants.codons.shape[1] if migrants else 0)
        if sum(map(len, parts)) < self.breeding.size:
            count, length = self.breeding.size // 3 + 1, self.breeding.length
            parts += [self._random(count, length // share).genomes for share in (16, 8, 3)]
        self.population = self.population.rows(slice(0))
        self._admit(Genomes.joined(parts))

    def narrow(self) -> None:
        """No one price of a node suits every problem. And a law is often hidden by the series that
        approach it, unless there is no room for those."""
        per_node = _PER_NODE * (_MOST_PER_NODE / _PER_NODE) ** self.rng.random()
        self.penalty = self.penalty._replace(per_node=per_node)
        if room := self.breeding.style.room:
            size = int(self.donors.reports["size"].min() * np.exp(self.rng.uniform(*np.log(room))))
            self.kernel.max_size = min(size, self.most_size)

    def reunite(self) -> None:
        """Let the population breed with the best of those before it."""
        self.kernel.max_size = self.most_size
        everyone = self.population.plus(self.front)
        self.population = everyone.rows(self.costs(everyone.reports).argsort(kind="stable"))

    def _lengthen(self, length: int) -> None:
        if length > self.length:
            self.length, self.donors = length, self.donors.lengthened(length)
            self.population, self.front = (
                each._replace(genomes=each.genomes.lengthened(length))
                for each in (self.population, self.front)
            )

    def breed(self) -> None:
        if not len(reports := self.population.reports):
            self.restart()
            return
        rng, breeding = self.rng, self.breeding
        if reports["used"][0] > _FULL_SHARE * self.length:
            self._lengthen(min(int(_GROWTH * self.length), breeding.most_length))
        if rng.random() < 0.15:
            self.donors = self._random(3 * breeding.size, 16)
        rows, elites = self._parents(), _unbeaten(reports)
        if breeding.rivals:
            rows[::4] = rng.choice(elites, len(rows[::4]))
        else:  # Those that lexicase passes over make way for the children.
            rows[::16] = rng.choice(elites, len(rows[::16]))
            kept = np.union1d(rows, elites)
            self.population, rows = self.population.rows(kept), kept.searchsorted(rows)
        parents = Derivations.of(self.population.genomes, self.kernel)
        self._admit(
            children_of(rng, self.kernel, parents, rows, self.donors, breeding.rates, self.descends)
        )

    def _parents(self) -> Array:
        rng, population, count = self.rng, self.population, self.breeding.size
        if rivals := self.breeding.rivals:
            return tournament_ranks(rng, len(population.reports), rivals, count)
        if self.counts_misses:
            return lexicase(rng, passes_of_misses(rng, population.misses), count)
        rows = self.kernel.rows
        length = min(_CASE_ROWS, rows.padded)
        first = SAMPLE * int(rng.integers((rows.padded - length) // SAMPLE + 1))
        values = self.kernel.values_on(population.genomes, first, length)
        errors = self.reading.errors(values, rows.target[first : first + length])
        return lexicase(rng, passes_within_epsilon(errors), count)

    def _scored(self, genomes: Genomes) -> Population:
        if self.counts_misses:
            return Population(genomes, *self.kernel.misses(genomes))
        if self.descends:
            losses = self.population.reports["loss"]
            steps, worth_more = self.breeding.style.steps, np.median(losses) if len(losses) else inf
            reports = descend(self.kernel, genomes, steps, worth_more)
        else:
            reports = self.kernel.score(genomes)
        return Population(genomes, reports, np.zeros((len(genomes), 0), np.uint32))

    def _admit(self, genomes: Genomes) -> None:
        """Score newcomers, and keep the best of each shape and of each behaviour. Of equals, the
        newcomer stays, so that a population can drift across a plateau."""
        newcomers = self._scored(genomes[: int(min(self.most_evaluations - self.evaluations, 1e9))])
        self.evaluations += len(newcomers.reports)
        everyone = newcomers.rows(np.isfinite(newcomers.reports["loss"])).plus(self.population)
        everyone = self._without_poles(everyone)
        reports = everyone.reports
        order = self.costs(reports).argsort(kind="stable")
        for keys in (reports["shape"], self._behaviours(everyone)):
            order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
        is_kept = np.arange(len(order)) < (self.breeding.size if self.breeding.rivals else inf)
        is_kept[_unbeaten(reports[order])] = True
        self.population = everyone.rows(order[is_kept])
        known = self.front.plus(self.population.rows(_unbeaten(self.population.reports)))
        self.front = known.rows(_unbeaten(known.reports))
        if self.breeding.is_logged:
            own = Generation.of(self.population.reports, newcomers.reports)
            if len(best := self.front.reports[-1:]):  # It may be from before a restart.
                own = own._replace(best_fitness=self.least_loss, best_size=int(best["size"][0]))
            self.log.append(own)

    def _behaviours(self, population: Population) -> Array:
        """Equal for the many spellings of one rule."""
        reports = population.reports
        if self.counts_misses:
            mixed: Array = population.misses @ self._mixers
            return mixed
        if not self.reading.is_smooth:
            return reports["shape"]
        levels: Array = np.log(reports["loss"] + self.penalty.floor).round(
            4 if self.descends else 7
        )
        return levels

    def _without_poles(self, population: Population) -> Population:
        """Keep off the front what has a pole or blows up in or near the data's range."""
        while self.ranges:
            reports = population.reports
            leaders = _unbeaten(np.concatenate([reports, self.front.reports]))
            leaders = leaders[leaders < len(reports)]
            new = [row for row in leaders if reports["key"][row] not in self.is_safe]
            new = [row for row in new if reports["loss"][row] > LAW]
            trees = self.kernel.decode(population.genomes[new])
            for row, tree in zip(new, trees, strict=True):
                self.is_safe[reports["key"][row]] = tree is not None and self._is_tame(tree)
            unsafe = [row for row in leaders if not self.is_safe.get(reports["key"][row], True)]
            if not unsafe:
                break
            population = population.rows(~np.isin(reports["shape"], reports["shape"][unsafe]))
        return population

    def _is_tame(self, tree: Node) -> bool:
        reach = bounds(tree, self.ranges, self.kernel.tables.functions)
        return is_tame(reach, float(np.ptp(self.data.target)))


def _unbeaten(reports: Array) -> Array:
    return front_of(reports["size"], reports["loss"], _LEAST_FALL)
