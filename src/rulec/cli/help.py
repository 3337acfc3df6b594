"""Help for the commands that search, with their many options grouped by purpose."""

import click

_SECTIONS = {
    "Output": "output export log json help",
    "The table": "target task features ignore categorical missing decimal",
    "A log of samples": "window hop recording",
    "What the rule may be": "method grammar max-nodes increasing decreasing smooth start",
    "Firmware": "max-bytes max-cycles cpu",
    "What to aim at": "loss class-weight positive recall false-alarms",
    "Held-out rows": "folds repeats group order validation no-holdout",
    "Running": "time-limit seed threads restarts resume scheduler",
}
_REST = "Tuning a method"


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            parameter.opts[-1].lstrip("-"): record
            for parameter in self.get_params(ctx)
            if (record := parameter.get_help_record(ctx))
        }
        sections = {
            title: [records.pop(name) for name in names.split() if name in records]
            for title, names in _SECTIONS.items()
        }
        for title, rows in (sections | {_REST: list(records.values())}).items():
            with formatter.section(title):
                formatter.write_dl(rows)
