"""The columns that a rule's answer must rise or fall with."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from rulec.errors import RulecError, suggestion
from rulec.rule.signature import Signature


def directions_of(given: Any, signature: Signature) -> dict[int, int]:
    """By column, from 1, -1 or 0 for some columns' names or positions, or for every column."""
    names, n_columns = [feature.name for feature in signature.features], len(signature.columns)
    if given is not None and not isinstance(given, Mapping):
        if np.shape(given) != (n_columns,):
            raise RulecError(f"monotonic_cst must be a dict, or list all {n_columns} columns")
        given = dict(enumerate(given))
    directions = {}
    for key, direction in (given or {}).items():
        if np.ndim(direction) or direction not in (-1, 0, 1):
            raise RulecError(f"monotonic_cst gives {key!r} {direction!r}, not 1, -1 or 0")
        if key not in names and not (isinstance(key, Integral) and key in range(n_columns)):
            raise RulecError(f"no column {key!r} to rise or fall with{suggestion(str(key), names)}")
        if direction:
            directions[names.index(key) if key in names else int(key)] = int(direction)
    for column in directions:
        parts = [f.name for f in signature.features if f.time and f.time.column == column]
        if signature.features[column].categories or parts:
            kind = (
                f"dates; name one of {', '.join(parts)}"
                if parts
                else "categories, which have no order"
            )
            raise RulecError(f"{names[column]} holds {kind}")
    if directions and len(signature.classes) > 2:
        raise RulecError(
            f"only a number or the second of two classes can rise or fall with a column, "
            f"and {signature.target} has {len(signature.classes)} classes"
        )
    return directions


def by_name(directions: Mapping[int, int], signature: Signature) -> dict[str, int]:
    return {signature.features[column].name: each for column, each in directions.items()}
