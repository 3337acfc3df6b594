"""The one rule type that every method returns: a list of statements."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rulec.rule.node import Node, apply, columns_in, const, label, named, rewrite, size, walk
from rulec.rule.signature import Signature

VALUE, CLASS, SCORE = "value", "class", "score"


def score_name(class_index: int) -> str:
    return f"{SCORE}[{class_index}]"


def output_names(n_classes: int) -> list[str]:
    """Of the sums that a rule's answer comes from. Two classes share one."""
    if n_classes > 2:
        return list(map(score_name, range(n_classes)))
    return [SCORE if n_classes else VALUE]


def scored_class(name: str) -> int | None:
    """The inverse of `score_name`."""
    return int(name[len(SCORE) + 1 : -1]) if name.endswith("]") else None


class Step(NamedTuple):
    """`name = value` or `name += value`, perhaps behind `if (guard)`."""

    name: str
    value: Node
    guard: Node | None = None
    adds: bool = False
    notes: tuple[str, ...] = ()
    """A comment for each branch of an if / else-if chain."""

    @property
    def expressions(self) -> tuple[Node, ...]:
        return (self.value,) if self.guard is None else (self.guard, self.value)

    @property
    def size(self) -> int:
        return sum(map(size, self.expressions)) + (self.guard is not None) + self.adds

    @property
    def reads(self) -> set[str]:
        return {node.name for root in self.expressions for node in walk(root) if node.op == "name"}

    @property
    def unguarded(self) -> Node:
        """What it sets or adds, whether or not its guard holds."""
        if self.guard is None:
            return self.value
        return apply("if", self.guard, self.value, const(0) if self.adds else named(self.name))

    @property
    def result(self) -> Node:
        """Its name's value after it, from the names' values before."""
        return apply("add", named(self.name), self.unguarded) if self.adds else self.unguarded

    def mapped(self, change: Callable[[Node], Node]) -> Step:
        guard = None if self.guard is None else change(self.guard)
        return self._replace(guard=guard, value=change(self.value))


class Function(NamedTuple):
    """A user's own function. Its body reads its parameters and earlier functions only."""

    name: str
    parameters: tuple[str, ...]
    body: Node


@dataclass(frozen=True)
class Rule:
    """The last step is the answer: `value` for regression and `class` for classification."""

    signature: Signature
    steps: tuple[Step, ...]
    functions: tuple[Function, ...] = ()
    shares: tuple[tuple[float, ...], ...] = ()
    """Class probabilities for each predicted class. Empty when the scores are log odds."""

    def nodes(self) -> Iterator[Node]:
        for function in self.functions:
            yield from walk(function.body)
        for step in self.steps:
            for expression in step.expressions:
                yield from walk(expression)

    @cached_property
    def size(self) -> int:
        steps = self.written.steps
        return sum(step.size for step in steps) + sum(size(f.body) for f in self.functions)

    @property
    def written(self) -> Rule:
        """As it is printed: a window feature is its reduction, of the log's own columns."""
        if not self.signature.window:
            return self
        features = self.signature.features

        def measure(node: Node) -> Node:
            return (node.op == "feature" and features[node.column].measure) or node

        rule = self.mapped(lambda root: rewrite(root, measure))
        return replace(rule, signature=self.signature.source)

    @cached_property
    def used_columns(self) -> list[int]:
        return columns_in(root for step in self.steps for root in step.expressions)

    @cached_property
    def filled_columns(self) -> list[int]:
        """The numeric columns whose value, and so whose fill, the rule reads."""
        read = {node.column for node in self.nodes() if node.op == "feature"}
        return sorted(column for column in read if not self.signature.features[column].categories)

    @property
    def score_names(self) -> list[str]:
        """The log odds that decide the class: one per class, one for two classes, or none."""
        if self.steps[-1] == Step(CLASS, Node("argmax")):
            return [score_name(index) for index in range(len(self.signature.classes))]
        return [] if self.threshold is None else [SCORE]

    @property
    def has_log_odds(self) -> bool:
        """Whether its probabilities come from its scores."""
        return bool(self.score_names) and not self.shares

    @property
    def threshold(self) -> float | None:
        """Above this `score`, the answer is the second of two classes."""
        match self.steps[-1]:
            case Step(_, Node("if", (Node("gt", (left, Node("const") as cut)), *ends)), None):
                is_binary = len(self.signature.classes) == 2 and ends == [label(1), label(0)]
                return cut.value if is_binary and left == named(SCORE) else None
        return None

    def mapped(self, change: Callable[[Node], Node]) -> Rule:
        return replace(self, steps=tuple(step.mapped(change) for step in self.steps))

    def __str__(self) -> str:
        from rulec.rule.text import rule_text

        return rule_text(self)
