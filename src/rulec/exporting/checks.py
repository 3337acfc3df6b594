"""Making an export that agrees with Python, or refusing it with a way that works."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from rulec.codegen.export import Export, Style, check_style, export
from rulec.codegen.expression import REALS
from rulec.codegen.samples import Sample, Sampler
from rulec.codegen.single import predict_in_float
from rulec.errors import RulecError, UnfitError
from rulec.exporting.agreement import Judge, Predictor, Trial
from rulec.exporting.causes import double_cause, float_cause, integer_cause
from rulec.exporting.narrowing import agreeing_integers, trial_across
from rulec.model import Model
from rulec.native.elites import Elite, compile_exports
from rulec.table.schema import encode
from rulec.table.table import Table

Cause = Callable[[Judge, Trial], str]
_MOST_POINTS_TRIED = 4
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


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
        model, trials, notices = self.model, self.trials, []
        made = ", ".join(f"{key} {value}" for key, value in model.settings.items())
        style = replace(style, facts=[*model.facts(), f"Made with {made}."], spreads=model.spreads)
        style = replace(style, scores=style.scores or model.positive is not None)
        cause: Cause = double_cause
        if style.type == "int32":
            integers = agreeing_integers(self.judge, self.sampler, self.made_up)
            style, cause = replace(style, integers=integers), partial(integer_cause, integers)
            trials = [*trials, trial_across(integers, self.judge, self.sampler)]
            self._verify(trials, integers.predict, cause)
            if whole := ", ".join(map(self._name, integers.whole_columns)):
                notices.append(f"Inputs that take whole numbers only, as in training: {whole}.")
        elif style.type == "float":
            self._verify_in_float(trials)
            cause = float_cause
        elif reason := self._why_not_float():
            style = replace(style, why_not_float=reason)
            notices.append(f"It will not compile where double has 32 bits, as on AVR: {reason}.")
        code = export(self.rule, name, style)
        if not runs:
            return Checked(code, None, notices)
        (elite,) = compile_exports([code])
        self._verify(trials, elite, cause)
        first = trials[0]
        rows = f"{len(first.expected):,} rows {first.sample.description}"
        across = ", and it agrees across the declared ranges" * trials[-1].is_wide
        summary = self.judge.summary(first, elite(first.sample.columns))
        return Checked(code, elite, [f"Built and run on {rows}: {summary}{across}.", *notices])

    def _name(self, column: int) -> str:
        return self.rule.signature.features[column].name

    def _verify(self, trials: list[Trial], answer: Predictor, cause: Cause) -> None:
        if found := self.judge.first_fault(trials, answer):
            trial, fault = found
            raise UnfitError(f"{cause(self.judge, trial)}, so {fault}")

    def _verify_in_float(self, trials: list[Trial]) -> None:
        for column in self.rule.filled_columns:
            largest = max(map(abs, self.model.spreads[column].quantiles))
            if largest > _LARGEST_FLOAT:
                name = self._name(column)
                raise UnfitError(f"{name} reaches {largest:g}, which does not fit a float")
        for node in self.rule.nodes():
            REALS["float"].literal(node.value)  # Refuses a constant that does not fit.
        self._verify(trials, partial(predict_in_float, self.rule), float_cause)

    def _why_not_float(self) -> str:
        """By the made-up rows alone, so that one model always gives the same C."""
        try:
            self._verify_in_float(self.made_up)
        except UnfitError as error:
            return str(error)
        return ""
