"""Checks that a rule from outside, loaded or written, can be evaluated and exported."""

import math
from collections.abc import Collection, Mapping

from rulec.errors import RulecError
from rulec.limits import MAX_DEPTH, MAX_FEATURE_NODES, MAX_NODES
from rulec.rule.node import Node, depth, size, walk
from rulec.rule.operators import OPERATORS
from rulec.rule.piecewise import PIECEWISE, fault_of
from rulec.rule.rule import CLASS, SCORE, VALUE, Function, Rule, score_name
from rulec.rule.signature import Signature
from rulec.rule.text import is_plain_name
from rulec.rule.window_operators import WINDOW_OPERATORS, is_reduction


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise RulecError(message)


def verify(rule: Rule) -> None:
    signature = rule.signature
    _require(rule.size <= MAX_NODES, f"a rule may have at most {MAX_NODES:,} nodes")
    arities = verify_functions(rule.functions)
    answer = CLASS if signature.classes else VALUE
    _require(bool(rule.steps) and rule.steps[-1].name == answer, f"the rule must end in `{answer}`")
    scores = {score_name(index) for index in range(len(signature.classes))}
    assigned: set[str] = set()
    for step in rule.steps:
        _require(step.name in scores or is_plain_name(step.name), "a step has a bad name")
        _require(all(note.isprintable() for note in step.notes), "a note is not printable")
        if step.adds or step.guard is not None:
            _require(step.name in assigned, f"`{step.name}` needs a value before it is changed")
        numbers = list(step.expressions)
        if step.name == CLASS:
            _require(answer == CLASS and not step.adds, "`class` is set, and only to classify")
            numbers[-1:] = _tests_of_class(step.value, signature, scores <= assigned)
        for root in step.expressions:
            _require(depth(root) <= MAX_DEPTH, f"a rule may nest at most {MAX_DEPTH} deep")
        for root in numbers:
            _verify_number(root, signature, assigned - {CLASS}, arities)
        assigned.add(step.name)
    _require(not (SCORE in assigned and scores & assigned), "`score` is both one and many")


def verify_measure(root: Node, source: Signature) -> None:
    _require(size(root) <= MAX_FEATURE_NODES and depth(root) <= MAX_DEPTH, "a feature is too large")
    _require(is_reduction(root), "a window feature is not a reduction")
    _verify_number(root, source, (), {}, allows_windows=True)


def verify_functions(
    functions: Collection[Function], allows_windows: bool = False
) -> dict[str, int]:
    """Each function's number of parameters."""
    arities: dict[str, int] = {}
    cost: dict[str, int] = {}
    nesting: dict[str, int] = {}
    for name, parameters, body in functions:
        _require(all(map(is_plain_name, (name, *parameters))), "a function has a bad name")
        _require(name not in arities, f"{name} is defined twice")
        _require(
            1 <= len(set(parameters)) == len(parameters) <= 8, "give 1 to 8 distinct parameters"
        )
        _verify_number(body, Signature((), ""), parameters, arities, allows_windows)
        calls = [node.name for node in walk(body) if node.op == "call"]
        cost[name] = sum(1 for _ in walk(body)) + sum(cost[call] for call in calls)
        nesting[name] = depth(body) + max((nesting[call] for call in calls), default=0)
        _require(cost[name] <= 1000 and nesting[name] <= 40, f"{name} is too large")
        arities[name] = len(parameters)
    return arities


def _tests_of_class(root: Node, signature: Signature, has_scores: bool) -> list[Node]:
    """The conditions of a tree whose every outcome must be a class."""
    if root.op == "argmax":
        _require(has_scores, "argmax needs a score for every class")
        return []
    tests, pending = [], [root]
    while pending:
        node = pending.pop()
        if node.op == "if" and len(node.args) == 3:
            tests.append(node.args[0])
            pending += node.args[1:]
        else:
            is_class = node.op == "label" and node.value in range(len(signature.classes))
            _require(is_class and not node.args, "`class` must be set to a class")
    return tests


def _verify_number(
    root: Node,
    signature: Signature,
    names: Collection[str],
    arities: Mapping[str, int],
    allows_windows: bool = False,
) -> None:
    for node in walk(root):
        arity = 0
        if node.op in OPERATORS:
            arity = OPERATORS[node.op].arity
            _require(not node.name, "an operator has a name")
        elif node.op in WINDOW_OPERATORS and allows_windows:
            arity = WINDOW_OPERATORS[node.op].arity
        elif node.op in PIECEWISE:
            arity = len(node.args)
            _require(not (fault := fault_of(node)), fault)
        elif node.op == "call":
            _require(node.name in arities, "an undefined function is called")
            arity = arities[node.name]
        elif node.op == "name":
            _require(node.name in names, f"`{node.name}` is read before it has a value")
        elif node.op in ("feature", "missing", "category"):
            _require(0 <= node.column < len(signature.features), "a column is out of reach")
            codes = range(len(signature.features[node.column].categories))
            _require(node.op != "category" or node.value in codes, "a category does not exist")
        else:
            _require(node.op == "const", "a class or an unknown operator is used as a number")
            _require(math.isfinite(node.value), "a constant is not finite")
        _require(len(node.args) == arity, f"{node.op} takes {arity} operands")
