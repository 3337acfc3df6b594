"""Windows that come one by one, in an array of windows by channels by samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.limits import MAX_WINDOW
from rulec.rule.signature import Channel, Feature, Window
from rulec.table.notation import gap_notation
from rulec.table.table import check_width, positional_names
from rulec.table.windows import Log, Windows, held

_SHARED_SHARE = 0.5  # Of neighbouring windows, for their overlap to be that of a log's.
_COMPARED = 64


def _windows(cases: Array, window: Window, groups: Array | None = None, **facts: Any) -> Windows:
    count, _, length = cases.shape
    is_first, samples = np.arange(count * length) % length == 0, {}
    for index, column in enumerate(window.by_column):
        values = cases[:, index].ravel()
        if codes := window.columns[column].notation.gap_numbers:
            values = np.where(np.isin(values, np.array(codes).astype(values.dtype)), np.nan, values)
        samples[column] = held(values, is_first)
    log = Log(window, samples, "group" * (groups is not None), is_continuous=False)
    return Windows.of(log, np.arange(count) * length, groups=groups, has_header=False, **facts)


def _shared_hop(cases: Array) -> int | None:
    """Where the windows were cut from a log in turn, and overlap: by how much each moves on."""
    count, _, length = cases.shape
    firsts = np.arange(0, count - 1, count // _COMPARED + 1)
    firsts = firsts[(cases[firsts].std(axis=2) > 0).any(axis=1)]
    earlier, later = cases[firsts], cases[firsts + 1]
    starts_alike = (earlier == later[:, :, :1]).all(axis=1).sum(axis=0)
    for hop in np.flatnonzero(starts_alike > _SHARED_SHARE * len(firsts)).tolist():
        are_alike = (earlier[:, :, hop:] == later[:, :, : length - hop]).all(axis=(1, 2))
        if 0 < hop <= length * 0.9 and are_alike.mean() > _SHARED_SHARE:
            return int(hop)
    return None


def cases_for_fit(
    cases: Array,
    length: int | None,
    hop: int | None,
    gap_codes: Sequence[object] | None,
    groups: Array | None,
    weights: Floats | None,
) -> Windows:
    """The hop is for a log, or an export, that the rule is later given."""
    _, n_channels, n_samples = cases.shape
    if length not in (None, n_samples) or not 2 <= n_samples <= MAX_WINDOW:
        wanted = f"2 to {MAX_WINDOW:,}" if length is None else f"{length:,}"
        raise RulecError(
            f"X is shaped {cases.shape}, so its windows have {n_samples:,} samples, and not "
            f"{wanted}; its axes must be windows, channels and samples"
        )
    check_width(n_channels, "X")
    notation, shared = gap_notation(gap_codes or ()), _shared_hop(cases)
    columns = tuple(Feature(name, notation=notation) for name in positional_names(n_channels))
    channels = tuple(map(Channel, range(n_channels)))
    window = Window(n_samples, hop or shared or n_samples, columns, channels)
    windows = _windows(cases, window, groups, source="X", weights=weights)
    return replace(windows, log=windows.log._replace(shared_hop=shared))


def cases_for(cases: Array, window: Window) -> Windows:
    if cases.shape[1:] != (wanted := (len(window.channels), window.length)):
        raise RulecError(
            f"X is shaped {cases.shape}, and the rule takes windows of {wanted[0]} channels by "
            f"{wanted[1]} samples"
        )
    return _windows(cases, window, source="X")
