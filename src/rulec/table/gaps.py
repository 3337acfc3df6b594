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

# Runs of nines, as in 9999, -999.25 and 7999; and the ends of integer types.
_USUAL_CODE = re.compile(
    r"-?(9{2,}(\.(9+|25))?|[6-8]999+|8888+|3276[78]|65535|214748364[78]|4294967295)"
)
_HUGE = 1e30  # NetCDF's fill value and an instrument's overload reading are above this.
# How far a code lies from a column's other values, in ranges of those. One that another column
# has shown needs less. A few levels, such as 1, 2 and 3, say little about their range.
_FAR, _FAR_IF_SHOWN, _VERY_FAR = 1, 0.1, 10
_FEW_LEVELS, _SAMPLE_ROWS = 10, 2000
_MOST_CODES = 3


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
        having = [c for c in columns if code in c.found or c.is_far(code, _FAR_IF_SHOWN)]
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


def _is_usual(value: float) -> bool:
    return abs(value) >= _HUGE or bool(_USUAL_CODE.fullmatch(number_text(value)))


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
        """The least and the greatest value, as they print in the column's own precision."""
        values = np.ascontiguousarray(self._without(self.values, codes))
        ends = [float(str(end.reduce(values))) for end in (np.fmin, np.fmax) if len(values)]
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
            ranges = _VERY_FAR
        if len(others) < 2 or (len(others) < _FEW_LEVELS and 0 <= value <= 100):
            return False

        def is_beyond(low: float, high: float) -> bool:
            is_impossible = value < 0 <= low and _is_usual(value)
            return is_impossible or max(low - value, value - high) >= ranges * (high - low)

        # The sample settles most columns without another pass over their rows.
        return is_beyond(others[0], others[-1]) and is_beyond(*self._ends(value, *aside))

    def _looks_like_code(self, value: float) -> bool:
        if _is_usual(value):
            return abs(value) > 100 or self.count(value) > 1
        return value < 0 and value.is_integer() and self.count(value) > 1

    def _find_codes(self) -> None:
        """A logger may have several, each of which widens the range that the others must clear."""
        suspects: list[float] = []
        ends = self.ends
        while len(suspects) < _MOST_CODES and (new := list(filter(self._looks_like_code, ends))):
            suspects += dict.fromkeys(new)
            ends = self._ends(*suspects)
        while suspects and not all(self.is_far(code, _FAR, *suspects) for code in suspects):
            suspects.remove(min(suspects, key=abs))
        self.found = suspects
        self.ends = self._ends() if suspects else self.ends

    def doubtful(self) -> list[float]:
        """Ends that lie apart as codes do, but may well be real. Zero usually is."""
        ends = self.ends if len(self.sample) > _FEW_LEVELS else ()
        return [end for end in ends if end and self.is_far(end, _VERY_FAR) and self.count(end) > 2]
