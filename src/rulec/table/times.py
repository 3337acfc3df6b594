"""A column of dates or times as features: elapsed days, hour, weekday and month."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.rule.signature import Feature, Notation, TimePart
from rulec.table.categories import as_text, gaps_among
from rulec.table.table import TIMES, Table

AMBIGUOUS = "dates whose day and month cannot be told apart; write them as 2024-03-04"
_CLOCK = (
    r"(?i)[-T,\s]*(\d\d?):(\d\d)(?::(\d\d(?:[.,:]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:[-+]\d\d:?(?:\d\d)?)?$"
)
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"
_CLEAR_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d", "%d-%B-%y")
_FORMATS = {"": (), "dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y")}
_LEAST_DAYS = {"days": 2, "hour": 2, "weekday": 13, "month": 300}
"""Over less, a part does not come round again, and could only tell one recording from another."""
_LEAST_HOURS = 3  # The same for a time of day without a date.
_LEAST_RUNS = 20  # Of one class after another. With fewer, the clock alone would give the class.
_PART_NAME = re.compile(r"(.*)_(hour|weekday|month|days_since_\d+)_*")


class Moments(NamedTuple):
    """As written: a time zone is not converted. NaN where there is none."""

    days: Floats
    """Since 1970."""
    minutes: Floats
    """Since midnight."""
    seconds: Floats
    """Within the minute; zero where none are written."""

    @property
    def seconds_in_all(self) -> Floats:
        whole = np.nan_to_num(self.days) * 86_400 + np.nan_to_num(self.minutes) * 60
        return np.where(np.isnan(self.stamps), np.nan, whole + self.seconds)

    @property
    def stamps(self) -> Floats:
        stamps: Floats = np.nan_to_num(self.days) + np.nan_to_num(self.minutes) / 1440
        return np.where(np.isnan(self.days) & np.isnan(self.minutes), np.nan, stamps)

    def part(self, kind: str, year: int) -> Floats:
        if kind == "hour":
            return np.where(np.isnan(self.minutes), 0 * self.days, self.minutes // 60)
        if kind == "month":
            months = np.nan_to_num(self.days).astype("datetime64[D]").astype("datetime64[M]")
            return np.asarray(months.astype(np.intp) % 12 + 1 + 0 * self.days)
        if kind == "weekday":
            return (self.days + 3) % 7 + 1  # 1970 began on a Thursday.
        return self.days - float(np.datetime64(f"{year:04}-01-01").astype(np.intp))


def _read(table: Table, column: int, order: str) -> tuple[Moments, Array]:
    """Each row's moment, and whether its cell is neither that nor a gap."""
    import polars as pl  # Slow to import, and a command that only opens a model never needs it.

    text = as_text(table, column)
    cells = pl.Series(text.levels, dtype=pl.String)
    hour, minute, second, half = cells.str.extract_groups(_CLOCK).struct.unnest()
    hours, half = hour.cast(pl.Float64, strict=False).to_numpy(), half.str.to_lowercase()
    hours = np.where(half.is_null(), hours, hours % 12 + 12 * half.eq_missing("p").to_numpy())
    minutes = 60 * hours + minute.cast(pl.Float64, strict=False).to_numpy()
    seconds = second.str.replace("[,:]", ".").cast(pl.Float64, strict=False).fill_null(0).to_numpy()
    dates = cells.str.replace(_CLOCK, "").str.replace(_WEEKDAY, "")
    dates = dates.str.replace_all(r"[-/._,\s]+", "-").str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
    tried = (
        pl.first().str.to_date(form, strict=False) for form in (*_CLEAR_FORMATS, *_FORMATS[order])
    )
    parsed = pl.coalesce(pl.when(date.dt.year() >= 1000).then(date) for date in tried)
    days = dates.to_frame().select(parsed.cast(pl.Int32).cast(pl.Float64)).to_series().to_numpy()
    is_bad = (np.isnan(days) & (dates != "").to_numpy()) | (minutes >= 1440)
    if (unread := np.flatnonzero(is_bad)).size:
        notation = table.notations.get(table.names[column], Notation())
        is_bad[unread] = ~gaps_among(text, notation)[unread]
    return Moments(*(each[text.codes] for each in (days, minutes, seconds))), is_bad[text.codes]


def moments_of(table: Table, column: int, order: str) -> Moments:
    """In the order of day and month that the fit settled."""
    moments, is_bad = _read(table, column, order)
    if is_bad.any():
        text, row = as_text(table, column), int(is_bad.argmax())
        raise RulecError(
            f"{table.cell(row, column)}: {text.levels[text.codes[row]]!r} is not a date like the "
            "training table's; write it as 2024-03-04 15:30"
        )
    return moments


def settled(table: Table, column: int) -> tuple[str, Moments] | str:
    """The order of day and month, and the moments; or why the column cannot be read."""
    found = []
    for order in _FORMATS:
        moments, is_bad = _read(table, column, order)
        found += [(order, moments)] * (not is_bad.any())
        if found and not order:
            break
    if len(found) == 2 and not np.array_equal(found[0][1].days, found[1][1].days, equal_nan=True):
        return AMBIGUOUS
    return found[0] if found else TIMES


def time_features(
    table: Table, column: int, order: str, moments: Moments, classes: Array | None
) -> list[tuple[Feature, Floats]]:
    """The parts that could say something about rows to come, with their values."""
    stamps, has_dates = moments.stamps, np.isfinite(moments.days).any()
    if not np.isfinite(stamps).any():
        return []
    if classes is not None:
        by_time = classes[stamps.argsort(kind="stable")]
        if (by_time[1:] != by_time[:-1]).sum() < _LEAST_RUNS:
            return []
    span, year = np.nanmax(stamps) - np.nanmin(stamps), 0
    kinds = ["hour"] * bool(span * 24 >= _LEAST_HOURS)
    if has_dates:
        kinds = [kind for kind, least in _LEAST_DAYS.items() if span >= least]
        year = np.datetime64(int(np.nanmin(moments.days)), "D").astype(object).year
    features = []
    for kind in kinds:
        name = f"{table.names[column]}_{f'days_since_{year}' if kind == 'days' else kind}"
        while name in table.names:
            name += "_"
        part = TimePart(column, kind, year * (kind == "days"), order)
        if np.nanmin(values := moments.part(kind, year)) < np.nanmax(values):
            features.append((Feature(name, time=part), values))
    return features


def is_part_name(name: str, columns: Collection[str]) -> bool:
    match = _PART_NAME.fullmatch(name)
    return name not in columns and match is not None and match[1] in columns


def is_shuffled(stamps: Floats) -> bool:
    """Whether the rows are in no order of time, either way, not even in stretches."""
    steps = np.diff(stamps[np.isfinite(stamps)])
    return bool(min((steps > 0).sum(), (steps < 0).sum()) > len(steps) / 4)
