"""What a rule answers in single precision."""

from typing import Any

import numpy as np

from rulec.arrays import Array, Columns, Floats
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, is_truth, walk
from rulec.rule.rule import Rule, Step
from rulec.rule.text import TextWriter


def rounded(values: Any) -> Floats:
    with np.errstate(over="ignore"):
        narrow: Floats = np.asarray(values, np.float32).astype(np.float64)
    return narrow


class _Single(Evaluator):
    def value(self, node: Node, variables: dict[str, Any]) -> Any:
        return rounded(super().value(node, variables))

    def run(self, step: Step) -> None:
        super().run(step)
        self.variables[step.name] = rounded(self.variables[step.name])


def predict_in_float(rule: Rule, columns: Columns) -> Array:
    """What the C answers, but for the last bit of a library function. This needs no compiler."""
    inputs = [rounded(c) if i in rule.used_columns else c for i, c in enumerate(columns)]
    machine = _Single(rule.signature, inputs, rule.functions)
    for step in rule.steps:
        machine.run(step)
    answers: Floats = machine.variables[rule.steps[-1].name]
    if rule.signature.classes:
        return answers.astype(np.intp)
    return np.where(np.isfinite(answers), answers, rounded(rule.signature.fallback))


def coarsest_term(rule: Rule, columns: Columns) -> str:
    """The one whose rounding errors are the largest beside its own variation; the shortest of
    those that are about as bad."""
    machines = [kind(rule.signature, columns, rule.functions) for kind in (Evaluator, _Single)]
    errors: dict[Node, float] = {}
    for step in rule.steps:
        for node in (
            node
            for root in step.expressions
            for node in walk(root)
            if not is_truth(node) and node.op != "if"
        ):
            exact, narrow = (machine(node) for machine in machines)
            with np.errstate(all="ignore"):
                gaps = np.nan_to_num(np.abs(exact - narrow), nan=0, posinf=1e300)
                finite = exact[np.isfinite(exact)].clip(-1e150, 1e150)
            spread = np.std(finite - finite[0]) if len(finite) else 0
            errors[node] = float(gaps.clip(0, 1e150).mean() / spread) if spread else 0
        for machine in machines:
            machine.run(step)
    worst, writer = max(errors.values()), TextWriter(rule.signature)
    return min((writer.expression(n) for n, error in errors.items() if error >= worst / 4), key=len)
