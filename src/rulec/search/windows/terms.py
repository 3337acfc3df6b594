"""Candidate features: each held between two ends, and standardised."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.rule.digits import shortest_near
from rulec.rule.node import Node, walk
from rulec.rule.operators import ORDERINGS
from rulec.rule.window_operators import can_be_scaled
from rulec.rule.windows import scaled
from rulec.search.windows.examples import Examples, Recipe
from rulec.search.windows.language import Language

_TRIMMED = 0.004  # Of the rows at each end, so that a few wild windows do not set a weight.
_TRIMMED_OF_RAREST = 0.1
_VALUE_ROOM = 0.1  # Of the range. A regression's features are not trimmed, but given room.
_END_SLACK = 0.03  # Of the range, by which an end may move to get fewer digits.
_SORTED_ROWS, _BATCH_CELLS = 1024, 1 << 17


@dataclass(frozen=True, eq=False)
class Term:
    node: Node
    """As the grammar gave it."""
    feature: Node
    """The same, from -1 to 1."""
    mean: float
    deviation: float

    @cached_property
    def has_cut(self) -> bool:
        """A test of a signal, or a bend in the feature."""
        tests = (node.op in (*ORDERINGS, "crossings") for node in walk(self.node))
        return self.node.op in ("min", "max") or any(tests)


class Pool(NamedTuple):
    terms: list[Term]
    codons: Array
    values: Array
    """Terms by rows, standardised, in single precision."""

    def rows(self, rows: Array) -> Pool:
        return Pool([self.terms[row] for row in rows], self.codons[rows], self.values[rows])

    def joined(self, *others: Pool) -> Pool:
        terms, codons, values = zip(self, *others, strict=True)
        return Pool([term for own in terms for term in own], np.vstack(codons), np.vstack(values))


def _core(node: Node) -> tuple[Node, float, float]:
    """Without the min and max that its two ends can do, and what those hold it between."""
    if node.op in ("min", "max") and node.args[1].op == "const":
        core, low, high = _core(node.args[0])
        if can_be_scaled(core):
            level = node.args[1].value
            return (
                (core, max(low, level), high) if node.op == "max" else (core, low, min(high, level))
            )
    return node, -np.inf, np.inf


class TermMaker:
    def __init__(self, language: Language, examples: Examples) -> None:
        self.language, self.examples, data = language, examples, examples.data
        rarest = np.bincount(data.target).min() / len(data) if data.n_classes else 0
        self.trimmed = min(_TRIMMED, _TRIMMED_OF_RAREST * rarest)
        self.refusal = "they do not vary"
        """Why the last term that was refused was."""

    def _ends(self, values: Floats) -> tuple[float, float]:
        step = min(len(values) // _SORTED_ROWS, int(self.trimmed * len(values) / 8))
        if step:
            ordered = np.sort(values[:: step | 1])
            cut = int(self.trimmed * len(ordered))
            if ordered[cut] < ordered[~cut]:
                return float(ordered[cut]), float(ordered[~cut])
        low, high = float(values.min()), float(values.max())
        room = _VALUE_ROOM * (high - low) * (not self.trimmed)
        return max(low - room, 0 if low >= 0 else -np.inf), high + room

    def _term(self, node: Node, values: Floats, out: Array) -> Term | None:
        """Writes its standardised values."""
        core, least, most = _core(node)
        low, high = self._ends(values)
        low, high = max(low, least), min(high, most)
        if not (1e-9 * abs(high) < high - low < np.inf) or np.isnan(values.sum()):
            return None
        low, high = (shortest_near(end, _END_SLACK * (high - low)) for end in (low, high))
        np.multiply(values - (low + high) / 2, 2 / (high - low), out=out, casting="same_kind")
        out.clip(-1, 1, out=out)
        out -= (mean := float(out.mean()))
        if (deviation := float(np.sqrt(out @ out / len(out)))) < 1e-3:
            return None
        out /= deviation
        return Term(node, scaled(core, low, high), mean, deviation)

    def _recipes(self, codons: Array, known: Collection[Node]) -> dict[Node, tuple[int, Recipe]]:
        recipes: dict[Node, tuple[int, Recipe]] = {}
        for row, tree in enumerate(self.language.trees(codons)):
            try:
                node = tree and self.language.term(tree, codons[row])
                if node and node not in known and node not in recipes:
                    recipes[node] = row, self.examples.recipe(_core(node)[0])
            except RulecError as error:
                self.refusal = str(error)
        return recipes

    @np.errstate(all="ignore")
    def pool(self, codons: Array, known: Collection[Node] = ()) -> Pool:
        """The genomes' terms that are new, and that vary."""
        recipes, n_rows = list(self._recipes(codons, known).items()), self.examples.n_rows
        values, count = np.empty((len(recipes), n_rows), np.float32), _BATCH_CELLS // n_rows + 1
        terms: list[Term] = []
        rows: list[int] = []
        for first in range(0, len(recipes), count):
            batch = recipes[first : first + count]
            columns = self.examples.values([recipe for _, (_, recipe) in batch])
            for (node, (row, _)), column in zip(batch, columns, strict=True):
                if term := self._term(node, column, values[len(terms)]):
                    terms.append(term)
                    rows.append(row)
        return Pool(terms, codons[rows], values[: len(terms)])
