"""A fitted model: the rules on its size-against-error front, and how they were made."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rulec.arrays import Array, Columns, Floats
from rulec.budget import Budget
from rulec.errors import RulecError
from rulec.metrics import CONFIDENCE, Metrics, Predictions, never_named, percent, summary
from rulec.rule import evaluate
from rulec.rule.contributions import contributions
from rulec.rule.monotone import is_proved
from rulec.rule.rule import Rule
from rulec.rule.signature import Signature
from rulec.table.cutter import Cutter
from rulec.table.schema import Unmatched, encode
from rulec.table.spread import Spread
from rulec.table.table import Table
from rulec.table.target import error

LARGE_BATCH_ROWS = 100_000
_COMPILED_AFTER_ROWS = 3_000_000
"""By then, building a rule's C would have paid for itself."""


class Point(NamedTuple):
    rule: Rule
    n_nodes: int
    training_error: float
    """The share of wrong classes or the mean squared error, from the compiled export."""
    estimated_error: float | None
    """The same for new rows, where the method holds rows out."""


class Details(NamedTuple):
    """What else is known of a point."""

    interval: tuple[float, float] | None = None
    """Around its estimated error."""
    unnamed: tuple[int, ...] = ()
    """The classes that it gives to no training row."""
    metrics: Metrics | None = None
    """Of the point that the fit chose: on held-out rows, or else on the training rows."""


@dataclass
class _Usage:
    n_rows: int = 0

    def asks_for_c(self, n_rows: int) -> bool:
        """Counts a batch, unless it is too small for the language to matter."""
        is_large = n_rows >= LARGE_BATCH_ROWS
        self.n_rows += n_rows * is_large
        return is_large and self.n_rows > _COMPILED_AFTER_ROWS


@dataclass(frozen=True)
class Model:
    front: tuple[Point, ...]
    """From the smallest rule to the largest."""
    details: tuple[Details, ...]
    chosen: int
    settings: dict[str, Any]
    n_rows: int
    baseline_error: float
    """Of always answering the majority class or the mean."""
    spreads: dict[int, Spread]
    """Of the columns that any of the rules uses."""
    is_weighted: bool = False
    history: tuple[float, ...] = ()
    held_out_by: str = ""
    """How rows were held out for the estimates."""
    checksum: str = field(default="", compare=False)
    """Of the file that it was loaded from."""
    runs: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    """What --log writes of each search. It is not saved."""

    @property
    def budget(self) -> Budget | None:
        return Budget.of(self.settings)

    @property
    def point(self) -> Point:
        return self.front[self.chosen]

    @property
    def detail(self) -> Details:
        return self.details[self.chosen]

    @property
    def rule(self) -> Rule:
        return self.point.rule

    @property
    def signature(self) -> Signature:
        return self.rule.signature

    def at_point(self, index: int | None) -> Model:
        """The same model with another point of its front chosen."""
        if index is not None and not 0 <= index < len(self.front):
            raise RulecError(f"no point {index}: the front has points 0 to {len(self.front) - 1}")
        return self if index is None else replace(self, chosen=index)

    def with_estimates_times(self, factor: float) -> Model:
        def scaled(error: float) -> float:
            return min(error * factor, 1 if self.signature.classes else 1e308)

        front = (
            p._replace(estimated_error=p.estimated_error and scaled(p.estimated_error))
            for p in self.front
        )
        details = (
            d._replace(interval=d.interval and (scaled(d.interval[0]), scaled(d.interval[1])))
            for d in self.details
        )
        return replace(self, front=tuple(front), details=tuple(details))

    def _columns(self, table: Table) -> Columns:
        return encode(table, self.signature, self.rule.used_columns)

    def unmatched(self) -> Unmatched:
        return Unmatched(self.signature.source, self.rule.written.used_columns)

    def cutter(self) -> Cutter:
        """For a log's model, whose other methods take the windows that this cuts."""
        return Cutter(self.signature, self.rule.written.used_columns)

    def private(self) -> Model:
        """With no value of a column that none of its rules uses."""
        signature = self.signature.restricted(self.spreads)
        front = (p._replace(rule=replace(p.rule, signature=signature)) for p in self.front)
        return replace(self, front=tuple(front))

    @cached_property
    def _usage(self) -> _Usage:
        return _Usage()

    def predict(self, table: Table) -> Array:
        """Class indices, or values."""
        columns = self._columns(table)
        if self._usage.asks_for_c(len(table)):
            from rulec.native.elites import vectorised

            with suppress(RulecError, OSError):  # Without a working compiler, it is only slower.
                return vectorised(self.rule)(columns)
        return evaluate.predict(self.rule, columns)

    def probabilities(self, table: Table) -> Floats:
        if not self.signature.classes:
            raise RulecError("a regression has no probabilities")
        return evaluate.probabilities(self.rule, self._columns(table))

    def scores(self, table: Table) -> Floats:
        """Classes by rows. A rule that has none of its own gives the log of its probabilities."""
        return evaluate.answers_and_outputs(self._scoring_rule, self._columns(table))[1]

    @property
    def _scoring_rule(self) -> Rule:
        return replace(self.rule, shares=()) if self.rule.score_names else self.rule

    @property
    def source_columns(self) -> list[int]:
        """Those of the table that the rule reads."""
        return sorted(set(map(self.signature.source_of, self.rule.used_columns)))

    def contributions(self, table: Table) -> Floats:
        """Rows by scores by the `source_columns`, and last the score of a typical row."""
        shares, base = contributions(self._scoring_rule, self._columns(table))
        sources = self.source_columns
        result = np.zeros((len(table), len(base), len(sources) + 1))
        for column, own in zip(self.rule.used_columns, shares.transpose(1, 2, 0), strict=True):
            result[:, :, sources.index(self.signature.source_of(column))] += own
        result[:, :, -1] = base
        return result

    def predictions(self, table: Table, truth: Floats) -> Predictions:
        weights = np.ones(len(table)) if table.weights is None else table.weights
        answers, outputs = evaluate.answers_and_outputs(self.rule, self._columns(table))
        return Predictions(truth, weights, answers, outputs)

    def uncovered(self, table: Table) -> Array | None:
        """For a set of IF-THEN rules, whether each row is left to the ELSE."""
        if self.settings.get("method") != "gail":
            return None
        return evaluate.reaches_else(self.rule, self._columns(table))

    def error(self, predictions: Array, truth: Floats, weights: Floats | None = None) -> float:
        return error(predictions, truth, bool(self.signature.classes), weights)

    def facts(self) -> list[str]:
        """The rule's size and errors, as sentences."""
        task, weighted = self.signature.task, " (weighted)" * self.is_weighted
        detail = self.detail
        guess = "the majority class" if self.signature.classes else "the mean"
        lines = [
            f"Size: {self.point.n_nodes} nodes.",
            f"Training error{weighted}: {error_text(self.point.training_error, task)} "
            f"on {self.n_rows:,} {self.signature.rows}.",
        ]
        if (estimate := self.point.estimated_error) is not None:
            text = estimate_text(estimate, detail.interval, self.held_out_by, task)
            lines.append(f"Held-out error{weighted}, estimated: {text}.")
        lines.append(f"Always guessing {guess}: {error_text(self.baseline_error, task)}.")
        if metrics := detail.metrics:
            rows = "training" if estimate is None else "held-out"
            lines.append(f"On the {rows} {self.signature.rows}: {summary(metrics)}.")
            if (name := self.positive) is not None:
                found, false = (percent(metrics[key][name]) for key in ("recall", "false_alarms"))
                lines.append(f"It finds {found} of {name!r} there, with {false} false alarms.")
        unnamed = [self.signature.class_names[index] for index in detail.unnamed]
        return lines + never_named(unnamed, "on the training rows") + self._promises()

    def _promises(self) -> list[str]:
        """The directions that the fit was given, proved again for this point."""
        signature, given = self.signature, self.settings.get("monotonic_cst")
        subject = (
            f"the odds of {signature.class_names[-1]!r} never"
            if signature.classes
            else f"{signature.target} never"
        )
        lines = []
        for direction, verb in ((1, "fall"), (-1, "rise")):
            names = [
                feature.name
                for column, feature in enumerate(signature.features)
                if isinstance(given, dict)
                and given.get(feature.name) == direction
                and is_proved(self.rule, column, direction)
            ]
            verb += "s" * (not signature.classes)
            lines += [
                f"Proved for all inputs: {subject} {verb} as {' or '.join(names)} rises."
            ] * bool(names)
        return lines

    @property
    def positive(self) -> str | None:
        """The name of the class that a detector looks for."""
        names = dict(zip(self.signature.classes, self.signature.class_names, strict=True))
        return names.get(self.settings["positive"]) if "positive" in self.settings else None


def error_text(value: float, task: str) -> str:
    return f"{value:.2%} wrong" if task == "classification" else f"{value:.5g} mean squared"


def estimate_text(
    error: float, interval: tuple[float, float] | None, held_out_by: str, task: str
) -> str:
    form = ".1%" if task == "classification" else ".3g"
    ends = interval and " to ".join(format(end, form) for end in interval)
    around = f" ({CONFIDENCE:.0%} interval {ends})" * bool(ends)
    return error_text(error, task) + around + f", by {held_out_by}" * bool(held_out_by)
