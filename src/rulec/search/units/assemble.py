"""A quantised network as a rule, whose printed weights are the whole numbers of its export."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array
from rulec.rule.decisions import by_scores
from rulec.rule.digits import shortest_near
from rulec.rule.interval import Interval
from rulec.rule.node import Node, apply, const, named
from rulec.rule.rule import VALUE, Rule, Step, output_names
from rulec.rule.signature import Signature
from rulec.rule.simplify import simplify, without_unused
from rulec.rule.sums import weighted_sum
from rulec.search.additive.assemble import times
from rulec.search.stats.loss import Loss
from rulec.search.stats.regression import RegressionLoss
from rulec.search.stats.safety import clamping_step
from rulec.search.units.examples import Operands
from rulec.search.units.inputs import in_reading_order
from rulec.search.units.network import Layer, Network
from rulec.search.units.plain import Outputs

_INPUT, _UNITS, _NETWORK = "z", "hg", "n"
_ROUNDING = 2e-3  # Of a number that is on no grid.


def _short(value: float) -> float:
    return shortest_near(value, _ROUNDING * abs(value))


def _sum(weights: Array, names: Sequence[Node], bias: float, step: float) -> Node:
    return weighted_sum((np.rint(weights / abs(step)) * abs(step)).tolist(), names, bias, abs(step))


class Assembler(NamedTuple):
    signature: Signature
    loss: Loss
    outputs: Outputs
    limits: Interval | None
    """Of a regression's value."""

    def rule(self, network: Network, operands: Operands, member: int) -> Rule:
        inputs = [operands.inputs[index] for index in network.inputs[member]]
        order = in_reading_order(inputs)
        names = [named(f"{_INPUT}{n + 1}") for n in range(len(order))]
        steps = [
            Step(n.name, inputs[i].written(operands.limit))
            for n, i in zip(names, order, strict=True)
        ]
        for layer, letter in zip(network.layers[:-1], _UNITS, strict=False):
            units = self._units(layer, member, order, names)
            order, names = (
                list(range(len(units))),
                [named(f"{letter}{n + 1}") for n in range(len(units))],
            )
            steps += map(Step, (name.name for name in names), units, strict=True)
        steps += self._scores(network, operands, member, order, names)
        n_classes = len(self.signature.classes)
        if n_classes:
            steps.append(by_scores(n_classes))
        else:
            assert isinstance(self.loss, RegressionLoss) and self.limits
            value = self.loss.written_inverse(named(VALUE))
            is_bounded = all(layer.shape.is_homogeneous for layer in network.layers)
            if value.args or operands.terms[member].each or not is_bounded:
                steps.append(clamping_step(self.limits, value))
        return without_unused(Rule(self.signature, tuple(steps)))

    @staticmethod
    def _units(layer: Layer, member: int, order: list[int], names: list[Node]) -> list[Node]:
        assert layer.steps is not None
        shape, step = layer.shape, float(layer.steps[member, 0, 0])
        units = []
        for rows, constants in zip(
            layer.by_unit(layer.weights)[member].swapaxes(0, 1),
            layer.constants[member].T,
            strict=True,
        ):
            sums = [_sum(row[order], names, float(row[-1]), step) for row in rows]
            numbers = [const(_short(value)) for value in constants.tolist()]
            fitted = dict(zip((*shape.sums, *shape.constants), sums + numbers, strict=True))
            units.append(shape.written(fitted))
        return units

    def _scores(
        self, network: Network, operands: Operands, member: int, order: list[int], names: list[Node]
    ) -> list[Step]:
        layer, outputs, terms = network.layers[-1], self.outputs, operands.terms[member].each
        assert layer.steps is not None
        step, bias_step = (outputs.unit * float(layer.steps[member, 0, i]) for i in (0, -1))
        own_names = output_names(len(self.signature.classes))
        layers, sums = [], []
        for index, (name, score) in enumerate(zip(own_names, outputs.scores, strict=True)):
            row = outputs.unit * layer.weights[member, score].astype(np.float64)
            level, plain = outputs.levels[index] + float(row[-1]), []
            for term, weight in zip(terms, network.term_weights[member, 0].tolist(), strict=False):
                if term.output == index and (
                    factor := _short(outputs.unit * weight / term.deviation)
                ):
                    level -= factor * term.mean
                    plain.append(
                        Step(name, times(factor, term.summand.value), term.summand.guard, True)
                    )
            level = round(level / bias_step) * bias_step
            if not terms:
                sums.append(Step(name, _sum(row[order], names, level, step)))
                continue
            layers.append(Step(f"{_NETWORK}{index + 1}", _sum(row[order], names, 0, step)))
            sums += [
                Step(name, simplify(apply("add", named(layers[-1].name), const(level)))),
                *plain,
            ]
        return layers + sums
