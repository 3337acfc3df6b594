"""Reading the table that a rule learns from, as the options ask."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from rulec.cli.console import (
    describe,
    notice,
)
from rulec.cli.tables import Command, gap_codes, hints_of, reading_options, table_for, whole_table
from rulec.errors import RulecError
from rulec.options import SETTINGS, Options, resolved

if TYPE_CHECKING:
    from rulec.table.dataset import Dataset, Selection
    from rulec.table.table import Table
    from rulec.table.target import Target

CUTTING = ("window", "hop", "recording")
_COLUMN_CHOICES = {
    "features": "Use only these columns.",
    "ignore": "Leave out these columns.",
    "categorical": "Treat these columns as categories.",
}


def table_options(command: Command) -> Command:
    command = reading_options(command)
    for name in reversed(CUTTING):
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


def directions(given: dict[str, Any], data: Dataset) -> dict[str, int] | None:
    known = [column.name for column in data.signature.columns]
    rising, falling = (_names(given[way], known) for way in ("increasing", "decreasing"))
    if data.windows and (rising or falling):
        raise RulecError("a rising or a falling column is for a table, not for a log's windows")
    if both := set(rising) & set(falling):
        raise RulecError(f"{min(both)} is given as both increasing and decreasing")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None


class Loaded(NamedTuple):
    table: Table
    """The features alone."""
    target: Target
    selection: Selection
    data: Dataset


def load_data(path: str, given: dict[str, Any], options: Options | None = None) -> Loaded:
    """Read a table as the options of `table_options` ask, and say what was read."""
    from rulec.fitting import dataset_for
    from rulec.table.dataset import Selection, split_target
    from rulec.table.file_labels import LABEL, labels_of, own_label
    from rulec.table.gaps import with_gap_codes
    from rulec.table.logs import Cutting, cut_for_fit
    from rulec.table.target import read_target, target_column
    from rulec.threads import Team, thread_count

    options = options or resolved(Options(**{name: given[name] for name in CUTTING}))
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


def validation_table(data: Dataset, given: dict[str, Any]) -> Table | None:
    from rulec.table.cutter import Cutter

    if (path := given["validation"]) is None:
        return None
    if not (window := data.signature.window):
        return table_for(data.signature, data.usable, path, given)
    table = table_for(data.signature.source, window.by_column, path, given, is_log=True)
    return Cutter(data.signature, window.by_column).labelled(table, grouping=data.records.grouping)
