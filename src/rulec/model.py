"""A fitted model: the rules on its size-against-error front, and how they were made."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rulec.arrays import Array, Columns, Floats
from rulec.errors import RulecError
from rulec.rule import evaluate
from rulec.rule.rule import Rule
from rulec.rule.signature import Signature
from rulec.table.schema import Unmatched, encode, known_target
from rulec.table.spread import Spread
from rulec.table.table import Table
from rulec.table.target import error

LEAST_COMPILED_ROWS = 500_000
"""On this many rows, building a rule's C and running it is quicker than NumPy."""


class Point(NamedTuple):
    rule: Rule
    n_nodes: int
    training_error: float
    """The share of wrong classes or the mean squared error, from the compiled export."""
    estimated_error: float | None
    """The same for new rows, where the method holds rows out."""


@dataclass(frozen=True)
class Model:
    front: tuple[Point, ...]
    """From the smallest rule to the largest."""
    chosen: int
    settings: dict[str, Any]
    n_rows: int
    baseline_error: float
    """Of always answering the majority class or the mean."""
    spreads: dict[int, Spread]
    """Of the columns that any of the rules uses."""
    is_weighted: bool = False
    history: tuple[float, ...] = ()

    @property
    def point(self) -> Point:
        return self.front[self.chosen]

    @property
    def rule(self) -> Rule:
        return self.point.rule

    @property
    def signature(self) -> Signature:
        return self.rule.signature

    def at_point(self, index: int | None) -> "Model":
        """The same model with another point of its front chosen."""
        if index is not None and not 0 <= index < len(self.front):
            raise RulecError(f"no point {index}: the front has points 0 to {len(self.front) - 1}")
        return self if index is None else replace(self, chosen=index)

    def _columns(self, table: Table) -> Columns:
        return encode(table, self.signature, self.rule.used_columns)

    def unmatched(self) -> Unmatched:
        return Unmatched(self.signature, self.rule.used_columns)

    def private(self) -> "Model":
        """With no value of a column that none of its rules uses."""
        signature = self.signature.restricted(self.spreads)
        front = (p._replace(rule=replace(p.rule, signature=signature)) for p in self.front)
        return replace(self, front=tuple(front))

    def predict(self, table: Table) -> Array:
        """Class indices, or values."""
        columns = self._columns(table)
        if len(table) >= LEAST_COMPILED_ROWS:
            from rulec.native.elites import vectorised

            with suppress(RulecError, OSError):  # Without a working compiler, it is only slower.
                return vectorised(self.rule)(columns)
        return evaluate.predict(self.rule, columns)

    def probabilities(self, table: Table) -> Floats:
        if not self.signature.classes:
            raise RulecError("a regression has no probabilities")
        return evaluate.probabilities(self.rule, self._columns(table))

    def uncovered(self, table: Table) -> Array | None:
        """For a set of IF-THEN rules, whether each row is left to the ELSE."""
        if self.settings.get("method") != "gail":
            return None
        return evaluate.reaches_else(self.rule, self._columns(table))

    def labelled(self, table: Table) -> tuple[Table, Floats]:
        """The rows that have a target, and their targets."""
        truth = known_target(table, self.signature)
        if not (is_known := np.isfinite(truth)).any():
            raise RulecError(f"no row of {table.source} has a target")
        return table if is_known.all() else table.rows(is_known), truth[is_known]

    def error(self, predictions: Array, truth: Floats, weights: Floats | None = None) -> float:
        return error(predictions, truth, bool(self.signature.classes), weights)

    def facts(self) -> list[str]:
        """The rule's size and errors, as sentences."""
        task, weighted = self.signature.task, " (weighted)" * self.is_weighted
        guess = "the majority class" if self.signature.classes else "the mean"
        lines = [
            f"Size: {self.point.n_nodes} nodes.",
            f"Training error{weighted}: {error_text(self.point.training_error, task)} "
            f"on {self.n_rows:,} rows.",
        ]
        if (estimate := self.point.estimated_error) is not None:
            lines.append(f"Held-out error{weighted}, estimated: {error_text(estimate, task)}.")
        return [*lines, f"Always guessing {guess}: {error_text(self.baseline_error, task)}."]


def error_text(value: float, task: str) -> str:
    return f"{value:.2%} wrong" if task == "classification" else f"{value:.5g} mean squared"
