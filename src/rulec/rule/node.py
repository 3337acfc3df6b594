"""The expression tree."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from rulec.rule.operators import OPERATORS

_TRUTHS = {"missing", *(name for name, row in OPERATORS.items() if row.gives_truth)}


class Node(NamedTuple):
    """An operator with its operands, a `call` of the user's function `name`, or a leaf.

    The leaves are `const` (value), `feature` and `missing` (column), `category` (column, and its
    code in value), `label` (a class index in value), `name` (an earlier step or a function's
    parameter) and `argmax` (the class with the highest score). Only a search sets `slot`.
    """

    op: str
    args: tuple[Node, ...] = ()
    value: float = 0.0
    column: int = 0
    """A column of the table."""
    name: str = ""
    slot: int = 0
    """Where a search keeps the value of a fitted constant or a building block. Constants that
    share a slot above zero share a value."""


def const(value: float) -> Node:
    return Node("const", (), float(value) + 0.0)  # Adding zero turns -0.0 into 0.0.


def feature(column: int) -> Node:
    return Node("feature", column=column)


def missing(column: int) -> Node:
    return Node("missing", column=column)


def is_category(column: int, code: int) -> Node:
    return apply("eq", feature(column), Node("category", value=float(code), column=column))


def label(class_index: int) -> Node:
    return Node("label", value=float(class_index))


def named(name: str) -> Node:
    return Node("name", name=name)


def apply(op: str, *args: Node) -> Node:
    return Node(op, args)


def joined(op: str, operands: Iterable[Node]) -> Node:
    """a op b op c, from left to right."""
    return reduce(lambda left, right: apply(op, left, right), operands)


def operands_of(op: str, node: Node) -> list[Node]:
    """The inverse of `joined`, whatever the brackets."""
    return [each for arg in node.args for each in operands_of(op, arg)] if node.op == op else [node]


def walk(root: Node) -> Iterator[Node]:
    """Every node, parents first, operands from right to left. Reversed, this is postfix."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(node.args)


def columns_in(roots: Iterable[Node]) -> list[int]:
    nodes = (node for root in roots for node in walk(root))
    return sorted({node.column for node in nodes if node.op in ("feature", "missing")})


def rewrite(node: Node, change: Callable[[Node], Node]) -> Node:
    """Apply `change` to every node, operands first, from left to right."""
    if node.args:
        node = Node(node.op, tuple([rewrite(arg, change) for arg in node.args]), *node[2:])
    return change(node)


def replaced(root: Node, old: Node, new: Node) -> Node:
    return rewrite(root, lambda node: new if node == old else node)


def size(root: Node) -> int:
    nodes, count = [root], 0
    for node in nodes:
        nodes += node.args
        count += 2 if node.op in ("missing", "argmax") else 1  # These print as f(operand).
    return count


def depth(root: Node) -> int:
    levels, level = 0, [root]
    while level:
        levels, level = levels + 1, [arg for node in level for arg in node.args]
    return levels


def is_truth(node: Node) -> bool:
    return node.op in _TRUTHS


def negated(node: Node) -> Node:
    """Exactly minus the node, by the sign of a product's leading constant if it has one."""
    if node.op in ("mul", "div") and (left := negated(node.args[0])).op != "neg":
        return node._replace(args=(left, node.args[1]))
    return const(-node.value) if node.op == "const" and node.value else apply("neg", node)


def leads_with_minus(node: Node) -> bool:
    while node.op in ("mul", "div"):
        node = node.args[0]
    return node.op == "const" and node.value < 0


def branches(node: Node) -> tuple[list[tuple[Node, Node]], Node]:
    """An if / else-if chain as its (condition, value) pairs and its final else."""
    pairs = []
    while node.op == "if":
        condition, value, node = node.args
        pairs.append((condition, value))
    return pairs, node


def outcomes(node: Node) -> list[Node]:
    """What a tree of `if`s can end in."""
    return [end for arg in node.args[1:] for end in outcomes(arg)] if node.op == "if" else [node]


def chain(pairs: list[tuple[Node, Node]], otherwise: Node) -> Node:
    for condition, value in reversed(pairs):
        otherwise = apply("if", condition, value, otherwise)
    return otherwise
