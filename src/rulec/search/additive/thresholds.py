"""Moves a threshold that several terms of a regression share, in all of them at once."""

import numpy as np

from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, const, replaced, walk
from rulec.search.additive.costs import Use
from rulec.search.additive.pieces import is_cut
from rulec.search.additive.present import PresentSum
from rulec.search.stats.scan import best_threshold

_LEAST_NATS = 3.0


def cuts_in(uses: list[Use]) -> list[Node]:
    nodes = (node for use in uses for node in walk(use.term.node))
    return list(dict.fromkeys(filter(is_cut, nodes)))


def best_cut(cut: Node, present: PresentSum, evaluate: Evaluator) -> Node | None:
    """The cut with the threshold that suits the present weights best, if that is clearly better.
    Each row's loss with the cut true and with it false gives the loss of every threshold."""
    objective, fit = present.objective, present.fit
    forced = fit.scores.repeat(2, axis=0)
    for (term, _), weight in zip(present.uses, fit.weights[1:], strict=True):
        if cut in walk(term.node):
            values = np.array(
                [evaluate(replaced(term.node, cut, const(truth))) for truth in (0, 1)]
            )
            forced += weight * ((values - term.mean) / term.deviation - term.values)
    sides = [objective.row_losses(scores[None]) for scores in forced.clip(-1e100, 1e100)]
    above, below = sides if cut.op in ("lt", "le") else sides[::-1]
    threshold, loss = best_threshold(evaluate(cut.args[0]), below, above)
    if not loss < objective.evaluate(fit.scores)[0] - _LEAST_NATS:
        return None
    return cut._replace(args=(cut.args[0], const(threshold)))
