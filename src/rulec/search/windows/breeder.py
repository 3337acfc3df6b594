"""Evolves features against what a sum has left to explain."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.native.kernel import Genomes
from rulec.rule.node import columns_in
from rulec.search.genome.genetics import tournament_ranks
from rulec.search.genome.sentence import NoRuleError
from rulec.search.genome.subtrees import Derivations, creep, random_derivations, splice
from rulec.search.windows.language import Language
from rulec.search.windows.terms import Pool, Term, TermMaker
from rulec.threads import shared_map, slices

_STOCK, _STOCK_PER_CHANNEL, _MOST_STOCK = 700, 100, 2500
_DRAWS, _DECODED = 8, 256  # For each term of the stock; and at a time.
_PRICED, _MOST_PRICED = 48, 600  # Candidates, from the greatest gain down.
_SURVIVORS, _RIVALS = 160, 3
_CHILDREN_SHARE = 0.25  # Of the population, in each generation.
_PROGRESS = 1.05  # Of the best candidate's worth, for another generation to be bred.
_MOST_GENERATIONS = 10

type Gains = Callable[[Array], Floats]
type Worth = Callable[[Term, float], float]
"""From a term and its gain: what is left of that once it is paid for."""


class Choice(NamedTuple):
    worth: float
    term: Term
    codons: Array
    values: Array


def _sweeps(language: Language, drawn: Derivations) -> list[Array]:
    """A fault in one narrow band gives chance nothing to climb, so the bands are tried in turn: in
    the simplest term that has one, for each channel."""
    first = np.unique(drawn.reports["shape"], return_index=True)[1]
    first = first[drawn.tables.is_constant[drawn.symbols[first]].sum(axis=1) >= 2]
    codons = drawn.genomes.codons[first[np.argsort(drawn.reports["size"][first], kind="stable")]]
    sweeps: dict[int, Array] = {}
    for start in range(0, len(codons), _DECODED):
        rows = codons[start : start + _DECODED]
        for tree, own in zip(language.trees(rows), rows, strict=True):
            columns = columns_in([tree]) if tree else []
            is_wanted = tree and len(columns) == 1 and columns[0] not in sweeps
            if tree and is_wanted and len(copies := language.sweep(tree, own)):
                sweeps[columns[0]] = copies
        if len(sweeps) == len(language.window.channels):
            break
    return list(sweeps.values())


def stock_of(maker: TermMaker, rng: Generator) -> Pool:
    """Random terms, which every step of every fold looks at again."""
    language = maker.language
    count = min(_STOCK + _STOCK_PER_CHANNEL * len(language.window.channels), _MOST_STOCK)
    drawn = random_derivations(rng, language.kernel, (_DRAWS * count, language.genome_length))
    has_constant = language.tables.is_constant[drawn.symbols].any(axis=1)
    shapes = drawn.reports["shape"] + has_constant * np.arange(len(drawn), dtype=np.uint64)
    codons = drawn.genomes.codons[np.sort(np.unique(shapes, return_index=True)[1])[:count]]
    codons = rng.permutation(np.vstack([codons, *_sweeps(language, drawn)])[: 2 * _MOST_STOCK])
    first, *rest = shared_map(lambda rows: maker.pool(codons[rows]), slices(len(codons), 256))
    if not (stock := first.joined(*rest)).terms:
        raise NoRuleError(f"the grammar's terms cannot be used on this log: {maker.refusal}")
    return stock


class Breeder:
    def __init__(
        self,
        maker: TermMaker,
        stock: Pool,
        population: int,
        generations: int | None,
        rng: Generator,
    ) -> None:
        self.maker, self.stock, self.rng, self.language = maker, stock, rng, maker.language
        self.n_children = max(int(_CHILDREN_SHARE * population), 2)
        self.generations = generations or _MOST_GENERATIONS
        self.own = stock.rows(np.zeros(0, np.intp))
        self._stocked = {term.node for term in stock.terms}
        self._donors = Derivations.of(Genomes(stock.codons), self.language.kernel)

    @staticmethod
    def _ranked(pool: Pool, gains: Floats, worth: Worth, least: float) -> list[Choice]:
        """Only those whose gain could beat the best are priced, and enough more to breed from."""
        found: list[Choice] = []
        for row in np.argsort(-gains, kind="stable")[:_MOST_PRICED].tolist():
            if len(found) >= _PRICED and gains[row] <= least:
                break
            if (own := worth(pool.terms[row], float(gains[row]))) > -np.inf:
                found.append(Choice(own, pool.terms[row], pool.codons[row], pool.values[row]))
                least = max(least, own)
        return found

    def _children(self, parents: Sequence[Choice]) -> Array:
        rng, tables = self.rng, self.language.tables
        pool = Derivations.of(Genomes(np.array([p.codons for p in parents])), self.language.kernel)
        crossed, mutated, moved = np.array_split(
            tournament_ranks(rng, len(pool), _RIVALS, self.n_children), 3
        )
        is_constant = tables.is_constant[pool.symbols[moved]]
        children = [
            splice(rng, pool, crossed, pool),
            splice(rng, pool, mutated, self._donors),
            creep(rng, pool.genomes[moved], is_constant),
        ]
        return Genomes.joined(children).codons

    def best(self, gains: Gains, worth: Worth, should_stop: Callable[[], bool]) -> Choice | None:
        own_gains = gains(self.own.values)
        ranked = self._ranked(self.stock, gains(self.stock.values), worth, -np.inf)
        ranked += self._ranked(self.own, own_gains, worth, -np.inf)
        known, broods = self._stocked | {term.node for term in self.own.terms}, [self.own]
        ranked.sort(key=lambda choice: -choice.worth)
        for generation in range(self.generations if ranked else 0):
            if should_stop():
                break
            before = ranked[0].worth
            broods.append(brood := self.maker.pool(self._children(ranked[:_PRICED]), known))
            known.update(term.node for term in brood.terms)
            own_gains = np.append(own_gains, new_gains := gains(brood.values))
            ranked += self._ranked(brood, new_gains, worth, before)
            ranked.sort(key=lambda choice: -choice.worth)
            if generation and ranked[0].worth <= max(before * _PROGRESS, before):
                break
        everyone = broods[0].joined(*broods[1:])
        self.own = everyone.rows(np.argsort(-own_gains, kind="stable")[:_SURVIVORS])
        return ranked[0]._replace(values=ranked[0].values.copy()) if ranked else None
