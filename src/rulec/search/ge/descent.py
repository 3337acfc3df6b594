"""Levenberg-Marquardt on a whole population's constants at once."""

import numpy as np

from rulec.arrays import Array
from rulec.native.kernel import Genomes, Kernel


def descend(kernel: Kernel, genomes: Genomes, steps: int, worth_more: float = np.inf) -> Array:
    """Improve the genomes' constants in place, and return their reports. After the first step,
    only those with a loss below `worth_more` go on."""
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
        moves = _moves(
            matrices[can_move, :width, :width], gradients[can_move, :width], damping[active]
        )
        with np.errstate(all="ignore"):
            trial.constants[rows, codons[rows, unknowns]] -= moves[rows, unknowns]
        after, losses = kernel.score(trial), reports["loss"][active]
        is_better = after["loss"] < losses
        genomes.constants[active[is_better]] = trial.constants[is_better]
        reports[active[is_better]] = after[is_better]
        damping[active] = np.where(
            is_better, np.maximum(damping[active] / 10, 1e-6), damping[active] * 1e3
        )
        goes_on = np.abs(after["loss"] - losses) > 1e-4 * losses
        active = active[goes_on & (reports["loss"][active] < worth_more)]
    assert reports is not None
    return reports


def _moves(matrices: Array, gradients: Array, damping: Array) -> Array:
    matrices = np.nan_to_num(matrices.astype(np.float64), posinf=0, neginf=0)
    scales = 1 / (np.sqrt(matrices.diagonal(axis1=1, axis2=2)) + 1e-30)
    scaled = (matrices * scales[:, None] * scales[..., None]).clip(-1, 1)
    scaled += damping[:, None, None] * np.eye(matrices.shape[1])
    right = np.nan_to_num(gradients, posinf=0, neginf=0) * scales
    moves: Array = np.linalg.solve(scaled, right[..., None])[..., 0] * scales
    return moves
