"""Narrowing an integer export's input ranges until it agrees with Python across them."""

import numpy as np

from rulec.codegen.agreement import Judge, Trial
from rulec.codegen.fixed.integers import WideRule, to_integers
from rulec.codegen.fixed.ranges import narrowed
from rulec.codegen.interface import IntegerRule, Interface
from rulec.codegen.samples import Sampler

# How much stricter than the final check the ranges are chosen, so that the real C passes it.
_PRECISE, _PASSABLE, _WIDE_STRICTNESS = 100, 2, 10
# Of the wrong rows. A column with no part in a fault is beyond its values in about 0.7 of them.
_LEAST_BLAME = 0.9


def trial_across(integers: IntegerRule, judge: Judge, sampler: Sampler) -> Trial:
    """On inputs that can be passed exactly, as a device's are."""
    sample = sampler.across(integers.ranges)
    exact = [integers.rounded(column, values) for column, values in enumerate(sample.columns)]
    return judge.trial(sample._replace(columns=exact), is_wide=True)


def agreeing_integers(
    judge: Judge, sampler: Sampler, typical: list[Trial], interface: Interface
) -> WideRule:
    """With the widest ranges that cost next to no precision; else with the widest that pass; else
    with the narrowest."""
    rule, spreads = judge.rule, sampler.spreads
    integers, passable = to_integers(rule, spreads, None, interface), None
    free = [column for column in integers.ranges if column not in interface.ranges]
    while True:
        wide, ranges, culprits = trial_across(integers, judge, sampler), integers.ranges, []
        if judge.first_fault([wide], integers.predict, _WIDE_STRICTNESS):
            culprits = _too_wide(integers, judge, sampler, wide)
        elif not judge.first_fault(typical, integers.predict, _PRECISE):
            return integers
        elif not passable and not judge.first_fault(typical, integers.predict, _PASSABLE):
            passable = integers
        fewer = narrowed(rule, spreads, ranges, set(free) & set(culprits))
        if fewer == ranges and (fewer := narrowed(rule, spreads, ranges, free)) == ranges:
            return passable or integers
        integers = to_integers(rule, spreads, fewer, interface)


def _too_wide(integers: IntegerRule, judge: Judge, sampler: Sampler, trial: Trial) -> list[int]:
    """The columns that are beyond their training values in most of the wrong rows."""
    wrong = judge.wrong_rows(trial, integers.predict(trial.sample.columns))

    def is_beyond(column: int) -> bool:
        values, quantiles = trial.sample.columns[column][wrong], sampler.spreads[column].quantiles
        return bool(np.mean((values < quantiles[0]) | (values > quantiles[-1])) > _LEAST_BLAME)

    return list(filter(is_beyond, integers.ranges))
