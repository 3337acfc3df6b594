"""IF-THEN rules, and their list as a rule of the common type."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, apply, chain, const, feature, joined, label
from rulec.rule.rule import CLASS, Rule, Step
from rulec.table.dataset import Dataset


class Range(NamedTuple):
    """low <= column < high"""

    column: int
    low: float = -math.inf
    high: float = math.inf


Condition = Range | Node


class Clause(NamedTuple):
    conditions: tuple[Condition, ...]
    answer: int

    def tightened(self) -> Clause:
        """With one range for each column, in the table's order."""
        ranges: dict[int, Range] = {}
        for column, low, high in (each for each in self.conditions if isinstance(each, Range)):
            known = ranges.get(column, Range(column))
            ranges[column] = Range(column, max(low, known.low), min(high, known.high))
        tests = {each for each in self.conditions if not isinstance(each, Range)}
        return self._replace(conditions=(*sorted(ranges.values()), *sorted(tests)))


def test_of(conditions: Sequence[Condition]) -> Node:
    parts = []
    for each in conditions:
        if not isinstance(each, Range):
            parts.append(each)
            continue
        ends = (("ge", each.low), ("lt", each.high))
        parts += [
            apply(op, feature(each.column), const(at)) for op, at in ends if math.isfinite(at)
        ]
    return joined("and", parts) if parts else const(1)


def holds_on(condition: Condition, evaluate: Evaluator) -> Array:
    if not isinstance(condition, Range):
        return np.not_equal(evaluate(condition), 0)
    values = evaluate.column(condition.column)
    return np.logical_and(values >= condition.low, values < condition.high)


def merged(clauses: Sequence[Clause]) -> list[Clause]:
    """Join neighbouring clauses for one class that differ only in two ranges that touch."""
    result = [clause.tightened() for clause in clauses]
    for index, first in enumerate(result):
        for later in range(index + 1, len(result)):
            if result[later].answer != first.answer:
                break
            if union := _union(first, result[later]):
                return merged(
                    [*result[:index], union, *result[index + 1 : later], *result[later + 1 :]]
                )
    return result


def _union(first: Clause, second: Clause) -> Clause | None:
    match (
        list(set(first.conditions) - set(second.conditions)),
        list(set(second.conditions) - set(first.conditions)),
    ):
        case [Range() as a], [Range() as b] if a.column == b.column and max(a.low, b.low) <= min(
            a.high, b.high
        ):
            whole = Range(a.column, min(a.low, b.low), max(a.high, b.high))
            return first._replace(
                conditions=tuple(whole if c == a else c for c in first.conditions)
            )
    return None


def list_rule(clauses: Sequence[Clause], otherwise: int | None, data: Dataset) -> Rule:
    """The clauses that decide any row, each noted with the rows it covers and gets right. Without
    `otherwise`, the ELSE gives the commonest class among the rows left."""
    evaluate, is_open = Evaluator(data.signature, data.columns), np.ones(len(data), bool)
    pairs, notes = [], []

    def note(is_covered: Array, answer: int) -> str:
        rows = np.flatnonzero(is_covered)
        counts = data.counts[rows]
        covered, right = counts.sum(), counts.dot(data.target[rows] == answer)
        return f"covers {covered:.10g}, right {right:.10g}"

    for conditions, answer in clauses:
        test = test_of(conditions)
        if (is_covered := is_open & (evaluate(test) != 0)).any():
            pairs.append((test, label(answer)))
            notes.append(note(is_covered, answer))
            is_open &= ~is_covered
    if otherwise is None:
        left = np.bincount(data.target, data.weights * is_open, data.n_classes)
        otherwise = int((left if is_open.any() else data.class_weights).argmax())
    notes = [*notes, note(is_open, otherwise)] if pairs else []
    return Rule(data.signature, (Step(CLASS, chain(pairs, label(otherwise)), notes=tuple(notes)),))
