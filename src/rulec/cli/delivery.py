"""Printing, saving and exporting a new model."""

from typing import TYPE_CHECKING, Any

import click

from rulec.cli.console import (
    class_lines,
    notice,
    print_json,
    wrote,
)
from rulec.cli.tables import Command

if TYPE_CHECKING:
    from rulec.model import Model


def print_model(model: Model, as_json: bool, **extra: object) -> None:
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


def deliver(model: Model, given: dict[str, Any], **extra: object) -> None:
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
