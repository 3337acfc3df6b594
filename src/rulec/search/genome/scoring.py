"""The kernel that scores a grammar's sentences by a run's loss."""

from collections.abc import Callable

import numpy as np

from rulec.arrays import Array
from rulec.native.kernel import Genomes, Kernel, Library, Rows
from rulec.search.stats.loss import Loss
from rulec.search.stats.written_loss import WrittenLoss

_BLOCK_VALUES = 1 << 20  # That a Python function is given at once.


def kernel_for(library: Library, rows: Rows, loss: Loss) -> Kernel:
    if isinstance(loss, WrittenLoss) and not loss.expression:
        return _CallingKernel(library, rows, loss)
    return Kernel(library, rows)


class _CallingKernel(Kernel):
    """For a loss that is a Python function: the kernel gives values, and Python judges them."""

    def __init__(self, library: Library, rows: Rows, loss: WrittenLoss) -> None:
        rows.loss, rows.parameters = "SQUARED", (1 / loss.unit,)
        super().__init__(library, rows)
        self.loss, self._targets = loss, loss.scores_of(rows.target.astype(np.float64))

    def __reduce__(self) -> tuple[object, ...]:
        return _CallingKernel, (self.library, self.rows, self.loss), super().__reduce__()[2]

    def _judged(self, genomes: Genomes) -> tuple[Array, Array]:
        reports, values = self.values(genomes)
        is_valid = np.isfinite(reports["loss"]) & np.isfinite(values).all(axis=1)
        values[~is_valid] = 0
        errors = self.loss.row_errors(self.loss.scores_of(values.astype(float)), self._targets)
        reports["loss"] = np.where(
            is_valid, self.loss.as_variance(errors @ self.rows.weights), np.inf
        )
        return reports, values

    def score(
        self, genomes: Genomes, meanwhile: Callable[[], None] = lambda: None, cutoff: float = np.inf
    ) -> Array:
        meanwhile()
        step = _BLOCK_VALUES // self.rows.padded + 1
        starts = range(0, max(len(genomes), 1), step)
        return np.concatenate([self._judged(genomes[n : n + step])[0] for n in starts])

    def normal_equations(
        self, genomes: Genomes, own_rows: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        reports, values = self._judged(genomes)
        secant = self.loss.kernel_secant(self.loss.scores_of(values.astype(float)), self._targets)
        with np.errstate(over="ignore"):
            aims = np.where(secant < 0, 2 * values - self.rows.target, self.rows.target)
            own = np.stack([np.abs(secant) * self.rows.weights, aims], axis=1).astype(np.float32)
        return reports, *super().normal_equations(genomes, own)[1:]
