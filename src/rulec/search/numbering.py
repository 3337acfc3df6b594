"""Classes on one number line."""

from dataclasses import replace

import numpy as np

from rulec.native.kernel import Rows
from rulec.search.genome.language import category_inputs, input_values, numeric_inputs
from rulec.search.stats.loss import Loss
from rulec.search.stats.regression import RegressionLoss, Squared
from rulec.table.dataset import Dataset


def number_classes(data: Dataset) -> list[float]:
    """0, 1, ... along the first linear discriminant, so that similar classes are neighbours."""
    inputs = [*numeric_inputs(data), *category_inputs(data)][:500]
    if data.n_classes <= 2 or not inputs:
        return [float(index) for index in range(data.n_classes)]
    data = data.rows(slice(50_000))
    x = np.column_stack(list(input_values(inputs, data)))
    x /= np.abs(x).max(axis=0) + np.finfo(float).tiny
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-12)
    members = np.eye(data.n_classes)[data.target] * data.weights[:, None] / data.weights.sum()
    shares = members.sum(axis=0)
    means = members.T @ x / np.maximum(shares, 1e-300)[:, None]
    within = x - means[data.target]
    scatter = (within.T * members.sum(axis=1)) @ within + 1e-3 * np.eye(x.shape[1])
    whitened = np.linalg.solve(np.linalg.cholesky(scatter), (means - shares @ means).T).T
    direction = np.linalg.svd(whitened * np.sqrt(shares)[:, None], full_matrices=False)[2][0]
    position = whitened @ direction
    position *= np.sign(position[np.abs(position).argmax()]) or 1
    return [float(rank) for rank in position.argsort().argsort()]


def as_regression(
    data: Dataset, numbers: list[float], loss: Loss
) -> tuple[Dataset, RegressionLoss]:
    """What a rule that gives one number aims at: the target, or else its class's number."""
    if isinstance(loss, RegressionLoss):
        return data, loss
    target = np.take(numbers, data.target)
    return replace(data, target=target), Squared(unit=float(target.std()) or 1.0)


def aim_at_numbers(rows: Rows, data: Dataset, numbers: list[float], loss: Loss) -> None:
    data, loss = as_regression(data, numbers, loss)
    rows.aim_at_values(data.target, loss.kernel_name, loss.kernel_parameters())
