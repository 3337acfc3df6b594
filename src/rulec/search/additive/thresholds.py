"""Moves a threshold that several terms of a regression share, in all of them at once."""

import numpy as np

from rulec.arrays import Floats
from rulec.rule.node import Node, const, replaced, walk
from rulec.search.additive.costs import Use
from rulec.search.additive.terms import TermBuilder
from rulec.search.stats.digits import number_between

_LEAST_NATS = 3.0


def cuts_in(uses: list[Use]) -> list[Node]:
    nodes = (node for use in uses for node in walk(use.term.node))
    cuts = (n for n in nodes if n.op in ("lt", "le", "gt", "ge") and n.args[1].op == "const")
    return list(dict.fromkeys(cuts))


def best_cut(
    cut: Node,
    uses: list[Use],
    weights: Floats,
    errors: Floats,
    precision: Floats,
    builder: TermBuilder,
) -> Node | None:
    """The cut with the threshold that suits the present weights best, if that is clearly better.
    Each row's error with the cut true and with it false gives the loss of every threshold."""
    evaluate = builder.evaluate
    flipped = np.zeros((2, len(errors)))
    for (term, _), weight in zip(uses, weights, strict=True):
        if cut in walk(term.node):
            forced = np.array(
                [evaluate(replaced(term.node, cut, const(truth))) for truth in (0, 1)]
            )
            flipped += weight * ((forced - term.mean) / term.deviation - term.values)
    when_false, when_true = precision * np.clip(errors + flipped, -1e100, 1e100) ** 2 / 2
    below, above = (when_true, when_false) if cut.op in ("lt", "le") else (when_false, when_true)
    values = evaluate(cut.args[0])
    order = values.argsort()
    values = values[order]
    losses = above.sum() + (below - above)[order].cumsum()[:-1]
    losses[values[1:] == values[:-1]] = np.inf
    best = int(losses.argmin())
    if not losses[best] < precision @ errors**2 / 2 - _LEAST_NATS:
        return None
    threshold = number_between(float(values[best]), float(values[best + 1]))
    return cut._replace(args=(cut.args[0], const(threshold)))
