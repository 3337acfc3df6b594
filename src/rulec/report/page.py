"""One self-contained HTML page about a model and how it does on a table."""

import numpy as np

from rulec.arrays import Array, Floats
from rulec.codegen.export import MARK
from rulec.codegen.templates import render
from rulec.exporting.files import export_of
from rulec.files import PathLike, check_replaceable, write_atomically
from rulec.metrics import class_table, measure, never_named, summary, unnamed_classes
from rulec.model import Model, error_text
from rulec.report import chart as layout
from rulec.report import timeline
from rulec.report.chart import Series, chart
from rulec.report.curves import curve_charts
from rulec.report.effects import Effect, Probe
from rulec.report.terms import Terms
from rulec.table.schema import encode, labelled_rows
from rulec.table.table import Table
from rulec.table.windows import Windows

_MOST_DOTS = 1000


def write_report(model: Model, table: Table, path: PathLike) -> None:
    check_replaceable(path, f"<!-- {MARK}")
    signature, rule = model.signature, model.rule
    table, truth = labelled_rows(table, signature)
    rows = model.predictions(table, truth)
    predictions, metrics = rows.answers, measure(rows, signature.class_names)
    columns = encode(table, signature, rule.used_columns)
    probe, terms = Probe(rule, columns), Terms(rule, columns)
    effects, names = probe.effects(), [feature.name for feature in signature.features]
    pairs = probe.interactions([effect.column for effect in effects])
    span = [float(end(effect.means)) for effect in effects for end in (np.min, np.max)]
    error = error_text(model.error(predictions, truth, table.weights), signature.task)
    page = render(
        "report.html",
        mark=MARK,
        box=layout,
        signature=signature,
        rule=str(rule),
        facts=[*model.facts(), f"On this report's {len(truth):,} {signature.rows}: {error}."],
        measures=[f"{summary(metrics)}.", *never_named(unnamed_classes(metrics), "on these rows")],
        class_table=class_table(metrics),
        curves=curve_charts(rows, signature.class_names) if signature.classes else [],
        terms=list(terms.rows()),
        tables=list(terms.charts()),
        timeline=timeline,
        panels=timeline.panels(table, predictions, signature) if isinstance(table, Windows) else [],
        search=_search_charts(model),
        confusion=_confusion(predictions, truth, len(signature.classes))
        if signature.classes
        else None,
        scatter=None if signature.classes else _scatter(predictions, truth, signature.target),
        effects=[_effect_chart(effect, model, span) for effect in effects],
        interactions=[(names[a], names[b], strength) for a, b, strength in pairs[:15]],
        code=export_of(model, "rule", "double"),
    )
    write_atomically(path, page)


def _search_charts(model: Model) -> list[dict[str, object]]:
    unit, title = (100, "Percent wrong") if model.signature.classes else (1, "Mean squared error")
    nodes, point = [each.n_nodes for each in model.front], model.point
    series = [
        Series("training", nodes, [unit * each.training_error for each in model.front], "line dots")
    ]
    if point.estimated_error is not None:
        estimates = [unit * (each.estimated_error or 0) for each in model.front]
        series.append(Series("held out, estimated", nodes, estimates, "line dots"))
    series.append(Series("chosen", point.n_nodes, unit * point.training_error, "ring"))
    charts = [chart(f"{title} against size", "nodes", series, y_span=0)]
    if model.history:
        losses = Series(
            "",
            np.linspace(0, 100, len(model.history)),
            model.history,
            "line" if len(model.history) > 1 else "dots",
        )
        charts.append(chart("The search's own loss", "percent of the search", [losses], y_span=0))
    return charts


def _confusion(predictions: Array, truth: Floats, count: int) -> list[list[int]]:
    """A row for each true class, and one more for any that the rule never saw."""
    rows = np.where(truth < 0, count, truth).astype(np.intp)
    cells = np.bincount(rows * count + predictions, minlength=(count + (truth < 0).any()) * count)
    matrix: list[list[int]] = cells.reshape(-1, count).tolist()
    return matrix


def _scatter(predictions: Floats, truth: Floats, target: str) -> dict[str, object]:
    rows, ends = slice(None, None, len(truth) // _MOST_DOTS + 1), [truth.min(), truth.max()]
    series = [Series("", truth[rows], predictions[rows], "cloud"), Series("", ends, ends, "guide")]
    return chart("Predicted against actual", target, series)


def _effect_chart(effect: Effect, model: Model, span: list[float]) -> dict[str, object]:
    feature = model.signature.features[effect.column]
    names = [(code, feature.categories[int(code)]) for code in effect.values if feature.categories]
    series = [
        Series(name, effect.values, means, "dots" if names else "line")
        for name, means in zip(model.signature.class_names or [""], effect.means, strict=True)
    ]
    return chart(feature.name, "", series, names, span)
