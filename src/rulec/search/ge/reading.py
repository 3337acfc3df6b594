"""How a grammar's sentences answer the task, and so which loss judges them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rulec.errors import RulecError
from rulec.grammar.sentences import Sampler
from rulec.grammar.tables import Tables
from rulec.native.kernel import Rows
from rulec.rule.decisions import by_nearest, by_scores, by_sign, written_numbers
from rulec.rule.node import Node, is_truth, named, outcomes
from rulec.rule.rule import SCORE, VALUE, Step
from rulec.search.genome.language import input_values
from rulec.search.genome.sentence import numbered_steps
from rulec.search.numbering import aim_at_numbers, number_classes
from rulec.search.stats.loss import Loss
from rulec.table.dataset import Dataset


@dataclass(frozen=True)
class Reading:
    loss: Loss
    numbers: list[float]
    """The number that stands for each class; empty for regression."""
    is_by_sign: bool = False
    is_smooth: bool = True
    """Whether constants can be fitted by descent. If not, the loss counts wrong classes."""
    overhead: int = 0
    """The nodes that turn a sentence's value into a class."""

    @property
    def has_log_odds(self) -> bool:
        return self.is_by_sign and self.is_smooth

    def steps(self, tree: Node) -> tuple[Step, ...]:
        if not self.is_by_sign:
            return numbered_steps(tree, self.numbers)
        return (Step(SCORE, tree), by_scores(2)) if self.is_smooth else (by_sign(tree),)

    def rows(self, tables: Tables, data: Dataset) -> Rows:
        inputs = input_values(tables.inputs, data, self.numbers)
        rows = Rows(inputs, len(tables.inputs), data.weights / data.weights.sum())
        if self.has_log_odds:
            rows.aim_at_signs(2.0 * data.target - 1)
        elif self.is_smooth:
            aim_at_numbers(rows, data, self.numbers, self.loss)
        else:
            self._count_misses(rows, data)
        return rows

    def _count_misses(self, rows: Rows, data: Dataset) -> None:
        ordered = sorted(self.numbers)
        cuts = [0.0] if self.is_by_sign else [(a + b) / 2 for a, b in pairwise(ordered)]
        edges, target = np.array([-np.inf, *cuts, np.inf]), np.take(self.numbers, data.target)
        ranks = np.searchsorted(ordered, target)
        rows.aim_at_intervals(target, edges[ranks], edges[ranks + 1])


def reading_of(tables: Tables, data: Dataset, numbers: list[float], loss: Loss) -> Reading:
    """`numbers` are the classes' numbers if a starting rule has fixed them."""
    if not data.n_classes:
        if "class" in tables.assigned:
            raise RulecError(f"{tables.grammar.name} picks a class, but the task is regression")
        return Reading(loss, [])
    ends = [node for step in Sampler(tables.grammar).samples(30) for node in outcomes(step.value)]
    indices = [float(index) for index in range(data.n_classes)]
    if any(node.op == "label" for node in ends):
        return Reading(loss, indices, is_smooth=False)
    for spelled in (written_numbers(data.signature), indices):
        if all(node.op == "const" and node.value in spelled for node in ends):
            return Reading(loss, spelled, is_smooth=False)
    is_logical = any(map(is_truth, ends)) and "add" not in {call.op for call in tables.calls}
    is_smooth = tables.has_constants and not is_logical and not all(map(is_truth, ends))
    if data.n_classes == 2 and VALUE not in tables.assigned and not numbers:
        return Reading(loss, indices, True, is_smooth, by_sign(named(SCORE)).size - (not is_smooth))
    numbers = numbers or number_classes(data)
    return Reading(loss, numbers, False, is_smooth, by_nearest(numbers).size)
