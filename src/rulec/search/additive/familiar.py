"""Among many columns, a random term would seldom meet two of those that matter. So most of its
choices of a column are turned to one that the rule already uses."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from rulec.grammar.tables import Tables
from rulec.rule.lexer import Lexeme
from rulec.rule.node import Node, columns_in
from rulec.search.genome.subtrees import Derivations

_MANY_COLUMNS = 64
_TURNED_SHARE = 0.7


class FamiliarColumns:
    def __init__(self, tables: Tables) -> None:
        self.offered = {}
        """For each symbol that only chooses among many columns, the column of each alternative."""
        for symbol, productions in tables.grammar.productions.items():
            words = (items[0] for items, _ in productions if len(items) == 1)
            leaves = (word.node for word in words if isinstance(word, Lexeme) and word.node)
            columns = [column for leaf in leaves for column in columns_in([leaf])]
            if len(columns) == len(productions) > _MANY_COLUMNS:
                self.offered[symbol] = np.array(columns)
        self.used: list[int] = []

    def learn(self, nodes: Iterable[Node]) -> None:
        self.used = columns_in(nodes) if self.offered else []

    def favour(self, rng: Generator, derivations: Derivations) -> None:
        """Changes the genomes in place."""
        for symbol, columns in self.offered.items():
            if len(familiar := np.flatnonzero(np.isin(columns, self.used))):
                is_turned = rng.random(derivations.symbols.shape) < _TURNED_SHARE
                places = np.nonzero(is_turned & (derivations.symbols == symbol))
                derivations.genomes.codons[places] = rng.choice(familiar, len(places[0]))
