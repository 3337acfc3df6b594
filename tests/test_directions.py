"""Rising and falling columns, and rules without jumps."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import NUMERIC, WINE, mixed, random_table, random_tree

from rulec import RulecError, RuleClassifier, RuleRegressor, load
from rulec.exporting.files import export_of
from rulec.native.elites import compile_exports
from rulec.rule.evaluate import predict
from rulec.rule.monotone import is_proved, trend_of
from rulec.rule.node import apply, const, feature
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule, Step
from rulec.search.additive.constraints import constraints_on
from rulec.search.additive.costs import Use
from rulec.search.additive.pieces import Piece
from rulec.search.additive.terms import Term


def table(seed, rows=500):
    return pd.DataFrame(np.random.default_rng(seed).uniform(1, 5, (rows, 3)), columns=[*"abc"])


def noise(rows=500):
    return np.random.default_rng(7).normal(size=rows)


def sweeps(column, low=-50, high=50):
    """For each of some rows, near the training values and far, the one column rising."""
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.uniform(1, 5, (20, 3)), rng.uniform(low, high, (20, 3))])
    line = np.sort(np.r_[np.linspace(low, high, 200), np.linspace(0, 6, 1500)])
    rows = rows.repeat(len(line), axis=0)
    rows[:, column] = np.tile(line, 40)
    return rows


@pytest.mark.parametrize(
    ("text", "trend"),
    [
        ("3 * u - v", 1),
        ("v * w", 0),
        ("u * v", None),
        ("u * max(v, 0) * (w > 1)", 1),
        ("max(v, 1) / max(u, 2)", -1),
        ("1 / u", None),
        ("log(u)", None),
        ("log(max(u, 0.5)) + log(v)", 1),
        ("u < 3 && v > 1 ? 2 : -1", -1),
        ("square(min(u, 0))", -1),
        ("abs(u - 3)", None),
        ("curve(-u, 0: 1, 2: 1, 2: 4)", -1),
        ("steps(u, 0: 1, 2: 0.5)", None),
    ],
)
def test_trends(text, trend):
    assert trend_of(parse_rule(f"value = {text}", NUMERIC).steps[0].value, 0) == trend


def test_no_proof_of_a_random_rule_is_wrong():
    rng, rows, proofs = np.random.default_rng(0), list(sweeps(0, -9, 9)[::7].T), 0
    is_inside = np.diff(rows[0]) > 0
    for _ in range(1500):
        tree = random_tree(rng, 3)
        tree = apply("mul", tree, random_table(rng)) if rng.random() < 0.2 else tree
        rule = Rule(NUMERIC, (Step("value", apply("clamp", tree, *LIMITS)),))
        for direction in (d for d in (1, -1) if is_proved(rule, 0, d)):
            changes = np.diff(predict(rule, rows))[is_inside]
            assert (direction * changes).min() >= -1e-9, str(rule)
            proofs += changes.any()
    assert proofs > 80


LIMITS = parse_rule("value = clamp(u, -1e6, 1e6)", NUMERIC).steps[0].value.args[1:]


@pytest.mark.parametrize(
    ("law", "directions"),
    [
        (lambda t: np.log(t.a) - np.tanh(2 * (t.b - 3)) + np.sin(2 * t.c), {"a": 1, "b": -1}),
        (lambda t: t.a * t.b / t.c, {"a": 1, "b": 1, "c": -1}),
        (lambda t: np.minimum(t.a, t.b) + 2 * (t.c > 3), {"a": 1, "b": 1, "c": 1}),
    ],
)
@pytest.mark.slow
def test_a_true_direction_costs_next_to_nothing(law, directions):
    y = law(table(0)) + 0.2 * law(table(0)).std() * noise()
    free, held = (RuleRegressor(monotonic_cst=c).fit(table(0), y) for c in (None, directions))
    assert held.score(table(1), law(table(1))) > free.score(table(1), law(table(1))) - 0.02


def test_a_direction_holds_against_the_data_in_every_type():
    x = table(0)
    y = x.a + np.sin(3 * x.a) + (x.b - 3) * (x.a - 3) - x.b + np.cos(2 * x.b) + 0.2 * noise()
    model = RuleRegressor(monotonic_cst=[1, -1, 0]).fit(x, y)
    assert model.score(x, y) > 0.4
    exports = [export_of(model.model_, f"as_{kind}", kind) for kind in ("double", "float", "int32")]
    points = [model.at_point(index).predict for index in range(len(model.front_))]
    compiled = [lambda rows, e=elite: e(list(rows.T)) for elite in compile_exports(exports)]
    for answer in (*points, *compiled):
        for column, direction in ((0, 1), (1, -1)):
            assert (direction * np.diff(answer(sweeps(column)).reshape(40, -1))).min() >= 0


@pytest.mark.slow
def test_a_classifiers_probability_keeps_its_direction(rulec):
    x = table(0)
    x.assign(y=np.where(x.a + np.sin(4 * x.a) - x.b + noise() > 0, "yes", "no")).to_csv(
        "t.csv", index=False
    )
    fit = rulec("fit", "t.csv", "--increasing", "a", "--decreasing=b,c", "-o", "m.json")
    assert "the odds of 'yes' never fall as a rises" in fit.stdout
    assert "never rise as b or c rises" in fit.stdout
    model = load("m.json")
    assert model.monotonic_cst == {"a": 1, "b": -1, "c": -1}
    assert np.diff(model.predict_proba(sweeps(0))[:, 1].reshape(40, -1)).min() > -1e-15
    assert (
        json.loads(rulec("cv", "t.csv", "--increasing=a", "--folds=2", "--json").stdout)["error"]
        < 0.3
    )


def test_a_written_rule_can_be_proved(rulec):
    table(0).to_csv("t.csv", index=False)
    Path("r.txt").write_text("value = a * max(b, 0)")
    command = "compile", "r.txt", "--data", "t.csv", "--increasing"
    assert "c never falls as a rises" in rulec(*command, "a").stdout
    assert "cannot be proved" in rulec(*command, "b", status=2).stderr


@pytest.mark.slow
def test_a_smooth_rule_has_no_jump():
    x = table(0).assign(kind=np.random.default_rng(1).choice(["p", "q"], 500))
    y = 4 * (x.a > 3) + 2 * ((x.b > 2) & (x.c > 3)) + (x.kind == "q") + 0.1 * noise()
    model = RuleRegressor(smooth=True).fit(x, y)
    assert model.score(x, y) > 0.9 and "kind" in str(model.rule_)
    for point in model.front_:
        assert not {node.op for node in point.rule.nodes()} & {"lt", "gt", "le", "ge", "steps"}
    fine = pd.concat([x[:1]] * 40_000).assign(a=np.linspace(1, 5, 40_000))
    assert np.abs(np.diff(model.predict(fine))).max() < 0.05


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": {"sizes": 1}}, "no column 'sizes'.*size"),
        ({"monotonic_cst": {"colour": 1}}, "categories"),
        ({"monotonic_cst": {"size": 2}}, "not 1, -1 or 0"),
        ({"monotonic_cst": [1, 0]}, "all 3 columns"),
        ({"monotonic_cst": "size"}, "must be a dict"),
        ({"monotonic_cst": {"size": 1}}, "3 classes"),
        ({"monotonic_cst": {"size": 1}, "method": "gail"}, "of additive"),
        ({"smooth": True, "method": "ge"}, "of additive"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(settings, message):
    with pytest.raises(RulecError, match=message):
        RuleClassifier(**settings).fit(*mixed())


def test_a_bend_that_no_constraint_binds_is_no_problem():
    """SciPy's non-negative least squares aborts on a problem without unknowns."""
    piece = Piece(None, feature(0), apply("mul", const(0), feature(0)))
    flat = Term(const(0), [], 0, [], 0, 1, piece, sign=1)
    assert constraints_on([Use(flat, 0)], 1) is None


def test_a_column_goes_one_way(rulec):
    assert "both" in rulec("fit", WINE, "--increasing=hue", "--decreasing=hue", status=2).stderr
