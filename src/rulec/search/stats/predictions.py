"""A rule's answers and probabilities on a data set's rows."""

from dataclasses import replace

import numpy as np

from rulec.arrays import Array, Floats
from rulec.metrics import Predictions
from rulec.rule import evaluate
from rulec.rule.rule import Rule
from rulec.table.dataset import Dataset


def from_outputs(outputs: Floats, data: Dataset) -> Predictions:
    answers = outputs.argmax(axis=0) if data.n_classes else outputs[0]
    return Predictions(data.target, data.weights, answers, outputs)


def from_rule(rule: Rule, data: Dataset) -> Predictions:
    return Predictions(data.target, data.weights, *evaluate.answers_and_outputs(rule, data.columns))


def with_shares(rule: Rule, data: Dataset, answers: Array | None = None) -> Rule:
    """A rule without log odds takes its probabilities from how often each answer was right."""
    if not data.n_classes or rule.has_log_odds:
        return rule
    return replace(rule, shares=shares_of(rule, data, answers))


def shares_of(
    rule: Rule, data: Dataset, answers: Array | None = None
) -> tuple[tuple[float, ...], ...]:
    answers = evaluate.predict(rule, data.columns) if answers is None else answers
    count, weights = data.n_classes, data.weights / data.weights.mean()
    pairs = np.bincount(answers * count + data.target, weights, count**2)
    counts = pairs.reshape(count, count) + 1 / count
    np.fill_diagonal(counts, counts.max(axis=1) + 1 / count)  # The answer stays the likeliest.
    shares = counts / counts.sum(axis=1, keepdims=True)
    return tuple(map(tuple, shares.tolist()))
