"""What a rising or a falling column asks of a sum's weights."""

from collections.abc import Sequence

import numpy as np

from rulec.arrays import Floats
from rulec.search.additive.costs import Use, by_table
from rulec.search.additive.moves import QuadraticModel
from rulec.search.additive.pieces import rises_of
from rulec.search.stats.newton import constrained_step


def constraints_on(uses: Sequence[Use], n_outputs: int) -> Floats | None:
    """Rows whose products with the weights, intercepts first, must not be negative. A table is held
    between each two knots, so that any one of its bends may go either way."""
    if not any(use.term.sign for use in uses):
        return None
    blocks = []
    for members in by_table(uses):
        terms = [uses[index].term for index in members]
        if sign := terms[0].sign:
            pieces = [term.piece for term in terms if term.piece]
            rises = rises_of(pieces) if pieces else np.ones((1, 1))
            block = np.zeros((len(rises), n_outputs + len(uses)))
            block[:, np.add(members, n_outputs)] = sign * rises / [t.deviation for t in terms]
            blocks.append(block)
    rows = np.vstack(blocks)
    scales = np.abs(rows).max(axis=1)
    scaled: Floats = rows[scales > 1e-9] / scales[scales > 1e-9, None]
    return scaled if len(scaled) else None


def forbidden_gains(
    model: QuadraticModel, uses: list[Use], candidates: list[Use]
) -> tuple[Floats, Floats]:
    """For each candidate, the loss that it would save if it were free, and how much of that the
    constraints deny it."""

    def savings(added: list[int]) -> Floats:
        kept = [*range(model.n_present), *(model.n_present + index for index in added)]
        hessian, pull = model.hessian[np.ix_(kept, kept)], model.pull[kept]
        rows = constraints_on([*uses, *(candidates[index] for index in added)], model.n_fixed)
        free = np.linalg.solve(hessian, pull)
        held = free if rows is None else constrained_step(hessian, -pull, rows, np.zeros(len(rows)))
        return np.array([pull @ w - w @ hessian @ w / 2 for w in (free, held)])

    free, held = (
        np.reshape([savings([n]) for n in range(len(candidates))], (-1, 2)) - savings([])
    ).T
    return free, np.maximum(free - held, 0)
