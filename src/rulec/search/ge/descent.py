"""Levenberg-Marquardt on a whole population's constants at once."""

import numpy as np

from rulec.arrays import Array
from rulec.native.kernel import Genomes, Kernel


def descend(kernel: Kernel, genomes: Genomes, steps: int) -> Array:
    """Improve the genomes' constants in place, and return their losses."""
    assert genomes.constants is not None
    reports, matrices, gradients, codons = kernel.normal_equations(genomes)
    losses, damping = reports["loss"].copy(), np.full(len(genomes), 1e-5)
    width = int((codons >= 0).sum(axis=1).max(initial=0))
    active = np.flatnonzero(np.isfinite(losses) & (codons[:, 0] >= 0))
    for step in range(steps):
        moves = _moves(matrices[active, :width, :width], gradients[active, :width], damping[active])
        trial = genomes[active]
        assert trial.constants is not None
        rows, unknowns = np.nonzero(codons[active] >= 0)
        with np.errstate(all="ignore"):
            trial.constants[rows, codons[active][rows, unknowns]] -= moves[rows, unknowns]
        if step == steps - 1:
            tried = kernel.score(trial)["loss"]
            is_better = tried < losses[active]
        else:
            new_reports, new_matrices, new_gradients, _ = kernel.normal_equations(trial)
            is_better = (tried := new_reports["loss"]) < losses[active]
            matrices[active[is_better]] = new_matrices[is_better]
            gradients[active[is_better]] = new_gradients[is_better]
        is_settled = np.abs(tried - losses[active]) < 1e-4 * losses[active]
        genomes.constants[active[is_better]] = trial.constants[is_better]
        losses[active[is_better]] = tried[is_better]
        damping[active] = np.where(
            is_better, np.maximum(damping[active] / 10, 1e-6), damping[active] * 300
        )
        active = active[~is_settled]
    result: Array = losses
    return result


def _moves(matrices: Array, gradients: Array, damping: Array) -> Array:
    matrices = np.nan_to_num(matrices.astype(np.float64), posinf=0, neginf=0)
    scales = 1 / (np.sqrt(matrices.diagonal(axis1=1, axis2=2)) + 1e-30)
    scaled = (matrices * scales[:, None] * scales[..., None]).clip(-1, 1)
    scaled += damping[:, None, None] * np.eye(matrices.shape[1])
    right = np.nan_to_num(gradients, posinf=0, neginf=0) * scales
    moves: Array = np.linalg.solve(scaled, right[..., None])[..., 0] * scales
    return moves
