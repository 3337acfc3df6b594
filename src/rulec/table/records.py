"""The rows as they were given, before copies are merged and their order is lost."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.threads import shared_map, slices


class Records(NamedTuple):
    """One entry for each row that has a target and a weight, in the table's order, or in that of
    its dates if it was shuffled."""

    ids: Array
    """Which distinct row it is."""
    counts: Floats
    positions: Array
    """Where it stands among the `n_given` rows of the table."""
    n_given: int
    groups: Array | None = None
    """Its subject or recording, as a number."""
    grouping: str = ""
    """What the groups are called."""
    spans: Array | None = None
    """Of windows that are cut from a log: where each starts and ends, in rising order."""

    @property
    def needs_blocks(self) -> bool:
        """Whether its windows can be held out in no other way."""
        return self.spans is not None and self.groups is None

    def overlapping(self, is_marked: Array) -> Array:
        """Whether each record is one of these, or shares a sample with one."""
        if self.spans is None:
            return is_marked
        starts, ends = self.spans[is_marked].T
        shares: Array = starts.searchsorted(self.spans[:, 1]) > ends.searchsorted(
            self.spans[:, 0], "right"
        )
        return shares

    def reordered(self, order: Array) -> Records:
        groups = None if self.groups is None else self.groups[order]
        own = {name: getattr(self, name)[order] for name in ("ids", "counts", "positions")}
        return self._replace(groups=groups, **own)

    def first_copies(self) -> Array:
        """For each distinct row, its first record."""
        first = np.full(int(self.ids.max()) + 1, len(self.ids), np.intp)
        np.minimum.at(first, self.ids, np.arange(len(self.ids)))
        return first


def distinct_rows(columns: list[Array], target: Array) -> tuple[Array, Array]:
    """One row for each set of equal rows, in the order of a hash of the features; and for each
    given row, which of those it is."""

    def hashed(rows: slice) -> Array:
        """A few rows at a time, since the columns may be strided."""
        keys = np.zeros(rows.stop - rows.start, np.uint64)
        for column in columns:
            values = np.add(column[rows], 0.0, dtype=np.float64)
            values[~np.isfinite(values)] = np.nan
            keys += values.view(np.uint64)
            keys ^= keys >> np.uint64(32)
            keys *= np.uint64(0x9E3779B97F4A7C15)
        return keys

    keys = np.concatenate(shared_map(hashed, slices(len(target), 1 << 15)))
    order = np.argsort(keys)
    keys = keys[order]
    if (is_repeat := keys[1:] == keys[:-1]).any():
        order = order[np.lexsort((target[order], keys))]
        is_repeat &= target[order][1:] == target[order][:-1]
    is_first, ids = np.append(True, ~is_repeat), np.empty(len(order), np.int32)
    ids[order] = is_first.cumsum() - 1
    return order[is_first], ids
