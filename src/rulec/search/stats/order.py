"""Whether the order of a table's rows carries information, and where to cut it if so."""

import re
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.stats.sampling import copies_are_independent
from rulec.table.dataset import Dataset

_STRETCHES, _STRETCH_ROWS = 256, 16  # The sample: runs of neighbouring rows from all over.
_LAGS = 8  # A log may take turns among this many sensors.
_MOST_COLUMNS = 64
_TREND_PIECES = 8  # Within so many, a smooth function of a sorted column keeps under a tenth.
_TELLING_SHARE = 0.25  # Of the columns. A log may have many more that are only noise.
_MOST_TELLING = 3
LEAST_AUTOCORRELATION = 0.15  # Below it, a row tells too little about its neighbour to leak.
_BEYOND_SORTING = 0.88
_TARGET = -1  # Among the columns.
_LEAST_SIGMAS = 4.0  # Above chance, which gets many columns and lags to choose from.
_TIME_NAME = re.compile(
    r"(?i)(.*[\W_])?(t|ts|time|timestamp|date|datetime|epoch|elapsed|ticks?|ms|millis|micros"
    r"|secs?|seconds?|sample|frame|step)([\W_].*)?"
)
_WINDOW_ROWS = 16  # On each side of a cut, for judging whether the log breaks there.
_MOST_CUTS_TRIED = 4096


class _Sorting(NamedTuple):
    keys: set[int]
    """The column that the file is sorted by, then any that is sorted where that ties, and so on."""
    ties: Array
    """For each row, the number of its run of equal keys."""
    pieces: Array
    """The same for longer runs, within which a trend along the keys explains next to nothing."""


def autocorrelation(data: Dataset) -> float:
    """How alike neighbouring rows are, in the columns where they are most alike, beyond what their
    class and any sorting of the file explain. Zero if that is within chance. Sorting by a time or
    by a subject explains nothing away."""
    rows, stretches = _sample(data)
    features, target = data.signature.features, data.target[rows].astype(np.float64)
    columns = {c: data.columns[c][rows] for c in data.usable if not features[c].time}
    groups = {c for c in columns if features[c].name in data.likely_groups}
    times = {c for c in columns if _TIME_NAME.fullmatch(features[c].name)}
    keys = {_TARGET: target} | {c: v for c, v in columns.items() if c not in groups | times}
    categorical = {c for c in columns if features[c].categories}
    sorting = _sorting(keys, categorical | ({_TARGET} if data.n_classes else set()))
    free = [v for c, v in columns.items() if c not in sorting.keys | groups]
    free = [v for v in free[:: len(free) // _MOST_COLUMNS + 1] if not _is_monotone(v)]
    # The target may be any function of a sorted column, and classes in runs leak only to a clock.
    has_clock = bool(groups) or any(_is_monotone(columns[c]) for c in times)
    tests_target = _TARGET not in sorting.keys and (
        has_clock or not (data.n_classes or sorting.keys)
    )

    def within(runs: Array) -> float:
        cells = runs * data.n_classes + data.target[rows] if data.n_classes else runs
        residuals = [residual_ranks(values, cells) for values in free]
        residuals += [residual_ranks(target, runs)] * tests_target
        return _telling_correlation(np.array(residuals), stretches)

    if not (free or tests_target) or len(rows) < 2 * _STRETCH_ROWS:
        return 0.0
    # Sorting gathers like rows, but only a log that has a rising column gathers them this well.
    found = within(sorting.pieces)
    return within(sorting.ties) if sorting.keys and found < _BEYOND_SORTING else found


def _telling_correlation(residuals: Floats, stretches: Array) -> float:
    lagged = (
        (residuals[:, lag:] * residuals[:, :-lag])[:, stretches[lag:] == stretches[:-lag]]
        for lag in range(1, _LAGS + 1)
    )
    count = min(int(np.ceil(_TELLING_SHARE * len(residuals))), _MOST_TELLING)
    found = max(float(np.sort(products.mean(axis=1))[-count:].mean()) for products in lagged)
    return found if found * np.sqrt(len(stretches)) > _LEAST_SIGMAS else 0.0


def _sample(data: Dataset) -> tuple[Array, Array]:
    """Rows in the file's order, and the number of the unbroken stretch that each is in."""
    rows = data.records.ids
    if len(data) < len(rows) and not copies_are_independent(data):
        rows = rows[np.sort(data.records.first_copies())]
    if len(rows) <= _STRETCHES * _STRETCH_ROWS:
        return rows, np.zeros(len(rows), np.intp)
    starts = np.linspace(0, len(rows) - _STRETCH_ROWS, _STRETCHES).astype(np.intp)
    places = starts[:, None] + np.arange(_STRETCH_ROWS)
    return rows[places.ravel()], np.arange(_STRETCHES).repeat(_STRETCH_ROWS)


def _is_monotone(values: Floats, is_inside: Array | bool = True) -> bool:
    """Between the neighbours that are inside one run. Gaps may be sorted to either end."""
    rises, falls = (
        is_inside & compare(values[1:], values[:-1]) for compare in (np.greater, np.less)
    )
    return bool(rises.any() != falls.any())


def _sorting(columns: dict[int, Floats], categorical: set[int]) -> _Sorting:
    n_rows = len(columns[_TARGET])
    is_tied, is_inside = np.ones((2, n_rows - 1), bool)
    keys: set[int] = set()

    def is_key(column: int) -> bool:
        values = columns[column]
        if column not in categorical:
            return _is_monotone(values, is_tied)
        codes = np.nan_to_num(values, nan=-1)
        changes = int((is_tied & (codes[1:] != codes[:-1])).sum())
        runs = np.append(0, (~is_tied).cumsum())
        return 0 < changes == len(np.unique(runs + 1j * codes)) - runs[-1] - 1

    while is_tied.any():
        if (key := next((c for c in columns if c not in keys and is_key(c)), None)) is None:
            break
        keys.add(key)
        values = np.nan_to_num(columns[key], nan=-np.inf)
        changes = values[1:] != values[:-1]
        if key in categorical or len(np.unique(values)) <= _TREND_PIECES:
            is_inside &= ~changes
        else:
            runs = np.append(0, (~is_inside).cumsum())
            places = (np.arange(n_rows) - runs.searchsorted(runs)) / np.bincount(runs)[runs]
            is_inside &= np.diff((places * _TREND_PIECES).astype(np.intp)) == 0
        is_tied &= ~changes
    return _Sorting(keys, *(np.append(0, (~each).cumsum()) for each in (is_tied, is_inside)))


def _ranks(values: Floats) -> Floats:
    """Standardised, so that neither units nor outliers matter. Gaps rank last."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (2 * counts.cumsum() - counts)[places]
    standard: Floats = (ranks - ranks.mean()) / (ranks.std() or 1)
    return standard


def residual_ranks(values: Floats, cells: Array) -> Floats:
    ranks = _ranks(values)
    return ranks - (np.bincount(cells, ranks) / np.maximum(np.bincount(cells), 1))[cells]


def some_columns(data: Dataset) -> list[int]:
    return data.usable[:: len(data.usable) // _MOST_COLUMNS + 1]


def block_numbers(data: Dataset, n_blocks: int) -> Array:
    """Each record's block. Every class is cut on its own, so that each block has them all."""
    ids = data.records.ids
    classes = data.target[ids] if data.n_classes else np.zeros(len(ids), np.intp)
    blocks = np.zeros(len(ids), np.intp)
    for index in range(max(data.n_classes, 1)):
        records = np.flatnonzero(classes == index)
        cuts = _cuts(data, records, n_blocks)
        blocks[records] = np.searchsorted(cuts, np.arange(len(records)), "right")
    return blocks


def _cuts(data: Dataset, records: Array, n_blocks: int) -> list[int]:
    """Near even places, but at the sharpest break there, which is often a recording's end."""
    length = len(records) / n_blocks
    even = [round(length * block) for block in range(1, n_blocks)]
    reach, window = int(0.4 * length), min(_WINDOW_ROWS, int(length / 4))
    if not window:
        return even
    usable, cuts = some_columns(data), []
    for middle in even:
        stride = 2 * reach // _MOST_CUTS_TRIED + 1
        places = np.arange(middle - reach - window, middle + reach + window, stride)
        rows = data.records.ids[records[places]]
        sums = np.array([_ranks(data.columns[c][rows]) for c in usable]).cumsum(axis=1)
        shifts = sums[:, 2 * window :] - 2 * sums[:, window:-window] + sums[:, : -2 * window]
        cuts.append(int(places[window + 1 + np.square(shifts).sum(axis=0).argmax()]))
    return cuts
