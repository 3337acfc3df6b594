"""Which column or term keeps an export from agreeing with Python."""

from collections.abc import Callable

import numpy as np

from rulec.arrays import Floats
from rulec.codegen import single
from rulec.codegen.agreement import Judge, Trial
from rulec.codegen.interface import IntegerRule
from rulec.rule.evaluate import predict
from rulec.rule.text import number_text

_LONGEST_TERM = 60


def double_cause(judge: Judge, trial: Trial) -> str:
    """Only the last bit of a library function can differ."""
    return f"{_float_term(judge, trial)} magnifies rounding errors"


def float_cause(judge: Judge, trial: Trial) -> str:
    if not (coarse := _coarse_column(judge, trial, lambda _, values: single.rounded(values))):
        return f"float is too coarse for {_float_term(judge, trial)}"
    column, value = coarse
    name, step = judge.signature.features[column].name, abs(np.spacing(np.float32(value)))
    return f"float is too coarse for {name}, which moves in steps of {step:.3g} near {value:.12g}"


def integer_cause(integers: IntegerRule, judge: Judge, trial: Trial) -> str:
    if not (coarse := _coarse_column(judge, trial, integers.rounded)):
        return f"{_short(integers.coarsest) or 'it'} needs more than 32 bits"
    column, value = coarse
    (low, high), step = integers.ranges[column], 2.0 ** -integers.input_shifts[column]
    limit = "takes whole numbers only" if step == 1 else f"moves in steps of {step:.2g}"
    if not low <= value <= high:
        limit = f"runs from {number_text(low)} to {number_text(high)}"
    return f"{judge.signature.features[column].name} {limit} and cannot be {value:.12g}"


def _coarse_column(
    judge: Judge, trial: Trial, rounded: Callable[[int, Floats], Floats]
) -> tuple[int, float] | None:
    """A column whose rounding alone fails the trial, and one of its values that it spoils."""
    for column in judge.rule.filled_columns:
        columns = list(trial.sample.columns)
        columns[column] = rounded(column, columns[column])
        if judge.fault(trial, answers := predict(judge.rule, columns)):
            return column, float(trial.sample.columns[column][judge.worst_row(trial, answers)])
    return None


def _float_term(judge: Judge, trial: Trial) -> str:
    return _short(single.coarsest_term(judge.rule, trial.sample.columns))


def _short(text: str) -> str:
    return text[:_LONGEST_TERM] + "..." * (len(text) > _LONGEST_TERM)
