"""Evolves terms against the present residual."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.grammar.tables import Tables
from rulec.native.kernel import Genomes, Kernel, Rows, blank_trace
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, const
from rulec.search.additive.blocks import Blocks
from rulec.search.additive.costs import WEIGHT_NODES, complexity
from rulec.search.additive.familiar import FamiliarColumns
from rulec.search.additive.linear import Sample, race_rows
from rulec.search.additive.screen import Screen
from rulec.search.additive.standard import JUMP_SYMBOLS
from rulec.search.additive.stock import Stock
from rulec.search.genome.genetics import random_codons, tournament_ranks
from rulec.search.genome.subtrees import Derivations, creep, random_derivations, splice
from rulec.search.stats.objective import Objective
from rulec.threads import shared_map, slices

_ELITES = 48
_CREEPING_SHARE = 0.45  # Of the children that have a constant. The others get a new subtree.
_BATCH_CELLS = 1 << 18  # Candidates are screened in batches that stay in the processor's cache.


class Effort(NamedTuple):
    population: int
    generations: int
    optimism: float
    """The share of a term's extra description that is taken off its gain, as luck."""
    hints: Sequence[Node] = ()
    """Expressions that are always on offer, as terms and as blocks."""


class Pool(NamedTuple):
    """Candidates, and how each did."""

    codons: Array
    trace: Array
    reports: Array
    gain_ratios: Array
    """The loss saved per unit of complexity, on the best output."""
    swap_gains: Array
    """Candidates by weights: the loss saved by a swap, less the penalty of the candidate."""

    def rows(self, rows: Array) -> Pool:
        return Pool(*(field.take(rows, axis=0) for field in self))


class Breeder:
    def __init__(
        self,
        stock: Stock,
        evaluate: Evaluator,
        objective: Objective,
        effort: Effort,
        rng: Generator,
    ) -> None:
        self.stock, self.evaluate, self.effort, self.rng = stock, evaluate, effort, rng
        self.tables = tables = stock.library.tables
        self.weights = objective.weights
        self.rows = Rows((), len(tables.inputs), np.ones(race_rows(objective)))
        self.kernel = Kernel(stock.library, self.rows)
        self.inputs = [const(0) if node.op == "block" else node for node in tables.inputs]
        self.values: dict[int, Array] = {}
        for index, node in enumerate(tables.inputs):
            if node.op != "block":
                self._load(index, node)
                evaluate.forget_columns()
        self.survivors, self._n_steps = stock.terms[:0], 0
        self.blocks, self.familiar = Blocks(tables), FamiliarColumns(tables)
        self.jump_trust = 1.0
        """The share of a jump's gain that counts. It falls as ramps turn out to be as good."""
        self._is_cut = _is_cut_symbol(tables)
        self.refused: list[int] = []
        """The shapes of terms that cannot be had."""

    def optimism(self, nats: Array) -> Floats:
        return self.effort.optimism * np.maximum(nats - self.stock.least_nats, 0)

    def _load(self, index: int, node: Node) -> None:
        self.inputs[index] = node
        with np.errstate(over="ignore"):
            self.values[index] = self.evaluate(node).astype(np.float32)
        self.rows.set_input(index, self.values[index][: self.rows.count])

    def offer_blocks(self, nodes: Sequence[Node]) -> None:
        self.familiar.learn(nodes)
        for index, node in self.blocks.offer(nodes):
            self._load(index, node)

    def focus(self, sample: Sample | None) -> None:
        """Put the sample's rows in the kernel."""
        count = self.rows.count
        if sample is None:
            self.rows.weights[:count] = self.weights / self.weights.sum()
            return
        weights = self.weights[sample.rows] * sample.factors
        self.rows.weights[:count] = weights / weights.sum()
        for index, values in self.values.items():
            self.rows.inputs[index, :count] = values.take(sample.rows)

    def _judged(self, codons: Array, screen: Screen, penalty: float, room: float) -> Pool:
        trace = blank_trace(codons)

        def screened(batch: slice) -> tuple[Array, Array, Array]:
            reports, values = self.kernel.standardised(Genomes(codons[batch]), trace[batch])
            return reports, *screen.products(values)

        batches = slices(len(codons), max(_BATCH_CELLS // self.rows.padded, 48))
        parts = zip(*shared_map(screened, batches), strict=True)
        reports, *products = (np.concatenate(each) if each[1:] else each[0] for each in parts)
        added, swapped = screen.gains(*products)
        gains, nats, sizes = added.max(axis=1), reports["nats"], reports["size"]
        # A term that stands on one row says little about any other.
        trust = np.maximum(1 - reports["loss"], 0) * (sizes + WEIGHT_NODES <= room)
        if self.refused:
            trust[(reports["shape"] == np.array(self.refused, np.uint64)[:, None]).any(axis=0)] = 0
        complexities, optimism = complexity(nats, sizes), self.optimism(nats)
        charges = penalty * complexities + optimism
        if self.jump_trust < 1:
            doubt = (1 - self.jump_trust) * self._is_cut.take(trace[:, 0]).any(axis=1)
            trust *= 1 - doubt
            charges += doubt * gains
        swapped -= np.where(trust > 0, charges, np.inf).astype(swapped.dtype)[:, None]
        return Pool(codons, trace, reports, (gains * trust - optimism) / complexities, swapped)

    def _from_stock(self, is_first: bool) -> list[Array]:
        # Halves take turns, since whatever did well in one step is among the next one's survivors.
        self._n_steps += 1
        terms = self.stock.terms if is_first else self.stock.terms[self._n_steps % 2 :: 2]
        if not self.blocks:
            return [terms]
        extensions = self.stock.extensions.copy()
        extensions[self.stock.block_places] = random_codons(self.rng, len(extensions))
        if self.familiar.used:
            self.familiar.favour(self.rng, Derivations.of(Genomes(extensions), self.kernel))
        return [terms, extensions]

    def _children(self, pool: Pool, n_elites: int, donors: Derivations) -> Array:
        rng, population = self.rng, self.effort.population
        parents = Derivations.traced(self.tables, Genomes(pool.codons), pool.reports, pool.trace)
        rows = tournament_ranks(rng, n_elites, 3, population)
        if len(parents) > n_elites:
            rows[::3] = rng.integers(n_elites, len(parents), len(rows[::3]))
        is_constant = self.tables.is_constant.take(parents.symbols)
        creeps = is_constant.any(axis=1)[rows] & (rng.random(population) < _CREEPING_SHARE)
        crept = creep(rng, parents.genomes[rows[creeps]], is_constant[rows[creeps]])
        return np.concatenate([crept.codons, splice(rng, parents, rows[~creeps], donors).codons])

    def evolve(
        self, screen: Screen, present: Sequence[Array], penalty: float, room: float
    ) -> tuple[Pool, int]:
        """The best terms to add, best first, then the best replacement for each present term.
        Also returns how many are of the first kind."""
        self.blocks.deal(self.rng, self.kernel)
        population, length = self.effort.population, self.survivors.shape[1]
        fresh = random_derivations(self.rng, self.kernel, (2 * population, length))
        self.familiar.favour(self.rng, fresh)
        known = *self._from_stock(not present), self.survivors, *present
        codons = np.vstack([*known, fresh.genomes.codons[: population // 2]])
        pool, n_elites = _fittest(self._judged(codons, screen, penalty, room))
        for _ in range(self.effort.generations):
            judged = self._judged(self._children(pool, n_elites, fresh), screen, penalty, room)
            pool, n_elites = _fittest(Pool(*map(np.concatenate, zip(pool, judged, strict=True))))
        self.blocks.settle(pool.codons, pool.trace[:, 0])
        self.survivors = pool.codons
        return pool, n_elites

    def expressions(self, codons: Array) -> list[Node | None]:
        return self.kernel.decode(Genomes(codons), self.inputs)


def _is_cut_symbol(tables: Tables) -> Array:
    """For each symbol, whether it always gives a comparison. Index -1 is False."""
    is_cut = np.zeros(len(tables.symbols) + 1, bool)
    for symbol, productions in tables.grammar.productions.items():
        is_cut[symbol] = all(each.has_sign(JUMP_SYMBOLS) for each in productions)
    return is_cut


def _fittest(pool: Pool) -> tuple[Pool, int]:
    """The best of each shape, so that one term's variants cannot crowd out the rest."""
    order = np.argsort(-pool.gain_ratios, kind="stable")[: 8 * _ELITES]
    order = order[np.sort(np.unique(pool.reports["shape"][order], return_index=True)[1])]
    # Different sentences can be one term: a * b and b * a, or x > c and x < c.
    gain_ratios = pool.gain_ratios[order]
    elites = order[
        np.append(True, gain_ratios[:-1] - gain_ratios[1:] > 1e-5 * np.abs(gain_ratios[1:]))
    ][:_ELITES]
    return pool.rows(np.append(elites, np.unique(pool.swap_gains.argmax(axis=0)))), len(elites)
