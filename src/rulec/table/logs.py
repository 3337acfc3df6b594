"""Cutting a log into windows for a fit, which decides what its columns are."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError, listed
from rulec.rule.signature import Channel, Clock, Feature, Window
from rulec.table.clock import counts_time, durations_in, fitted_clock, follows_gap, stamps_of
from rulec.table.columns import type_column
from rulec.table.dataset import Selection
from rulec.table.groups import group_codes, group_notice, likely_groups
from rulec.table.table import TIMES, Table, Text
from rulec.table.target import Target
from rulec.table.times import AMBIGUOUS, settled
from rulec.table.windows import Log, Windows, ages, changes, held, window_ends, window_means

_LEAST_STEPPED_SHARE = 0.5  # Of the samples, in runs of one target as long as a window.
_CLOCK, _BREAKS = "the time", "the recordings"


class Cutting(NamedTuple):
    length: int
    hop: int
    recording: str | None = None


def is_new(cells: Array | Text) -> Array:
    return changes(cells.codes if isinstance(cells, Text) else cells)


class _Roles:
    """What each column of a training log is."""

    def __init__(self, table: Table, selection: Selection, cutting: Cutting) -> None:
        self.table, self.length = table, cutting.length
        self.features = [Feature(name) for name in table.names]
        self.samples: dict[int, Array] = {}
        self.left_out: dict[int, str] = {}
        self.clocks: list[tuple[Clock, Floats]] = []
        self.notices: list[str] = []
        self.chosen = set(map(table.position, selection.features))
        named = {selection.group: "the groups", cutting.recording: _BREAKS}
        self.breaks = {table.position(name): role for name, role in named.items() if name}
        self.left_out |= dict.fromkeys(map(table.position, selection.ignore), "as asked")
        for name, may_be_setting in likely_groups(table).items():
            if (column := table.position(name)) not in {*self.left_out, *self.breaks, *self.chosen}:
                self.breaks[column] = _BREAKS
                self.notices += [group_notice(name)] * (not (selection.group or may_be_setting))
        self.left_out |= self.breaks
        categorical = set(map(table.position, selection.categorical))
        for column in sorted(set(range(len(table.names))) - self.left_out.keys()):
            if reason := self._read(column, column in categorical):
                self.left_out[column] = reason

    def _read(self, column: int, is_categorical: bool) -> str:
        """Why it is no channel, if it is not."""
        table, name = self.table, self.table.names[column]
        if (reason := table.left_out.get(name, TIMES)) != TIMES:
            return reason
        if name in table.left_out:
            return self._read_times(column)
        feature, values, reason = type_column(table, column, is_categorical)
        if reason == TIMES:
            return self._read_times(column)
        if feature.categories or not np.isfinite(values).any():
            return reason or ("not numbers" if feature.categories else "empty")
        self.features[column] = feature
        if column not in self.chosen and len(table.names) > 1 and counts_time(name, values):
            return self._read_clock(column, None)
        if self.chosen and column not in self.chosen:
            return "as asked"
        self.samples[column] = values
        return ""

    def _read_times(self, column: int) -> str:
        if not isinstance(found := settled(self.table, column), str):
            return self._read_clock(column, found[0])
        if found == AMBIGUOUS:  # The steps within a day are the same either way.
            return self._read_clock(column, "dmy")
        if durations_in(self.table, column) is not None:
            return self._read_clock(column, None)
        return "times that cannot be read, so that no gap is seen in them"

    def _read_clock(self, column: int, order: str | None) -> str:
        stamps = stamps_of(self.table, column, order, self.features[column].notation)
        if clock := fitted_clock(column, stamps, order, self.length):
            self.clocks.append((clock, stamps))
        return _CLOCK

    def clock(self) -> tuple[Clock | None, Array]:
        """The one that shows most gaps, since a count of rows shows none; and where they are."""
        found = [(clock, follows_gap(stamps, clock)) for clock, stamps in self.clocks]
        none = None, np.zeros(len(self.table), bool)
        return max(found, key=lambda pair: int(pair[1].sum()), default=none)


def labelled_starts(
    is_first: Array, truth: Floats, has_classes: bool, window: Window, source: str
) -> tuple[Array, Floats]:
    """A value that moves in steps is a label too. Any other is averaged over the window."""
    is_change, length = changes(truth), window.length
    runs = np.diff(np.flatnonzero(is_change), append=len(truth))
    is_long = (runs >= length) & np.isfinite(truth[is_change])
    is_label = has_classes or runs[is_long].sum() >= _LEAST_STEPPED_SHARE * len(truth)
    counts = ages(is_first | is_change if is_label else is_first)
    if not (starts := window_ends(counts, window) - length).size:
        raise RulecError(
            f"no window of {length:,} samples fits in {source}: its longest stretch without a new "
            f"recording, a gap in time or a change of label has {counts.max(initial=-1) + 1:,}. "
            "Shorten the window, or put the rows in order"
        )
    return starts, truth[starts] if is_label else window_means(truth, starts, length)


def _with_files(table: Table, is_first: Array) -> Array:
    is_first[:1] = True
    return is_first | is_new(table.files) if table.files else is_first


def cut_for_fit(
    table: Table,
    target: Target,
    selection: Selection,
    cutting: Cutting,
    groups: Array | None = None,
) -> tuple[Windows, Target]:
    """`table` holds the samples alone. `groups` stand in for a column of them."""
    roles = _Roles(table, selection, cutting)
    left_out = {table.names[column]: why for column, why in sorted(roles.left_out.items())}
    if not roles.samples:
        reasons = listed(f"{name} ({why})" for name, why in left_out.items())
        raise RulecError(f"{table.source} has no column of samples. Left out: {reasons}")
    if selection.group is not None:
        groups = group_codes(table.columns[table.position(selection.group)])
    is_first = _with_files(table, np.zeros(len(table), bool) if groups is None else changes(groups))
    for column in roles.breaks:
        is_first |= is_new(table.columns[column])
    recordings, (clock, is_after_gap) = is_first.cumsum(), roles.clock()
    if clock and (n_gaps := int((is_after_gap & ~is_first).sum())):
        name, unit = table.names[clock.column], " s" * (clock.order is not None)
        roles.notices.append(
            f"Gaps of over {clock.longest_step:g}{unit} in {name}, which no window crosses: "
            f"{n_gaps:,}."
        )
    is_first |= is_after_gap
    channels, breaks = tuple(map(Channel, roles.samples)), tuple(sorted(roles.breaks))
    window = Window(cutting.length, cutting.hop, tuple(roles.features), channels, breaks, clock)
    starts, truth = labelled_starts(
        is_first, target.values, bool(target.classes), window, table.source
    )
    gaps = {table.names[c]: (~np.isfinite(v)).sum() for c, v in roles.samples.items()}
    if missing := listed(f"{name} ({count:,})" for name, count in gaps.items() if count):
        roles.notices.append(f"Missing samples, which repeat the one before: {missing}.")
    samples = {column: held(values, is_first) for column, values in roles.samples.items()}
    windows = Windows.of(
        Log(window, samples, (selection.group or "group") * (groups is not None)),
        starts,
        truth,
        recordings[starts],
        None if groups is None else groups[starts],
        source=table.source,
        has_header=table.has_header,
        left_out=left_out,
        weights=None
        if table.weights is None
        else window_means(table.weights, starts, window.length),
        notices=roles.notices,
    )
    return windows, target._replace(values=truth)
