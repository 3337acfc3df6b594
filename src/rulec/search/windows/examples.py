"""The windows that a search learns from, and any feature's values on them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.native.signals import SignalKernel
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, feature
from rulec.rule.signature import Feature, Signature
from rulec.rule.window_operators import can_be_scaled
from rulec.rule.windows import Lifter, is_signal
from rulec.search.windows.variation import varied
from rulec.signals.channels import in_steps
from rulec.signals.evaluate import values_of
from rulec.signals.integers import TOTALS, Whole, in_order
from rulec.signals.lowering import Lowerer, Measure
from rulec.table.dataset import Dataset

_GLANCED_WINDOWS, _GLANCED_SAMPLES = 128, 1 << 13  # On which a constant finds its level.
_LEVELS = np.linspace(0, 1, 65)


class Recipe(NamedTuple):
    """A term, as arithmetic on the values of its reductions."""

    outer: Node
    measures: list[Measure]

    @property
    def totals(self) -> list[Whole]:
        wholes = in_order(measure.whole for measure in self.measures)
        return [whole for whole in wholes if whole.op in TOTALS]

    def values(self, totals: Mapping[Whole, Array], count: int) -> Floats:
        wholes = values_of([each.whole for each in self.measures], known=totals)
        columns = [
            np.broadcast_to(own / each.divisor + each.offset, count)
            for own, each in zip(wholes, self.measures, strict=True)
        ]
        if self.outer.op == "feature":
            return columns[0]
        signature = Signature((Feature(""),) * len(columns), "")
        return Evaluator(signature, columns or [np.zeros(count)])(self.outer)


class Examples:
    """Its rows are the data's windows, and then each set of varied copies in the same order."""

    def __init__(self, data: Dataset, n_copies: int, rng: Generator) -> None:
        window = data.signature.window
        assert data.windows and window
        self.data, self.window, self.lowerer = data, window, Lowerer(window)
        windows = data.windows.rows(data.ids)
        steps = {
            column: in_steps(windows.gathered(column), channel, window.columns[column].fill).astype(
                np.int16
            )
            for column, channel in window.by_column.items()
        }
        sets = [steps, *(varied(steps, window, rng) for _ in range(n_copies))]
        self.n_sets, self.n_rows = len(sets), len(sets) * len(data)
        self.kernel = SignalKernel({c: np.vstack([each[c] for each in sets]) for c in steps})
        self._glance = SignalKernel({c: own[:_GLANCED_WINDOWS] for c, own in steps.items()})
        count = max(_GLANCED_SAMPLES // window.length, 4)
        self._samples = {c: own[:count].ravel().astype(np.int64) for c, own in steps.items()}
        self._levels: dict[Node, Floats] = {}

    def recipe(self, node: Node) -> Recipe:
        if can_be_scaled(node):
            return Recipe(feature(0), [self.lowerer.unscaled(node)])
        outer = (lift := Lifter())(node)
        return Recipe(outer, list(map(self.lowerer.measure, lift.columns)))

    def values(self, recipes: Sequence[Recipe], kernel: SignalKernel | None = None) -> list[Floats]:
        kernel = kernel or self.kernel
        totals = kernel.totals([recipe.totals for recipe in recipes])
        return [r.values(own, kernel.count) for r, own in zip(recipes, totals, strict=True)]

    def _some_values(self, node: Node) -> Floats:
        if not is_signal(node):
            return self.values([self.recipe(node)], self._glance)[0]
        (whole, exponent, offset), reach = self.lowerer.lowered(node)
        (steps,) = values_of([whole], self._samples.__getitem__)
        own = steps.reshape(-1, self.window.length)[:, reach:] if steps.ndim else steps
        values: Floats = np.ldexp(own.ravel(), exponent) + offset
        return values

    def level(self, node: Node, share: float) -> tuple[float, float]:
        """The value that this share of a signal or a feature lies below; and how they spread."""
        if node not in self._levels:
            values = np.sort(np.nan_to_num(self._some_values(node), posinf=0, neginf=0))
            self._levels[node] = values[(_LEVELS * (len(values) - 1)).astype(np.intp)]
        levels = self._levels[node]
        return float(np.interp(share, _LEVELS, levels)), float(levels[-4] - levels[3])
