"""Alcock and Manolopoulos, "Using Genetic Algorithms for Inductive Learning", Figure 1.

The paper is silent on duplicates. Here a gene whose rule is already in the population is
discarded, since a population that admits copies collapses to one rule.
"""

from collections.abc import Iterator
from heapq import heapreplace
from itertools import pairwise
from random import Random

import numpy as np

from rulec.arrays import Array
from rulec.rule.digits import shortest_near
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import is_category
from rulec.search.gail.clauses import Clause, Condition, Range, holds_on
from rulec.search.run import Run
from rulec.table.dataset import Dataset

_BATCH = 4096
type Key = tuple[tuple[tuple[int, int], ...], int]
"""A rule: its (attribute, level) pairs in order, and its class."""


def equal_width_levels(data: Dataset, column: int, count: int) -> list[Condition]:
    if categories := data.signature.features[column].categories:
        return [is_category(column, code) for code in range(len(categories))]
    known = data.columns[column][np.isfinite(data.columns[column])]
    low, width = float(known.min()), float(known.max()) / count - float(known.min()) / count
    cuts = [shortest_near(low + width * level, width / 200) for level in range(1, count)]
    return [Range(column, *ends) for ends in pairwise([-np.inf, *cuts, np.inf])]


def _bits(is_set: Array) -> int:
    return int.from_bytes(np.packbits(is_set).tobytes())


class _Examples:
    """The training rows as sets of bits."""

    def __init__(self, data: Dataset, n_levels: int, gain: float) -> None:
        evaluate, self.gain = Evaluator(data.signature, data.columns), gain
        self.levels = [equal_width_levels(data, column, n_levels) for column in data.usable]
        self.covers = [[_bits(holds_on(c, evaluate)) for c in each] for each in self.levels]
        self.members = [_bits(data.target == index) for index in range(data.n_classes)]
        # Weights are counted one binary digit at a time; fractions are rounded to sixteenths.
        is_whole = not (data.weights % 1).any() and data.weights.max() < 1e15
        units = data.weights if is_whole else np.ceil(16 * data.weights / data.weights.mean())
        digits = range(int(units.max()).bit_length())
        self.planes = [(1 << d, _bits(units.astype(np.int64) >> d & 1)) for d in digits]

    def fitness(self, key: Key) -> float:
        covered = -1
        for attribute, level in key[0]:
            covered &= self.covers[attribute][level]
        right, total = covered & self.members[key[1]], 0.0
        for worth, plane in self.planes:
            correct = (right & plane).bit_count()
            total += worth * (correct - self.gain * ((covered & plane).bit_count() - correct))
        return total


class _Genes:
    """A gene is a string of bits: an attribute and a level for each condition, then the class."""

    def __init__(self, examples: _Examples, n_conditions: int) -> None:
        sizes, self.n_classes = [len(each) for each in examples.levels], len(examples.members)
        attribute_bits, level_bits = ((n - 1).bit_length() for n in (len(sizes), max(sizes)))
        self.conditions = [
            (attribute % len(sizes), level % sizes[attribute % len(sizes)])
            for attribute in range(1 << attribute_bits)
            for level in range(1 << level_bits)
        ]
        width = attribute_bits + level_bits
        self.shifts, self.mask = [width * n for n in range(n_conditions)], (1 << width) - 1
        self.class_shift = width * n_conditions
        self.length = self.class_shift + (self.n_classes - 1).bit_length()

    def key(self, gene: int) -> Key | None:
        """None where two conditions test one attribute."""
        conditions = sorted([self.conditions[gene >> shift & self.mask] for shift in self.shifts])
        if len(dict(conditions)) < len(conditions):
            return None
        return tuple(conditions), (gene >> self.class_shift) % self.n_classes


def _evolve(examples: _Examples, n_conditions: int, run: Run) -> Iterator[tuple[float, Key]]:
    options, genes = run.options, _Genes(examples, n_conditions)
    rng, first_genes = np.random.default_rng([run.seed, n_conditions]), Random(run.seed)
    keys: dict[int, Key | None] = {}
    fitnesses: dict[Key, float] = {}
    founders: dict[Key, int] = {}
    for _ in range(20 * (options.population or 20)):
        if len(founders) < (options.population or 20) and (
            key := genes.key(gene := first_genes.getrandbits(genes.length))
        ):
            founders.setdefault(key, gene)
    weakest = sorted((examples.fitness(key), slot, key) for slot, key in enumerate(founders))
    name, fresh = f"rules of {n_conditions}", (0, list(founders.values()), weakest, rng)
    first, population, weakest, rng = run.monitor.checkpoints.restored(name, lambda: fresh)
    members = {key for _, _, key in weakest}
    flips = [1 << bit for bit in range(genes.length)]
    for done in range(first, options.iterations * bool(population), _BATCH):
        if run.monitor.should_stop():
            break
        count = min(_BATCH, options.iterations - done)
        mothers, fathers = rng.integers(len(population), size=(2, count)).tolist()
        points = rng.integers(genes.length, size=count).tolist()
        mutates = (rng.random(count) < options.mutation_rate).tolist()
        for mother, father, point, is_mutation in zip(
            mothers, fathers, points, mutates, strict=True
        ):
            gene, bit = population[mother], flips[point]
            gene ^= bit if is_mutation else (gene ^ population[father]) & (bit - 1)
            if gene not in keys:
                keys[gene] = genes.key(gene)
            if (key := keys[gene]) and key not in members:
                if key not in fitnesses:
                    fitnesses[key] = examples.fitness(key)
                _, slot, replaced = weakest[0]
                heapreplace(weakest, (fitnesses[key], slot, key))
                members.remove(replaced)
                members.add(key)
                population[slot] = gene
        if len(keys) > 500_000:
            keys.clear()
            fitnesses.clear()
        share = (n_conditions - 1 + done / options.iterations) / options.max_conditions
        state = (done + count, population, weakest, rng)
        run.monitor.checkpoints.offer(name, state, is_last=done + count == options.iterations)
        run.monitor.show(share, name)
    return ((fitness, key) for fitness, _, key in weakest)


def published_clauses(run: Run) -> list[Clause]:
    """Sorted by fitness, the shorter first on a tie."""
    options = run.options
    examples = _Examples(
        run.data, options.levels or 6, 10 if options.gain is None else options.gain
    )
    lengths = range(1, min(options.max_conditions, len(examples.levels)) + 1)
    found = [each for length in lengths for each in _evolve(examples, length, run)]
    found.sort(key=lambda each: (-each[0], len(each[1][0]), each[1]))
    return [
        Clause(tuple(examples.levels[attribute][level] for attribute, level in conditions), answer)
        for _, (conditions, answer) in found
    ]
