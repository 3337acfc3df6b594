"""Making an export that agrees with Python, or saying which column or term keeps it from that."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Columns, Floats
from rulec.codegen import single
from rulec.codegen.export import Export, Style, check_style, export
from rulec.codegen.expression import REALS
from rulec.codegen.fixed.integers import IntegerRule, to_integers
from rulec.codegen.fixed.ranges import narrowed
from rulec.codegen.samples import Sample, Sampler
from rulec.errors import RulecError, UnfitError
from rulec.exporting.agreement import Judge, Trial
from rulec.model import Model
from rulec.native.elites import Elite, compile_exports
from rulec.rule.evaluate import predict
from rulec.rule.text import number_text
from rulec.table.schema import encode
from rulec.table.table import Table

Predictor = Callable[[Columns], Array]
# How much stricter than the final check the ranges are chosen, so that the real C passes it.
_PRECISE, _PASSABLE, _WIDE_STRICTNESS = 100, 2, 10
_MOST_POINTS_TRIED = 4
_LEAST_BLAME = (
    0.9  # A column with no part in a fault is beyond its values in about 0.7 of those rows.
)


class Checked(NamedTuple):
    code: Export
    elite: Elite | None
    """The built C, if it was run."""
    notices: list[str]


def checked_export(
    model: Model, name: str, style: Style, table: Table | None, runs: bool
) -> Checked:
    """`runs` says whether to build the C and run it, besides checking its arithmetic in NumPy."""
    check_style(model.rule, style)
    try:
        return Checker(model, table).checked(name, style, runs)
    except UnfitError as error:
        advice = _advice(model, style, table, runs)
        raise RulecError(
            f"this rule cannot be exported as {style.type}: {error}. {advice}"
        ) from None


def _advice(model: Model, style: Style, table: Table | None, runs: bool) -> str:
    """Only options that were tried and passed."""

    def passes(point: int, type: str) -> bool:
        try:
            Checker(model.at_point(point), table).checked("rule", replace(style, type=type), runs)
        except RulecError:
            return False
        return True

    types = [type for type in reversed(REALS) if type != style.type and passes(model.chosen, type)]
    others = (
        i for i, point in enumerate(model.front) if i != model.chosen and point.rule.used_columns
    )
    nearest = sorted(others, key=lambda index: abs(index - model.chosen))[:_MOST_POINTS_TRIED]
    point = next((index for index in nearest if passes(index, style.type)), None)
    options = [f"--type {type}" for type in types] + [f"--point {point}"] * (point is not None)
    return f"Use {' or '.join(options)}" if options else "No other type passes either"


class Checker:
    def __init__(self, model: Model, table: Table | None = None) -> None:
        self.model, self.rule, self.table = model, model.rule, table
        self.judge, self.sampler = Judge(model), Sampler(model.rule, model.spreads)

    @cached_property
    def made_up(self) -> list[Trial]:
        return list(map(self.judge.trial, self.sampler.typical()))

    @cached_property
    def trials(self) -> list[Trial]:
        if self.table is None:
            return self.made_up
        columns = encode(self.table, self.rule.signature, self.rule.used_columns)
        columns = [column.astype(np.float64, copy=False) for column in columns]
        return [self.judge.trial(Sample(columns, "given"), is_made_up=False)]

    def checked(self, name: str, style: Style, runs: bool) -> Checked:
        model, notices = self.model, []
        made = ", ".join(f"{key} {value}" for key, value in model.settings.items())
        style = replace(style, facts=[*model.facts(), f"Made with {made}."], spreads=model.spreads)
        trials, verify = self.trials, self._verify_double
        if style.type == "int32":
            integers = self._integers()
            style, trials = replace(style, integers=integers), [*trials, self._across(integers)]
            (verify := partial(self._verify_integers, integers))(trials, integers.predict)
            if whole := [self._name(column) for column in integers.whole_columns]:
                notices.append(
                    f"Inputs that take whole numbers only, as in training: {', '.join(whole)}."
                )
        elif style.type == "float":
            (verify := self._verify_float)(trials, partial(single.predict_in_float, self.rule))
        elif reason := self.why_not_float:
            style = replace(style, why_not_float=reason)
            notices.append(f"It will not compile where double has 32 bits, as on AVR: {reason}.")
        code = export(self.rule, name, style)
        if not runs:
            return Checked(code, None, notices)
        (elite,) = compile_exports([code])
        verify(trials, elite)
        first = trials[0]
        rows = f"{len(first.expected):,} rows {first.sample.description}"
        across = ", and it agrees across the declared ranges" * trials[-1].is_wide
        summary = self.judge.summary(first, elite(first.sample.columns))
        return Checked(code, elite, [f"Built and run on {rows}: {summary}{across}.", *notices])

    def _name(self, column: int) -> str:
        return self.rule.signature.features[column].name

    def _faulty(
        self, trials: list[Trial], answer: Predictor, strictness: float = 1
    ) -> tuple[Trial, str] | None:
        faults = ((t, self.judge.fault(t, answer(t.sample.columns), strictness)) for t in trials)
        return next((pair for pair in faults if pair[1]), None)

    def _coarse_column(
        self, trial: Trial, rounded: Callable[[int, Floats], Floats]
    ) -> tuple[int, str] | None:
        """A column whose rounding alone fails the trial, and one of its values that it spoils."""
        for column in self.rule.filled_columns:
            columns = list(trial.sample.columns)
            columns[column] = rounded(column, columns[column])
            if self.judge.fault(trial, answers := predict(self.rule, columns)):
                return column, self.judge.example(trial, answers, column)
        return None

    def _verify_double(self, trials: list[Trial], answer: Predictor) -> None:
        """Only a rule that magnifies the last bit of a library function can fail."""
        if found := self._faulty(trials, answer):
            raise UnfitError(f"{found[1]}. {self._float_term(found[0])} magnifies rounding errors")

    def _float_term(self, trial: Trial) -> str:
        return _short(single.coarsest_term(self.rule, trial.sample.columns))

    def _verify_float(self, trials: list[Trial], answer: Predictor) -> None:
        constants = [node.value for node in self.rule.nodes() if node.op == "const"]
        for column in self.rule.filled_columns:
            if (largest := max(map(abs, self.model.spreads[column].quantiles))) > np.finfo(
                np.float32
            ).max.item():
                raise UnfitError(
                    f"{self._name(column)} reaches {largest:g}, which does not fit a float"
                )
        for constant in constants:
            REALS["float"].literal(constant)
        if not (found := self._faulty(trials, answer)):
            return
        trial, fault = found
        if coarse := self._coarse_column(trial, lambda _, values: single.rounded(values)):
            column, value = coarse
            steps = f"moves in steps of {abs(np.spacing(np.float32(value))):.3g} near {value}"
            raise UnfitError(
                f"float is too coarse for {self._name(column)}, which {steps}, so {fault}"
            )
        raise UnfitError(f"float is too coarse for {self._float_term(trial)}, so {fault}")

    @cached_property
    def why_not_float(self) -> str:
        """By the made-up rows alone, so that one model always gives the same C."""
        try:
            self._verify_float(self.made_up, partial(single.predict_in_float, self.rule))
        except UnfitError as error:
            return str(error)
        return ""

    def _verify_integers(
        self, integers: IntegerRule, trials: list[Trial], answer: Predictor
    ) -> None:
        if not (found := self._faulty(trials, answer)):
            return
        trial, fault = found
        if coarse := self._coarse_column(trial, integers.rounded):
            column, value = coarse
            (low, high), step = integers.ranges[column], 2.0 ** -integers.input_shifts[column]
            limit = "takes whole numbers only" if step == 1 else f"moves in steps of {step:.2g}"
            if not low <= float(value) <= high:
                limit = f"runs from {number_text(low)} to {number_text(high)}"
            raise UnfitError(f"{self._name(column)} {limit} and cannot be {value}, so {fault}")
        raise UnfitError(f"{_short(integers.coarsest) or 'it'} needs more than 32 bits, so {fault}")

    def _across(self, integers: IntegerRule) -> Trial:
        """On inputs that can be passed exactly, as a device's are."""
        sample = self.sampler.across(integers.ranges)
        exact = [integers.rounded(column, values) for column, values in enumerate(sample.columns)]
        return self.judge.trial(sample._replace(columns=exact), is_wide=True)

    def _integers(self) -> IntegerRule:
        """With the widest ranges that cost no precision worth the name; else with the widest that
        pass; else with the narrowest."""
        rule, spreads = self.rule, self.model.spreads
        integers, passable = to_integers(rule, spreads), None
        while True:
            wide, ranges = self._across(integers), integers.ranges
            is_too_wide = self._faulty([wide], integers.predict, _WIDE_STRICTNESS)
            if not is_too_wide and not self._faulty(self.made_up, integers.predict, _PRECISE):
                return integers
            if not (
                passable or is_too_wide or self._faulty(self.made_up, integers.predict, _PASSABLE)
            ):
                passable = integers
            fewer = narrowed(
                rule, spreads, ranges, self._too_wide(integers, wide) if is_too_wide else []
            )
            if fewer == ranges and (fewer := narrowed(rule, spreads, ranges, ranges)) == ranges:
                return passable or integers
            integers = to_integers(rule, spreads, fewer)

    def _too_wide(self, integers: IntegerRule, trial: Trial) -> list[int]:
        """The columns that are beyond their training values in most of the wrong rows."""
        columns, spreads = trial.sample.columns, self.model.spreads
        wrong = self.judge.wrong_rows(trial, integers.predict(columns))
        shares = {
            c: np.mean(
                (columns[c][wrong] < spreads[c].quantiles[0])
                | (columns[c][wrong] > spreads[c].quantiles[-1])
            )
            for c in integers.ranges
        }
        return [column for column, share in shares.items() if share > _LEAST_BLAME]


def _short(text: str) -> str:
    return text[:60] + "..." * (len(text) > 60)
