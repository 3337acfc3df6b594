"""The user's own loss: an expression of `value` and `target`, or a Python function of them."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rulec.arrays import Floats
from rulec.errors import Place, RulecError
from rulec.rule.evaluate import Evaluator
from rulec.rule.lexer import lex
from rulec.rule.node import Node, named, rewrite
from rulec.rule.parser import Parser
from rulec.rule.rule import Function
from rulec.rule.scope import Scope
from rulec.rule.signature import Feature, Signature
from rulec.search.stats.loss import Loss
from rulec.search.stats.regression import RegressionLoss, Squared
from rulec.search.stats.slopes import Slopes
from rulec.table.dataset import Dataset

_OPERANDS = Signature((Feature("value"), Feature("target")), "")
_TARGET_FIRST = (["target", "value"], ["y_true", "y_pred"])
_KNEE = 0.05  # In deviations of the noise. A corner is rounded within it, for Newton's method.
_KERNEL_NOISE = 0.15**2  # Assumed, since no one fit there could estimate it.
_UNDEFINED = 1e12  # A row's error where the loss has no value, against a constant's mean of 1.


@dataclass(frozen=True, kw_only=True)
class WrittenLoss(RegressionLoss):
    """Minimised by reweighting: its slope over the error stands in for its curvature."""

    kernel_name = "WRITTEN"
    may_move_target = False
    function: Callable[[Floats, Floats], Any]
    ends: tuple[float, float]
    scale: float = 1.0
    degree: float = 2.0
    """The power of the error that it grows as."""

    def _excess(self, values: Floats, targets: Floats) -> Floats:
        values, targets = np.broadcast_arrays(values, targets)
        flat = targets.flatten()
        with np.errstate(all="ignore"):
            own = np.subtract(self.function(values.flatten(), flat), self.function(flat, flat))
        if np.shape(own) != flat.shape:
            raise RulecError("the loss must give one number for each row, not their sum or mean")
        excess: Floats = own.reshape(values.shape) * self.scale
        return excess

    def row_errors(self, scores: Floats, targets: Floats) -> Floats:
        excess = self._excess(self.outputs_of(scores), self.outputs_of(targets).clip(*self.ends))
        return np.where(np.isfinite(excess), excess.clip(0, _UNDEFINED), _UNDEFINED)

    def errors(self, scores: Floats, targets: Floats) -> Floats:
        errors: Floats = self.row_errors(scores, targets)[0]
        return errors

    def as_variance(self, mean_errors: Floats) -> Floats:
        return mean_errors ** (2 / self.degree)

    def noise_of(self, scores: Floats, targets: Floats, weights: Floats) -> float:
        return float(super().noise_of(scores, targets, weights) ** (2 / self.degree))

    def _secant(self, scores: Floats, targets: Floats, noise: float) -> Floats:
        """Each row's slope over its error."""
        errors = scores - targets
        reach = np.copysign(np.maximum(np.abs(errors), _KNEE * math.sqrt(noise)), errors)
        far, near = (self.row_errors(targets + share * reach, targets) for share in (1.02, 0.98))
        secant: Floats = np.where(np.maximum(far, near) < _UNDEFINED, far - near, 1) / (
            0.04 * reach**2
        )
        return secant

    def kernel_secant(self, scores: Floats, targets: Floats) -> Floats:
        return self._secant(scores, targets, _KERNEL_NOISE)

    def evaluate(self, scores: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Slopes]:
        nats = 1 / (self.degree * self.noise ** (self.degree / 2))
        precision = self._secant(scores, targets, self.noise) * weights * nats
        slopes = Slopes((scores - targets) * precision, np.abs(precision) + 1e-9 * weights)
        return self.errors(scores, targets) * nats, slopes

    def gradient(self, scores: Floats, targets: Floats) -> Floats:
        return (scores - targets) * self._secant(scores, targets, self.noise) / self.degree

    def least_gain(self, total: float) -> float:
        return 0.02 + 1e-4 * total

    def for_screening(self, slopes: Slopes, weights: Floats) -> Slopes:
        return slopes._replace(diagonal=weights[None] / self.noise)

    def for_student(self) -> Loss:
        return Squared(centre=self.centre, unit=self.unit, noise=self.noise)

    def kernel_parameters(self) -> tuple[float, ...]:
        return self.scale, _KNEE * math.sqrt(_KERNEL_NOISE) * self.unit, 2 / self.degree


def written_loss(given: str | Callable[..., Any], data: Dataset) -> WrittenLoss:
    expression = _parsed(given) if isinstance(given, str) else None
    function = partial(_evaluated, expression) if expression else _in_order(given)
    target, centre = data.target, float(np.median(data.target))
    unit = 2.0 ** round(math.log2(Squared.of(data).unit))  # Scaling by it loses no bits.
    ends = float(target.min()), float(target.max())
    loss = WrittenLoss(
        function=function, expression=expression, ends=ends, centre=centre, unit=unit
    )
    whole, half = (loss._excess(target + share * (centre - target), target) for share in (1, 0.5))
    if not np.isfinite(whole).all():
        where = f"where the target is {target[~np.isfinite(whole)][0]:g}"
        raise RulecError(f"the loss has no finite value {where}")
    if whole.min() < -1e-6 * np.abs(whole).max() or (ends[0] < ends[1] and not whole.any()):
        raise RulecError("the loss must be least where value equals target, and grow from there")
    mean, halved = (float(np.average(each, weights=data.weights)) for each in (whole, half))
    degree = np.clip(math.log2(mean / halved), 1, 2) if mean > 0 and halved > 0 else 2
    return replace(loss, scale=1 / (mean or 1), degree=float(degree))


def _parsed(text: str) -> Function:
    start = Place("the loss", text, 0)
    parser = Parser(lex(text, start), Scope(_OPERANDS), start.shifted(len(text)))
    body = parser.expression()
    if parser.peek().kind != "end":
        raise parser.unexpected("an operator or the end")
    names = tuple(item.name for item in _OPERANDS.features)

    def as_name(node: Node) -> Node:
        if node.op == "missing":
            raise RulecError("a loss cannot test for a missing value")
        return named(names[node.column]) if node.op == "feature" else node

    return Function("loss", names, rewrite(body, as_name))


def _evaluated(expression: Function, values: Floats, targets: Floats) -> Floats:
    evaluator = Evaluator(_OPERANDS, [values, targets])
    evaluator.variables = {"value": values, "target": targets}
    return evaluator(expression.body)


def _in_order(function: Any) -> Any:
    """The value comes first, unless the parameters' names say otherwise."""
    with suppress(ValueError):
        if list(inspect.signature(function).parameters)[:2] in _TARGET_FIRST:
            return lambda values, targets: function(targets, values)
    return function
