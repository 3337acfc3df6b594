"""A model's rule as files of C, checked against Python before they are written."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from rulec.arrays import Array, Columns
from rulec.codegen.export import MARK, Export, Style, check_name, export
from rulec.codegen.expression import REALS
from rulec.codegen.fixed import MISSING, finite_sample
from rulec.codegen.fixed.scales import refusal
from rulec.codegen.templates import render
from rulec.errors import RulecError
from rulec.files import PathLike, check_replaceable, write_atomically
from rulec.model import Model
from rulec.native.compiler import find_compiler
from rulec.native.elites import Elite, compile_exports
from rulec.rule.evaluate import predict
from rulec.table.schema import encode
from rulec.table.spread import sample_columns
from rulec.table.table import Table

_SELF_TEST_ROWS = 12
_LEAST_AGREEMENT = 0.99
_MOST_EXTRA_ERROR = 0.01


def export_paths(path: PathLike, endings: tuple[str, ...] = (".c", ".h")) -> list[Path]:
    """NAME with each ending, once it is clear that writing them loses nobody's work."""
    stem = Path(path)
    if str(path).endswith("/") or stem.name in ("", ".."):
        raise RulecError(f"{path} is a folder; give the files a name, as in {stem / 'rule'}")
    name = stem.stem if stem.suffix in (".c", ".h") else stem.name
    check_name(name)
    paths = [stem.with_name(name + ending) for ending in endings]
    for file in paths:
        check_replaceable(file, f"{file.name}: {MARK}")
    return paths


def export_of(
    model: Model, name: str, type: str, probabilities: bool = False, header_only: bool = False
) -> Export:
    made = ", ".join(f"{key} {value}" for key, value in model.settings.items())
    facts = [*model.facts(), f"Made with {made}."]
    return export(model.rule, name, Style(type, probabilities, header_only, facts, model.spreads))


def write_export(
    model: Model,
    path: PathLike,
    type: str = "double",
    probabilities: bool = False,
    header_only: bool = False,
    self_test: bool = False,
    table: Table | None = None,
    report: Callable[[str], None] = lambda _message: None,
) -> list[Path]:
    """Where there is a compiler, the C is first run on `table`, or else on made-up rows."""
    endings = (".c",) * (not header_only) + (".h",) + ("_test.c",) * self_test
    paths = dict(zip(endings, export_paths(path, endings), strict=True))
    code = export_of(model, paths[".h"].stem, type, probabilities, header_only)
    texts, rule = {".c": code.source, ".h": code.header}, model.rule
    try:
        find_compiler()
    except RulecError:
        if self_test or table is not None:
            raise RulecError(
                "checking an export needs a C compiler; install one, or set CC"
            ) from None
        report("The C was not run, since there is no C compiler.")
    else:
        (elite,) = compile_exports([code])
        if code.integers:
            sample = finite_sample(rule, model.spreads)
        else:
            sample = sample_columns(rule.signature, model.spreads, 2000)
        columns = sample if table is None else encode(table, rule.signature, rule.used_columns)
        rows = f"{len(columns[0]):,} rows {'like the training rows' if table is None else 'given'}"
        report(f"Built and run on {rows}: {_agreement(elite, columns, model)}.")
        if self_test:
            texts["_test.c"] = _self_test(elite, sample)
    for ending, file in paths.items():
        write_atomically(file, texts[ending])
    return list(paths.values())


def _agreement(elite: Elite, columns: Columns, model: Model) -> str:
    code, answers = elite.code, elite(columns)
    expected = predict(code.rule, columns)
    if code.rule.signature.classes:
        share = float(np.mean(answers == expected))
        text, is_close = f"it gives Python's class on {share:.2%}", share >= _LEAST_AGREEMENT
    else:
        gaps = np.minimum(np.abs(answers / 2 - expected / 2), 1e150) * 2
        text = f"it is within {gaps.max():.3g} of Python's values"
        # An exact fit leaves no error to compare with, so a millionth of the variance stands in.
        allowed = _MOST_EXTRA_ERROR * max(
            model.point.training_error, 1e-6 * model.baseline_error, 1e-12
        )
        is_close = bool(np.mean(np.minimum(gaps**2, np.quantile(gaps**2, 0.99))) <= allowed)
    if code.integers and not is_close:
        raise refusal(f"{text} only")
    if code.terms["real"] == "float" and not is_close:
        raise RulecError(f"float is too coarse for this rule: {text} only. Use --type double")
    return text


def _self_test(elite: Elite, sample: Columns) -> str:
    """Vectors whose answers do not hinge on the rounding of a target's floating point."""
    code, answers = elite.code, elite(sample)
    rule, real = code.rule, REALS[str(code.terms["real"]).removesuffix("_t")]
    tolerance = (
        0 if rule.signature.classes or code.integers else 1e-3 * float(np.median(np.abs(answers)))
    )
    rows: Array = np.arange(len(answers))
    for factor in (1 - 1e-5, 1 + 1e-5) if not code.integers else ():
        moved = [
            c if f.categories else c * factor
            for c, f in zip(sample, rule.signature.features, strict=True)
        ]
        rows = rows[np.abs(predict(rule, moved) - answers)[rows] <= tolerance / 4]
    rows = rows if len(rows) else np.arange(len(answers))
    rows = rows[answers[rows].argsort(kind="stable")][
        np.linspace(0, len(rows) - 1, _SELF_TEST_ROWS).astype(int)
    ]

    def literal(value: float) -> str:
        if code.integers and value == MISSING:
            return f"{code.terms['macro']}_MISSING"
        return real.literal(value) if np.isfinite(value) else f"({code.terms['real']})NAN"

    inputs = [code.as_input(column, sample[column][rows]) for column in rule.used_columns]
    write_answer = (
        str if rule.signature.classes else lambda value: literal(value / code.output_unit)
    )
    vectors = [
        ([literal(column[index]) for column in inputs], write_answer(answers[row]))
        for index, row in enumerate(rows)
    ]
    return render(
        "self_test.c",
        **code.terms,
        used=rule.used_columns,
        vectors=vectors,
        tolerance=tolerance and real.literal(tolerance),
    )
