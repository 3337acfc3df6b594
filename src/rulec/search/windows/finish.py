"""A growth's stages as rules."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rulec.rule.digits import shortest_near
from rulec.rule.node import named
from rulec.rule.rule import VALUE, Rule, Step
from rulec.rule.signature import Signature
from rulec.rule.windows import Lifter, with_measures
from rulec.search.stats.regression import RegressionLoss
from rulec.search.windows.assemble import weighted_sums
from rulec.search.windows.growth import Growth, Stage
from rulec.search.windows.rounding import rounded_weights
from rulec.threads import shared_map

_INTERCEPT_SLACK = 0.01  # Of the errors' deviation.
_INTERCEPT_STEP = 1 / 8  # Log odds.


def rules_of(stages: Mapping[int, Stage], growth: Growth, signature: Signature) -> dict[int, Rule]:
    """With one signature, which has every feature that any of them reads."""
    write = _classifier if signature.classes else _regression
    written = shared_map(lambda stage: write(stage, growth, signature), list(stages.values()))
    lift = Lifter()
    rules = [rule.mapped(lift) for rule in written]
    signature = with_measures(signature, list(lift.columns)) if lift.columns else signature
    return {n: replace(rule, signature=signature) for n, rule in zip(stages, rules, strict=True)}


def _regression(stage: Stage, growth: Growth, signature: Signature) -> Rule:
    loss = stage.objective.loss
    assert isinstance(loss, RegressionLoss)
    (intercept, *weights), _ = rounded_weights(stage, growth.rows, loss.unit)
    slack = _INTERCEPT_SLACK * loss.unit * math.sqrt(loss.noise)
    row = np.append(weights, shortest_near(float(intercept[0]) + loss.centre, slack))
    rule = weighted_sums(signature, [term.feature for term in stage.terms], row[None], 1)
    value = loss.written_inverse(named(VALUE))
    return replace(rule, steps=(*rule.steps, *[Step(VALUE, value)] * bool(value.args)))


def _classifier(stage: Stage, growth: Growth, signature: Signature) -> Rule:
    """Every number is a multiple of a power of two, so that every type of export is exact."""
    loss, (scores, step) = growth.loss, rounded_weights(stage, growth.rows, None)
    offsets = loss.outputs_of(np.zeros((scores.shape[1], 1)))
    outputs = np.roll(loss.outputs_of(scores.T) - offsets, -1, axis=1)
    outputs[:, -1:] += offsets
    outputs = outputs[1:] - outputs[0] if len(outputs) == 2 else outputs
    steps = np.append(np.full(len(stage.terms), step), min(step, _INTERCEPT_STEP))
    features = [term.feature for term in stage.terms]
    return weighted_sums(signature, features, np.round(outputs / steps) * steps, step)
