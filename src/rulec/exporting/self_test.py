"""The rows that an export tests itself on, on the device."""

import numpy as np

from rulec.arrays import Array
from rulec.codegen.expression import REALS
from rulec.codegen.interface import MISSING
from rulec.codegen.samples import Sample, joined
from rulec.codegen.single import predict_in_float
from rulec.codegen.templates import render
from rulec.exporting.checks import Checker
from rulec.native.elites import Elite

_FULL_ROWS = 8
_GAP = 2.0**127  # Stands for a gap in the table of rows. Every type holds it exactly.


def self_test_source(checker: Checker, elite: Elite) -> str:
    code, rule = elite.code, checker.rule
    real = REALS[str(code.terms["real"]).removesuffix("_t")]
    is_exact = rule.signature.classes or code.integers
    sample = joined(*checker.sampler.typical())
    tolerance = 0 if is_exact else _tolerance(checker.judge.tolerance, elite(sample.columns))
    full = _steady(elite, sample, tolerance)
    chosen = [full.rows(_spread_rows(elite(full.columns), len(rule.signature.classes)))]
    used = rule.used_columns
    for gaps in (used[::3], used[1::3], used[2::3], used):
        columns = [np.full(len(c), np.nan) if i in gaps else c for i, c in enumerate(full.columns)]
        steady = _steady(elite, full._replace(columns=columns), tolerance)
        chosen.append(steady.rows(np.zeros(1, np.intp)))
    columns = joined(*chosen).columns

    def literal(value: float) -> str:
        if code.integers and value == MISSING:
            return f"{code.terms['macro']}_MISSING"
        return real.literal(value if np.isfinite(value) else _GAP)

    inputs = [code.as_input(column, columns[column]) for column in rule.used_columns]
    vectors = [
        (
            [literal(values[row]) for values in inputs],
            str(answer) if rule.signature.classes else literal(answer / code.output_unit),
        )
        for row, answer in enumerate(elite(columns))
    ]
    return render(
        "self_test.c",
        **code.terms,
        used=rule.used_columns,
        vectors=vectors,
        gap=real.literal(_GAP),
        tolerance=tolerance and real.literal(tolerance),
    )


def _tolerance(tolerance: float, answers: Array) -> float:
    """What the export itself is held to, or less where the answers vary less than that."""
    spread = float(np.subtract(*np.quantile(answers / 2, [0.9, 0.1])))
    return float(f"{min(tolerance, 0.01 * spread) or tolerance:.2g}")


def _steady(elite: Elite, sample: Sample, tolerance: float) -> Sample:
    """The rows whose answers do not hinge on the width of a target's floating point, if any."""
    if elite.code.integers:
        return sample
    answers = elite(sample.columns)
    with np.errstate(over="ignore"):
        gaps = np.abs(predict_in_float(elite.code.rule, sample.columns) - answers)
        # A target's own library may be wrong by a few bits.
        is_steady = gaps + 1e-6 * np.abs(answers) * bool(tolerance) <= tolerance / 4
    if not tolerance:  # Every class stays.
        is_steady |= ~np.isin(answers, answers[is_steady])
    return sample.rows(is_steady) if is_steady.any() else sample


def _spread_rows(answers: Array, n_classes: int) -> Array:
    """Rows of each class in turn, or from the least answer to the greatest."""
    order = answers.argsort(kind="stable")
    if not n_classes:
        rows: Array = order[np.linspace(0, len(order) - 1, _FULL_ROWS).astype(int)]
        return rows
    ranks = np.arange(len(order)) - answers[order].searchsorted(answers[order])
    return np.take(order, ranks.argsort(kind="stable")[: max(_FULL_ROWS, (ranks == 0).sum())])
