"""The search kernel's source, for the operators and functions that a grammar uses."""

from itertools import product
from math import factorial
from typing import NamedTuple

import numpy as np

from rulec.codegen.expression import CWriter, Real
from rulec.codegen.names import Names
from rulec.codegen.templates import render
from rulec.grammar.tables import KINDS, LEAF_OPCODES, Tables
from rulec.limits import MAX_CODONS, MAX_DEPTH
from rulec.rule.node import Node
from rulec.rule.operators import CHOICE, COMPARISON, OPERATORS, POWER, Operator
from rulec.rule.rule import Function
from rulec.rule.window_operators import WINDOW_OPERATORS

LANES, SAMPLE, QUANTILES, BLOCK = 16, 32, 256, 512
MAX_CODE, MAX_FITTED, CACHE_ENTRIES = 1024, 24, 1 << 18
TASKS = ("MAP", "SCORE", "VALUES", "STANDARD", "NORMAL", "DECODE")


class KernelLoss(NamedTuple):
    """In C, of a row's value v and target t. The job's parameters are unit, floor and offset."""

    setup: str
    loss: str
    root: str = "0"
    """The root of half the loss's curvature by v."""
    residual: str = "0"
    """Half the loss's slope by v, over `root`."""


# Below the floor, where a logarithm has no value, these losses go on along a parabola.
LOSSES = {
    "SQUARED": KernelLoss("e = (v - t) * unit", "e * e", "unit", "e"),
    "HUBER": KernelLoss(
        "e = (v - t) * unit, q = fabsf(e) > floor ? fabsf(e) : floor",
        "(e * e / q + q - floor) / 2", "unit / sqrtf(q)", "e / sqrtf(q)",
    ),
    "SQUARED_LOG": KernelLoss(
        "q = v + offset > floor ? v + offset : floor, "
        "e = (lane_log(q) + (v + offset - q) / q - lane_log(t + offset)) * unit",
        "e * e", "unit / q", "e",
    ),
    "POISSON": KernelLoss(
        "q = v > floor ? v : floor, e = (q - t - t * lane_log(q / (t > floor ? t : floor))) * 2",
        "fabsf(e + (v - q) / q * (v + q - 2 * t)) * unit",
        "sqrtf(unit / q)", "(v - t) * sqrtf(unit / q)",
    ),
    "LOGISTIC": KernelLoss(
        "q = lane_exp(-fabsf(v)), e = (v * t < 0 ? 1 : q) / (1 + q)",
        "(v * t < 0 ? fabsf(v) : v - v) + lane_log(1 + q)",
        "sqrtf(e * (1 - e) + 1e-3f)", "-t * e / sqrtf(e * (1 - e) + 1e-3f)",
    ),
    "MISSES": KernelLoss("e = (v <= low[row]) | (v > high[row])", "v - v + e"),
    # By reweighted least squares: the slope over the error stands in for the curvature.
    "WRITTEN": KernelLoss(
        "e = v - t, q = fabsf(e) > floor ? e : copysignf(floor, e), "
        "h = (row_loss(t + 1.02f * q, t) - row_loss(t + 0.98f * q, t)) * unit / (0.08f * q * q)",
        "(row_loss(v, t) - row_loss(t, t)) * unit",
        "sqrtf(fabsf(h))", "e * copysignf(sqrtf(fabsf(h)), h)",
    ),
}  # fmt: skip

_LANE = Real("float", "f", lambda name: f"lane_{name}")
_TAYLOR = {
    "exp": [1 / factorial(n) for n in range(8)],
    "log": [2 / (2 * n + 1) for n in range(5)],
    "sin": [(-1) ** n / factorial(2 * n + 1) for n in range(6)],
    "atan": [2 * (-1) ** n / (2 * n + 1) for n in range(8)],
}


def kernel_source(tables: Tables, with_slopes: bool, written_loss: Function | None = None) -> str:
    writer = CWriter(_LANE, "user", tables.functions, taken := Names())
    ops = [_op(call, writer) for call in tables.calls]
    losses = {name: loss for name, loss in LOSSES.items() if written_loss or name != "WRITTEN"}
    if written_loss:
        own = CWriter(_LANE, "row", [written_loss], taken)
        own.function_name(Node("call", name=written_loss.name))
        writer.definitions += own.definitions
    constants = {
        "LANES": LANES, "SAMPLE": SAMPLE, "QUANTILES": QUANTILES, "BLOCK": BLOCK,
        "MAX_CODE": MAX_CODE, "MAX_TOKENS": 4 * MAX_CODE, "MAX_CODONS": MAX_CODONS,
        "MAX_DEPTH": MAX_DEPTH - 10, "MAX_FITTED": MAX_FITTED, "CACHE_ENTRIES": CACHE_ENTRIES,
        "NAMES": 4 * (len(tables.assigned) // 4 + 1), "WORDS": 64, "BATCH": 4,
        "FITS": int(tables.has_constants), "FIRST_BLOCK": BLOCK // 4,
        "MEMOS": 2048, "CHOICE": CHOICE, "COMPARISON": COMPARISON, "POWER": POWER,
    }  # fmt: skip
    for prefix, names in {
        "T": KINDS,
        "OP": (*LEAF_OPCODES, *(op["name"] for op in ops)),
        "TASK": TASKS,
        "LOSS": LOSSES,
        "BESIDE": ("", "LEVEL", "OFFSET", "SCALE", "EXPONENT"),
    }.items():
        constants |= {f"{prefix}_{name}": value for value, name in enumerate(names)}
    return render(
        "kernel.c",
        ops=ops,
        losses=losses,
        has_statements=bool(tables.assigned),
        constants=constants,
        definitions=writer.definitions,
        taylor=_TAYLOR,
        has_commas=bool((tables.tokens["kind"] == KINDS.index("COMMA")).any()),
        fits=tables.has_constants,
        slopes=with_slopes,
    )


def _on_bits(operator: Operator) -> str:
    """From its truth table, if it makes only 0 and 1 of them. The compiler shortens it."""
    cases = list(product((0, 1), repeat=operator.arity))
    with np.errstate(all="ignore"):
        results = [float(operator(case)) for case in cases]
    terms = (
        " & ".join("~" * (not bit) + letter for bit, letter in zip(case, "abc", strict=False))
        for case, result in zip(cases, results, strict=True)
        if result
    )
    return " | ".join(["0", *(f"({term})" for term in terms)]) * (set(results) <= {0, 1})


def _op(call: Node, writer: CWriter) -> dict[str, object]:
    if operator := OPERATORS.get(call.op):
        name, takes, beside = operator.name, operator.takes, operator.beside
        c, slopes = _LANE.calls(operator.c), [_LANE.calls(slope) for slope in operator.slopes]
    elif row := WINDOW_OPERATORS.get(call.op):  # Only mapped here. native/signals.py runs it.
        name, takes, beside, c, slopes = row.name, "n" * row.arity, "", "a", []
    else:
        name, beside = writer.function_name(call), ""
        takes = "n" * len(writer.functions[call.name].parameters)
        letters = ", ".join("abcdefgh"[: len(takes)])
        c, slopes = f"{name}({letters})", []
        for x in letters.split(", "):  # A user's function is differenced.
            step = f"(fabsf({x}) * 1e-3f + 1e-5f)"
            above, below = (letters.replace(x, f"{x} {sign} {step}") for sign in "+-")
            slopes.append(f"({name}({above}) - {name}({below})) / (2 * {step})")
    operands = [
        {"name": letter, "type": "int" if kind == "t" else "float"}
        for letter, kind in zip("abcdefgh", takes, strict=False)
    ]
    return {
        "name": name, "arity": len(takes), "operands": operands, "c": c, "slopes": slopes,
        "bits": _on_bits(operator) if operator else "",
        "beside": beside, "pole": operator.pole if operator else -1,
        "compares": operator and operator.precedence == COMPARISON,
        "is_costly": "lane_" in c.replace("lane_fabs", ""),
    }  # fmt: skip
