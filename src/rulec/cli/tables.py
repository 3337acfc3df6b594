"""What the commands that read a table have in common."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rulec.cli.console import notice

if TYPE_CHECKING:
    from rulec.model import Model
    from rulec.rule.signature import Signature
    from rulec.table.layout import Hints
    from rulec.table.table import Table

Command = TypeVar("Command", bound=Callable[..., None])


def reading_options(command: Command) -> Command:
    command = click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."
    )(command)
    return click.option(
        "--missing", multiple=True, metavar="A,B", help="The table's own codes for a missing value."
    )(command)


def gap_codes(given: dict[str, Any]) -> list[str] | None:
    return [code for codes in given["missing"] for code in codes.split(",")] or None


def hints_of(given: dict[str, Any], signature: "Signature | None" = None) -> "Hints":
    from rulec.table.layout import Hints
    from rulec.table.notation import gap_notation

    gaps = gap_notation(gap_codes(given) or ())
    return Hints(signature, gaps, given["decimal"] or "", given.get("target"))


def table_for(
    signature: "Signature", needed: Collection[int], path: str, given: dict[str, Any]
) -> "Table":
    """A whole table, read as the training table was."""
    from rulec.table.read import read_table
    from rulec.table.schema import Unmatched

    table = read_table(path, hints_of(given, signature))
    notice(*table.notices, *Unmatched(signature, needed).count(table).notices())
    return table


def batches_for(model: "Model", path: str, given: dict[str, Any]) -> Iterator["Table"]:
    """The same, a batch at a time and with every row. The notices follow the last."""
    from rulec.table.read import read_batches, skipped_notice

    unmatched, hints = model.unmatched(), hints_of(given, model.signature)
    skipped: list[int] = []
    for table in read_batches(path, hints._replace(needs_every_row=True)):
        unmatched.count(table)
        skipped += table.skipped_lines
        yield table
    notice(*skipped_notice(skipped), *table.notices, *unmatched.notices())
