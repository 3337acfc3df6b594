"""The operator table's derivatives, as expressions."""

from functools import cache

from rulec.rule.node import Node
from rulec.rule.operators import OPERATORS
from rulec.rule.parser import parse_rule
from rulec.rule.signature import Signature

OPERANDS, RESULT = "abc", "r"


@cache
def slopes_of(op: str) -> tuple[Node, ...]:
    """By each operand, in the names OPERANDS and RESULT. None for an operator that is flat."""
    texts = (
        f"def slope(a, b, c, r) = {text}; value = slope(1, 1, 1, 1)"
        for text in OPERATORS[op].slopes
    )
    return tuple(parse_rule(text, Signature((), "")).functions[0].body for text in texts)
