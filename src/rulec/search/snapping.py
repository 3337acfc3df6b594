"""A law's constants as whole numbers, fractions and multiples of pi, where those fit as well."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from rulec.rule.laws import PI
from rulec.rule.node import Node, apply, const
from rulec.search.constants import Constants

_DEVIATIONS = 3.5  # Of a constant, within which a simple number is tried.
_MOST_CHANCE = 0.2  # That some number as simple would lie as near by luck.
_MOST_RARITY = 2000
_NEAR = 0.03
_MOST_DENOMINATOR, _MOST_ROOT = 128, 4
_MOST_REFUSALS, _STEPS = 5, 7
"""A law needs few of either. A series that only approaches one would go on for seconds."""
_UNITS = (
    (1, const(1), 1),
    (math.pi, PI, 3),
    (1 / math.pi, apply("div", const(1), PI), 3),
    (math.pi**2, apply("square", PI), 12),
    (1 / math.pi**2, apply("div", const(1), apply("square", PI)), 12),
    (math.tau**-0.5, apply("div", const(1), apply("sqrt", apply("mul", const(2), PI))), 12),
)
"""What a fraction may multiply, and by how much that makes it rarer."""


class _Simple(NamedTuple):
    rarity: float
    """About how many numbers are as simple."""
    value: float
    form: Node


def _simple_numbers(value: float, tolerance: float, is_exponent: bool) -> Iterator[_Simple]:
    for whole in (0, math.copysign(1, value)):
        if abs(whole - value) <= tolerance:
            yield _Simple(abs(whole), whole, const(whole))
    for unit, form, rarer in _UNITS[:1] if is_exponent else _UNITS:
        for denominator in range(1, (_MOST_ROOT if is_exponent else _MOST_DENOMINATOR) + 1):
            ratio = Fraction(round(value / unit * denominator), denominator)
            rarity, near = abs(ratio.numerator) * denominator * rarer, float(ratio) * unit
            is_rare = 2 * tolerance * rarity <= _MOST_CHANCE * abs(value)
            if 0 < rarity <= _MOST_RARITY and is_rare and abs(near - value) <= tolerance:
                fraction = apply("div", const(ratio.numerator), const(ratio.denominator))
                yield _Simple(rarity, near, apply("mul", fraction, form))
                break


def snap(constants: Constants, is_late: Callable[[], bool] = bool) -> dict[int, Node]:
    """Fix constants, the simplest first, and refit the rest. One that others can stand in for
    becomes 0 or 1. Returns how to write each fixed one."""
    constants.most_steps = _STEPS
    constants.fit(most_rounds=2)
    exponents = {node.args[1].slot for node in constants.rule.nodes() if node.op == "pow"}
    forms: dict[int, Node] = {}
    refused: set[tuple[int, float]] = set()
    batch = len(constants.values)
    while len(refused) < _MOST_REFUSALS and (deviations := constants.deviations()):
        offers = sorted(
            (simple.rarity, abs(simple.value - value), slot, simple)
            for slot, deviation in deviations.items()
            for value in [constants.values[slot]]
            for simple in _simple_numbers(value, _DEVIATIONS * deviation, slot in exponents)
            if (slot, simple.value) not in refused
        )
        if not offers:
            break
        # Those that have barely to move can go together.
        near = [offer for offer in offers if offer[1] < _NEAR * (abs(offer[3].value) or 1)]
        chosen = {slot: simple for *_, slot, simple in reversed(near[:batch] or offers[:1])}
        values = {slot: simple.value for slot, simple in chosen.items()}
        if constants.fixes(values, (_DEVIATIONS**2 + len(chosen)) / 2 + len(chosen) ** 0.5):
            forms |= {slot: simple.form for slot, simple in chosen.items()}
        elif len(chosen) > 1:
            batch = len(chosen) // 2
        else:
            refused |= set(values.items())
            if is_late():
                break
    return forms
