"""The commands that use a saved model. They work without a compiler."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from rulec.budget import CPUS
from rulec.cli.batches import answered_batches, inert, splits
from rulec.cli.console import coverage, json_option, metric_lines, notice, print_json, wrote
from rulec.cli.tables import reading_options, table_for
from rulec.errors import RulecError
from rulec.native.footprint import TARGETS, footprint

if TYPE_CHECKING:
    from rulec.arrays import Array, Floats
    from rulec.model import Model
    from rulec.table.table import Table

_EXPLAINED_ROWS = 16_384  # At a time, since every class has a share of every column.

model_argument = click.argument("model_path", metavar="MODEL.json")
point_option = click.option("--point", type=int, help="Use this point of the front.")


def open_model(path: str, point: int | None) -> Model:
    from rulec import storage

    return storage.load(path).at_point(point)


def _table(model: Model, path: str, given: dict[str, Any]) -> Table:
    return table_for(
        model.signature.source,
        model.rule.written.used_columns,
        path,
        given,
        is_log=bool(model.signature.window),
    )


def _labelled(model: Model, path: str, given: dict[str, Any]) -> Table:
    """With a row for each answer."""
    table = _table(model, path, given)
    return model.cutter().labelled(table) if model.signature.window else table


@click.command()
@model_argument
@point_option
@click.option("--front", is_flag=True, help="List the size-against-error front instead.")
@click.option("--cpu", type=click.Choice(CPUS), help="Whose bytes and cycles the front lists.")
@click.option(
    "--as", "language", type=click.Choice(["python", "sql", "latex"]), help="Translate it."
)
def show(
    model_path: str, point: int | None, front: bool, cpu: str | None, language: str | None
) -> None:
    """Print a model's rule."""
    model = open_model(model_path, point)
    if front and language:
        raise click.UsageError("--as translates one rule, so it does not go with --front")
    if model.signature.window and language in ("python", "sql"):
        raise RulecError(f"a log's rule needs its windows, which --as {language} cannot cut")
    if not front:
        module = language and import_module(f"rulec.translate.{language}")
        click.echo(getattr(module, f"as_{language}")(model.rule.written) if module else model.rule)
        return
    _list_front(model, cpu)


def _list_front(model: Model, cpu: str | None) -> None:
    from rulec.exporting.budgeting import front_costs, usual_cpu

    cpu = cpu or usual_cpu(model)
    costs = front_costs(model, cpu)
    form = ".2%" if model.signature.classes else ".5g"
    notice(f"Bytes and cycles are of the int32 export on {cpu}, by the cost model.")
    click.echo("point  nodes  bytes   cycles  training error  held-out estimate")
    for index, (_, nodes, error, estimate) in enumerate(model.front):
        flash, cycles = costs[index] or "--"
        held_out = "-" if estimate is None else format(estimate, form)
        errors = f"{format(error, form):>14}  {held_out:>17}{'  chosen' * (index == model.chosen)}"
        click.echo(f"{index:5}  {nodes:5}  {flash:>5}  {cycles:>7}  {errors}")


def _explained(model: Model, table: Table, answers: Array) -> Floats:
    """Of the only score, or else of the predicted class's."""
    import numpy as np

    parts = []
    for first in range(0, max(len(table), 1), _EXPLAINED_ROWS):
        rows = np.arange(first, min(first + _EXPLAINED_ROWS, len(table)))
        shares = model.contributions(table.rows(rows))
        parts.append(shares[rows - first, answers[rows] if shares.shape[1] > 1 else 0])
    return np.concatenate(parts)


@click.command()
@model_argument
@click.argument("data")
@point_option
@click.option("--probabilities", is_flag=True, help="Add a column for each class.")
@click.option("--explain", is_flag=True, help="Add the score, and each column's share in it.")
@reading_options
def predict(
    model_path: str, data: str, point: int | None, probabilities: bool, explain: bool, **given: Any
) -> None:
    """Write a prediction for each row, or for each window of a log, as CSV."""
    import polars as pl

    model = open_model(model_path, point)
    names = model.signature.class_names
    # Some spreadsheets split cells at these too, which could start a formula inside a label.
    read = [model.signature.features[column].name for column in model.source_columns] * explain
    is_splittable = any(set(name) & set(";\t") for name in (*names, *read))
    for index, (table, positions) in enumerate(answered_batches(model, data, given)):
        answers = pl.Series(model.predict(table))
        columns = {"prediction": pl.Series(map(inert, names)).gather(answers) if names else answers}
        columns |= positions
        if probabilities:
            for name, shares in zip(names, model.probabilities(table).T, strict=True):
                columns[f"p_{name}"] = pl.Series(shares)
        if explain:
            shares = _explained(model, table, answers.to_numpy())
            own = {"score": shares.sum(axis=1), "base": shares[:, -1]}
            columns |= {name: pl.Series(values) for name, values in own.items()}
            for name, values in zip(map(inert, read), shares.T, strict=False):
                while name in columns:
                    name += "_"
                columns[name] = pl.Series(values)
        text = pl.DataFrame(columns).write_csv(
            include_header=not index,
            quote_style="non_numeric" if is_splittable or splits(positions) else None,
        )
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


@click.command()
@model_argument
@click.argument("data")
@point_option
@reading_options
@json_option
def score(model_path: str, data: str, point: int | None, as_json: bool, **given: Any) -> None:
    """Measure a model's error on a table."""
    from rulec.metrics import measure
    from rulec.model import error_text
    from rulec.table.schema import labelled_rows

    model = open_model(model_path, point)
    table = _labelled(model, data, given)
    labelled, truth = labelled_rows(table, model.signature)
    rows, (extra, lines) = model.predictions(labelled, truth), coverage([model.uncovered(labelled)])
    task, error = model.signature.task, model.error(rows.answers, truth, rows.weights)
    metrics = measure(rows, model.signature.class_names)
    if len(truth) < len(table):
        notice(f"Rows dropped for want of a target: {len(table) - len(truth):,}.")
    if model.signature.classes and (unseen := int((truth < 0).sum())):
        notice(f"Rows of a class that the rule never saw, counted as wrong: {unseen:,}.")
    if as_json:
        print_json({"task": task, "n_rows": len(truth), "error": error, **metrics, **extra})
    else:
        click.echo(f"Error: {error_text(error, task)} on {len(truth):,} {model.signature.rows}.")
        click.echo("\n".join([*lines, *metric_lines(metrics)]))


@click.command()
@model_argument
@click.option("-o", "--output", required=True, metavar="PATH/NAME", help="Write NAME.c and NAME.h.")
@click.option(
    "--type",
    "kind",
    type=click.Choice(["double", "float", "int32"]),
    help="double, or under a budget int32, unless set.",
)
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="COLUMN=LOW:HIGH:STEP",
    help="Declare an int32 input's range and step.",
)
@click.option(
    "--like", metavar="OLD_MODEL.json", help="Keep the positions, scales and codes of its export."
)
@click.option("--probabilities", is_flag=True, help="Add NAME_predict_proba.")
@click.option("--scores", is_flag=True, help="Add the raw scores, as a detector always has.")
@click.option("--header-only", is_flag=True, help="Put everything in NAME.h.")
@click.option("--self-test", is_flag=True, help="Write NAME_test.c, to run on the device.")
@click.option("--data", help="Check the C on this table, in place of made-up rows.")
@click.option(
    "--size", "targets", type=click.Choice(list(TARGETS)), multiple=True, help="Measure it."
)
@point_option
@reading_options
def export(
    model_path: str,
    output: str,
    kind: str | None,
    data: str | None,
    targets: tuple[str, ...],
    point: int | None,
    **given: Any,
) -> None:
    """Write a model's rule as standalone C."""
    from rulec.exporting.checks import Demands
    from rulec.exporting.files import export_of, usual_type, write_export

    model = open_model(model_path, point)
    table, kind = None if data is None else _table(model, data, given), kind or usual_type(model)
    like = None if given["like"] is None else open_model(given["like"], None)
    demands = Demands(table, given["inputs"], like)
    flags = {name: given[name] for name in ("probabilities", "header_only", "self_test", "scores")}
    for target in targets:
        code = export_of(model, "rule", kind, flags["probabilities"], demands)
        flash, stack = footprint(code.whole, code.entries, target)
        click.echo(
            f"{target}: {flash:,} bytes of flash; at most {stack} of stack, libraries aside."
        )
    wrote(*write_export(model, output, kind, demands=demands, report=notice, **flags))


@click.command()
@model_argument
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="REPORT.html")
@point_option
@reading_options
def report(model_path: str, data: str, output: str, point: int | None, **given: Any) -> None:
    """Write one HTML page about a model and how it does on a table."""
    from rulec.report.page import write_report

    model = open_model(model_path, point)
    write_report(model, _labelled(model, data, given), output)
    wrote(output)
