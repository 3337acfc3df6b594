"""Levenberg-Marquardt on a whole population's constants at once."""

import numpy as np

from rulec.arrays import Array
from rulec.native.kernel import Genomes, Kernel
from rulec.search.stats.newton import damped_step

_FAST = 0.8  # Of the loss, left after a step. A new shape starts far from its best constants.


def descend(kernel: Kernel, genomes: Genomes, steps: int, worth_more: float = np.inf) -> Array:
    """Improve the genomes' constants in place, and return their reports. After the first step,
    only those go on whose loss is below `worth_more`, or is falling fast."""
    assert genomes.constants is not None
    reports, damping = None, np.full(len(genomes), 1e-6)
    active = np.arange(len(genomes))
    for step in range(steps):
        trial = genomes[active] if step else genomes
        before, matrices, gradients, codons = kernel.normal_equations(trial)
        reports = before if reports is None else reports
        can_move = np.isfinite(before["loss"]) & (codons[:, 0] >= 0)
        active, trial, codons = active[can_move], trial[can_move], codons[can_move]
        assert trial.constants is not None
        rows, unknowns = np.nonzero(codons >= 0)
        width = int(unknowns.max(initial=0)) + 1
        moves = damped_step(
            matrices[can_move, :width, :width], gradients[can_move, :width], damping[active]
        )
        with np.errstate(all="ignore"):
            trial.constants[rows, codons[rows, unknowns]] += moves[rows, unknowns]
        after, losses = kernel.score(trial), reports["loss"][active]
        is_better = after["loss"] < losses
        genomes.constants[active[is_better]] = trial.constants[is_better]
        reports[active[is_better]] = after[is_better]
        damping[active] = np.where(
            is_better, np.maximum(damping[active] / 10, 1e-6), damping[active] * 1e3
        )
        goes_on = np.abs(after["loss"] - losses) > 1e-4 * losses
        is_falling = after["loss"] < _FAST * losses
        active = active[goes_on & (is_falling | (reports["loss"][active] < worth_more))]
    assert reports is not None
    return reports
