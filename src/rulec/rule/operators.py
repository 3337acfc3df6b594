"""The operator table. The evaluator, the kernel, the export and the parsers all read it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import copysign, inf, isnan, pi
from typing import Any

import numpy as np

CHOICE, OR, AND, COMPARISON, SUM, PRODUCT, PREFIX, POWER, ATOM = range(1, 10)
ORDERINGS = ("lt", "le", "gt", "ge")


@dataclass(frozen=True)
class Operator:
    name: str
    types: str
    """Operand types, then the result's: n is a number and t a truth value, as in "nn>t"."""
    numpy: Callable[..., Any]
    c: str
    """A C expression of the operands a, b and c, with integer literals only."""
    slopes: tuple[str, ...] = ()
    """The derivative by each operand, in C, where r is the result. Empty means all zero."""
    symbol: str = ""
    precedence: int = ATOM
    aliases: tuple[str, ...] = ()
    span: tuple[float, float] | None = None
    """The result's range, where the operands' ends and zero do not reveal it."""
    beside: str = ""
    """Where a fitted constant starts, given the first other operand: at one of its values
    ("level"), at minus one of them ("offset"), near the reciprocal of one ("scale"), or at a small
    power ("exponent")."""
    pole: int = -1
    """Which operand must stay clear of zero, if any."""
    binds: int = 0
    """The precedence of the sign by which it may be written, where it is printed as a call."""

    @property
    def takes(self) -> str:
        return self.types[:-2]

    @property
    def arity(self) -> int:
        return len(self.types) - 2

    @property
    def gives_truth(self) -> bool:
        return self.types[-1] == "t"

    @cached_property
    def _dtypes(self) -> list[type]:
        return [bool if kind == "t" else np.float64 for kind in self.takes]

    def __call__(self, values: Iterable[Any]) -> Any:
        """The result on numbers or arrays, each read as the type of its operand."""
        return self.numpy(*map(np.asarray, values, self._dtypes, strict=False))


def _comparison(name: str, symbol: str, numpy: Callable[..., Any], *aliases: str) -> Operator:
    c = f"a {symbol} b"
    return Operator(name, "nn>t", numpy, c, (), symbol, COMPARISON, aliases, beside="level")


def _extreme(beats: np.ufunc, pick: np.ufunc) -> Callable[[Any, Any], Any]:
    def extreme(a: Any, b: Any) -> Any:
        if np.ndim(b) or isnan(b) or (not b and copysign(1, b) < 0):
            return np.where(beats(a, b), a, b)
        # Beside a constant, this is the same and ten times as fast. Adding b settles a zero's sign.
        return pick(a, b) if b else pick(a, b) + b

    return extreme


def _clamp(a: Any, b: Any, c: Any) -> Any:
    if not np.ndim(a) or np.ndim(b) or np.ndim(c) or not b < c:
        return np.where(a < b, b, np.where(a > c, c, a))
    held = np.minimum(np.maximum(a, b), c)
    if not (b and c):  # Beside a zero, those two may lose a zero's sign.
        np.copyto(held, a, where=a == 0)
    return held


# fmt: off
_ROWS = (
    Operator("add", "nn>n", np.add, "a + b", ("1", "1"), "+", SUM, beside="offset"),
    Operator("sub", "nn>n", np.subtract, "a - b", ("1", "-1"), "-", SUM, ("subtract",),
             beside="level"),
    Operator("mul", "nn>n", np.multiply, "a * b", ("b", "a"), "*", PRODUCT, ("multiply",),
             beside="scale"),
    Operator("div", "nn>n", np.divide, "a / b", ("1 / b", "-r / b"), "/", PRODUCT, ("divide",),
             beside="level", pole=1),
    Operator("neg", "n>n", np.negative, "-a", ("-1",), "-", PREFIX, ("negative",)),
    _comparison("lt", "<", np.less, "less", "less_than"),
    _comparison("le", "<=", np.less_equal, "less_equal", "less_than_or_equal"),
    _comparison("gt", ">", np.greater, "greater", "greater_than"),
    _comparison("ge", ">=", np.greater_equal, "greater_equal", "greater_than_or_equal"),
    _comparison("eq", "==", np.equal, "equal"),
    _comparison("ne", "!=", np.not_equal, "not_equal"),
    Operator("and", "tt>t", np.logical_and, "a && b", (), "&&", AND, ("and_", "logical_and")),
    Operator("or", "tt>t", np.logical_or, "a || b", (), "||", OR, ("or_", "logical_or")),
    Operator("not", "t>t", np.logical_not, "!a", (), "!", PREFIX, ("not_", "logical_not")),
    Operator("nand", "tt>t", lambda a, b: ~(a & b), "!(a && b)", aliases=("nand_",)),
    Operator("nor", "tt>t", lambda a, b: ~(a | b), "!(a || b)", aliases=("nor_",)),
    Operator("xor", "tt>t", np.logical_xor, "a != b", aliases=("xor_", "logical_xor")),
    Operator("if", "tnn>n", np.where, "a ? b : c", ("0", "a", "!a"), "?", CHOICE,
             ("if_", "where")),
    Operator("min", "nn>n", _extreme(np.less, np.fmin), "a < b ? a : b",
             ("a < b", "!(a < b)"), aliases=("minimum", "min_"), beside="level"),
    Operator("max", "nn>n", _extreme(np.greater, np.fmax), "a > b ? a : b",
             ("a > b", "!(a > b)"), aliases=("maximum", "max_"), beside="level"),
    Operator("clamp", "nnn>n", _clamp,
             "a < b ? b : a > c ? c : a", ("r == a", "a < b", "a > c && !(a < b)"),
             aliases=("clip",), beside="level"),
    Operator("abs", "n>n", np.abs, "fabs(a)", ("a < 0 ? -1 : 1",), aliases=("absolute", "fabs")),
    Operator("sign", "n>n", lambda a: 1.0 * (a > 0) - (a < 0), "a > 0 ? 1 : a < 0 ? -1 : 0"),
    Operator("square", "n>n", np.square, "a * a", ("2 * a",)),
    Operator("sqrt", "n>n", np.sqrt, "sqrt(a)", ("1 / (2 * r)",), pole=0),
    Operator("pow", "nn>n", np.power, "pow(a, b)", ("b * pow(a, b - 1)", "r * log(fabs(a))"),
             aliases=("power",), beside="exponent", pole=0, binds=POWER),
    Operator("floor", "n>n", np.floor, "floor(a)"),
    Operator("mod", "nn>n", lambda a, b: a - b * np.floor(a / b), "a - b * floor(a / b)",
             ("1", "-floor(a / b)"), aliases=("remainder",), beside="level", pole=1,
             binds=PRODUCT),
    Operator("exp", "n>n", np.exp, "exp(a)", ("r",)),
    Operator("log", "n>n", np.log, "log(a)", ("1 / a",), aliases=("ln",), pole=0),
    # Not C's log2, which avr-libc lacks.
    Operator("log2", "n>n", lambda a: np.log(a) / np.log(2), "log(a) / log(2)",
             ("1 / (a * log(2))",), pole=0),
    Operator("log10", "n>n", np.log10, "log10(a)", ("1 / (a * log(10))",), pole=0),
    Operator("sin", "n>n", np.sin, "sin(a)", ("cos(a)",), aliases=("psin",), span=(-1, 1)),
    Operator("cos", "n>n", np.cos, "cos(a)", ("-sin(a)",), aliases=("pcos",), span=(-1, 1)),
    Operator("tan", "n>n", np.tan, "tan(a)", ("1 + r * r",), span=(-inf, inf)),
    Operator("atan", "n>n", np.arctan, "atan(a)", ("1 / (1 + a * a)",), aliases=("arctan",),
             span=(-pi / 2, pi / 2)),
    Operator("asin", "n>n", np.arcsin, "asin(a)", ("1 / sqrt(1 - a * a)",), aliases=("arcsin",)),
    Operator("acos", "n>n", np.arccos, "acos(a)", ("-1 / sqrt(1 - a * a)",), aliases=("arccos",)),
    Operator("atan2", "nn>n", np.arctan2, "atan2(a, b)",
             ("b / (a * a + b * b)", "-a / (a * a + b * b)"), aliases=("arctan2",), span=(-pi, pi)),
    Operator("tanh", "n>n", np.tanh, "tanh(a)", ("1 - r * r",)),
    Operator("sigmoid", "n>n", lambda a: 1 / (1 + np.exp(-a)), "1 / (1 + exp(-a))",
             ("r * (1 - r)",)),
    Operator("pdiv", "nn>n", lambda a, b: np.where(b == 0, 1.0, a / b), "b == 0 ? 1 : a / b",
             ("b == 0 ? 0 : 1 / b", "b == 0 ? 0 : -r / b"), beside="level", pole=1),
    Operator("plog", "n>n", lambda a: np.log(1 + np.abs(a)), "log(1 + fabs(a))",
             ("1 / (a < 0 ? a - 1 : a + 1)",)),
    Operator("psqrt", "n>n", lambda a: np.sqrt(np.abs(a)), "sqrt(fabs(a))",
             ("a == 0 ? 0 : r / (2 * a)",)),
    Operator("psqrt2", "n>n", lambda a: np.where(a < 0, -np.sqrt(-a), np.sqrt(a)),
             "a < 0 ? -sqrt(-a) : sqrt(a)", ("a == 0 ? 0 : r / (2 * a)",)),
    Operator("rlog", "n>n", lambda a: np.where(a == 0, 1.0, np.log(np.abs(a))),
             "a == 0 ? 1 : log(fabs(a))", ("a == 0 ? 0 : 1 / a",), pole=0),
    Operator("ppow", "nn>n", lambda a, b: np.abs(a) ** b, "pow(fabs(a), b)",
             ("a == 0 ? 0 : b * r / a", "a == 0 ? 0 : r * log(fabs(a))")),
    Operator("ppow2", "nn>n", lambda a, b: (1.0 * (a > 0) - (a < 0)) * np.abs(a) ** b,
             "(a > 0 ? 1 : a < 0 ? -1 : 0) * pow(fabs(a), b)",
             ("a == 0 ? 0 : b * r / a", "a == 0 ? 0 : r * log(fabs(a))")),
    Operator("aq", "nn>n", lambda a, b: a / np.sqrt(1 + b * b), "a / sqrt(1 + b * b)",
             ("1 / sqrt(1 + b * b)", "-r * b / (1 + b * b)")),
)
# fmt: on

OPERATORS = {row.name: row for row in _ROWS}
BY_CALL_NAME = {name: row for row in _ROWS for name in (row.name, *row.aliases)}
"""Every operator can be written as a call, with or without `np.` in front."""

_OTHER_SIGNS = {"=": "eq", "&": "and", "|": "or", "**": "pow", "^": "pow", "%": "mod"}
INFIX = {row.symbol: row for row in _ROWS if row.symbol and row.arity == 2} | {
    spelling: OPERATORS[name] for spelling, name in _OTHER_SIGNS.items()
}
PREFIXES = {"-": OPERATORS["neg"], "!": OPERATORS["not"], "~": OPERATORS["not"]}


def binding_power(operator: Operator) -> int:
    """How tightly an infix operator binds."""
    return operator.binds or operator.precedence
