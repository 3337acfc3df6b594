"""Numbers that stand for a missing value, such as -200 in a column of 0 to 7."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from rulec.errors import listed
from rulec.rule.signature import Notation
from rulec.rule.text import number_text
from rulec.table.notation import gap_notation
from rulec.table.numbers import holds_numbers, level_values, notation_of
from rulec.table.table import Table, Text
from rulec.threads import shared_map

# Runs of nines, as in 9999, -999.25 and 7999; and the ends of integer types, at any scale.
_USUAL_DIGITS = re.compile(r"9{2,}(25)?|[6-8]999+|8888+|3276[78]|65535|214748364[78]|4294967295")
_FEW_LEVELS, _SAMPLE_ROWS = 10, 2000
_MOST_CODES = 3
# These and `_least_distance` count in ranges of a column's other values.
_FAR_IF_SHOWN = 0.1  # For a code that another column has shown.
_FAR_IF_ABSENT = 3  # For such a code to hold in a column that does not have it yet.
_VERY_FAR = 10  # For a hint; and from a few levels, which say little about their range.


def with_gap_codes(
    table: Table, given: Sequence[object] | None = None, labels: Collection[str] = ()
) -> Table:
    """With each column's gap codes in its notation, and a notice of those that were found.
    None are looked for if `given` is empty, nor in the columns named in `labels`."""
    named = gap_notation(given or ())
    notations = {n: table.notations.get(n, Notation()).with_gaps(named) for n in table.names}
    table = replace(table, notations=notations)
    if given is not None and named == Notation():
        return table
    numeric = [
        index
        for index, name in enumerate(table.names)
        if name not in labels and name not in table.left_out and holds_numbers(table, index)
    ]
    columns = shared_map(lambda index: _Column(table, index), numeric)
    notices = list(table.notices)
    for code in sorted({code for column in columns for code in column.found}):
        having = [
            column
            for column in columns
            if code in column.found
            or (
                column.is_far(code, _FAR_IF_SHOWN)
                and (column.count(code) or column.is_far(code, _FAR_IF_ABSENT))
            )
        ]
        for column in having:
            notations[column.name] = notations[column.name].with_gaps(gap_notation([code]))
        names = listed(f"{c.name} ({c.places(code)})" for c in having if c.count(code))
        notices.append(
            f"Read {number_text(code)} as missing in {names}, since it lies far from the other "
            "values. An empty --missing= keeps it."
        )
    notices += (
        f"{number_text(value)} is repeated in {column.name}, far from its other values. "
        f"If it marks a gap, add --missing={number_text(value)}."
        for column in columns
        for value in column.doubtful()
        if value not in notations[column.name].gap_numbers
    )
    return replace(table, notices=notices)


def _least_distance(value: float, is_repeated: bool) -> float:
    """How far from the other values a number must lie to be a code. The likelier a code it is, and
    the less likely a measurement, the nearer it may be."""
    size = abs(value)
    if _USUAL_DIGITS.fullmatch(number_text(size).replace(".", "")) and size > 1:
        if not is_repeated:
            return 3 if size > 99 else math.inf
        if value < 0:
            return 0.25 if size >= 999 else 1.5
        return 1.5 if size >= 999 else 3
    if not is_repeated:
        return 10 if value <= -100 and value.is_integer() else 1000 if size >= 1e20 else math.inf
    if value <= -100:
        return 0.75 if value.is_integer() else 3
    if value in (-1, -9):
        return 2
    return 30 if value else math.inf  # Zero is usually real.


def _printed(value: np.number) -> float:
    """As it prints in its own precision, so that a float32 -999.9 is -999.9."""
    return float(str(value))


class _Column:
    def __init__(self, table: Table, index: int) -> None:
        cells, notation = table.columns[index], notation_of(table, index)
        self.name, self.cells, self.named = table.names[index], cells, notation.gap_numbers
        self.values = level_values(cells, notation)[0] if isinstance(cells, Text) else cells
        self.sample = np.unique(self.values[:: len(self.values) // _SAMPLE_ROWS + 1])
        self.place = table.place
        self.found: list[float] = []
        self.ends = self._ends()
        self._find_codes()

    def _without(self, values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
        for code in (*self.named, *self.found, *codes):
            with np.errstate(over="ignore"):
                values = values[values != code]
        return values

    def _ends(self, *codes: float) -> list[float]:
        """The least and the greatest value."""
        values = np.ascontiguousarray(self._without(self.values, codes))
        ends = [
            _printed(values.dtype.type(end.reduce(values)))
            for end in (np.fmin, np.fmax)
            if len(values)
        ]
        return self._ends(*codes, -math.inf, math.inf) if np.isinf(ends).any() else ends

    def count(self, value: float) -> int:
        with np.errstate(over="ignore"):
            is_equal = self.values == value
        return int(
            (self.cells.counts[is_equal] if isinstance(self.cells, Text) else is_equal).sum()
        )

    def places(self, value: float) -> str:
        if (count := self.count(value)) > 1:
            return f"{count:,} rows"
        rows = self.values[self.cells.codes] if isinstance(self.cells, Text) else self.values
        return self.place(int((rows == value).argmax()))

    def is_far(self, value: float, ranges: float, *aside: float) -> bool:
        others = self._without(self.sample[np.isfinite(self.sample)], [value, *aside]).tolist()
        if len(others) < _FEW_LEVELS:
            ranges = max(ranges, _VERY_FAR)
        if len(others) < 2 or (len(others) < _FEW_LEVELS and 0 <= value <= 100):
            return False

        def is_beyond(low: float, high: float) -> bool:
            # Below zero, a column that is otherwise never negative is a long way off.
            is_impossible = value <= -99 and low >= 0 and ranges < 2
            return is_impossible or max(low - value, value - high) >= ranges * (high - low)

        # The sample settles most columns without another pass over their rows.
        return is_beyond(others[0], others[-1]) and is_beyond(*self._ends(value, *aside))

    def _is_code(self, value: float, *aside: float) -> bool:
        # Counting is left until the distance would do for a repeated value.
        return self.is_far(value, _least_distance(value, True), *aside) and (
            self.count(value) > 1 or self.is_far(value, _least_distance(value, False), *aside)
        )

    def _find_codes(self) -> None:
        """A logger may have several, each of which widens the range that the others must clear."""
        for _ in range(_MOST_CODES):
            inner = [*self.sample[:_MOST_CODES], *self.sample[-_MOST_CODES - 1 :]]
            usual = [v for v in map(_printed, inner) if _least_distance(v, True) <= _FAR_IF_ABSENT]
            codes = (
                end
                for end in self.ends
                if self._is_code(end) or (usual and self._is_code(end, *usual))
            )
            if (code := next(codes, None)) is None:
                return
            self.found.append(code)
            self.ends = self._ends()

    def doubtful(self) -> list[float]:
        """Ends that lie apart as codes do, but may well be real. Zero usually is."""
        ends = self.ends if len(self.sample) > _FEW_LEVELS else ()
        return [end for end in ends if end and self.is_far(end, _VERY_FAR) and self.count(end) > 1]
