"""A rule as a program, at a given precision."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from rulec.codegen.fixed.lowering import lowered
from rulec.codegen.fixed.ranges import fullest, widest_ranges
from rulec.codegen.interface import Interface, has_output_scale
from rulec.codegen.loops.answers import Answers
from rulec.codegen.loops.builder import Builder
from rulec.codegen.loops.inputs import Inputs
from rulec.codegen.loops.program import (
    LoopRule,
)
from rulec.codegen.loops.steps import FUNCTIONS, Steps
from rulec.rule.interval import Interval
from rulec.rule.rule import Rule
from rulec.rule.simplify import without_unused
from rulec.table.spread import Spread


class Precision(NamedTuple):
    bits: int
    """Of an input's range on either side of its fill, and of most other values."""
    headroom: float
    """That range, in the training values' distances from the fill."""
    unit_bits: int = 15
    """Of a layer's results. More than 15 need slots of 32 bits, which are slow on AVR."""


class Translator:
    """Of one rule, at any precision."""

    def __init__(self, rule: Rule, spreads: Mapping[int, Spread]) -> None:
        self.rule, self.spreads, self.lowered = rule, spreads, without_unused(lowered(rule))
        self.clear_of_poles: dict[int, Interval] = {}
        if any(node.op in (*FUNCTIONS, "div") for node in self.lowered.nodes()):
            for column, (low, high) in widest_ranges(self.lowered, spreads).items():
                least, most = fullest(spreads[column])
                ends = low if low > least else -math.inf, high if high < most else math.inf
                self.clear_of_poles[column] = ends

    def __call__(self, precision: Precision, interface: Interface) -> LoopRule:
        rule, builder = self.rule, Builder(precision.bits)
        inputs = Inputs(
            builder,
            rule.signature,
            self.spreads,
            interface,
            self.clear_of_poles,
            precision.headroom,
        )
        answers = Answers(builder, interface.output_shift if has_output_scale(rule) else None)
        answer = Steps(builder, inputs, precision.unit_bits).answer(self.lowered, answers)
        for column in rule.filled_columns:
            inputs.settle_shift(column, None)
        return LoopRule(
            rule,
            {column: inputs.shifts[column] for column in rule.filled_columns},
            {column: inputs.range_of(column) for column in rule.filled_columns},
            answers.output_shift or 0,
            "",
            builder.program(answer, answers.ends_in_layer),
        )
