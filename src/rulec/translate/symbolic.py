"""A rule as a SymPy expression of its columns."""

import math
from fractions import Fraction
from typing import Any

import sympy

from rulec.codegen.fixed.lowering import definition
from rulec.errors import RulecError
from rulec.rule.node import Node, is_truth
from rulec.rule.operators import OPERATORS
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import Rule
from rulec.rule.simplify import inlined
from rulec.translate.common import as_branches

_BY_OPERATOR = {
    "add": sympy.Add, "mul": sympy.Mul, "pow": sympy.Pow, "neg": lambda a: -a,
    "sub": lambda a, b: a - b, "div": lambda a, b: a / b,
    "lt": sympy.Lt, "le": sympy.Le, "gt": sympy.Gt, "ge": sympy.Ge, "eq": sympy.Eq, "ne": sympy.Ne,
    "and": sympy.And, "or": sympy.Or, "not": sympy.Not,
    "nand": sympy.Nand, "nor": sympy.Nor, "xor": sympy.Xor,
    "if": lambda a, b, c: sympy.Piecewise((b, a), (c, True)),
    "min": sympy.Min, "max": sympy.Max, "abs": sympy.Abs, "mod": sympy.Mod,
    "log10": lambda a: sympy.log(a, 10),
    **{
        name: getattr(sympy, name)
        for name in "sign floor sqrt exp log sin cos tan asin acos atan atan2 tanh".split()  # noqa: SIM905
    },
}  # fmt: skip
"""The rest are spelled out from their C."""


def as_sympy(rule: Rule) -> Any:
    """Missing values and the fallback for an undefined answer are no part of it."""
    if rule.signature.window:
        raise RulecError("a log's rule has reductions over a window, which SymPy cannot express")
    values, features = inlined(rule, expand_calls=True), rule.signature.features

    def converted(node: Node, names: dict[str, Any], kind: str = "n") -> Any:
        value = written(node, names)
        if kind == "t":
            return value if is_truth(node) else sympy.Ne(value, 0)
        return sympy.Piecewise((1, value), (0, True)) if is_truth(node) else value

    def written(node: Node, names: dict[str, Any]) -> Any:
        if node.op in PIECEWISE:
            return written(as_branches(node, node.args[0]), names)
        match node.op:
            case "feature":
                return sympy.Symbol(features[node.column].name)
            case "missing":
                return sympy.Ne(sympy.Symbol(f"missing({features[node.column].name})"), 0)
            case "name":
                return names[node.name]
            case "const" | "category" | "label":
                return _number(node.value)
        kinds = OPERATORS[node.op].takes
        operands = [converted(arg, names, kind) for arg, kind in zip(node.args, kinds, strict=True)]
        if node.op in _BY_OPERATOR:
            return _BY_OPERATOR[node.op](*operands)
        _, parameters, body = definition(node.op)
        return converted(body, dict(zip(parameters, operands, strict=True)))

    answers = [converted(values[name], {}) for name in rule.score_names or [rule.steps[-1].name]]
    return answers if answers[1:] else answers[0]


def _number(value: float) -> Any:
    if value == math.pi:
        return sympy.pi
    return (
        sympy.Integer(int(value))
        if Fraction(value).denominator == 1
        else sympy.Float(repr(value), 15)
    )
