"""Columns that say which subject or recording a row belongs to."""

import re
import shlex

import numpy as np

from rulec.arrays import Array
from rulec.table.table import Cells, Table, Text

_GROUP_NAME = re.compile(
    r"(?i:(subj(ect)?|participant|patient|person|user|volunteer|speaker|writer|animal|device"
    r"|session|recording|trial|run|batch|lot|experiment|group|serial)[\W_]?(id|no|nr|num(ber)?|#)?"
    r"|(.*[\W_])id|[a-z]?id)|.*[a-z]I[dD]"
)
_NUMBERED_NAME = re.compile(r"(\D+)\d+\D*")
_SAMPLE_ROWS = 5000
_LEAST_GROUPS = 3
_GLANCE_ROWS = 64  # They show at once that most columns have no runs.
_LEAST_UNNAMED_GROUPS = 6  # Fewer runs are likelier the settings of an experiment.


def group_codes(cells: Cells) -> Array:
    """A number for each distinct cell. Empty cells are one group."""
    codes: Array = np.unique(
        cells.codes if isinstance(cells, Text) else cells, return_inverse=True
    )[1]
    return codes


def likely_groups(table: Table) -> dict[str, bool]:
    """The columns of repeated labels that are named as groups are, or that come in runs. With each,
    whether it could also be a setting that the file is sorted by."""
    rows = np.arange(0, len(table), len(table) // _SAMPLE_ROWS + 1)
    found = {}
    for name, cells in zip(table.names, table.columns, strict=True):
        values = cells.codes if isinstance(cells, Text) else cells
        if name in table.left_out:
            continue
        if _GROUP_NAME.fullmatch(name):
            if (
                _are_whole(cells, values)
                and _LEAST_GROUPS <= len(np.unique(values)) <= len(values) / 2
            ):
                found[name] = False
        elif _comes_in_runs(values, rows) and _are_whole(cells, values[rows]):
            found |= _by_labels(name, cells, values[rows])
    return found


def _are_whole(cells: Cells, values: Array) -> bool:
    numbers = cells.plain_numbers if isinstance(cells, Text) else values
    return numbers is None or not (numbers != np.round(numbers))[np.isfinite(numbers)].any()


def _run_labels(values: Array) -> Array:
    labels: Array = values[np.append(True, values[1:] != values[:-1])]
    return labels


def _comes_in_runs(values: Array, rows: Array) -> bool:
    """One for each value."""
    if len(_run_labels(values[:_GLANCE_ROWS])) > _GLANCE_ROWS / 2:
        return False
    labels = _run_labels(values[rows])
    return _LEAST_UNNAMED_GROUPS <= len(labels) == len(np.unique(labels)) <= len(rows) / 4


def _by_labels(name: str, cells: Cells, values: Array) -> dict[str, bool]:
    labels = _run_labels(values)
    if isinstance(cells, Text):
        if cells.plain_numbers is None:  # As in S01, S02 and so on.
            stems = {(m := _NUMBERED_NAME.fullmatch(level)) and m[1] for level in cells.levels}
            return {name: False} if len(stems) == 1 and all(stems) else {}
        labels = cells.plain_numbers[labels]
    steps = np.diff(labels.astype(np.float64))
    if (steps > 0).any() and (steps < 0).any():
        return {name: False}
    return {name: True} if (steps == 1).all() and labels[0] in (0, 1) else {}


def group_notice(name: str) -> str:
    return (
        f"{name} looks like a subject or a recording. If the rule must work on new ones, "
        f"hold them out whole with --group {shlex.quote(name)}."
    )
