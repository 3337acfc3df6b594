"""Smooth problems of any size. Columns past those that a problem reads are noise."""

import numpy as np

_NOISE = 0.2  # Of a regression, in standard deviations of the signal.
_SHARPNESS = 4  # Log odds per standard deviation of a class's score.


def friedman(x, rng):
    """Friedman's first problem (1991), on columns of the generator's choice."""
    a, b, c, d, e = (x[:, column] for column in _columns(x, rng, 5))
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def waves(x, rng):
    """A wave along each of eight columns, and three products of two."""
    total = sum(
        rng.normal() * np.sin(rng.uniform(2, 7) * x[:, column] + rng.uniform(0, 6))
        for column in _columns(x, rng, 8)
    )
    pairs = _columns(x, rng, 6).reshape(3, 2)
    return total + sum(4 * rng.normal() * x[:, a] * x[:, b] for a, b in pairs)


def bumps(x, rng):
    """Ten Gaussian bumps, each in one to three columns."""
    total = 0
    for _ in range(10):
        columns = _columns(x, rng, rng.integers(1, 4))
        distance = sum(((x[:, c] - rng.random()) / rng.uniform(0.2, 0.6)) ** 2 for c in columns)
        total += rng.uniform(-1, 1) * np.exp(-distance / 2)
    return total


def ridges(x, rng):
    """Three neurons, each on four columns."""
    sums = (sum(2 * rng.normal() * (x[:, c] - 0.5) for c in _columns(x, rng, 4)) for _ in range(3))
    return sum(rng.normal() * np.tanh(each + rng.normal() / 2) for each in sums)


PROBLEMS = {each.__name__: each for each in (friedman, waves, bumps, ridges)}


def _columns(x, rng, count):
    return np.resize(rng.permutation(min(x.shape[1], 20)), count)


def problem(name, rows, columns, classes, seed):
    """Features and targets; a regression if there are no classes. The seed draws the function."""
    x = np.random.default_rng(seed).random((rows, columns))
    noise = np.random.default_rng([seed, 1 << 20])

    def signal(index):
        values = PROBLEMS[name](x, np.random.default_rng([seed, index]))
        return (values - values.mean()) / values.std()

    if not classes:
        return x, signal(0) + _NOISE * noise.standard_normal(rows)
    best, y = np.full(rows, -np.inf), np.zeros(rows, np.intp)
    for index in range(classes):
        score = noise.gumbel(size=rows) + (
            0 if (classes, index) == (2, 1) else _SHARPNESS * signal(index)
        )
        y[score > best] = index
        best = np.maximum(best, score)
    return x, y


def _regression_with(effect):
    def draw(rows, rng):
        x = rng.random((rows, 20))
        x[:, 5] = x[:, 5] < 2e-4
        truth = np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2] + effect(x)
        return x, truth + _NOISE * rng.standard_normal(rows), truth

    return draw


def _rare_class(rows, rng):
    x = rng.random((rows, 20))
    log_odds = 6 * x[:, 0] + 3 * np.abs(x[:, 1] - 0.5) + 2 * x[:, 2] * x[:, 3] - x[:, 4] - 12.5
    truth = 1 / (1 + np.exp(-log_odds))
    return x, rng.random(rows) < truth, truth


RARE_PROBLEMS = {
    "A flag in one row of 5,000": _regression_with(lambda x: x[:, 5]),
    "A slope of a fortieth of the noise": _regression_with(lambda x: 0.018 * x[:, 7]),
    "A class of one row in 1,000": _rare_class,
}
"""Each draws features, targets and the targets' expected values."""
