"""The ranges and steps that a user declares for an export's inputs."""

import math
from collections.abc import Mapping
from typing import Any

from rulec.codegen.interface import Interface, passable
from rulec.errors import RulecError, suggestion
from rulec.rule.signature import Signature
from rulec.rule.text import number_text

_SPARE_BITS = 6  # So that a step such as 0.1, which no power of two divides, is rounded by 1%.


def _parsed(inputs: Any) -> Mapping[Any, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    texts = map(str, [inputs] if isinstance(inputs, str) else inputs)
    return {name: numbers for name, _, numbers in (text.rpartition("=") for text in texts)}


def _numbers(name: str, given: Any) -> tuple[float, float, float]:
    try:
        low, high, step = map(float, given.split(":") if isinstance(given, str) else given)
    except TypeError, ValueError:
        low = high = step = math.nan
    if not name or not 0 < step <= high - low < math.inf:
        raise RulecError(
            f"{name}{'=' * bool(name)}{given} does not declare an input: "
            "give COLUMN=LOW:HIGH:STEP, with LOW below HIGH and a STEP between them, as 0:100:0.5"
        )
    return low, high, step


def _shift(name: str, low: float, high: float, step: float) -> int:
    """Whole steps pass unscaled. The scale follows from the declaration alone."""
    if step.is_integer() and low.is_integer():
        shifts = [0]
    else:
        least = max(math.ceil(-math.log2(step)), 0)
        shifts = list(range(least, least + _SPARE_BITS + 1))
    shifts = [shift for shift in shifts if max(-low, high) <= passable(shift)[1] / 2]
    if not shifts:
        ends = " to ".join(map(number_text, (low, high)))
        raise RulecError(f"{name} from {ends} in steps of {number_text(step)} does not fit 31 bits")
    exact = (s for s in shifts if all(math.ldexp(n, s).is_integer() for n in (low, step)))
    return next(exact, shifts[-1])


def declared_interface(inputs: Any, signature: Signature) -> Interface:
    """`inputs` are texts such as temp=-40:125:0.5, or a mapping from names to three numbers."""
    names = [feature.name for feature in signature.features]
    shifts, ranges = {}, {}
    for name, given in _parsed(inputs or {}).items():
        low, high, step = _numbers(name, given)
        if name not in names:
            raise RulecError(f"there is no input {name!r}{suggestion(str(name), names)}")
        if signature.features[column := names.index(name)].categories:
            raise RulecError(f"{name} holds categories, which have codes and no range")
        shifts[column], ranges[column] = _shift(name, low, high, step), (low, high)
    return Interface(shifts, ranges)
