"""The operator table's rows for a log: filters of a signal, and reductions over a window."""

from collections.abc import Callable
from typing import NamedTuple

from rulec.rule.node import Node, apply, joined

SIGNAL, VALUE, SAMPLES, FREQUENCY, NUMBER = "svkfn"
SCALED = "scaled"


class WindowOperator(NamedTuple):
    name: str
    types: str
    """Operand types, then the result's: s is a signal, and v has one value in each window. The
    rest are written numbers: k counts samples, f is in cycles a sample, and n is any."""
    definition: Callable[..., Node] | None = None
    """In terms of other operators. signals/lowering.py has the integer form of the rest."""

    @property
    def takes(self) -> str:
        return self.types[:-2]

    @property
    def arity(self) -> int:
        return len(self.takes)

    @property
    def is_reduction(self) -> bool:
        return self.types[-1] == VALUE


def _length(*parts: Node) -> Node:
    return apply("sqrt", joined("add", (apply("square", part) for part in parts)))


def _energy(*operands: Node) -> Node:
    return apply("mean", apply("square", apply("band", *operands)))


_ROWS = (
    WindowOperator("lag", "sk>s"),
    WindowOperator("smooth", "sk>s"),
    WindowOperator("band", "sff>s"),
    WindowOperator("hypot", "ss>s", _length),
    WindowOperator("magnitude", "sss>s", _length),
    WindowOperator("mean", "s>v"),
    WindowOperator("deviation", "s>v"),
    WindowOperator("least", "s>v"),
    WindowOperator("greatest", "s>v"),
    WindowOperator("crossings", "s>v"),
    WindowOperator("energy", "sff>v", _energy),
    WindowOperator(SCALED, "vnn>v"),
)
WINDOW_OPERATORS = {row.name: row for row in _ROWS}


def is_reduction(node: Node) -> bool:
    return node.op in WINDOW_OPERATORS and WINDOW_OPERATORS[node.op].is_reduction


def can_be_scaled(node: Node) -> bool:
    """Whether `scaled` takes it in whole numbers: a reduction, or the root of one."""
    inner = node.args[0] if node.op == "sqrt" else node
    return is_reduction(inner) and inner.op != SCALED
