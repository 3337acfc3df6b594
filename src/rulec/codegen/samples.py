"""Made-up rows to scale and check an export on, always the same for one model."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.evaluate import predict
from rulec.rule.interval import Interval
from rulec.rule.rule import Rule
from rulec.table.spread import SHARES, Spread

ROWS = 2000
_GAP_SHARE, _MOST_DECIMALS = 0.02, 7
_SEARCHED_ROWS, _CLASS_ROWS = 20_000, 200  # For classes too rare to judge on ROWS.


class Sample(NamedTuple):
    columns: list[Floats]
    description: str

    def rows(self, rows: Array) -> Sample:
        return self._replace(columns=[column[rows] for column in self.columns])


def joined(first: Sample, *others: Sample) -> Sample:
    parts = zip(first.columns, *(other.columns for other in others), strict=True)
    return first._replace(columns=[_joined(each) for each in parts])


def _joined(parts: tuple[Floats, ...]) -> Floats:
    is_unused = not any(part.strides[0] for part in parts)
    return np.broadcast_to(0.0, sum(map(len, parts))) if is_unused else np.concatenate(parts)


def _uniform(seed: int, count: int, kind: int) -> Floats:
    # The legacy generator, because its stream is the same in every NumPy.
    return np.random.RandomState([seed, kind]).random_sample(count)


def _decimals(spread: Spread) -> int:
    """How many the column is written with, if it has few; each quantile is one row's value."""
    fitting = (
        n for n in range(1, _MOST_DECIMALS) if all(round(q, n) == q for q in spread.quantiles)
    )
    return next(fitting, 0) if max(map(abs, spread.quantiles)) < 1e9 else 0


class Sampler:
    def __init__(self, rule: Rule, spreads: Mapping[int, Spread]) -> None:
        self.rule, self.features = rule, rule.signature.features
        self.spreads = {column: spreads[column] for column in rule.used_columns}

    def _sample(
        self, values: dict[int, Floats], count: int, description: str, is_written: bool = True
    ) -> Sample:
        """`is_written` gives the numbers the table's own decimals, so that they tie as its do."""
        columns: list[Floats] = [np.broadcast_to(0.0, count)] * len(self.features)
        for column, numbers in values.items():
            feature, is_gap = self.features[column], _uniform(column, count, 0) < _GAP_SHARE
            if feature.categories:
                numbers = np.floor(_uniform(column, count, 1) * len(feature.categories))
            elif self.spreads[column].is_whole:
                numbers = numbers.round()
            elif is_written and (decimals := _decimals(self.spreads[column])):
                numbers = numbers.round(decimals)
            is_gap |= np.isin(numbers, feature.gap_numbers)
            columns[column] = np.where(is_gap, np.nan, numbers)
        return Sample(columns, description)

    def _at(self, column: int, shares: Floats) -> Floats:
        halves = np.divide(self.spreads[column].quantiles, 2)  # So that no difference overflows.
        return 2 * np.interp(1.02 * shares - 0.01, SHARES, halves)

    def independent(self, count: int = ROWS) -> Sample:
        values = {column: self._at(column, _uniform(column, count, 2)) for column in self.spreads}
        return self._sample(values, count, "like the training rows")

    def aligned(self) -> Sample:
        """With the columns rising together. A rule on the difference of two nearly equal columns
        is put to the test only by rows in which they are nearly equal."""
        shares = _uniform(0, ROWS, 3)
        values = {column: self._at(column, shares) for column in self.spreads}
        return self._sample(values, ROWS, "in which the columns rise together")

    def between_constants(self, count: int) -> Sample:
        """As many rows in a narrow window between two of the rule's numbers as in a wide one."""
        constants = np.array([node.value for node in self.rule.nodes() if node.op == "const"])
        values = {}
        for column, (quantiles, _) in self.spreads.items():
            knots = np.unique([*constants, *-constants, quantiles[0], quantiles[-1]])
            knots = knots[(knots >= quantiles[0]) & (knots <= quantiles[-1])]
            places = _uniform(column, count, 4) * (len(knots) - 1)
            values[column] = 2 * np.interp(places, np.arange(len(knots)), knots / 2)
        return self._sample(values, count, "between the rule's thresholds")

    def typical(self) -> list[Sample]:
        """With enough rows of each class to judge it by, wherever such rows can be found."""
        rule, usual = self.rule, self.independent()
        if n_classes := len(rule.signature.classes):
            counts = np.bincount(predict(rule, usual.columns), minlength=n_classes)
            if len(rare := np.flatnonzero(counts < _CLASS_ROWS / 2)):
                more = joined(
                    *(draw(_SEARCHED_ROWS) for draw in (self.independent, self.between_constants))
                )
                answers = predict(rule, more.columns)
                rows = [np.flatnonzero(answers == k)[: _CLASS_ROWS - counts[k]] for k in rare]
                usual = joined(usual, more.rows(np.concatenate(rows)))
        return [usual, self.aligned()]

    def across(self, ranges: Mapping[int, Interval]) -> Sample:
        """Over the whole of the ranges. A row's values lie anywhere in them, at their ends, or
        where the training values do, in proportions that vary from row to row."""
        count = 2 * ROWS
        share_moved, share_at_ends = (_uniform(0, count, kind) for kind in (5, 6))
        values = {}
        for column in self.spreads:
            values[column] = self._at(column, shares := _uniform(column, count, 7))
            if column in ranges:
                low, high = ranges[column]
                is_at_end = _uniform(column, count, 8) < share_at_ends**4
                shares = np.where(is_at_end, shares.round(), shares)
                is_moved = _uniform(column, count, 9) < 1.5 * share_moved
                values[column] = np.where(
                    is_moved, low * (1 - shares) + high * shares, values[column]
                )
        return self._sample(values, count, "across the declared ranges", is_written=False)
