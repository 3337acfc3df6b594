"""A rule for a log, as whole-number features and an ordinary rule that reads them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rulec.arrays import Floats
from rulec.rule.node import Node, apply, const, feature, rewrite
from rulec.rule.rule import Rule
from rulec.rule.signature import Feature, Window
from rulec.signals.evaluate import measures_of
from rulec.signals.integers import LEVEL, Whole
from rulec.signals.lowering import Measure
from rulec.table.spread import Spread


def _in_whole_numbers(values: Floats, measure: Measure) -> Floats:
    return np.round((values - measure.offset) * measure.divisor)


@dataclass(frozen=True)
class Stream:
    whole_rule: Rule
    shifts: Mapping[int, int] = field(default_factory=dict)
    """By column, where the caller passes a channel at another scale than the model's."""

    @property
    def window(self) -> Window:
        assert self.whole_rule.signature.window
        return self.whole_rule.signature.window

    @cached_property
    def measures(self) -> list[Measure]:
        return measures_of(self.whole_rule.signature, self.whole_rule.used_columns)

    @property
    def roots(self) -> list[Whole]:
        return [measure.whole for measure in self.measures]

    @property
    def channels(self) -> list[int]:
        return self.whole_rule.written.used_columns

    def shift_of(self, column: int) -> int:
        return self.shifts.get(column, self.window.by_column[column].shift)

    @cached_property
    def rule(self) -> Rule:
        """On the measures' whole numbers."""
        outer, values, features = self.whole_rule, {}, []
        for index, (column, measure) in enumerate(
            zip(outer.used_columns, self.measures, strict=True)
        ):
            own, value = outer.signature.features[column], feature(index)
            fill = (
                0 if measure.whole.op == LEVEL else _in_whole_numbers(np.array(own.fill), measure)
            )
            features.append(Feature(f"m{index + 1}", fill=float(fill), measure=own.measure))
            if math.frexp(measure.divisor)[0] != 0.5:
                value = apply("div", value, const(measure.divisor))
            elif measure.divisor != 1:
                value = apply("mul", value, const(1 / measure.divisor))
            values[column] = apply("add", value, const(measure.offset)) if measure.offset else value

        def read(node: Node) -> Node:
            return values[node.column] if node.op == "feature" else node

        features = features or [Feature("none", measure=const(0))]
        signature = replace(outer.signature, features=tuple(features), window=None)
        return replace(outer.mapped(lambda root: rewrite(root, read)), signature=signature)

    def spreads(self, outer: Mapping[int, Spread]) -> dict[int, Spread]:
        spreads = {}
        for index, column in enumerate(self.whole_rule.used_columns):
            measure = self.measures[index]
            quantiles = _in_whole_numbers(np.array(outer[column].quantiles), measure)
            spreads[index] = Spread(tuple(quantiles.tolist()), True)
            if (whole := measure.whole).op == LEVEL:
                spreads[index] = spreads[index].reaching(whole.low, whole.high)
        return spreads
