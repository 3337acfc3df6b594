"""The units that a grammar offers, and their values and derivatives for a whole layer at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.grammar.binding import BoundGrammar
from rulec.grammar.phrases import LINEAR
from rulec.grammar.sentences import Sampler
from rulec.rule.derivatives import OPERANDS, RESULT, slopes_of
from rulec.rule.node import Node, columns_in, named, rewrite, walk
from rulec.rule.operators import OPERATORS
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import VALUE, Rule, Step
from rulec.rule.simplify import inlined

_SAMPLES = 200
type Values = dict[Node, Any]


def _value(node: Node, values: Values) -> Any:
    """In single precision. `values` has the names' to begin with, and then every node's."""
    if node.op == "const":
        return np.float32(node.value)
    if node not in values:
        values[node] = OPERATORS[node.op].numpy(*_operands(node, values))
    return values[node]


def _operands(node: Node, values: Values) -> list[Any]:
    kinds = (bool if kind == "t" else np.float32 for kind in OPERATORS[node.op].takes)
    return [
        _value(arg, values).astype(kind, copy=False)
        for arg, kind in zip(node.args, kinds, strict=True)
    ]


@dataclass(frozen=True)
class Shape:
    """A unit, in which names stand for its weighted sums, its constants and its columns."""

    node: Node
    sums: tuple[Node, ...]
    constants: tuple[Node, ...] = ()
    columns: tuple[tuple[Node, Node], ...] = ()
    """Each name, with the expression of columns that it stands for."""

    @cached_property
    def _fitted(self) -> set[Node]:
        names = {*self.sums, *self.constants}
        return {node for node in walk(self.node) if not names.isdisjoint(walk(node))}

    def forward(self, values: Values) -> Array:
        result: Array = np.asarray(_value(self.node, values), np.float32)
        return result

    def backward(self, values: Values, gradient: Array) -> Mapping[Node, Array]:
        """By each of the sums and the constants that it depends on, after `forward`."""
        gradients: dict[Node, Array] = {}
        pending = [(self.node, gradient)]
        while pending:
            node, gradient = pending.pop()
            if not node.args:
                gradients[node] = gradients[node] + gradient if node in gradients else gradient
                continue
            operands = _operands(node, values)
            own = {named(name): each for name, each in zip(OPERANDS, operands, strict=False)}
            own[named(RESULT)] = values[node]
            pending += [
                (arg, np.multiply(gradient, _value(slope, own), dtype=np.float32))
                for arg, slope in zip(node.args, slopes_of(node.op), strict=False)
                if arg in self._fitted
            ]
        return gradients

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether doubling its sums doubles it, so that the next layer can undo any scale."""
        if self.constants or self.columns:
            return False
        sums = np.random.default_rng(0).normal(0, 9, (len(self.sums), 99)).astype(np.float32)
        with np.errstate(all="ignore"):
            once, twice = (
                self.forward(dict(zip(self.sums, k * sums, strict=True))) for k in (1, 2)
            )
        return bool(np.array_equal(2 * once, twice))

    def written(self, fitted: Mapping[Node, Node]) -> Node:
        own = {**fitted, **dict(self.columns)}
        return rewrite(self.node, lambda node: own.get(node, node) if not node.args else node)


SUM = Shape(named("sum 0"), (named("sum 0"),))


def _shape_of(sentence: Node) -> Shape:
    sums: list[Node] = []
    constants: dict[Node, None] = {}
    columns: dict[Node, Node] = {}
    numbers = count()

    def visit(node: Node) -> Node:
        if node.op == LINEAR:
            sums.append(named(f"sum {len(sums)}"))
            return sums[-1]
        if node.op == "name":  # Every <const> is called c, and each is its own.
            name = named(f"c {next(numbers)}") if node.name == "c" else node
            constants[name] = None
            return name
        if columns_in([node]) and not any(n.op in (LINEAR, "name") for n in walk(node)):
            return columns.setdefault(node, named(f"column {len(columns)}"))
        if node.op in PIECEWISE:
            raise RulecError(f"a term with <{LINEAR}> cannot fit the operand of {node.op}")
        return node._replace(args=tuple(map(visit, node.args)))

    node = visit(sentence)
    return Shape(node, tuple(sums), tuple(constants), tuple((n, c) for c, n in columns.items()))


def sampled_shapes(grammar: BoundGrammar) -> list[Shape]:
    """As often as the grammar gives each, with its functions spelled out."""
    scope, shapes = grammar.scope, []
    for sample in Sampler(grammar).expressions(_SAMPLES):
        if any(node.op == "label" for node in walk(sample)):
            raise RulecError(f"{grammar.name} describes whole rules, not terms; use the ge method")
        if any(node.op == LINEAR for node in walk(sample)):
            shape = _shape_of(sample)
            rule = Rule(
                scope.signature, (Step(VALUE, shape.node),), tuple(scope.functions.values())
            )
            node = inlined(rule, expand_calls=True)[VALUE]
            shapes.append(Shape(node, shape.sums, shape.constants, shape.columns))
    return shapes
