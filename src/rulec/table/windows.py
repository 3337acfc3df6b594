"""A log's windows, as a table with a row for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.signature import Window
from rulec.table.table import Table


class Log(NamedTuple):
    window: Window
    """Until a fit has its rows, the channels have no rails."""
    samples: Mapping[int, Array]
    """By column. A missing one repeats the one before it, so only a recording's first are NaN."""
    grouping: str = ""
    """What its groups are called, if it has any."""
    is_continuous: bool = True
    """False for windows that were given one by one."""
    shared_hop: int | None = None
    """Of such windows, if each overlaps the one before it."""


@dataclass(frozen=True, kw_only=True)
class Windows(Table):
    log: Log

    @classmethod
    def of(
        cls,
        log: Log,
        starts: Array,
        truth: Floats | None = None,
        recordings: Array | None = None,
        groups: Array | None = None,
        **facts: Any,
    ) -> Windows:
        given = {"start": starts, "truth": truth, "recording": recordings, "group": groups}
        unknown = np.broadcast_to(np.nan, len(starts))
        columns = [unknown if each is None else each for each in given.values()]
        return cls(list(given), list(columns), log=log, **facts)

    def _column(self, name: str) -> Array:
        cells = self.columns[self.names.index(name)]
        assert isinstance(cells, np.ndarray)
        return cells

    @property
    def starts(self) -> Array:
        """Among the log's samples."""
        return self._column("start")

    @property
    def truth(self) -> Floats:
        return self._column("truth")

    @property
    def recordings(self) -> Array:
        return self._column("recording")

    @property
    def groups(self) -> Array | None:
        return self._column("group") if self.log.grouping else None

    def gathered(self, column: int, starts: Array | None = None) -> Floats:
        """Windows by samples."""
        views = np.lib.stride_tricks.sliding_window_view(
            self.log.samples[column], self.log.window.length
        )
        return views[self.starts if starts is None else starts].astype(np.float64)


def ages(is_first: Array, before: int = 0) -> Array:
    """For each sample, how many of its stretch precede it. `before` of them precede the array."""
    places = np.arange(len(is_first))
    counts: Array = places - np.maximum.accumulate(np.where(is_first, places, -before))
    return counts


def window_ends(ages: Array, window: Window) -> Array:
    """The places after the samples that complete a window."""
    beyond = ages + 1 - window.length
    ends: Array = np.flatnonzero((beyond >= 0) & (beyond % window.hop == 0)) + 1
    return ends


def held(values: Array, is_first: Array) -> Array:
    """With each missing sample as the one before it in its recording."""
    if (is_known := np.isfinite(values)).all():
        return values
    sources = np.maximum.accumulate(np.where(is_known | is_first, np.arange(len(values)), 0))
    repeated: Array = np.where(is_known, values, np.nan)[sources]
    return repeated


def changes(values: Array) -> Array:
    """Whether each differs from the one before it. The first does, and gaps are all alike."""
    is_alike = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    return np.append(True, ~is_alike)[: len(values)]


def window_means(values: Floats, starts: Array, length: int) -> Floats:
    """Of those that are known; NaN where none is."""
    is_known = np.isfinite(values)
    level = np.median(values[is_known][:1000]) if is_known.any() else 0
    bounds = np.column_stack([starts, starts + length]).ravel()
    totals, counts = (
        np.add.reduceat(np.append(each, 0), bounds)[::2]
        for each in (np.where(is_known, values - level, 0), is_known)
    )
    means: Floats = np.divide(totals, counts, np.full(len(starts), np.nan), where=counts > 0)
    return means + level
