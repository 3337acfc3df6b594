"""A jump must clearly beat the ramps that could stand in its place."""

from collections.abc import Callable

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.node import Node, apply
from rulec.search.additive.pieces import is_cut, split_guard
from rulec.search.additive.present import PresentSum
from rulec.search.additive.support import Support
from rulec.search.additive.terms import Term, TermBuilder, fitted

_CLEAR_NATS = 3.0  # Odds of twenty to one.
_REACHES = (0.02, 0.06, 0.2)  # Of the rows, on each side of the threshold.
_WIDE_REACHES = (0.1, 0.25)  # For a condition, or a class, to which a narrow ramp is a jump anyway.
_FEW_LEVELS = 12  # So few values are settings or counts, with nothing between them to bend over.


def softened(
    term: Term, present: PresentSum, builder: TermBuilder, gains_of: Callable[[Array], Array]
) -> Term | None:
    """The term if it has no jump or earns its jumps; else its ramp, if it is one cut.
    `gains_of` gives the loss that each of some columns of values would save. The present cuts
    have earned their place already."""
    if not (ramps := _ramps(term, present, builder)):
        return term
    own, *gains = gains_of(np.array([term.values, *ramps.values()]))
    # A teacher's rows weigh more than the real ones that they were drawn between.
    inflation = max(present.objective.weights.sum() / builder.support.counts.sum(), 1)
    if own > max(gains) + _CLEAR_NATS * inflation:
        return term
    if is_cut(term.node):
        return builder.term(list(ramps)[int(np.argmax(gains))][0], term.codons, term.nats)
    return None


def _ramps(term: Term, present: PresentSum, builder: TermBuilder) -> dict[tuple[Node, ...], Floats]:
    """For each width, the ramps that stand for the term's cuts, and its values with them."""
    tests, body = split_guard(term.node)
    cuts = [test for test in tests if is_cut(test) and _is_continuous(test, builder)]
    cuts = cuts * (not set(cuts) <= present.parts.keys())
    if not cuts:
        return {}
    evaluate, found = builder.evaluate, {}
    rest = np.prod([evaluate(n) for n in (*tests, body) if n and n not in cuts], axis=0)
    for reach in (
        _REACHES if is_cut(term.node) and present.objective.loss.has_noise else _WIDE_REACHES
    ):
        ramps = tuple(_ramp(cut, reach, builder.support) for cut in cuts)
        values = rest
        for cut, ramp in zip(cuts, ramps, strict=True):
            low, high = (end.value for end in ramp.args[1:])
            with np.errstate(all="ignore"):
                share = (evaluate(ramp) - low) / (high - low) if low < high else evaluate(cut)
                values = values * (1 - share if low < high and cut.op[0] == "l" else share)
        found[ramps] = values
    return found


def _is_continuous(cut: Node, builder: TermBuilder) -> bool:
    """Not so where it only parts one common value from the rest, as x > 0 may."""
    ordered = builder.support.ordered(cut.args[0])
    middle = int(
        ordered.searchsorted(cut.args[1].value, "right" if cut.op in ("gt", "le") else "left")
    )
    sides = ordered[:middle], ordered[middle:]
    is_spread = all(len(side) and side[0] < side[-1] for side in sides)
    return is_spread and int((ordered[1:] > ordered[:-1]).sum()) >= _FEW_LEVELS


def _ramp(cut: Node, reach: float, support: Support) -> Node:
    ordered = support.ordered(cut.args[0])
    middle, last = int(ordered.searchsorted(cut.args[1].value)), len(ordered) - 1
    half = max(
        1, min(round(max(reach, support.least_share) * last), middle // 2, (last - middle) // 2)
    )
    ends = ordered[np.clip([middle - 1 - half, middle + half], 0, last)].tolist()
    return apply("clamp", cut.args[0], *map(fitted, ends))
