"""The `rulec` command. Each command imports what it needs when it runs, so that help is quick."""

import sys
from typing import Any

import click

from rulec.cli import learn, use, write
from rulec.errors import RulecError


class _Refusal(click.ClickException):
    exit_code = 2


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except RulecError as error:
            raise _Refusal(str(error)) from None
        except MemoryError:
            raise _Refusal("out of memory; use fewer rows or a smaller population") from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Group,
    commands=[
        learn.fit,
        learn.cv,
        use.show,
        use.predict,
        use.score,
        use.export,
        use.report,
        write.compile_rule,
        write.grammar,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rulec")
def main() -> None:
    """Learn a small, readable rule from a table and compile it to standalone C."""
