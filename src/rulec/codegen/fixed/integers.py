"""A rule turned into statements on 32-bit integers, and what that program answers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulec.arrays import Array, Columns, Floats
from rulec.codegen.fixed.converter import LOG_SHIFT, SINE_SHIFT, Converter
from rulec.codegen.fixed.lowering import lowered
from rulec.codegen.fixed.ranges import Ranges, clamped, widest_ranges
from rulec.codegen.fixed.scales import BITS, Scales
from rulec.codegen.fixed.undefined import with_explicit_poles
from rulec.codegen.interface import MOST, IntegerRule, Interface, passable, scaled
from rulec.codegen.samples import Sampler
from rulec.errors import UnfitError
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, named, rewrite
from rulec.rule.rule import SCORE, VALUE, Rule
from rulec.rule.text import TextWriter
from rulec.table.spread import Spread


@dataclass(frozen=True)
class WideRule(IntegerRule):
    """Its rule's constants are whole, and its calls are of the helpers."""

    inner_shifts: dict[int, int]

    def predict(self, columns: Columns) -> Array:
        """What the C answers, but for the last bits of its series. This needs no compiler."""
        signature, inputs = self.rule.signature, list(columns)
        features = list(signature.features)
        for column, inner in self.inner_shifts.items():
            outer, values = self.input_shifts[column], np.asarray(columns[column], np.float64)
            whole = np.floor(np.ldexp(self.quantised(column, values), inner - outer))
            whole = whole.clip(-(2**BITS), 2**BITS)
            inputs[column] = np.where(np.isfinite(values), whole, np.nan)
            fill = math.floor(math.ldexp(scaled(features[column].fill, outer), inner - outer))
            features[column] = replace(features[column], fill=float(fill))
        machine = _Machine(replace(signature, features=tuple(features)), inputs)
        for step in self.rule.steps:
            machine.run(step)
        answers: Floats = machine.variables[self.rule.steps[-1].name]
        return answers.astype(np.intp) if signature.classes else answers * self.output_unit


def _curve(a: Floats, shift: Floats, *numbers: Floats) -> Any:
    knots, values, slopes = np.reshape(numbers, (-1, 3)).T
    row = np.maximum(knots.searchsorted(a, "right") - 1, 0)
    return values[row] + np.floor(np.maximum(a - knots[row], 0) * slopes[row] / 2**shift)


_HELPERS: dict[str, Callable[..., Any]] = {
    "INT32_C": lambda a: a,
    "abs": np.abs,
    "add": np.add,
    "curve": _curve,
    ">>": lambda a, shift: np.floor(a / 2**shift),
    "high": lambda a, b: np.floor(a * b / 2**32),
    "mul": lambda a, b, shift: np.floor(a * b / 2**shift),
    "div": lambda a, b, shift: np.where(
        b == 0, np.where(a < 0, -MOST, MOST), np.trunc(a * 2**shift / b)
    ),
    "log2": lambda a: np.floor(np.where(a > 0, np.log2(a), -32) * 2**LOG_SHIFT),
    "exp2": lambda a: np.floor(np.exp2(a / 2**LOG_SHIFT)),
    "sin": lambda a, turns, shift: (
        np.sin(a * turns / 2 ** (shift + 32) * math.tau) * 2**SINE_SHIFT // 1
    ),
}
"""What the functions of templates/fixed.c.j2 and piecewise.c.j2 mean, before they saturate."""


class _Machine(Evaluator):
    def value(self, node: Node, variables: dict[str, Any]) -> Any:
        if node.op != "call":
            return super().value(node, variables)
        operands = (np.asarray(self.value(arg, variables), np.float64) for arg in node.args)
        return np.clip(_HELPERS[node.name](*operands), -MOST, MOST)


def to_integers(
    rule: Rule,
    spreads: Mapping[int, Spread],
    ranges: Ranges | None = None,
    interface: Interface = Interface(),
) -> WideRule:
    """`ranges` are the widest that keep clear of poles, unless given."""
    own_names, rule = {step.name for step in rule.steps}, lowered(rule)
    declared = interface.ranges.keys() & spreads
    spreads = {**spreads, **{c: spreads[c].reaching(*interface.ranges[c]) for c in declared}}
    ranges = widest_ranges(rule, spreads) if ranges is None else ranges
    ranges = {column: interface.ranges.get(column, ends) for column, ends in ranges.items()}
    sampler = Sampler(rule, spreads)
    rule = with_explicit_poles(clamped(rule, spreads, ranges), ranges)
    scales = Scales(rule, spreads, sampler.independent(), sampler.across(ranges))
    output = SCORE if rule.signature.classes else VALUE
    if interface.output_shift is not None and output in scales.variables:
        scales.variables[output] = interface.output_shift
    converter = Converter(scales)
    steps = tuple(map(converter.step, rule.steps, scales.by_step, strict=True))
    outer = {c: 0 if spreads[c].is_whole and q >= 0 else q for c, q in scales.inputs.items()}
    outer = {column: interface.input_shifts.get(column, own) for column, own in outer.items()}
    if any(not -BITS <= scales.inputs[column] - shift <= BITS for column, shift in outer.items()):
        raise UnfitError("an input's scale is far from that of its values")
    held = {c: np.clip(ranges[c], *passable(shift)).tolist() for c, shift in outer.items()}
    return WideRule(
        replace(rule, steps=steps),
        outer,
        {column: (low, high) for column, (low, high) in held.items()},
        scales.variables.get(output, 0),
        _shortest_text(scales.coarsest(), rule, own_names),
        scales.inputs,
    )


def _shortest_text(nodes: list[Node], rule: Rule, own_names: set[str]) -> str:
    """In the words of the user's rule, without the steps that were added to it here."""
    added = {named(step.name): step.value for step in rule.steps if step.name not in own_names}

    def shown(node: Node, levels: int) -> Node:
        if (value := added.get(node)) is None or not levels:
            return node
        is_input = value.op == "clamp" and value.args[0].op == "feature"
        return value.args[0] if is_input else rewrite(value, lambda each: shown(each, levels - 1))

    writer = TextWriter(rule.signature)
    texts = (writer.expression(rewrite(node, lambda each: shown(each, 4))) for node in nodes)
    return min(texts, key=len, default="")
