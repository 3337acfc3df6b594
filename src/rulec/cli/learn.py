"""The commands that search: fit and cv."""

import os
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from rulec.cli.console import (
    class_lines,
    coverage,
    describe,
    json_option,
    metric_lines,
    notice,
    print_json,
    progress,
    wrote,
)
from rulec.cli.help import GroupedCommand
from rulec.cli.tables import Command, gap_codes, hints_of, reading_options, table_for, whole_table
from rulec.errors import RulecError
from rulec.options import SETTINGS, Options, resolved

if TYPE_CHECKING:
    from rulec.model import Model
    from rulec.table.dataset import Dataset, Selection
    from rulec.table.table import Table
    from rulec.table.target import Target

_CUTTING = ("window", "hop", "recording")
_SPELLED_OTHERWISE = ("missing", "cv", "monotonic_cst", *_CUTTING)  # Or, as cv, only for Python.
_COLUMN_CHOICES = {
    "features": "Use only these columns.",
    "ignore": "Leave out these columns.",
    "categorical": "Treat these columns as categories.",
}


def table_options(command: Command) -> Command:
    command = reading_options(command)
    for name in reversed(_CUTTING):
        setting = SETTINGS[name]
        metavar = "N" if setting.kind is int else "COLUMN"
        command = click.option(f"--{name}", type=setting.kind, metavar=metavar, help=setting.help)(
            command
        )
    for name, text in reversed(_COLUMN_CHOICES.items()):
        command = click.option(f"--{name}", multiple=True, metavar="A,B", help=text)(command)
    tasks = click.Choice(["classification", "regression"])
    command = click.option("--task", type=tasks, help="Inferred from the target unless set.")(
        command
    )
    return click.option("--target", metavar="COLUMN", help="The last column unless set.")(command)


def direction_options(command: Command) -> Command:
    for name, verb in (("decreasing", "rise"), ("increasing", "fall")):
        text = f"The value, or the second class's score, must never {verb} as these rise."
        command = click.option(f"--{name}", multiple=True, metavar="A,B", help=text)(command)
    return command


def _names(values: Iterable[str], known: Collection[str]) -> list[str]:
    """A name may itself hold a comma."""
    lists = ([value] if value in known else value.split(",") for value in values)
    return [item.strip() for each in lists for item in each]


def directions(given: dict[str, Any], data: "Dataset") -> dict[str, int] | None:
    known = [column.name for column in data.signature.columns]
    rising, falling = (_names(given[way], known) for way in ("increasing", "decreasing"))
    if data.windows and (rising or falling):
        raise RulecError("a rising or a falling column is for a table, not for a log's windows")
    if both := set(rising) & set(falling):
        raise RulecError(f"{min(both)} is given as both increasing and decreasing")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None


def search_options(command: Command) -> Command:
    command = direction_options(command)
    kinds = {"random_state": int, "class_weight": click.Choice(["balanced"]), "positive": str}
    command = click.option(
        "--validation", metavar="FILE", help="Choose the size and estimate the error on this table."
    )(command)
    command = click.option(
        "--group", metavar="COLUMN", help="Hold out whole subjects or recordings, named here."
    )(command)
    for name, setting in reversed(SETTINGS.items()):
        if name in _SPELLED_OTHERWISE:
            continue
        defaults = (setting.defaults or {}).items()
        taken_by = ", ".join(m if value is None else f"{m}: {value}" for m, value in defaults)
        command = click.option(
            f"--{setting.flag or name.replace('_', '-')}",
            name,
            type=kinds.get(name, setting.kind),
            is_flag=setting.kind is bool,
            default=getattr(Options, name),
            help=f"{setting.help} [{taken_by}]" if taken_by else setting.help,
        )(command)
    return command


class Loaded(NamedTuple):
    table: "Table"
    """The features alone."""
    target: "Target"
    selection: "Selection"
    data: "Dataset"


def load_data(path: str, given: dict[str, Any], options: Options | None = None) -> Loaded:
    """Read a table as the options of `table_options` ask, and say what was read."""
    from rulec.fitting import dataset_for
    from rulec.table.dataset import Selection, split_target
    from rulec.table.folder import LABEL, labels_of, own_label
    from rulec.table.gaps import with_gap_codes
    from rulec.table.logs import Cutting, cut_for_fit
    from rulec.table.target import read_target, target_column
    from rulec.threads import Team, thread_count

    options = options or resolved(Options(**{name: given[name] for name in _CUTTING}))
    whole = whole_table(path, hints_of(given), bool(options.window))
    if not whole.has_header:
        notice(f"No header was found, so the columns are x1 to x{len(whole.names)}.")
    if whole.files:
        name = own_label(whole, given["target"])
    else:
        name = whole.names[target_column(whole, given["target"])]

    def names(values: tuple[str, ...]) -> list[str]:
        return [item for item in _names(values, whole.names) if item != name]

    if (group := given.get("group")) is not None:
        group = whole.names[whole.position(group)]
    if name is not None and name in (group, options.recording):
        role = "groups" if name == group else "recordings"
        raise RulecError(f"{name} is the target, so it cannot also name the {role}")
    selection = Selection(
        **{option: names(given[option]) for option in _COLUMN_CHOICES}, group=group
    )
    labels = [
        *filter(None, [group, options.recording]),
        *selection.categorical,
        *selection.ignore,
        *filter(None, [name] * (given["task"] == "classification")),
    ]
    with Team(thread_count(given.get("n_jobs"))):
        whole = with_gap_codes(whole, gap_codes(given), labels)
        notice(*whole.notices)
        if name is None:
            table, target = whole, read_target(labels_of(whole, LABEL), LABEL, given["task"])
        else:
            target = read_target(whole, name, given["task"])
            table = split_target(whole, target)
        if options.window and options.hop:
            cutting = Cutting(options.window, options.hop, options.recording)
            table, target = cut_for_fit(table, target, selection, cutting)
        data = dataset_for(table, target, options, selection)
    describe(data)
    return Loaded(table, target, selection, data)


def _validation_table(data: "Dataset", given: dict[str, Any]) -> "Table | None":
    from rulec.table.logs import Cutter

    if (path := given["validation"]) is None:
        return None
    if not (window := data.signature.window):
        return table_for(data.signature, data.usable, path, given)
    table = table_for(data.signature.source, window.by_column, path, given, is_log=True)
    return Cutter(data.signature, window.by_column).labelled(table, grouping=data.records.grouping)


def _options(given: dict[str, Any]) -> Options:
    options = resolved(Options(**{name: given[name] for name in SETTINGS.keys() & given}))
    if (options.n_jobs or 0) > 0:  # polars reads this when it is imported.
        os.environ.setdefault("POLARS_MAX_THREADS", str(options.n_jobs))
    if options.log is not None:
        from rulec.search.log import check_log_path

        check_log_path(options.log)
        if given.get("output") and Path(given["output"]).resolve() == Path(options.log).resolve():
            raise RulecError("the log and the model cannot be written to one file")
    return options


def _write_log(options: Options, models: Iterable["Model"]) -> None:
    from rulec.search.log import write_log

    if options.log is not None:
        write_log(options.log, [model.runs for model in models])
        wrote(options.log)


def print_model(model: "Model", as_json: bool, **extra: object) -> None:
    if not as_json:
        click.echo(
            "\n".join([str(model.rule), "", *model.facts(), *class_lines(model.detail.metrics)])
        )
        return
    front = [
        point._asdict() | {"rule": str(point.rule), "interval": details.interval}
        for point, details in zip(model.front, model.details, strict=True)
    ]
    if budget := model.budget:
        from rulec.exporting.budgeting import front_costs

        for point, cost in zip(front, front_costs(model, budget.cpu), strict=True):
            point |= cost._asdict() if cost else {"bytes": None, "cycles": None}
    detector = {"positive": model.positive, "threshold": model.rule.threshold}
    print_json(
        {
            "method": model.settings["method"],
            "task": model.signature.task,
            **front[model.chosen],
            "held_out_by": model.held_out_by or None,
            **(model.detail.metrics or {}),
            "never_named": [model.signature.class_names[k] for k in model.detail.unnamed],
            **({} if model.positive is None else detector),
            "baseline_error": model.baseline_error,
            "n_rows": model.n_rows,
            "features_used": [model.signature.features[c].name for c in model.rule.used_columns],
            **extra,
            "point": model.chosen,
            "front": front,
        }
    )


def output_options(command: Command) -> Command:
    command = click.option("--export", metavar="PATH/NAME", help="Write NAME.c and NAME.h.")(
        command
    )
    return click.option("-o", "--output", metavar="MODEL.json", help="Save the model.")(command)


def check_outputs(given: dict[str, Any]) -> None:
    from rulec import storage
    from rulec.exporting.files import export_paths

    if given["output"] is not None:
        storage.check_model_path(given["output"])
    if given["export"] is not None:
        export_paths(given["export"])


def deliver(model: "Model", given: dict[str, Any], **extra: object) -> None:
    """Save, export and print. The rule is printed even if it cannot be written."""
    from rulec import storage
    from rulec.exporting.files import write_export

    try:
        if given["output"] is not None:
            storage.save(model, given["output"])
            wrote(given["output"])
        if given["export"] is not None:
            wrote(*write_export(model, given["export"], report=notice))
    finally:
        print_model(model, given["as_json"], **extra)


@click.command(cls=GroupedCommand)
@click.argument("data")
@output_options
@table_options
@search_options
@json_option
def fit(data: str, **given: Any) -> None:
    """Learn a rule from a table, or with --window from a log or a folder of recordings."""
    from rulec import fitting

    options = _options(given)
    check_outputs(given)
    dataset = load_data(data, given, options).data
    options = replace(options, monotonic_cst=directions(given, dataset))
    validation = _validation_table(dataset, given)
    started = time.perf_counter()
    with progress() as monitor:
        model = fitting.fit(dataset, options, monitor, validation=validation)
    if monitor.was_cut_short:
        cause = "Interrupted" if monitor.is_interrupted else "Out of time"
        notice(f"{cause}: this is the best rule so far.")
    try:
        deliver(model, given, seconds=time.perf_counter() - started)
    finally:
        _write_log(options, [model])


@click.command(cls=GroupedCommand)
@click.argument("data")
@click.option("--folds", type=click.IntRange(2), default=10, show_default=True)
@click.option("--repeats", type=click.IntRange(1, 1000), default=1, show_default=True)
@table_options
@search_options
@json_option
def cv(data: str, folds: int, repeats: int, as_json: bool, **given: Any) -> None:
    """Measure the error on held-out rows by cross-validation."""
    from statistics import median

    from rulec.metrics import measure
    from rulec.model import error_text, estimate_text
    from rulec.validation import cross_validate, pooled, pooled_error

    options = _options(given)
    table, target, selection, dataset = load_data(data, given, options)
    options = replace(options, monotonic_cst=directions(given, dataset))
    validation = _validation_table(dataset, given)
    with progress() as monitor:
        show = monitor.show

        def show_or_stop(share: float, status: str) -> None:
            show(share, status)
            if monitor.is_interrupted:
                raise click.Abort

        monitor.show = show_or_stop
        results, held_out_by, (_, low, high), baseline = cross_validate(
            table, target, selection, options, folds, repeats, monitor, validation
        )
    task, error = dataset.signature.task, pooled_error(results)
    metrics = measure(pooled(results), list(map(str, target.classes)))
    nodes = median(fold.model.point.n_nodes for fold in results)
    extra, lines = coverage([fold.uncovered for fold in results])
    if as_json:
        each = [
            {"error": pooled_error([f]), "n_nodes": f.model.point.n_nodes, "seconds": f.seconds}
            for f in results
        ]
        summary = {"method": options.method, "task": task, "error": error, "median_nodes": nodes}
        how = {"interval": (low, high), "held_out_by": held_out_by}
        print_json(summary | how | metrics | extra | {"baseline_error": baseline, "folds": each})
    else:
        text = estimate_text(error, (low, high), held_out_by, task)
        click.echo(f"Held-out error over {len(results)} folds: {text}.")
        click.echo(f"Always guessing: {error_text(baseline, task)}.")
        click.echo("\n".join([f"Median size: {nodes:g} nodes.", *lines, *metric_lines(metrics)]))
    _write_log(options, (fold.model for fold in results))
