"""What a default rule may and may not look like."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import CONCRETE, NUMERIC, dataset
from sklearn.datasets import make_friedman1

from rulec import RuleClassifier, RuleRegressor
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import columns_in, is_truth, walk
from rulec.rule.parser import parse_rule
from rulec.rule.piecewise import PIECEWISE, entries_of
from rulec.rule.summands import summands
from rulec.search.additive.standard import Standard
from rulec.search.additive.support import Support


def table(seed, rows=600, low=1, high=5):
    values = np.random.default_rng(seed).uniform(low, high, (rows, 5))
    return pd.DataFrame(values, columns=[*"abcde"])


def noise(rows=600, seed=9):
    return np.random.default_rng(seed).normal(size=rows)


def term_of(text):
    return parse_rule(f"value = {text}", NUMERIC).steps[0].value


def ops_of(rule):
    return {node.op for node in rule.nodes()}


@pytest.mark.parametrize(
    ("text", "is_plain", "is_rich"),
    [
        ("max(u, 3)", True, True),
        ("u > 1 && v < 2 && w > 0", True, True),
        ("u > 1 && u < 2", True, True),
        ("(u > 1) * log(v)", True, True),
        ("max(u - 1, 0) * v", True, True),
        ("u * v / w", False, True),
        ("u * u", False, True),
        ("(u > 1) * v * w", False, True),
        ("u > 1 && u < 2 && v < 2 && w > 0", False, False),
        ("(u < 4) * v < -15", False, False),
        ("max((u > 1) * v, 2)", False, False),
        ("min(max(u, 1) + v, 2)", False, False),
    ],
)
def test_which_forms_are_allowed(text, is_plain, is_rich):
    allowed = [
        Standard(5, 16, True, plain, False, {}).allows(term_of(text), ()) for plain in (1, 0)
    ]
    assert allowed == [is_plain, is_rich]


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("u > 89.5", True),
        ("u > 90.5", False),
        ("max(u, 3)", False),
        ("max(u, -1)", True),
        ("clamp(u, 40, 45)", False),
        ("u > 50 && v > 45", False),
        ("(u > 60) * max(v, 20)", True),
        ("(u > 80) * max(v, 12)", False),
        ("w", False),
    ],
)
def test_a_term_needs_rows_on_each_side(text, holds):
    u = np.arange(100.0)
    columns = [u, 99 - u, 1.0 * (u < 2)]
    assert Support(Evaluator(NUMERIC, columns), np.ones(100), 10).holds(term_of(text)) == holds


@pytest.mark.parametrize("source", ["concrete", "friedman", "classes"])
@pytest.mark.slow
def test_every_rule_of_a_front_is_plain_and_in_order(source):
    if source == "concrete":
        frame = pd.read_csv(CONCRETE)
        x, y = frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1]
    else:
        x, y = make_friedman1(500, 6, noise=3, random_state=0)
    model = RuleClassifier() if source == "classes" else RuleRegressor(order="none")
    model.fit(x, y > 14 if source == "classes" else y)
    for rule in (point.rule for point in model.front_):
        assert not ops_of(rule) & {"sin", "cos", "exp", "pow"}
        assert not re.search(r"\bt\d\b|- -|\+ -", str(rule))
        for node in rule.nodes():
            assert node.op not in ("mul", "div", "add") or not any(map(is_truth, node.args))
        for terms in summands(rule).values():
            alone = [columns_in([t.value]) for t in terms if not t.guard]
            alone = [columns[0] for columns in alone if len(columns) == 1]
            assert len(alone) == len(set(alone)), str(rule)
    (terms,) = summands(model.rule_).values()
    evaluate = Evaluator(model.rule_.signature, list(x.T))
    effects = [evaluate(t.whole).std() for t in terms if not t.guard and t.value.args]
    assert np.all(np.diff(effects) < 0.1 * effects[0]) and effects[0] > 0.9 * max(effects)


def test_bends_steps_and_categories_each_become_one_table():
    x = table(0, 1500).assign(e=np.random.default_rng(1).choice([*"pqrst"], 1500))
    y = np.interp(x.a, [1, 2, 3.5, 5], [0, 6, 1, 4]) + 2 * (x.b > 2) - 3 * (x.b > 4)
    y += x.e.map(dict(zip("pqrst", [0, 0, 2, -1, 1], strict=True))) + 0.2 * noise(1500)
    rule = RuleRegressor().fit(x, y).rule_
    tables = {node.op: entries_of(node) for node in rule.nodes() if node.op in PIECEWISE}
    at_corners = np.interp([1, 2, 3.5, 5], *np.transpose(tables["curve"]))
    np.testing.assert_allclose(at_corners, [0, 6, 1, 4], atol=0.15)
    np.testing.assert_allclose(tables["steps"], [(2, 2), (4, -1)], atol=0.1)
    assert len(tables["lookup"]) == 3 and rule.size < 45


def test_a_table_under_a_condition_keeps_its_level():
    x = table(0, 2000).assign(e=np.random.default_rng(1).choice([*"pq"], 2000))
    y = (x.e == "q") * np.interp(x.a, [1, 2, 3.5, 5], [3, 9, 10.5, 15])
    model = RuleRegressor().fit(x, y + 0.3 * noise(2000))
    assert "curve" in str(model.rule_)
    assert np.abs(model.predict(x) - y).max() < 0.3, str(model.rule_)


def test_a_sensor_gets_one_smooth_bounded_curve():
    adc = np.random.default_rng(0).integers(100, 4000, (600, 1))
    celsius = 1 / (1 / 298.15 + np.log(adc[:, 0] / (4095 - adc[:, 0])) / 3950) - 273.15
    model = RuleRegressor().fit(adc, celsius + 0.15 * noise())
    steps = np.diff(sweep := model.predict(np.arange(-1000, 6000)[:, None]))
    assert model.n_nodes_ < 40 and steps.max() <= 0 and steps.min() > -1
    assert -70 < sweep.min() < sweep.max() < 160
    errors = np.abs(model.predict(adc) - celsius)
    assert errors.mean() < 0.3 and errors.max() < 4


def test_a_steep_rise_is_a_bend_and_a_true_jump_a_jump():
    x, line = table(0, 2000), pd.concat([table(0, 1)] * 4000).assign(a=np.linspace(1, 5, 4000))
    largest = [
        np.diff(RuleRegressor().fit(x, 5 * y + x.b + 0.5 * noise(2000)).predict(line)).max()
        for y in (1 / (1 + np.exp(-6 * (x.a - 3))), x.a > 3)
    ]
    assert largest[0] < 0.05 and largest[1] > 4.5


@pytest.mark.parametrize("seed", range(3))
def test_no_term_is_for_a_few_rows(seed):
    x, y = table(seed, 2500), noise(2500, seed)
    x["flag"], x["who"], y = 0, "staff", y + x.a
    rows = x.index[x.b.argsort()[-2:]]
    x.loc[rows, ["flag", "who", "c"]] = 1, "guest", 60
    y[rows] += 9
    model = RuleRegressor().fit(x, y)
    assert np.abs(model.predict(x) - x.a).max() < 1, str(model.rule_)


def test_a_long_tail_keeps_its_slope_where_the_other_rows_agree():
    x = np.exp(2 * noise(300))[:, None]
    assert x.var() * 300 < 4 * (x.max() - x.mean()) ** 2
    model = RuleRegressor().fit(x, 3 * x[:, 0] + noise(300, 1))
    assert model.predict([[x.max()]]) == pytest.approx(3 * x.max(), rel=0.05)


@pytest.mark.parametrize(
    "law",
    [
        lambda t: t.a * t.b / t.c,
        lambda t: 3 * np.sin(2 * t.a) + t.b,
        lambda t: t.a**3 - np.log(t.b),
        lambda t: 2 * t.a + np.abs(t.b - 3) + 3 * np.maximum(t.b - 4, 0),
        lambda t: np.where(t.a > 3, 2 * t.b + 1, 10 - t.c),
    ],
)
@pytest.mark.slow
def test_a_law_holds_far_outside_the_training_range(law):
    model, far = RuleRegressor().fit(table(0), law(table(0))), table(1, low=0.01, high=30)
    np.testing.assert_allclose(model.predict(far), law(far), 1e-3, 1e-3, str(model.rule_))
    assert model.n_nodes_ <= 25
    assert not any(n.op == "mul" and n.args[1] in walk(n.args[0]) for n in model.rule_.nodes())


def test_the_rich_grammar_can_be_asked_for():
    x = table(0)
    y = np.sin(x.a) * x.b + 1.5 * noise()
    assert not ops_of(RuleRegressor().fit(x, y).rule_) & {"sin", "cos"}
    rich = RuleRegressor(method="additive", grammar="rich-terms").fit(x, y)
    assert ops_of(rich.rule_) & {"sin", "cos"}


@pytest.mark.parametrize(
    ("values", "fill"),
    [
        (455.666666666667 + np.arange(-100, 101), 456),
        (np.arange(18, 57), 37),
        (1.7e9 + 12345 + np.arange(101) / 3, 1700012362),
        (np.r_[[1 / 3] * 50, 0, 1], 0.33333),
    ],
)
def test_a_fill_is_as_short_as_its_column_allows(values, fill):
    frame = {
        "x": values,
        "row": np.arange(len(values)) % 3,
        "more": np.sqrt(np.arange(len(values))),
    }
    data = dataset(frame, np.arange(len(values)) / 7)
    assert data.signature.features[0].fill == pytest.approx(fill, abs=0.4 * (fill > 1e9))
    assert len(repr(data.signature.fallback)) <= 5
