"""How many inputs and units a structure can have within the budget."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from rulec.budget import Cost
from rulec.codegen.interface import IntegerRule
from rulec.codegen.loops.program import Layer, LoopRule
from rulec.errors import UnfitError
from rulec.rule.rule import Rule
from rulec.search.pricing import Pricer
from rulec.search.units.inputs import MOST_WEIGHTS
from rulec.search.units.structure import Structure

_MINIATURE_WIDTH = 5
_LEAST_WIDTH = 2
_NARROWING = 0.5  # Of a second layer. Equal layers spend most of their weights between them.
_NODES_PER_WEIGHT, _NODES_PER_VALUE = 4, 8

type Miniature = Callable[[Structure, list[int]], Rule]


def layer_widths(n_inputs: int, width: int, depth: int) -> list[int]:
    later = (max(round(width * _NARROWING**n), _LEAST_WIDTH) for n in range(depth))
    return [n_inputs, *(min(each, MOST_WEIGHTS) for each in later)]


def _resized(form: LoopRule, widths: list[int]) -> LoopRule:
    sizes = iter(pairwise([*widths, form.program.layers[-1].biases.size]))

    def resized(layer: Layer) -> Layer:
        count, units = next(sizes)
        count = layer.weights.shape[1] if layer is form.program.layers[0] else count
        weights, biases = np.resize(layer.weights, (units, count)), np.resize(layer.biases, units)
        return layer._replace(weights=weights, biases=biases)

    code = [resized(step) if isinstance(step, Layer) else step for step in form.program.code]
    return replace(form, program=replace(form.program, code=code))


class Sizer:
    """A rule of the structure with a few random units is priced as if it had more."""

    def __init__(self, pricer: Pricer, miniature: Miniature, n_scores: int, max_nodes: int) -> None:
        self.pricer, self.miniature = pricer, miniature
        self.n_scores, self.max_nodes = n_scores, max_nodes
        self._known: dict[tuple[Structure, int], tuple[Rule, list[IntegerRule]]] = {}

    def _n_weights(self, structure: Structure, widths: list[int]) -> int:
        sums = [*(len(shape.sums) for shape in structure.shapes), 1]
        sizes = pairwise([*widths, self.n_scores])
        return sum(k * (count + 1) * units for k, (count, units) in zip(sums, sizes, strict=True))

    def _forms(self, structure: Structure, widths: list[int]) -> tuple[Rule, list[IntegerRule]]:
        key = Structure(structure.shapes, structure.bits, plain=structure.plain), widths[0]
        if key not in self._known:
            rule = self.miniature(structure, widths)
            try:
                self._known[key] = rule, self.pricer.forms(rule).unchecked()
            except UnfitError:
                self._known[key] = rule, []
        return self._known[key]

    def fits(self, structure: Structure, widths: list[int], reserve: Cost = Cost(0, 0)) -> bool:
        small = [widths[0], *[_MINIATURE_WIDTH] * len(structure.shapes)]
        rule, forms = self._forms(structure, small)
        wanted, given = (self._n_weights(structure, each) for each in (widths, small))
        sizes = [_NODES_PER_VALUE + len(shape.constants) for shape in structure.shapes]
        more_units = np.dot(sizes, np.subtract(widths, small)[1:])
        if 1.1 * rule.size + _NODES_PER_WEIGHT * (wanted - given) + more_units > self.max_nodes:
            return False
        for form in forms:
            is_layered = isinstance(form, LoopRule) and len(form.program.layers) == len(widths)
            if isinstance(form, LoopRule) and is_layered:
                cost = self.pricer.bound(_resized(form, widths))
            else:
                cost = Cost(*(each * wanted / given for each in self.pricer.bound(form)))
            if self.pricer.budget.admits(Cost(*np.add(cost, reserve))):
                return True
        return False

    def widths(
        self, structure: Structure, n_inputs: int, reserve: Cost = Cost(0, 0)
    ) -> list[int] | None:
        """Of the inputs and of each layer, with at most `n_inputs`. None if nothing fits."""
        depth, fits = len(structure.shapes), partial(self.fits, structure, reserve=reserve)

        def is_too_many(count: int) -> bool:
            return not fits(layer_widths(count, _LEAST_WIDTH, depth))

        if is_too_many(n_inputs):
            n_inputs = bisect_left(range(1, n_inputs), True, key=is_too_many)
        if not n_inputs:
            return None
        options = range(_LEAST_WIDTH, MOST_WEIGHTS * depth + 1)
        count = bisect_left(options, True, key=lambda w: not fits(layer_widths(n_inputs, w, depth)))
        width = math.ceil((_LEAST_WIDTH + max(count - 1, 0)) * structure.width_share)
        return layer_widths(n_inputs, width, depth)
