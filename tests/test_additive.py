import numpy as np
import pandas as pd
import pytest
from helpers import dataset, mixed, wine
from sklearn.datasets import make_friedman1

from rulec import RuleClassifier, RuleRegressor
from rulec.rule.node import feature
from rulec.search.additive.assemble import Sum
from rulec.search.additive.moves import ActiveSet, QuadraticModel
from rulec.search.additive.rounding import untied
from rulec.search.additive.stage import Scorer
from rulec.search.stats.choice import loss_for
from rulec.search.stats.objective import Objective


def columns(seed, rows=500):
    return pd.DataFrame(np.random.default_rng(seed).uniform(1, 5, (rows, 8)), columns=[*"abcdefgh"])


@pytest.mark.parametrize(
    ("law", "used", "most_nodes"),
    [
        (lambda t: t.a * t.b / t.c, [0, 1, 2], 9),
        (lambda t: 3 * np.log(t.d) - 0.5 * t.e * t.h + 2, [3, 4, 7], 16),
        (lambda t: np.where(t.a > 3.2, 2 * t.b + 1, 10 - t.c), [0, 1, 2], 30),
    ],
)
@pytest.mark.slow
def test_recovers_laws_among_irrelevant_columns(law, used, most_nodes):
    model, fresh = RuleRegressor().fit(columns(0), law(columns(0))), columns(1)
    assert model.rule_.used_columns == used
    assert model.n_nodes_ <= most_nodes
    assert np.quantile(np.abs(model.predict(fresh) - law(fresh)), 0.98) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_a_constant_or_nearly(seed):
    rng = np.random.default_rng(seed)
    classifier = RuleClassifier().fit(columns(seed, 300), rng.integers(2, size=300))
    regressor = RuleRegressor().fit(columns(seed, 300), rng.normal(size=300))
    assert max(classifier.n_nodes_, regressor.n_nodes_) <= 13
    assert classifier.model_.point.estimated_error > 0.4


@pytest.mark.slow
def test_units_do_not_matter_and_the_estimate_is_honest():
    (x, y), (fresh, truth) = (make_friedman1(800, 8, noise=1, random_state=seed) for seed in (0, 1))
    scale, shift = (
        10.0 ** np.array([-12, 12, 0, 3, -3, 0, 0, 0]),
        np.array([0, 0, 1.7e9, -500, 1, 0, 0, 0]),
    )
    for change in (lambda v: v, lambda v: v * scale + shift):
        model = RuleRegressor().fit(change(x), y)
        error = np.mean((model.predict(change(fresh)) - truth) ** 2)
        assert error < 1.7
        assert model.model_.point.estimated_error == pytest.approx(error, rel=0.5)


def test_class_names_and_row_order_do_not_matter():
    frame, labels = wine()
    names = {1: "z", 2: "a", 3: "m"}
    first = RuleClassifier().fit(frame, labels)
    second = RuleClassifier().fit(frame[::-1], labels.map(names)[::-1])
    np.testing.assert_allclose(
        first.predict_proba(frame), second.predict_proba(frame)[:, [2, 0, 1]]
    )


def test_categories_and_gaps_appear_by_name():
    model = RuleClassifier().fit(*mixed())
    assert 'colour == "red"' in str(model.rule_)
    assert "missing(`depth (m)`)" in str(model.rule_)
    assert model.score(*mixed(seed=1)) > 0.96


def test_balanced_weights_find_a_rare_class():
    rng = np.random.default_rng(0)
    labels = rng.random(2500) < 0.03
    x = rng.normal(size=(2500, 3)) + 1.5 * labels[:, None] * [1, 0, 0]
    plain, balanced = (RuleClassifier(class_weight=w).fit(x, labels) for w in (None, "balanced"))
    assert plain.predict(x)[labels].mean() < 0.3 < 0.65 < balanced.predict(x)[labels].mean()


def test_no_blow_up_near_the_data():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.05, 1, (300, 2))
    y = x[:, 0] / x[:, 1] + rng.normal(0, 0.5, 300)
    grid = np.stack(np.meshgrid(*[np.linspace(-0.2, 1.2, 141)] * 2), -1).reshape(-1, 2)
    assert np.abs(RuleRegressor().fit(x, y).predict(grid)).max() < 2 * y.max()


@pytest.mark.parametrize("limit", [1, 6, 9])
def test_tiny_limits_give_tiny_classifiers(limit):
    frame, labels = wine()
    model = RuleClassifier(max_nodes=limit).fit(frame, labels == 1)
    assert model.n_nodes_ <= limit
    assert model.score(frame, labels == 1) > (0.9 if limit > 1 else 0.6)


def test_terms_come_from_the_users_grammar_and_a_starting_rule():
    table = columns(0, 200)
    model = RuleRegressor(method="additive", grammar="<t> ::= square(<feature>)").fit(
        table, table.a**2 - table.b**2
    )
    assert {node.op for node in model.rule_.nodes()} <= {
        "square",
        "feature",
        "const",
        "add",
        "sub",
        "mul",
    }
    assert model.score(table, table.a**2 - table.b**2) > 0.9999
    odd = 4 * np.sin(table.a * table.b + table.c)
    assert RuleRegressor(start="value = sin(a * b + c)").fit(table, odd).score(table, odd) > 0.9999


NEARLY_EQUAL = {
    "two": lambda a, d: ([1e7 * a[0] + 1.7e9, 1e7 * a[0] + 1.7e9 + d[0], a[1]], d[0]),
    "in other units": lambda a, d: ([50 * a[0], a[1], 90 * a[0] + 32 + d[0] / 50], d[0]),
    "a total": lambda a, d: ([*(100 * a), 100 * a.sum(axis=0) + d[0]], d[0]),
    "a second difference": lambda a, d: (
        [1e5 * a[0], 1e5 * a[0] + 300 * a[1], 1e5 * a[0] + 600 * a[1] + d[0]],
        d[0],
    ),
    "beside a stronger effect": lambda a, d: (
        [1e4 * a[0], d[1], 1e4 * a[0] + d[0]],
        d[0] + 3 * d[1],
    ),
}


@pytest.mark.parametrize("name", NEARLY_EQUAL)
@pytest.mark.slow
def test_a_difference_of_nearly_equal_columns_is_found(name):
    rng = np.random.default_rng(0)
    columns, signal = NEARLY_EQUAL[name](*rng.normal(size=(2, 3, 1400)))
    x, y = np.transpose(columns), signal + 0.1 * rng.normal(size=1400)
    regressor = RuleRegressor().fit(x[:400], y[:400])
    assert np.mean((regressor.predict(x[400:]) - y[400:]) ** 2) < 0.013  # The noise is 0.01.
    assert RuleClassifier().fit(x[:400], signal[:400] > 0).score(x[400:], signal[400:] > 0) > 0.97


def test_scores_on_a_grid_are_nudged_though_no_row_ties():
    data = dataset({"a": [1, 2, 7, 9]}, [*"xxyy"])
    rows = Scorer(data, Objective.of(loss_for(data), data), (), None)
    assert untied([Sum(-2.5, [(0.5, feature(0))])], rows)[0].intercept == -2.4987
    assert untied([Sum(-2.5, [(0.5013, feature(0))])], rows)[0].intercept == -2.5


def test_a_sum_that_grows_slowly_is_not_stopped_while_it_gains(monkeypatch):
    monkeypatch.setattr("rulec.search.additive.growth._STEPS_PER_ROUND", 1)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 20))
    y = x @ 0.85 ** np.arange(20) + 0.2 * rng.normal(size=4000)
    model = RuleRegressor(grammar="<t> ::= <numeric>", method="additive").fit(x, y)
    assert len(model.rule_.used_columns) == 20


@pytest.mark.parametrize("seed", range(5))
def test_weights_after_adding_and_swapping_terms_are_those_of_least_squares(seed):
    rng = np.random.default_rng(seed)
    terms = rng.normal(size=(300, 20)) + rng.normal(size=(300, 1))
    target = terms[:, 8:14] @ rng.uniform(1, 2, 6) + rng.normal(size=300)
    ones = np.ones(20)
    model = QuadraticModel(terms.T @ terms, terms.T @ target, ones, ones, ones, 1, 6)
    active = ActiveSet(model, room=4, pinned=np.array([], int))
    active.select(most_added=8, removal_penalty=50)
    assert set(active.kept) - set(range(6))
    assert set(range(6)) - set(active.kept)
    assert active.weights == pytest.approx(np.linalg.lstsq(terms[:, active.kept], target)[0])
