"""How a grammar's sentences answer the task, and so which loss judges them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.grammar.sentences import Sampler
from rulec.grammar.tables import Tables
from rulec.native.kernel import Rows
from rulec.rule.decisions import by_nearest, by_scores, by_sign, written_numbers
from rulec.rule.node import Node, is_truth, named, outcomes, replaced
from rulec.rule.rule import CLASS, SCORE, VALUE, Step
from rulec.search.genome.language import input_values
from rulec.search.genome.sentence import classes_only, numbered_steps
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

    def after(self, statements: list[Step]) -> tuple[Step, ...]:
        """As `steps`, for a sentence whose answer is the name that it sets last."""
        answer = statements[-1].name
        own = [
            classes_only(s.value, self.numbers)
            for s in statements
            if s.name == answer and not s.adds
        ]
        if (
            all(own)
            and len(own) == sum(s.name == answer for s in statements)
            and not any(answer in s.reads for s in statements)
            and not self.is_by_sign
        ):
            classes = iter(filter(None, own))
            return tuple(
                s._replace(name=CLASS, value=next(classes)) if s.name == answer else s
                for s in statements
            )
        first, *rest = self.steps(named(answer))
        if first.value != named(answer) or any(s.name == first.name != answer for s in statements):
            return *statements, first, *rest
        renamed = (
            s.mapped(lambda root: replaced(root, first.value, named(first.name)))
            for s in statements
        )
        return *(s._replace(name=first.name) if s.name == answer else s for s in renamed), *rest

    def errors(self, values: Array, targets: Array) -> Array:
        """By which to rank rules on each row. Both are as the kernel has them."""
        with np.errstate(all="ignore"):
            errors: Array = np.abs(values - targets)
            if self.has_log_odds:
                errors = np.logaddexp(0, -values * targets)
            elif not self.numbers:
                loss, aims = self.loss, np.tile(targets, len(values))
                own = loss.errors(loss.scores_of(values.reshape(1, -1)), loss.targets(aims))
                errors = np.sqrt(loss.as_variance(own)).reshape(values.shape)
        return errors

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
        numbers = self.numbers or [0.0, 1.0]
        ordered = sorted(numbers)
        cuts = [0.0] if self.is_by_sign else [(a + b) / 2 for a, b in pairwise(ordered)]
        edges, target = (
            np.array([-np.inf, *cuts, np.inf]),
            np.take(numbers, data.target.astype(np.intp)),
        )
        ranks = np.searchsorted(ordered, target)
        rows.aim_at_intervals(target, edges[ranks], edges[ranks + 1])


def reading_of(tables: Tables, data: Dataset, numbers: list[float], loss: Loss) -> Reading:
    """`numbers` are the classes' numbers if a starting rule has fixed them."""
    ends = [end for root in Sampler(tables.grammar).expressions(30) for end in outcomes(root)]
    is_logical = any(map(is_truth, ends)) and "add" not in {call.op for call in tables.calls}
    if not data.n_classes:
        if "class" in tables.assigned:
            raise RulecError(f"{tables.grammar.name} picks a class, but the task is regression")
        values = [data.target, *(data.columns[column] for column in data.usable)]
        is_boolean = is_logical and all(np.isin(each, (0, 1)).all() for each in values)
        return Reading(loss, [], is_smooth=not is_boolean or tables.has_constants)
    indices = [float(index) for index in range(data.n_classes)]
    if any(node.op == "label" for node in ends):
        return Reading(loss, indices, is_smooth=False)
    for spelled in (written_numbers(data.signature), indices):
        if all(node.op == "const" and node.value in spelled for node in ends):
            return Reading(loss, spelled, is_smooth=False)
    is_smooth = tables.has_constants and not is_logical and not all(map(is_truth, ends))
    if data.n_classes == 2 and VALUE not in tables.assigned and not numbers:
        return Reading(loss, indices, True, is_smooth, by_sign(named(SCORE)).size - (not is_smooth))
    numbers = numbers or number_classes(data)
    return Reading(loss, numbers, False, is_smooth, by_nearest(numbers).size)
