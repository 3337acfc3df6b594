"""The commands that search: fit and cv."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rulec.cli.console import (
    coverage,
    json_option,
    metric_lines,
    notice,
    print_json,
    progress,
    wrote,
)
from rulec.cli.delivery import check_outputs, deliver, output_options
from rulec.cli.help import GroupedCommand
from rulec.cli.tables import Command
from rulec.cli.training import (
    CUTTING,
    direction_options,
    directions,
    load_data,
    table_options,
    validation_table,
)
from rulec.errors import RulecError
from rulec.options import SETTINGS, Options, resolved

if TYPE_CHECKING:
    from rulec.model import Model

_SPELLED_OTHERWISE = ("missing", "cv", "monotonic_cst", *CUTTING)  # Or, as cv, only for Python.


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


def _write_log(options: Options, models: Iterable[Model]) -> None:
    from rulec.search.log import write_log

    if options.log is not None:
        write_log(options.log, [model.runs for model in models])
        wrote(options.log)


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
    validation = validation_table(dataset, given)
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
    validation = validation_table(dataset, given)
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
