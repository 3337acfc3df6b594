"""Columns that say which subject or recording a row belongs to."""

import re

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
_LEAST_UNNAMED_GROUPS = 5  # Fewer runs are likelier the settings of an experiment.


def group_codes(cells: Cells) -> Array:
    """A number for each distinct cell. Empty cells are one group."""
    codes: Array = (
        cells.codes if isinstance(cells, Text) else np.unique(cells, return_inverse=True)[1]
    )
    return codes


def likely_groups(table: Table) -> list[str]:
    """The columns of repeated labels that are named as groups are, or that come in runs."""
    rows = np.arange(0, len(table), len(table) // _SAMPLE_ROWS + 1)
    return [
        name
        for name, cells in zip(table.names, table.columns, strict=True)
        if name not in table.left_out and _is_likely(name, cells, rows)
    ]


def _is_likely(name: str, cells: Cells, rows: Array) -> bool:
    values = cells.codes if isinstance(cells, Text) else cells
    is_named = bool(_GROUP_NAME.fullmatch(name))
    if not is_named and (np.diff(values[:64].astype(np.float64)) != 0).sum() > 32:
        return False  # Settles most columns at once.
    values = values if is_named else values[rows]
    levels = np.unique(values)
    numbers = cells.plain_numbers if isinstance(cells, Text) else levels
    if numbers is not None and (numbers != np.round(numbers))[np.isfinite(numbers)].any():
        return False
    if is_named:
        return _LEAST_GROUPS <= len(levels) <= len(values) / 2
    starts = values[np.append(True, values[1:] != values[:-1])]
    if not _LEAST_UNNAMED_GROUPS <= len(levels) == len(starts) <= len(values) / 4:
        return False
    if numbers is None and isinstance(cells, Text):  # As in S01, S02 and so on.
        matches = [_NUMBERED_NAME.fullmatch(level) for level in cells.levels]
        return len({match and match[1] for match in matches}) == 1 and all(matches)
    steps = np.diff(numbers[starts] if isinstance(cells, Text) and numbers is not None else starts)
    # A measurement that the file is sorted by is in order too, but does not count from 0 or 1.
    is_count = (steps == 1).all() and numbers is not None and numbers.min() in (0, 1)
    return bool(is_count or ((steps > 0).any() and (steps < 0).any()))
