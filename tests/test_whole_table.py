"""A table larger than the search's sample: what the other rows add, and what they must not."""

import numpy as np
import pytest

from rulec import RuleClassifier, RuleRegressor
from rulec.search import plan

SAMPLE, ROWS = 2000, 100_000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setitem(plan._MOST_ROWS, "additive", SAMPLE)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return rng.random((ROWS, 4)), rng.standard_normal(ROWS)


def slope(model, column):
    ends = np.full((2, 4), 0.5)
    ends[:, column] = 0.1, 0.9
    return np.diff(model.predict(ends))[0] / 0.8


def test_a_flag_that_the_sample_hardly_has_is_found(table):
    x, noise = table
    x[:, 1] = x[:, 1] < 0.002
    model = RuleRegressor().fit(x, 3 * x[:, 0] + 2 * x[:, 1] + 0.3 * noise)
    assert model.rule_.used_columns == [0, 1]
    off, on = model.predict(np.array([[0.5, 0, 0.5, 0.5], [0.5, 1, 0.5, 0.5]]))
    assert on - off == pytest.approx(2, abs=0.3)


def test_weights_are_nearer_than_a_sample_could_put_them(table):
    """A slope's standard error is 0.08 on the sample, and 0.011 on the whole."""
    x, noise = table
    slopes = [1.13, 0.87, -1.26, 0.74]
    model = RuleRegressor().fit(x, x @ slopes + noise)
    assert [slope(model, column) for column in range(4)] == pytest.approx(slopes, abs=0.06)


def test_a_rare_class_keeps_its_share_and_its_slope(table):
    x, _ = table
    chances = 1 / (1 + np.exp(9 - 5 * x[:, 0]))
    y = np.random.default_rng(1).random(ROWS) < chances
    found = RuleClassifier().fit(x, y).predict_proba(x)[:, 1]
    assert found.mean() == pytest.approx(y.mean(), rel=0.1)
    assert np.mean((found - chances) ** 2) < 0.03 * chances.var()


def test_a_glitch_outside_the_sample_decides_no_weight(table):
    x, noise = table
    y = 2 * x[:, 0] + 0.3 * noise
    x[:3, 0] = 1e7
    assert slope(RuleRegressor(missing=[]).fit(x, y), 0) == pytest.approx(2, abs=0.05)


def test_more_rows_of_noise_earn_no_term(table):
    assert RuleRegressor().fit(*table).n_nodes_ == 1


def test_the_last_step_keeps_a_direction(table):
    x, noise = table
    y = np.minimum(x[:, 0], 0.5) - 0.05 * x[:, 0] + x[:, 1] + 0.1 * noise
    model = RuleRegressor(monotonic_cst=[1, 0, 0, 0]).fit(x, y)
    line = np.column_stack([np.linspace(0, 1, 50), np.full((50, 3), 0.5)])
    assert np.diff(model.predict(line)).min() >= 0
    assert model.score(x, y) > 0.88
