"""What the commands that read a table have in common."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import click

from rulec.cli.console import notice
from rulec.errors import RulecError

if TYPE_CHECKING:
    from rulec.rule.signature import Signature
    from rulec.table.layout import Hints
    from rulec.table.table import Table

type Command = Callable[..., Any]


def reading_options(command: Command) -> Command:
    command = click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."
    )(command)
    return click.option(
        "--missing", multiple=True, metavar="A,B", help="The table's own codes for a missing value."
    )(command)


def gap_codes(given: dict[str, Any]) -> list[str] | None:
    return [code for codes in given["missing"] for code in codes.split(",")] or None


def hints_of(given: dict[str, Any], signature: Signature | None = None) -> Hints:
    from rulec.table.layout import Hints
    from rulec.table.notation import gap_notation

    gaps = gap_notation(gap_codes(given) or ())
    return Hints(signature, gaps, given["decimal"] or "", given.get("target"))


def whole_table(path: str, hints: Hints, is_log: bool) -> Table:
    from rulec.table.folder import is_folder, read_folder
    from rulec.table.read import read_table

    if is_folder(path) and not is_log:
        raise RulecError(f"{path} is a folder; to read it as a log's recordings, fit with --window")
    return read_folder(path, hints) if is_folder(path) else read_table(path, hints)


def table_for(
    signature: Signature,
    needed: Collection[int],
    path: str,
    given: dict[str, Any],
    is_log: bool = False,
) -> Table:
    """A whole table, read as the training table was."""
    from rulec.table.schema import Unmatched

    table = whole_table(path, hints_of(given, signature), is_log)
    notice(*table.notices, *Unmatched(signature, needed).count(table).notices())
    return table
