"""A law's constants as whole numbers, fractions and multiples of pi, where those fit as well."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from rulec.rule.laws import PI
from rulec.rule.node import Node, apply, const
from rulec.search.constants import Constants

_DEVIATIONS = 3.5  # Of a constant, within which a simple number is tried.
_MOST_CHANCE = 0.2  # That some number as simple would lie as near by luck.
_MOST_RARITY = 2000
_MOST_DENOMINATOR = 128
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


def _simple_numbers(value: float, tolerance: float) -> Iterator[_Simple]:
    for whole in (0, math.copysign(1, value)):
        if abs(whole - value) <= tolerance:
            yield _Simple(abs(whole), whole, const(whole))
    for unit, form, rarer in _UNITS:
        for denominator in range(1, _MOST_DENOMINATOR + 1):
            ratio = Fraction(round(value / unit * denominator), denominator)
            rarity, near = abs(ratio.numerator) * denominator * rarer, float(ratio) * unit
            is_rare = 2 * tolerance * rarity <= _MOST_CHANCE * abs(value)
            if 0 < rarity <= _MOST_RARITY and is_rare and abs(near - value) <= tolerance:
                fraction = apply("div", const(ratio.numerator), const(ratio.denominator))
                yield _Simple(rarity, near, apply("mul", fraction, form))
                break


def snap(constants: Constants) -> dict[int, Node]:
    """Fix one constant after another, the simplest first, and refit the rest. One that others
    can stand in for becomes 0 or 1. Returns how to write each fixed one."""
    constants.fit()
    forms: dict[int, Node] = {}
    refused: set[tuple[int, float]] = set()
    while deviations := constants.deviations():
        offers = [
            (simple.rarity, abs(simple.value - constants.values[slot]), slot, simple)
            for slot, deviation in deviations.items()
            for simple in _simple_numbers(constants.values[slot], _DEVIATIONS * deviation)
        ]
        for *_, slot, simple in sorted(offers):
            if (slot, simple.value) not in refused:
                if constants.fixes(slot, simple.value, _DEVIATIONS**2 / 2):
                    forms[slot] = simple.form
                    break
                refused.add((slot, simple.value))
        else:
            break
    return forms
