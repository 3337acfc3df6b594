"""A grammar's sentence as a whole rule."""

from collections.abc import Sequence

import numpy as np

from rulec.errors import RulecError
from rulec.grammar.tables import Tables
from rulec.rule.decisions import by_nearest
from rulec.rule.evaluate import run
from rulec.rule.node import Node, const, label, rewrite
from rulec.rule.rule import CLASS, VALUE, Rule, Step
from rulec.rule.simplify import without_unused
from rulec.table.dataset import Dataset


def plain_constants(tree: Node) -> Node:
    """The tree without the marks that tell fitted constants from written ones."""
    return rewrite(tree, lambda node: const(node.value) if node.op == "const" else node)


def classes_only(node: Node, numbers: Sequence[float]) -> Node | None:
    """The tree with classes as its outcomes, if each is a class or a class's number."""
    if node.op == "if":
        yes, no = (classes_only(arg, numbers) for arg in node.args[1:])
        return yes and no and node._replace(args=(_numbers_only(node.args[0], numbers), yes, no))
    if node.op == "const" and node.value in numbers:
        return label(numbers.index(node.value))
    return node if node.op == "label" else None


def _numbers_only(tree: Node, numbers: Sequence[float]) -> Node:
    return rewrite(tree, lambda n: const(numbers[int(n.value)]) if n.op == "label" else n)


def numbered_steps(tree: Node, numbers: Sequence[float]) -> tuple[Step, ...]:
    """Steps that answer with the tree's value, or with the class whose number is nearest to it."""
    if not numbers:
        return (Step(VALUE, tree),)
    if classes := classes_only(tree, numbers):
        return (Step(CLASS, classes),)
    return Step(VALUE, _numbers_only(tree, numbers)), by_nearest(numbers)


def rule_of(steps: tuple[Step, ...], tables: Tables, data: Dataset) -> Rule:
    return without_unused(Rule(data.signature, steps, tables.functions))


def is_finite(rule: Rule, data: Dataset) -> bool:
    """Whether the sentence has a value on every training row in double precision too."""
    return all(np.isfinite(values).all() for values in run(rule, data.columns).variables.values())


class NoRuleError(RulecError):
    """A search ended without a rule that it may return."""


def no_rule_found(max_nodes: int | None) -> NoRuleError:
    within = f" of at most {max_nodes} nodes" if max_nodes else ""
    return NoRuleError(
        f"no rule{within} that is finite on every row was found; "
        "allow a longer search, a longer genome or more nodes"
    )
