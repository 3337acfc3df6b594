"""Features and their weights as a rule."""

from collections.abc import Sequence

import numpy as np

from rulec.arrays import Array
from rulec.rule.decisions import by_scores
from rulec.rule.node import Node, named
from rulec.rule.rule import Rule, Step, output_names
from rulec.rule.signature import Signature
from rulec.rule.sums import weighted_sum


def weighted_sums(
    signature: Signature, features: Sequence[Node], weights: Array, step: float
) -> Rule:
    """`weights` are the scores by the features, and last an intercept."""
    taken, letter = {column.name for column in signature.source.features}, "f"
    while any(f"{letter}{n + 1}" in taken for n in range(len(features))):
        letter += "f"
    used = np.flatnonzero(weights[:, :-1].any(axis=0))
    steps = [Step(f"{letter}{n + 1}", features[index]) for n, index in enumerate(used.tolist())]
    names, n_classes = [named(step.name) for step in steps], len(signature.classes)
    for output, row in zip(output_names(n_classes), weights.astype(np.float64), strict=True):
        steps.append(Step(output, weighted_sum(row[used].tolist(), names, float(row[-1]), step)))
    return Rule(signature, (*steps, *[by_scores(n_classes)] * bool(n_classes)))
