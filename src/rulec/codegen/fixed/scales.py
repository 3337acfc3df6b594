"""How many fraction bits each value of a rule gets. A value v with shift q is held as v * 2**q."""

import math
from collections.abc import Mapping

import numpy as np

from rulec.arrays import Floats
from rulec.codegen.samples import Sample, joined
from rulec.rule.evaluate import Evaluator
from rulec.rule.interval import Interval, bounds
from rulec.rule.node import Node, apply, const, feature, is_truth, named, walk
from rulec.rule.rule import CLASS, SCORE, Rule, Step, scored_class
from rulec.table.spread import Spread

BITS = 28
"""Of a value's magnitude. A sum gets two fewer, so that its terms can be products' high words."""
_SLACK_BITS = 9  # A range may exceed the sampled values by this much before it saturates instead.
_HEADROOM = 64  # Above all but the largest sampled values, beside a pole.


def shift_for(magnitude: float, bits: int = BITS) -> int:
    """The largest shift that keeps the magnitude within 2**bits."""
    return bits - math.ceil(math.log2(magnitude or 1))


def input_shift(spread: Spread) -> int:
    """Leaves room for at least twice the largest training value."""
    return shift_for(max(map(abs, spread.quantiles))) - 1


def input_limit(shift: int) -> float:
    return 2 * math.ldexp(0.5, min(BITS - shift, 1024))


def whole_value(step: Step) -> Node:
    """The step's name's new value, guard and all."""
    value = apply("add", named(step.name), step.value) if step.adds else step.value
    return value if step.guard is None else apply("if", step.guard, value, named(step.name))


def family(name: str) -> str:
    """The classes' scores are compared with each other, so they share a shift."""
    return name if scored_class(name) is None else SCORE


class Scales:
    """By range analysis where that is tight enough, and from sample rows where it is not."""

    def __init__(
        self, rule: Rule, spreads: Mapping[int, Spread], typical: Sample, wide: Sample
    ) -> None:
        self.evaluate = Evaluator(rule.signature, joined(typical, wide).columns)
        self.n_typical = len(typical.columns[0])
        self._bits: dict[Node, float] = {}
        self.inputs = {column: input_shift(spreads[column]) for column in rule.filled_columns}
        self.ranges: dict[Node, Interval] = {
            feature(column): (-input_limit(shift), input_limit(shift))
            for column, shift in self.inputs.items()
        }
        self.variables: dict[str, int] = {}
        self.by_step: list[dict[Node, int]] = []
        for step in rule.steps:
            value = whole_value(step)
            shifts: dict[Node, int] = {}
            self.by_step.append(shifts)
            for node in reversed(list(walk(value))):
                shifts[node] = self._shift(node, shifts)
            if step.name != CLASS:
                name = family(step.name)
                self.variables[name] = min(shifts[value], self.variables.get(name, shifts[value]))
                self.ranges[named(step.name)] = bounds(value, self.ranges)
            self.evaluate.run(step)

    def _shift(self, node: Node, known: dict[Node, int]) -> int:
        if node.op == "feature" and node.column in self.inputs:
            return self.inputs[node.column]
        if node.op == "name":
            return self.variables[family(node.name)]
        if node.op == "const":
            return shift_for(abs(node.value)) if node != const(0) else 2000
        if is_truth(node) or not node.args:
            return BITS - 1
        sizes = np.abs(values := self.evaluate(node))
        sizes = sizes[np.isfinite(sizes)]
        seen, (low, high) = float(sizes.max(initial=0)), bounds(node, self.ranges)
        reach = max(-low, high)
        if not reach <= seen * 2**_SLACK_BITS and (seen or math.isinf(reach)):
            reach = min(_HEADROOM * float(np.quantile(sizes, 0.995)), 4 * seen) if len(sizes) else 1
        shift = shift_for(min(reach, 1e300), BITS - 2 * (node.op in ("add", "sub")))
        if node.op in ("add", "sub"):
            shift = min(shift, *(known[arg] for arg in node.args))
        self._bits[node] = (
            known[node.args[0]] if node.op == "sin" else _bits(values[: self.n_typical], shift)
        )
        return shift

    def coarsest(self) -> list[Node]:
        """The expressions whose typical variation keeps the fewest bits."""
        least = min(self._bits.values(), default=0)
        return [node for node, bits in self._bits.items() if bits <= least + 1]


def _bits(values: Floats, shift: int) -> float:
    values = values[np.isfinite(values)]
    spread = float(np.subtract(*np.quantile(values / 2, [0.9, 0.1]))) if len(values) else 0
    return math.log2(spread) + shift if spread > 0 else math.inf
