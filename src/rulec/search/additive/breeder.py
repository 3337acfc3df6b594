"""Evolves terms against the present residual."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.grammar.tables import Tables
from rulec.limits import MAX_CODONS
from rulec.native.kernel import Genomes, Kernel, Library, Rows
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, const, is_truth
from rulec.search.additive.costs import WEIGHT_NODES, complexity
from rulec.search.additive.familiar import FamiliarColumns
from rulec.search.additive.linear import Sample, race_rows
from rulec.search.additive.screen import Screen
from rulec.search.additive.standard import JUMP_SYMBOLS
from rulec.search.genome.genetics import tournament_ranks
from rulec.search.genome.subtrees import Derivations, creep, random_derivations, splice
from rulec.search.stats.objective import Objective
from rulec.threads import shared_map, slices

_SLOTS = 256
BLOCK_SYMBOLS = {
    name: [Node("block", slot=slot, name=name) for slot in range(_SLOTS)]
    for name in ("block", "block_test")
}
"""The alternatives of <block> and <block_test>. A slot lasts as long as its expression."""
_STOCK = 500
_ELITES = 48
_BATCH_CELLS = 1 << 17  # Candidates are screened in batches that stay in the processor's cache.


class Effort(NamedTuple):
    population: int
    generations: int
    genome_length: int
    optimism: float
    """The share of a term's extra description that is taken off its gain, as luck."""
    hints: Sequence[Node] = ()
    """Expressions that are always on offer, as terms and as blocks."""


class Pool(NamedTuple):
    """Candidates, and how each did."""

    codons: Array
    shapes: Array
    nats: Array
    gain_ratios: Array
    """The loss saved per unit of complexity, on the best output."""
    swap_gains: Array
    """Candidates by weights: the loss saved by a swap, less the penalty of the candidate."""

    def rows(self, rows: Array) -> Pool:
        return Pool(*(field[rows] for field in self))


class Breeder:
    def __init__(
        self,
        library: Library,
        evaluate: Evaluator,
        objective: Objective,
        effort: Effort,
        rng: Generator,
    ) -> None:
        self.tables = tables = library.tables
        self.evaluate, self.effort, self.rng = evaluate, effort, rng
        self.weights = objective.weights
        self.rows = Rows((), len(tables.inputs), np.ones(race_rows(objective)))
        self.kernel = Kernel(library, self.rows)
        self.inputs = [const(0) if node.op == "block" else node for node in tables.inputs]
        self.slots = {node: index for index, node in enumerate(tables.inputs) if node.op == "block"}
        self.blocks: dict[str, dict[Node, int]] = {
            name: {} for name in BLOCK_SYMBOLS if name in tables.symbols_by_name
        }
        self.values: dict[int, Array] = {}
        for index, node in enumerate(tables.inputs):
            if node.op != "block":
                self._load(index, node)
                evaluate.forget_columns()
        self.length = min(effort.genome_length + int(tables.symbols["least"][0]), MAX_CODONS)
        self._draw_stock(_STOCK + 3 * len(self.values))
        self.survivors, self._n_steps = self.stock[:0], 0
        self.familiar = FamiliarColumns(tables)
        self.jump_trust = 1.0
        """The share of a jump's gain that counts. It falls as ramps turn out to be as good."""
        self._is_cut = _is_cut_symbol(tables)
        self.refused: list[int] = []
        """The shapes of terms that cannot be had."""

    def optimism(self, nats: Array) -> Floats:
        return self.effort.optimism * np.maximum(nats - self.least_nats, 0)

    def _load(self, index: int, node: Node) -> None:
        self.inputs[index] = node
        with np.errstate(over="ignore"):
            self.values[index] = self.evaluate(node).astype(np.float32)
        self.rows.set_input(index, self.values[index][: self.rows.count])

    def _simplest(self, drawn: Derivations, rows: Array, count: int) -> tuple[Array, Array]:
        """The likeliest distinct sentences among those rows, and their description lengths."""
        rows = np.flatnonzero(rows & np.isfinite(drawn.reports["loss"]))
        varies = np.any(self.tables.is_constant[drawn.symbols[rows]], axis=1)
        reports = drawn.reports[rows]
        first = np.unique(reports["shape"] + varies * rows.astype(np.uint64), return_index=True)[1]
        rarity = reports["nats"] + 2 * varies * self.rng.random(len(rows))
        chosen = first[np.lexsort((first, rarity[first]))[:count]]
        return drawn.genomes.codons[rows[chosen]], reports["nats"][chosen]

    def _draw_stock(self, count: int) -> None:
        """Sentences to try again and again: the simplest without a block, and with one."""
        drawn = random_derivations(self.rng, self.kernel, (12 * count, self.length))
        is_block = np.isin(
            drawn.symbols, [self.tables.symbols_by_name[name] for name in self.blocks]
        )
        drawn.genomes.codons[:, : is_block.shape[1]][is_block] = _SLOTS - 1
        drawn = Derivations.of(drawn.genomes, self.kernel)
        self.stock, nats = self._simplest(drawn, is_block.sum(axis=1) == 0, count)
        self.least_nats = float(nats.min(initial=1e9))
        self.extensions = self._simplest(drawn, is_block.sum(axis=1) == 1, count // 4)[0]

    def offer_blocks(self, nodes: Sequence[Node]) -> None:
        self.familiar.learn(nodes)
        for name, old in self.blocks.items():
            fitting = [node for node in nodes if is_truth(node) == (name == "block_test")]
            blocks = self.blocks[name] = {node: old[node] for node in fitting if node in old}
            free = sorted(set(range(_SLOTS - 1)) - set(blocks.values()))
            for node, slot in zip([n for n in fitting if n not in old], free, strict=False):
                blocks[node] = slot
                self._load(self.slots[BLOCK_SYMBOLS[name][slot]], node)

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

    def _derived(self, codons: Array) -> Derivations:
        """Mapped, with every <block> pointing at a slot in use."""
        derivations = Derivations.of(Genomes(codons), self.kernel)
        for name, blocks in self.blocks.items():
            is_block = derivations.symbols == self.tables.symbols_by_name[name]
            rows, places = np.divmod(np.flatnonzero(is_block), is_block.shape[1])
            live = np.array(list(blocks.values()) or [_SLOTS - 1])
            slots, is_live = codons[rows, places] % _SLOTS, np.zeros(_SLOTS, bool)
            is_live[live] = True
            # The newest blocks come last, and are the least explored.
            picks = live[(len(live) * self.rng.random(len(slots)) ** 0.5).astype(np.intp)]
            codons[rows, places] = np.where(is_live[slots], slots, picks)
            saved = math.log(_SLOTS / (1 + len(live)))
            derivations.reports["nats"] -= saved * np.bincount(rows, minlength=len(codons))
        return derivations

    def _judged(self, codons: Array, screen: Screen, penalty: float, room: float) -> Pool:
        derivations = self._derived(codons)
        nats = derivations.reports["nats"]

        def screened(batch: slice) -> tuple[Array, Array, Array]:
            reports, values = self.kernel.values(Genomes(codons[batch]), standardised=True)
            return reports, *screen.products(values)

        batches = slices(len(codons), max(_BATCH_CELLS // self.rows.padded, 48))
        reports, *products = map(np.concatenate, zip(*shared_map(screened, batches), strict=True))
        added, swapped = screen.gains(*products)
        # A term that stands on one row says little about any other.
        trust = np.maximum(1 - reports["loss"], 0) * (reports["size"] + WEIGHT_NODES <= room)
        if self.refused:
            trust[np.isin(reports["shape"], np.array(self.refused, np.uint64))] = 0
        if self.jump_trust < 1:
            has_jump = self._is_cut[derivations.symbols].any(axis=1)
            trust[has_jump] *= self.jump_trust
            swapped[has_jump] -= (1 - self.jump_trust) * added[has_jump].max(axis=1, keepdims=True)
        complexities, optimism = complexity(nats, reports["size"]), self.optimism(nats)
        swapped -= (penalty * complexities + optimism).astype(swapped.dtype)[:, None]
        swapped[~(trust > 0)] = -np.inf
        gain_ratios = (added.max(axis=1) * trust - optimism) / complexities
        return Pool(codons, reports["shape"], nats, gain_ratios, swapped)

    def evolve(
        self,
        screen: Screen,
        present: Sequence[Array],
        penalty: float,
        room: float,
    ) -> tuple[Pool, int]:
        """The best terms to add, best first, then the best replacement for each present term.
        Also returns how many are of the first kind."""
        rng, population = self.rng, self.effort.population
        fresh = random_derivations(rng, self.kernel, (2 * population, self.length))
        # Halves take turns, since whatever did well in one step is among the next one's survivors.
        self._n_steps += 1
        stock = self.stock[self._n_steps % 2 :: 2] if present else self.stock
        extensions = self.extensions.copy()
        if self.familiar.used:
            self.familiar.favour(rng, fresh)
            self.familiar.favour(rng, Derivations.of(Genomes(extensions), self.kernel))
        codons = np.vstack(
            [
                stock,
                self.survivors,
                *present,
                fresh.genomes.codons[: population // 2],
                *[extensions] * any(self.blocks.values()),
            ]
        )
        pool, n_elites = _fittest(self._judged(codons, screen, penalty, room))
        for _ in range(self.effort.generations):
            parents = self._derived(pool.codons.copy())
            rows = tournament_ranks(rng, n_elites, 3, population)
            if len(parents) > n_elites:
                rows[::3] = rng.integers(n_elites, len(parents), len(rows[::3]))
            is_constant = self.tables.is_constant[parents.symbols[rows]]
            creeps = is_constant.any(axis=1) & (rng.random(population) < 0.45)
            children = np.vstack(
                [
                    creep(rng, parents.genomes[rows[creeps]], is_constant[creeps]).codons,
                    splice(rng, parents, rows[~creeps], fresh).codons,
                ]
            )
            judged = self._judged(children, screen, penalty, room)
            pool, n_elites = _fittest(Pool(*map(np.concatenate, zip(pool, judged, strict=True))))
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
    order = order[np.sort(np.unique(pool.shapes[order], return_index=True)[1])]
    # Different sentences can be one term: a * b and b * a, or x > c and x < c.
    gain_ratios = pool.gain_ratios[order]
    elites = order[
        np.append(True, gain_ratios[:-1] - gain_ratios[1:] > 1e-5 * np.abs(gain_ratios[1:]))
    ][:_ELITES]
    return pool.rows(np.append(elites, np.unique(pool.swap_gains.argmax(axis=0)))), len(elites)
