"""Rewrites that shorten a rule without changing its answers."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.limits import MAX_DEPTH, MAX_NODES
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import (
    Node,
    apply,
    const,
    depth,
    is_truth,
    leads_with_minus,
    negated,
    rewrite,
    walk,
)
from rulec.rule.operators import OPERATORS
from rulec.rule.rule import Rule, Step, score_name

_ZERO, _ONE = const(0), const(1)
_OPPOSITE = {"add": "sub", "sub": "add"}


def simplify(node: Node) -> Node:
    """The same value for every input, non-finite intermediates included."""
    return rewrite(node, _simplified)


def _simplified(node: Node) -> Node:
    if node.op not in OPERATORS:
        return node
    if all(arg.op == "const" for arg in node.args):
        return _folded(node)
    match node.op, node.args:
        case "if", (Node("const", value=truth), yes, no):
            return yes if truth else no
        case "if", (_, yes, no) if yes == no:
            return yes
        case "if", (Node("not", (condition,)), yes, no):
            return apply("if", condition, no, yes)
        case "and" | "or", (Node("const") as fixed, other) | (other, Node("const") as fixed):
            if bool(fixed.value) == (node.op == "or"):
                return const(node.op == "or")
            return other if is_truth(other) else node
        case "and" | "or" | "min" | "max", (left, right) if left == right:
            return left if is_truth(left) or node.op in ("min", "max") else node
        case "lt" | "gt", (left, right) if left == right:
            return _ZERO
        case "not", (Node("not", (inner,)),) if is_truth(inner):
            return inner
        case "neg", (Node("neg", (inner,)),):
            return inner
        case "abs", (Node("abs" | "square" | "exp") as inner,):
            return inner
        case "mul" | "div" | "pow", (other, one) if one == _ONE:
            return other
        case "pow", (_, zero) if zero == _ZERO:
            return _ONE
        case "mul", (one, other) if one == _ONE:
            return other
        case "mul", (Node("const", value=-1), other):
            return _simplified(apply("neg", other))
        case "sub", (other, zero) if zero == _ZERO:
            return other
        case "add" | "sub", (left, Node("neg", (right,))):
            return apply(_OPPOSITE[node.op], left, right)
        case "add" | "sub", (left, right) if leads_with_minus(right):
            return _simplified(apply(_OPPOSITE[node.op], left, simplify(negated(right))))
    return node


def _folded(node: Node) -> Node:
    with np.errstate(all="ignore"):
        value = float(OPERATORS[node.op](arg.value for arg in node.args))
    # Neither an infinity nor the sign of a zero survives printing.
    is_negative_zero = value == 0 and math.copysign(1, value) < 0
    return const(value) if math.isfinite(value) and not is_negative_zero else node


def pruned(root: Node, evaluator: Evaluator) -> Node:
    """Without the branches and the tests that decide none of the evaluator's rows."""
    return _pruned(root, np.ones(len(evaluator.columns[0]), bool), evaluator)


def _pruned(node: Node, rows: Array, evaluator: Evaluator) -> Node:
    if node.op == "if":
        condition, yes, no = node.args
        taken = evaluator(condition) != 0
        if not (rows & taken).any():
            return _pruned(no, rows, evaluator)
        if not (rows & ~taken).any():
            return _pruned(yes, rows, evaluator)
        reached = (rows, rows & taken, rows & ~taken)
        return apply("if", *map(_pruned, node.args, reached, [evaluator] * 3, strict=True))
    if node.op in ("and", "or"):
        whole = evaluator(node)[rows]
        for side in node.args:
            if np.array_equal(evaluator(side)[rows], whole):
                return _pruned(side, rows, evaluator)
    return node._replace(args=tuple(_pruned(arg, rows, evaluator) for arg in node.args))


def inlined(rule: Rule, expand_calls: bool) -> dict[str, Node]:
    """Each name's final value as one expression of the columns alone."""
    values: dict[str, Node] = {}
    bodies: dict[str, tuple[tuple[str, ...], Node]] = {}

    def substituted(root: Node, names: dict[str, Node]) -> Node:
        def expand(node: Node) -> Node:
            if node.op == "call" and node.name in bodies:
                parameters, body = bodies[node.name]
                return substituted(body, dict(zip(parameters, node.args, strict=True)))
            return names.get(node.name, node) if node.op == "name" else node

        expanded = rewrite(root, expand)
        if next(islice(walk(expanded), MAX_NODES, None), None) or depth(expanded) > 2 * MAX_DEPTH:
            raise RulecError("the rule is too large to start a search from")
        return expanded

    bodies |= {
        name: (parameters, body) for name, parameters, body in rule.functions if expand_calls
    }
    for step in rule.steps:
        values[step.name] = substituted(step.result, values)
    return values


def without_unused(rule: Rule) -> Rule:
    """Keep the steps and functions that the answer depends on."""
    needed = {rule.steps[-1].name}
    called: set[str] = set()
    kept: list[Step] = []
    for step in reversed(rule.steps):
        if step.name not in needed:
            continue
        kept.append(step)
        if step.guard is None and not step.adds:
            needed.remove(step.name)
        for node in (node for root in step.expressions for node in walk(root)):
            if node.op == "argmax":
                needed.update(map(score_name, range(len(rule.signature.classes))))
            elif node.op in ("name", "call"):
                (needed if node.op == "name" else called).add(node.name)
    for function in reversed(rule.functions):
        if function.name in called:
            called.update(node.name for node in walk(function.body) if node.op == "call")
    functions = tuple(function for function in rule.functions if function.name in called)
    return replace(rule, steps=tuple(reversed(kept)), functions=functions)
