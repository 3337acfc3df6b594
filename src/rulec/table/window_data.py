"""A log's windows as the rows that a search learns from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.rule.node import Node, apply, feature
from rulec.rule.signature import Signature, Window
from rulec.rule.windows import with_measures
from rulec.signals.channels import fitted_channel
from rulec.table.dataset import Dataset
from rulec.table.fills import short_median
from rulec.table.preparation import build_dataset
from rulec.table.schema import encode
from rulec.table.table import Table
from rulec.table.target import Target
from rulec.table.windows import Windows

_SAMPLED_SAMPLES = 1 << 17  # From which a channel's step is chosen.
_LEAST_RECORDINGS = 3  # Of each class, or of a regression, for whole ones to be held out.
_MOST_DESCRIBED = 32  # Channels.
_BASE = 0x9E3779B97F4A7C15


def _fingerprints(windows: Windows) -> Floats:
    """A polynomial hash of each window's samples, from sums that run along the log."""
    samples, starts = windows.log.samples, windows.starts
    mixed = np.zeros(len(next(iter(samples.values()))), np.uint64)
    for values in samples.values():
        mixed += np.add(values, 0.0, dtype=np.float64).view(np.uint64)
        for _ in range(2):
            mixed ^= mixed >> np.uint64(32)
            mixed *= np.uint64(_BASE)
    powers, inverses = (
        np.full(len(mixed), base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, 1 << 64))
    )
    sums = np.append(np.uint64(0), (mixed * powers).cumsum())
    hashes = (sums[starts + windows.log.window.length] - sums[starts]) * inverses[starts]
    keys: Floats = np.ldexp((hashes >> np.uint64(11)).astype(np.float64), -53)
    return keys


def _has_recordings_to_hold_out(windows: Windows, target: Target) -> bool:
    is_known = np.isfinite(target.values)
    classes = target.values[is_known] * bool(target.classes)
    pairs = np.unique(np.column_stack([classes, windows.recordings[is_known]]), axis=0)
    counts = np.unique(pairs[:, 0], return_counts=True)[1]
    return bool(counts.size and counts.min() >= _LEAST_RECORDINGS)


def _with_rails(windows: Windows) -> Window:
    """From these windows alone, which are in a random order."""
    window, starts = windows.log.window, windows.starts
    n_samples = len(next(iter(windows.log.samples.values())))
    opened, closed = (
        np.bincount(at, minlength=n_samples + 1) for at in (starts, starts + window.length)
    )
    is_covered: Array = (opened - closed).cumsum()[:-1] > 0
    columns, channels = list(window.columns), []
    for column, values in windows.log.samples.items():
        known = values[is_covered & np.isfinite(values)]
        ends = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
        some = windows.gathered(column, starts[: _SAMPLED_SAMPLES // window.length])
        is_known = np.isfinite(some)
        fill = short_median(some[is_known]) if is_known.any() else ends[0]
        columns[column] = replace(columns[column], fill=fill)
        some[~is_known] = some[is_known][0] if is_known.any() else fill
        channels.append(fitted_channel(column, columns[column].name, some, ends))
    return replace(window, columns=tuple(columns), channels=tuple(channels))


def build_window_dataset(
    windows: Windows,
    target: Target,
    class_weight: str | dict[object, float] | None,
    keeps_wild_targets: bool,
) -> Dataset:
    """Its columns are a few plain features, which tell how alike neighbouring windows are."""
    log, groups, keys = windows.log, windows.groups, _fingerprints(windows)
    if len(np.unique(keys)) < 2:
        raise RulecError(f"{windows.source} has no two windows that differ")
    grouping = log.grouping
    if groups is None and log.is_continuous and _has_recordings_to_hold_out(windows, target):
        groups, grouping = windows.recordings, "recording"
    stand_in = _Fingerprints(["window"], [keys], windows.source, windows.starts + 1)
    data = build_dataset(
        stand_in,
        target,
        sample_weight=windows.weights,
        class_weight=class_weight,
        groups=groups,
        keeps_wild_targets=keeps_wild_targets,
    )
    records = data.records._replace(grouping=grouping)
    if log.is_continuous or log.shared_hop:
        starts = windows.starts[records.positions]
        starts = starts // log.window.length * log.shared_hop if log.shared_hop else starts
        records = records._replace(spans=np.column_stack([starts, starts + log.window.length]))
    own = windows.rows(records.positions[records.first_copies()])
    signature = replace(data.signature, window=_with_rails(own), has_names=windows.has_header)
    data = replace(
        data,
        records=records,
        windows=own,
        left_out=dict(windows.left_out),
        notices=[*windows.notices, *data.notices],
    )
    channels = list(log.samples)[:: len(log.samples) // _MOST_DESCRIBED + 1]
    plain = [apply(op, feature(c)) for c in channels for op in ("mean", "deviation")]
    return measured(data, signature, plain)


class _Fingerprints(Table):
    def place(self, row: int) -> str:
        assert self.lines is not None
        return f"the window from row {self.lines[row]}"


def measured(data: Dataset, signature: Signature, measures: Sequence[Node] = ()) -> Dataset:
    """With the signature's features as its columns, or else with these."""
    assert data.windows
    signature = with_measures(signature, measures) if measures else signature
    usable = list(range(len(signature.features)))
    columns = encode(data.windows.rows(data.ids), signature, usable)
    pairs = zip(signature.features, columns, strict=True)
    features = tuple(replace(item, fill=short_median(values)) for item, values in pairs)
    signature = replace(signature, features=features)
    return replace(data, signature=signature, columns=columns, usable=usable)
