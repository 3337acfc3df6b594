"""Results go to standard output; progress and notices to standard error."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from rulec.errors import listed

if TYPE_CHECKING:
    from rulec.arrays import Array
    from rulec.metrics import Metrics
    from rulec.search.run import Monitor
    from rulec.table.dataset import Dataset

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def notice(*messages: str) -> None:
    for message in messages:
        click.echo("".join(c if c.isprintable() or c == "\n" else "?" for c in message), err=True)


def wrote(*paths: object) -> None:
    notice(f"Wrote {' and '.join(map(str, paths))}.")


def print_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps(result, indent=2))


def coverage(uncovered: list[Array | None]) -> tuple[dict[str, float], list[str]]:
    """For a set of IF-THEN rules, the share of rows that none covers, for JSON and as text."""
    parts = [part for part in uncovered if part is not None]
    share = sum(int(part.sum()) for part in parts) / max(sum(map(len, parts)), 1)
    text = f"Covered by no rule, and so answered by the else: {share:.2%} of rows."
    return ({"uncovered": share}, [text]) if parts else ({}, [])


def describe(data: Dataset) -> None:
    """Say what was read, and what was left out."""
    import numpy as np

    signature = data.signature
    classes = f" into {listed(signature.class_names)}" if signature.classes else ""
    count = data.n_rows + data.n_wild
    if window := signature.window:
        channels = listed((window.columns[column].name for column in window.by_column), 20)
        notice(f"Cut {count:,} windows of {window.length:,} samples from the channels {channels}.")
    else:
        notice(f"Read {count:,} rows and {len(data.usable):,} features.")
    notice(f"Target: {signature.target}, for {signature.task}{classes}.")
    used = [signature.features[column] for column in data.usable]
    if categorical := [f"{item.name} ({len(item.categories)})" for item in used if item.categories]:
        notice(f"Categories: {listed(categorical, 20)}.")
    gaps = [round(data.counts[~np.isfinite(data.columns[c])].sum()) for c in data.usable]
    if missing := [
        f"{item.name} ({count})" for item, count in zip(used, gaps, strict=True) if count
    ]:
        notice(f"Missing or infinite cells: {listed(missing)}.")
    for reason in dict.fromkeys(data.left_out.values()):
        names = (name for name, why in data.left_out.items() if why == reason)
        notice(f"Left out ({reason}): {listed(names, 20)}.")
    if data.n_unlabelled:
        notice(f"{signature.rows.title()} dropped for want of a target: {data.n_unlabelled:,}.")
    notice(*data.notices)


def class_lines(metrics: Metrics | None) -> list[str]:
    """Each class's measures, as an aligned table after a blank line."""
    from rulec.metrics import class_table

    if not (rows := class_table(metrics or {})):
        return []
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "",
        *(
            "  ".join([name.ljust(first), *map(str.rjust, rest, widths, strict=False)])
            for name, *rest in rows
        ),
    ]


def metric_lines(metrics: Metrics) -> list[str]:
    from rulec.metrics import never_named, summary, unnamed_classes

    overall = [f"{text[0].upper()}{text[1:]}." for text in [summary(metrics)] if text]
    return [
        *overall,
        *never_named(unnamed_classes(metrics), "on these rows"),
        *class_lines(metrics),
    ]


@contextmanager
def progress() -> Iterator[Monitor]:
    """A monitor that draws a bar, and that turns a first Ctrl-C into an orderly stop."""
    from tqdm import tqdm

    from rulec.search.run import Monitor

    is_terminal = sys.stderr.isatty()
    shape = "{percentage:3.0f}%|{bar:20}| {elapsed} {desc}"
    interval = 0.1 if is_terminal else 5
    bar = tqdm(
        total=1,
        bar_format=shape,
        leave=not is_terminal,
        mininterval=interval,
        miniters=0,
        delay=1e-3,
    )

    def show(share: float, status: str) -> None:
        bar.set_description_str(status, refresh=False)
        bar.update(max(0, min(share, 1) - bar.n))

    def interrupt(*_: object) -> None:
        monitor.is_interrupted = True
        signal.signal(signal.SIGINT, previous)

    def tell(message: str) -> None:
        bar.clear()
        notice(message)

    monitor = Monitor(show, lambda message: tell(f"Warning: {message}"), tell, tell)
    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with bar:
            yield monitor
    finally:
        signal.signal(signal.SIGINT, previous)
