"""Cutting a log into the windows that a model answers for."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.signature import Signature
from rulec.table.categories import as_text
from rulec.table.clock import follows_gap, stamps_of
from rulec.table.file_labels import labels_of
from rulec.table.groups import group_codes
from rulec.table.logs import is_new, labelled_starts
from rulec.table.schema import encode, known_target, positions
from rulec.table.table import Table
from rulec.table.windows import Log, Windows, ages, held, window_ends, window_means


class Cutter:
    """Reads a log in a model's terms, a batch at a time. The batches' ends change nothing."""

    def __init__(self, signature: Signature, channels: Collection[int]) -> None:
        assert signature.window
        self.window, self.source, self.channels = signature.window, signature.source, channels
        self.kept: Mapping[int, Array] = dict.fromkeys(self.channels, np.zeros(0))
        """The last samples, which windows to come may begin with."""
        self.n_kept = self.age = 0
        self.names: dict[int, str] = {}
        self.stamp = np.nan

    def found(self, table: Table) -> dict[int, int]:
        """Where the model's columns are in the table."""
        by_name = positions(table.names, table.has_header, self.source) or {}
        columns = enumerate(self.window.columns)
        return {column: by_name[item.name] for column, item in columns if item.name in by_name}

    def _begins_recording(self, table: Table) -> Array:
        found, is_first = self.found(table), np.zeros(len(table), bool)
        texts = {c: as_text(table, found[c]) for c in self.window.breaks if c in found}
        for key, text in (texts | ({-1: table.files} if table.files else {})).items():
            first, last = (text.levels[code] for code in text.codes[[0, -1]])
            is_first[1:] |= is_new(text)[1:]
            is_first[0] |= not _are_alike(self.names.get(key, first), first)
            self.names[key] = last
        if (clock := self.window.clock) and clock.column in found:
            notation = self.window.columns[clock.column].notation
            stamps = stamps_of(table, found[clock.column], clock.order, notation)
            is_first |= follows_gap(stamps, clock, self.stamp)
            self.stamp = stamps[-1]
        return is_first

    def log(self, table: Table) -> tuple[Log, Array]:
        """The kept samples and then the table's; and whether each of the table's begins anew."""
        columns, is_first = encode(table, self.source, self.channels), self._begins_recording(table)
        marks = np.append(np.ones(self.n_kept, bool), is_first)  # The kept ones are filled already.
        samples = {
            c: held(np.append(self.kept[c], columns[c]) if self.n_kept else columns[c], marks)
            for c in self.channels
        }
        return Log(self.window, samples), is_first

    def cut(self, table: Table) -> tuple[Windows, Array]:
        """The windows that end in this batch, and its rows with which they do."""
        log, is_first = self.log(table)
        counts, length = ages(is_first, self.age), self.window.length
        ends = window_ends(counts, self.window)
        windows = Windows.of(log, ends + self.n_kept - length, source=table.source)
        self.kept = {column: values[-length:].copy() for column, values in log.samples.items()}
        self.n_kept, self.age = min(self.n_kept + len(table), length), int(counts[-1]) + 1
        return windows, ends - 1

    def labelled(self, table: Table, truth: Floats | None = None, grouping: str = "") -> Windows:
        """Of a whole log, cut as for a fit."""
        if truth is None:
            truth = self._truth(table)
        log, is_first = self.log(table)
        has_classes, length = bool(self.source.classes), self.window.length
        starts, truth = labelled_starts(is_first, truth, has_classes, self.window, table.source)
        groups = table.columns[table.position(grouping)] if grouping in table.names else None
        return Windows.of(
            log._replace(grouping=grouping * (groups is not None)),
            starts,
            truth,
            is_first.cumsum()[starts],
            None if groups is None else group_codes(groups)[starts],
            source=table.source,
            weights=None if table.weights is None else window_means(table.weights, starts, length),
        )

    def _truth(self, table: Table) -> Floats:
        source = self.source
        if table.files and source.target not in (
            positions(table.names, table.has_header, source) or {}
        ):
            labels = labels_of(table, source.target, source.class_names)
            return known_target(labels, replace(source, has_names=True))
        return known_target(table, source)


def _are_alike(first: str, second: str) -> bool:
    """One batch may keep a number's spelling, where the next does not."""
    try:
        return first == second or float(first) == float(second)
    except ValueError:
        return False
