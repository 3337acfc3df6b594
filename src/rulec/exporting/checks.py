"""Making an export that agrees with Python, or refusing it with a way that works."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rulec import storage
from rulec.codegen.agreement import Judge, Predictor, Trial
from rulec.codegen.export import Export, Style, check_style, export
from rulec.codegen.expression import REALS
from rulec.codegen.fixed.narrowing import trial_across
from rulec.codegen.forms import pinned
from rulec.codegen.interface import IntegerRule, Interface, passable
from rulec.codegen.samples import Sample
from rulec.codegen.single import predict_in_float
from rulec.errors import RulecError, UnfitError
from rulec.exporting.alignment import Alignment
from rulec.exporting.budgeting import forms_of, verified_cost
from rulec.exporting.causes import double_cause, float_cause, integer_cause
from rulec.exporting.declared import declared_interface
from rulec.exporting.streams import checked_run, given_log, inputs_for, with_scales
from rulec.model import Model
from rulec.native.elites import Elite, compile_exports
from rulec.rule.text import number_text
from rulec.table.schema import encode
from rulec.table.table import Table

type Cause = Callable[[Judge, Trial], str]
_MOST_POINTS_TRIED = 4
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Demands(NamedTuple):
    """What an export must keep to, besides Python's answers."""

    table: Table | None = None
    """The rows to check it on, in place of made-up ones."""
    inputs: Any = None
    """Declared ranges and steps."""
    like: Model | None = None


class Checked(NamedTuple):
    code: Export
    elite: Elite | None
    """The built C of a table's rule, if it was run."""
    notices: list[str]
    checker: Checker


def checked_export(model: Model, name: str, style: Style, demands: Demands, runs: bool) -> Checked:
    """`runs` says whether to build the C and run it, besides checking its arithmetic in NumPy."""
    check_style(model.rule, style)
    if demands.inputs and style.type != "int32":
        raise RulecError(f"only int32 inputs have a range and a step to declare, not {style.type}")
    try:
        return Checker(model, style, demands).checked(name, runs)
    except UnfitError as error:
        advice = _advice(model, style, demands, runs)
        like = ", like the earlier model" * bool(demands.like)
        raise RulecError(
            f"this rule cannot be exported as {style.type}{like}: {error}. {advice}"
        ) from None


def _advice(model: Model, style: Style, demands: Demands, runs: bool) -> str:
    """Only options that were tried and passed."""

    def passes(point: int, type: str) -> bool:
        try:
            Checker(model.at_point(point), replace(style, type=type), demands).checked("rule", runs)
        except RulecError:
            return False
        return True

    is_free = not (demands.inputs or demands.like or model.budget)
    others = (type for type in reversed(REALS) if is_free and type != style.type)
    options = [f"--type {type}" for type in others if passes(model.chosen, type)]
    points = (
        i for i, point in enumerate(model.front) if i != model.chosen and point.rule.used_columns
    )
    nearest = sorted(points, key=lambda index: abs(index - model.chosen))[:_MOST_POINTS_TRIED]
    point = next((index for index in nearest if passes(index, style.type)), None)
    options += [f"--point {point}"] * (point is not None)
    none = "No other type passes either" if is_free else "No nearby point passes either"
    return f"Use {' or '.join(options)}" if options else none


class Checker:
    def __init__(self, model: Model, style: Style, demands: Demands) -> None:
        self.model, self.style, self.demands = model, style, demands
        like, is_log = demands.like, bool(model.signature.window)
        if like and like.signature.window and not is_log:
            raise RulecError("a table's rule cannot be exported like a log's")
        self.alignment = None if is_log else like and Alignment(model.rule, like.rule)
        self.rule, self.spreads = model.rule, model.spreads
        if self.alignment:
            self.rule, positions = self.alignment.rule, self.alignment.positions
            self.spreads = {new: model.spreads[own] for own, new in positions.items()}
        self.forms = forms_of(model, self.rule, self.spreads, style.probabilities)
        self.judge, self.sampler = self.forms.judge, self.forms.sampler
        if stream := self.forms.stream:
            self.rule, self.spreads = stream.rule, self.sampler.spreads
            stream = with_scales(stream, demands.inputs, like.signature if like else None)
        self.stream = stream

    @cached_property
    def trials(self) -> list[Trial]:
        if (table := self.demands.table) is None:
            return self.forms.made_up
        if self.stream:
            sample = inputs_for(self.stream, *given_log(self.stream, table), "of the given log")
            return [self.judge.trial(sample, is_made_up=False)]
        columns = encode(table, self.model.signature, self.model.rule.used_columns)
        columns = [column.astype(np.float64, copy=False) for column in columns]
        columns = self.alignment.columns(columns) if self.alignment else columns
        return [self.judge.trial(Sample(columns, "given"), is_made_up=False)]

    def _described(self, style: Style) -> Style:
        model, like = self.model, self.demands.like
        made = ", ".join(f"{key} {value}" for key, value in model.settings.items())
        facts = [*model.facts(), f"Made with {made}."]
        if like:
            facts += [f"Its positions, scales and codes keep those of {storage.checksum_of(like)}."]
        return replace(
            style,
            facts=facts,
            checksum=storage.checksum_of(model),
            spreads=self.spreads,
            scores=style.scores or model.positive is not None,
            kept_columns=like.rule.used_columns if like and self.alignment else (),
            stream=self.stream,
        )

    def checked(self, name: str, runs: bool) -> Checked:
        trials, style, notices = self.trials, self.style, []
        has_extras = style.probabilities or (style.scores and self.model.positive is None)
        style = self._described(style)
        cause: Cause = double_cause
        if self.alignment and (new := ", ".join(map(self._name, self.alignment.new_inputs))):
            notices.append(f"Inputs that the earlier export did not read: {new}.")
        if style.type == "int32":
            integers = self._integers()
            style, cause = replace(style, integers=integers), partial(integer_cause, integers)
            style = replace(style, kept_shifts=self._interface.input_shifts)
            trials = [*trials, trial_across(integers, self.judge, self.sampler)]
            self._verify(trials, integers.predict, cause)
            if whole := ", ".join(self._whole_inputs(integers)):
                notices.append(f"Inputs that take whole numbers only: {whole}.")
            if self.model.budget:
                extras = " Scores and probabilities come on top of that." * has_extras
                notices.append(verified_cost(self.forms, integers) + extras)
        elif style.type == "float":
            self._verify_in_float(trials)
            cause = float_cause
        elif reason := self._why_not_float():
            style = replace(style, why_not_float=reason)
            notices.append(f"It will not compile where double has 32 bits, as on AVR: {reason}.")
        code = export(self.rule, name, style)
        if not runs:
            return Checked(code, None, notices, self)
        if self.stream:
            ran = checked_run(code, self.judge, self.demands.table)
            return Checked(code, None, [ran, *notices], self)
        (elite,) = compile_exports([code])
        self._verify(trials, elite, cause)
        first = trials[0]
        rows = f"{len(first.expected):,} rows {first.sample.description}"
        across = ", and it agrees across the declared ranges" * trials[-1].is_wide
        summary = self.judge.summary(first, elite(first.sample.columns))
        return Checked(
            code, elite, [f"Built and run on {rows}: {summary}{across}.", *notices], self
        )

    def _whole_inputs(self, integers: IntegerRule) -> list[str]:
        if not (stream := self.stream):
            return list(map(self._name, integers.whole_columns))
        return [stream.window.columns[c].name for c in stream.channels if not stream.shift_of(c)]

    @cached_property
    def _interface(self) -> Interface:
        """A declaration holds for the earlier export too."""
        like = self.demands.like
        if self.stream:  # Its inputs' scales are the channels'.
            kept = pinned(forms_of(like).best(), Interface()) if like else Interface()
            return Interface(output_shift=kept.output_shift)
        declared = declared_interface(self.demands.inputs, self.rule.signature)
        if not like:
            return declared
        count = len(like.signature.features)
        shifts = {c: shift for c, shift in declared.input_shifts.items() if c < count}
        old = forms_of(like).best(Interface(shifts, {c: declared.ranges[c] for c in shifts}))
        kept = pinned(old, declared)
        return kept._replace(input_shifts={**kept.input_shifts, **declared.input_shifts})

    def _check_room(self, column: int) -> None:
        interface, name = self._interface, self._name(column)
        fill, quantiles = self.rule.signature.features[column].fill, self.spreads[column].quantiles
        if column in interface.ranges:
            if not (ends := interface.ranges[column])[0] <= fill <= ends[1]:
                span = " to ".join(map(number_text, ends))
                raise UnfitError(f"{name} is typically {number_text(fill)}, outside of {span}")
        elif (shift := interface.input_shifts.get(column)) is not None:
            largest = max(map(abs, quantiles))
            if largest > passable(shift)[1]:
                raise UnfitError(f"{name} reaches {largest:g}, too much for a shift of {shift}")

    def _check_output_scale(self, integers: IntegerRule) -> None:
        forms, shift = self.forms, self._interface.output_shift
        if shift is not None and not forms.agrees(integers, forms.made_up):
            free = forms.best(self._interface._replace(output_shift=None))
            if forms.agrees(free, forms.made_up):
                need = free.output_shift
                raise UnfitError(f"the output's scale is {shift} bits, and its values need {need}")

    def _integers(self) -> IntegerRule:
        """The user's rows may call for a finer form, but never for other scales."""
        for column in self.rule.filled_columns:
            self._check_room(column)
        integers = self.forms.best(self._interface)
        self._check_output_scale(integers)
        if self.demands.table is None or self.forms.agrees(integers, self.trials):
            return integers
        return self.forms.best(pinned(integers, self._interface), self.trials)

    def _name(self, column: int) -> str:
        return self.rule.signature.features[column].name

    def _verify(self, trials: list[Trial], answer: Predictor, cause: Cause) -> None:
        if found := self.judge.first_fault(trials, answer):
            trial, fault = found
            raise UnfitError(f"{cause(self.judge, trial)}, so {fault}")

    def _verify_in_float(self, trials: list[Trial]) -> None:
        for column in self.rule.filled_columns:
            largest = max(map(abs, self.spreads[column].quantiles))
            if largest > _LARGEST_FLOAT:
                name = self._name(column)
                raise UnfitError(f"{name} reaches {largest:g}, which does not fit a float")
        for node in self.rule.nodes():
            REALS["float"].literal(node.value)  # Refuses a constant that does not fit.
        self._verify(trials, partial(predict_in_float, self.rule), float_cause)

    def _why_not_float(self) -> str:
        """By the made-up rows alone, so that one model always gives the same C."""
        try:
            self._verify_in_float(self.forms.made_up)
        except UnfitError as error:
            return str(error)
        return ""
