"""The guided search: rules are evolved one at a time, each for the rows that the list leaves it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.rule.evaluate import Evaluator
from rulec.search.gail.clauses import Clause, Condition, holds_on
from rulec.search.run import Run
from rulec.table.dataset import Dataset
from rulec.threads import shared_map, slices

_MOST_RULES = 60
_LEAST_SLICE_CELLS = 1 << 18


class Gene(NamedTuple):
    conditions: tuple[int, ...]
    answer: int


class Lists:
    """Builds and improves decision lists on one set of rows."""

    def __init__(
        self,
        data: Dataset,
        classes: Floats,
        conditions: list[Condition],
        penalty: float,
        run: Run,
        rng: Generator,
    ) -> None:
        """`penalty` is the share of the rows that a rule, and each of its conditions, must save."""
        evaluate = Evaluator(data.signature, data.columns)
        self.conditions, self.penalty, self.rng = conditions, penalty, rng
        self.options, self.monitor = run.options, run.monitor
        holds = [holds_on(each, evaluate) for each in conditions]
        self.holds = np.array(holds, bool).reshape(-1, len(data))
        self.classes = (classes / classes.sum()).astype(np.float32)
        self.rows = np.arange(len(data))

    def clauses(self, genes: Sequence[Gene]) -> list[Clause]:
        return [Clause(tuple(self.conditions[c] for c in g.conditions), g.answer) for g in genes]

    def _covers(self, gene: Gene) -> Array:
        return np.asarray(self.holds[list(gene.conditions)].all(axis=0))

    def _left_by(self, genes: Sequence[Gene]) -> Array:
        is_left = np.ones(len(self.rows), bool)
        for gene in genes:
            is_left &= ~self._covers(gene)
        return is_left

    def otherwise(self, genes: Sequence[Gene]) -> int:
        return int((self.classes @ (self._left_by(genes) + 1e-6)).argmax())

    def _answers(self, genes: Sequence[Gene], otherwise: int) -> Array:
        answers = np.full(len(self.rows), otherwise)
        for gene in reversed(genes):
            answers[self._covers(gene)] = gene.answer
        return answers

    def cost(self, genes: Sequence[Gene]) -> float:
        """The share of rows that the list gets wrong, plus the penalty of its rules."""
        right = self.classes[self._answers(genes, self.otherwise(genes)), self.rows].sum()
        return 1 - float(right) + self.penalty * sum(1 + len(gene.conditions) for gene in genes)

    def covering(self, gain: float) -> list[Gene]:
        """Add the rule with the highest NC - GAIN * IC on the rows still left, while one pays.
        When none does, the gain is relaxed."""
        genes: list[Gene] = []
        while len(genes) < _MOST_RULES and not self.monitor.should_stop():
            is_left = self._left_by(genes)
            classes = self.classes[:, is_left]
            if classes.sum() - classes.sum(axis=1).max() < 2 * self.penalty:
                break
            gene = self._fittest(classes - gain * (classes.sum(axis=0) - classes), is_left)
            if gene and (self._covers(gene) & is_left).any():
                genes.append(gene)
            elif (gain := gain / 2) < 0.5:
                break
        return self.pruned(genes)

    def without_weakest(self, genes: list[Gene]) -> list[Gene]:
        """Less the rule that matters least."""
        return min((genes[:i] + genes[i + 1 :] for i in range(len(genes))), key=self.cost)

    def pruned(self, genes: list[Gene]) -> list[Gene]:
        cost = self.cost(genes)
        for index in reversed(range(len(genes))):
            if (shorter := self.cost(genes[:index] + genes[index + 1 :])) <= cost:
                genes, cost = genes[:index] + genes[index + 1 :], shorter
        return genes

    def improved(self, genes: list[Gene]) -> list[Gene]:
        """Evolve each rule again, and one more at the end, knowing what later ones would say."""
        for _ in range(3):
            before = cost = self.cost(genes)
            for index in range(len(genes) + 1):
                if (
                    self.monitor.should_stop()
                    or not (reaches := self._left_by(genes[:index])).any()
                ):
                    break
                later = self._answers(genes[index + 1 :], self.otherwise(genes))
                payoff = (self.classes - self.classes[later, self.rows])[:, reaches]
                if gene := self._fittest(payoff, reaches, genes[index : index + 1]):
                    trial = [*genes[:index], gene, *genes[index + 1 :]]
                    if (trial_cost := self.cost(trial)) < cost:
                        genes, cost = trial, trial_cost
            genes = self.pruned(genes)
            if self.cost(genes) > before - self.penalty:
                break
        return genes

    def _fittest(self, payoff: Array, rows: Array, known: Sequence[Gene] = ()) -> Gene | None:
        """The rule whose covered rows pay most. Mutation drops a condition and crossover mixes two
        rules' conditions; either way, the best condition to add is then found exactly."""
        options, size = self.options, max(self.options.population or 10, len(payoff))
        holds = self.holds.compress(rows, axis=1)
        parts = slices(len(holds), max(_LEAST_SLICE_CELLS // holds.shape[1], 64))
        tables = shared_map(lambda part: holds[part].astype(np.float32).T, parts)
        fitness: dict[Gene, float] = {}
        stems = [Gene((), answer) for answer in range(len(payoff))]
        tried: set[Gene] = set()
        record, stalled = -np.inf, 0
        while self.conditions and stems and stalled < 2 and len(tried) < options.iterations:
            tried.update(stems)
            covers = np.array(
                [holds[list(stem.conditions)].all(axis=0) for stem in stems], np.float32
            )
            paid = covers * payoff[[stem.answer for stem in stems]]
            products = shared_map(partial(np.matmul, np.vstack([paid, covers])), tables)
            sums, sizes = np.split(np.hstack(products), 2)
            # A broad rule that loses for now is a better start than a narrow one that wins little.
            promise = sums - sizes * (paid.sum(axis=1) / (covers.sum(axis=1) + 1e-9))[:, None]
            growing = []
            for stem, own, hoped in zip(stems, sums, promise.argmax(axis=1).tolist(), strict=True):
                for condition in (int(own.argmax()), hoped):
                    gene = Gene(tuple(sorted({*stem.conditions, condition})), stem.answer)
                    fitness[gene] = float(own[condition]) - self.penalty * (
                        1 + len(gene.conditions)
                    )
                growing.append(gene)
            population = sorted(fitness, key=lambda gene: -fitness[gene])[:size]
            stalled = stalled + 1 if fitness[population[0]] <= record + self.penalty / 10 else 0
            record = fitness[population[0]]
            stems = [*growing[:size], *self._offspring([*known, *population])]
            stems = [
                s
                for s in dict.fromkeys(stems)
                if s not in tried and len(s.conditions) < options.max_conditions
            ]
        return population[0] if record > 0 else None

    def _offspring(self, parents: list[Gene]) -> list[Gene]:
        children = [parents[0]]
        for rank, (conditions, answer) in enumerate(parents):
            less_one = [conditions[:i] + conditions[i + 1 :] for i in range(len(conditions))]
            if rank < 2:
                children += [Gene(rest, answer) for rest in less_one]
            elif self.rng.random() < self.options.mutation_rate:
                children.append(Gene(less_one[self.rng.integers(len(less_one))], answer))
            else:
                pair = (conditions, parents[self.rng.integers(len(parents))].conditions)
                mixed = {each[self.rng.integers(len(each))] for each in pair}
                children.append(Gene(tuple(sorted(mixed)), answer))
        return children
