"""What a rule means, in NumPy."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rulec.arrays import Array, Columns, Floats, rows_of
from rulec.rule.node import Node, branches, size
from rulec.rule.operators import OPERATORS
from rulec.rule.piecewise import PIECEWISE, look_up
from rulec.rule.rule import Function, Rule, Step, score_name
from rulec.rule.signature import Signature
from rulec.threads import shared_map

type _Variables = dict[str, Floats]
_BLOCK_ROWS = 1 << 16  # Intermediates stay in the cache, and threads seldom wait for the GIL.


class Evaluator:
    """Evaluates expressions and runs steps on a set of rows."""

    def __init__(
        self, signature: Signature, columns: Columns, functions: Sequence[Function] = ()
    ) -> None:
        self.signature, self.columns = signature, columns
        self.functions = {function.name: function for function in functions}
        self.variables: dict[str, Any] = {}
        self._filled: dict[int, Floats] = {}
        self._kept: dict[Node, Floats] = {}

    def __call__(self, node: Node) -> Floats:
        """One number per row. A truth value is 0 or 1."""
        if node.op == "feature":
            return self.column(node.column)
        with np.errstate(all="ignore"):
            return self.per_row(self._number(node, self.variables))

    def keep(self, nodes: Iterable[Node]) -> None:
        """Hold on to these expressions' values, and no others, for those that contain them."""
        kept = {}
        for node in sorted(nodes, key=size):
            self._kept[node] = kept[node] = self(node)
        self._kept = kept

    def forget_columns(self) -> None:
        """Let go of the columns that have been read, which may be copies."""
        self._filled.clear()

    def per_row(self, values: Any) -> Floats:
        return np.broadcast_to(values, len(self.columns[0])) if np.ndim(values) == 0 else values

    def run(self, step: Step) -> None:
        value = self(step.value)
        if step.adds:
            with np.errstate(all="ignore"):
                value = self.variables[step.name] + value
        if step.guard is not None:
            value = np.where(self(step.guard) != 0, value, self.variables[step.name])
        self.variables[step.name] = value

    def _number(self, node: Node, variables: dict[str, Any]) -> Any:
        return np.asarray(self.value(node, variables), np.float64)

    def value(self, node: Node, variables: dict[str, Any]) -> Any:
        if node.args and self._kept and (kept := self._kept.get(node)) is not None:
            return kept
        match node.op:
            case "const" | "category" | "label":
                return node.value
            case "feature":
                return self.column(node.column)
            case "missing":
                return ~np.isfinite(self.columns[node.column])
            case "name":
                return variables[node.name]
            case "argmax":
                return self._argmax()
            case "call":
                function = self.functions[node.name]
                values = [self._number(arg, variables) for arg in node.args]
                return self.value(
                    function.body, dict(zip(function.parameters, values, strict=True))
                )
        operands = [self.value(arg, variables) for arg in node.args]
        if node.op in PIECEWISE:
            return look_up(node.op, np.asarray(operands[0], np.float64), operands[1:])
        return OPERATORS[node.op](operands)

    def column(self, column: int) -> Floats:
        """A feature as the rule reads it, with its gaps filled."""
        if column not in self._filled:
            values = np.ascontiguousarray(self.columns[column], np.float64)
            feature = self.signature.features[column]
            if not feature.categories and not (known := np.isfinite(values)).all():
                values = np.where(known, values, feature.fill)
            self._filled[column] = values
        return self._filled[column]

    def _argmax(self) -> Any:
        # As in the C: the first of equal scores wins, and a NaN never takes the lead.
        first, count = self.variables[score_name(0)], len(self.signature.classes)
        best, top = np.zeros((), np.min_scalar_type(count)), np.fmin(first, np.inf)
        for index in np.arange(1, count, dtype=best.dtype):
            score = self.variables[score_name(int(index))]
            best, top = np.maximum(best, (score > top) * index), np.fmax(top, score)
        return best


def run(rule: Rule, columns: Columns) -> Evaluator:
    evaluator = Evaluator(rule.signature, columns, rule.functions)
    for step in rule.steps:
        evaluator.run(step)
    return evaluator


def _in_blocks[T](rule: Rule, columns: Columns, result: Callable[[Rule, _Variables], T]) -> list[T]:
    def block(start: int) -> T:
        rows = rows_of(columns, slice(start, start + _BLOCK_ROWS))
        return result(rule, run(rule, rows).variables)

    return shared_map(block, range(0, max(len(columns[0]), 1), _BLOCK_ROWS))


def _answers(rule: Rule, variables: _Variables) -> Array:
    answers = variables[rule.steps[-1].name]
    if rule.signature.classes:
        return answers.astype(np.intp)
    return np.where(np.isfinite(answers), answers, rule.signature.fallback)


def predict(rule: Rule, columns: Columns) -> Array:
    """Class indices, or finite values."""
    return np.concatenate(_in_blocks(rule, columns, _answers))


def answers_and_outputs(rule: Rule, columns: Columns) -> tuple[Array, Floats]:
    """`predict`, and what lies behind it: each class's finite log odds by rows, or the values."""
    blocks = _in_blocks(rule, columns, lambda *block: (_answers(*block), _scores(*block)))
    answers, scores = (np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True))
    if rule.shares:
        return answers, np.log(np.maximum(rule.shares, 1e-300)).T[:, answers]
    if not rule.score_names:
        return answers, answers[None]
    return answers, np.nan_to_num(scores, nan=-1e300).clip(-1e300, 1e300)


def _scores(rule: Rule, variables: _Variables) -> Floats:
    """With zeros for the first of two classes."""
    scores = [variables[name] for name in rule.score_names]
    return np.array([np.zeros_like(scores[0]), *scores] if len(scores) == 1 else scores)


def reaches_else(rule: Rule, columns: Columns) -> Array:
    """Whether each row gets past every condition of the last step's chain."""
    evaluator, is_left = run(rule, columns), np.ones(len(columns[0]), bool)
    for condition, _ in branches(rule.steps[-1].value)[0]:
        is_left &= evaluator(condition) == 0
    return is_left


def probabilities(rule: Rule, columns: Columns) -> Floats:
    """One row of class probabilities per row."""
    if rule.shares:
        shares: Floats = np.array(rule.shares)[predict(rule, columns)]
        return shares
    return np.concatenate(_in_blocks(rule, columns, _softmax))


def _softmax(rule: Rule, variables: _Variables) -> Floats:
    scores = _scores(rule, variables)
    # Of two classes, a threshold may predict the less likely.
    is_binary = len(rule.score_names) == 1
    likeliest = (scores[1] > 0 if is_binary else variables[rule.steps[-1].name]).astype(np.intp)
    with np.errstate(all="ignore"):
        odds = np.exp(scores - np.take_along_axis(scores, likeliest[None], axis=0))
    # A score that is not finite leaves the likeliest class, and only it, in the running.
    odds[np.isnan(odds)] = 0
    np.put_along_axis(odds, likeliest[None], 1, axis=0)
    shares: Floats = (odds / odds.sum(axis=0)).T
    return shares
