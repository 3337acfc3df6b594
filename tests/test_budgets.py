"""Fits within a budget of bytes or cycles, and units of <linear>."""

import json
import sys

import numpy as np
import pytest
from helpers import QUICK, ROOT, WINE, dataset, mixed, need, wine

from rulec import RulecError, RuleClassifier, RuleRegressor, load
from rulec.budget import CPUS
from rulec.codegen.forms import usage_of
from rulec.exporting import budgeting
from rulec.exporting.files import export_of
from rulec.grammar.phrases import LINEAR
from rulec.native.footprint import footprint
from rulec.rule.node import Node
from rulec.rule.parser import parse_rule
from rulec.search.genome.language import bind_to_data
from rulec.search.units.network import Batch, Network
from rulec.search.units.pruning import prune
from rulec.search.units.quantising import grids_for
from rulec.search.units.shapes import sampled_shapes

BRIEF = QUICK["additive"]


def slanted(rows, seed=0):
    """Four classes that turned columns tell apart, and that no one column does."""
    x = np.random.default_rng(seed).normal(size=(rows, 6))
    turned = x @ np.linalg.qr(np.random.default_rng(9).normal(size=(6, 6)))[0]
    classes = (turned[:, 0] * turned[:, 1] > 0) * 2 + (np.abs(turned[:, 2]) > 0.7)
    return x * [1, 10, 0.01, 300, 2, 1] + [0, 50, 0, -9000, 0, 0], np.take(list("dacb"), classes)


@pytest.fixture(scope="module")
def network():
    return RuleClassifier(max_bytes=512, generations=1, population=32).fit(*slanted(2500))


def test_units_learn_what_plain_terms_cannot(network):
    x, y = slanted(3000, 1)
    error = np.mean(network.predict(x) != y)
    assert error < 0.12
    assert network.interval_[0] - 0.03 < error < network.interval_[1] + 0.03
    assert "h1 = " in str(network.rule_)


@pytest.mark.slow
def test_a_rule_of_units_is_a_rule_like_any_other(network, rulec, tmp_path):
    x, y = slanted(60, 2)
    assert parse_rule(str(network.rule_), network.rule_.signature) == network.rule_
    network.save("m.json")
    assert load("m.json").rule_ == network.rule_
    np.testing.assert_allclose(
        network.explain(x).sum(axis=2), network.decision_function(x), atol=1e-9
    )
    rows = (",".join(map(str, [*row, label])) for row, label in zip(x, y, strict=True))
    (tmp_path / "t.csv").write_text("\n".join(["x1,x2,x3,x4,x5,x6,target", *rows]))
    rulec("report", "m.json", "t.csv", "-o", "m.html")
    assert all(rulec("show", "m.json", "--as", each).stdout for each in ("python", "sql", "latex"))
    assert "int32_t x[" in (rulec("export", "m.json", "-o", "m"), (tmp_path / "m.h").read_text())[1]


def test_the_budget_is_used_and_kept(network):
    need("arm-none-eabi-gcc")
    flash = footprint(export_of(network.model_, "r", "int32").whole, "r_predict", "cortex-m4").flash
    assert 400 < flash <= 512
    assert network.costs()[-1].bytes == pytest.approx(flash, rel=0.1)


def test_a_seed_fixes_the_rule_whatever_the_threads_and_compilers(monkeypatch):
    x, y = slanted(300)
    options = {"max_bytes": 400, "grammar": "<t> ::= abs(<linear>)", "method": "additive", **BRIEF}
    rule = RuleClassifier(n_jobs=2, **options).fit(x, y).rule_
    monkeypatch.setattr(budgeting, "has_cross_compiler", lambda _: False)
    assert RuleClassifier(n_jobs=1, **options).fit(x, y).rule_ == rule


def test_cycles_are_a_hard_limit_on_an_avr(monkeypatch):
    need("avr-gcc", "simavr")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    devices, (x, y) = __import__("devices"), slanted(500)
    model = RuleClassifier(max_cycles=9000, cpu="avr", **BRIEF).fit(x, y).model_
    code = export_of(model, "rule", "int32")
    rows = devices.inputs_for(code, x.T, slice(20))
    assert 4500 < max(devices.cycles(code.whole, "int32_t", rows, "avr")) <= 9000
    del sys.modules["devices"]


@pytest.mark.parametrize("method", ["ge", "gail", "classic"])
def test_every_method_keeps_a_budget(method):
    need("arm-none-eabi-gcc")
    model = RuleClassifier(method=method, max_bytes=400, cpu="cortex-m0", **QUICK[method]).fit(
        *wine()
    )
    code = export_of(model.model_, "r", "int32")
    assert footprint(code.whole, "r_predict", "cortex-m0").flash <= 400
    assert model.rule_.used_columns


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 7])
def test_a_rule_goes_without_functions_that_its_budget_cannot_hold(seed):
    model = RuleClassifier(method="classic", max_bytes=400, cpu="cortex-m0", random_state=seed)
    model.set_params(**QUICK["classic"]).fit(*wine())
    assert model.costs()[model.model_.chosen].bytes <= 400
    assert model.rule_.used_columns


@pytest.mark.slow
def test_a_plain_rule_wins_where_one_column_matters():
    x = np.random.default_rng(0).uniform(0, 10, (600, 5))
    model = RuleRegressor(max_bytes=1024, **BRIEF).fit(x, 4.0 * (x[:, 2] > 6.5) + x[:, 0])
    assert model.n_nodes_ < 20
    assert model.score(x, 4.0 * (x[:, 2] > 6.5) + x[:, 0]) > 0.999


def test_categories_gaps_and_a_detector_fit_a_budget():
    need("arm-none-eabi-gcc")
    grammar = {"grammar": "<t> ::= max(<linear>, 0)", "method": "additive", **BRIEF}
    model = RuleClassifier(max_bytes=600, positive="lost", recall=0.9, **grammar).fit(*mixed())
    code = export_of(model.model_, "r", "int32")
    assert footprint(code.whole, "r_predict", "cortex-m4").flash <= 600
    assert model.score(*mixed(seed=1)) > 0.85


def test_the_front_lists_costs(rulec):
    fitted = rulec("fit", WINE, "--method=gail", "--max-bytes=300", "-o", "m.json", "--json")
    front = json.loads(fitted.stdout)["front"]
    listed = [line.split() for line in rulec("show", "m.json", "--front").stdout.splitlines()]
    assert listed[0][:4] == ["point", "nodes", "bytes", "cycles"]
    assert [int(row[2]) for row in listed[1:]] == [point["bytes"] for point in front]
    assert 0 < front[-1]["bytes"] <= 300
    assert "On cortex-m4 it" in fitted.stderr


def test_a_tiny_budget_gets_a_test_where_it_holds_no_scores():
    assert RuleClassifier(max_bytes=150, **BRIEF).fit(*wine()).rule_.used_columns


def test_a_budget_that_nothing_fits_is_an_error():
    with pytest.raises(RulecError, match="fits 2 bytes on avr"):
        RuleClassifier(max_bytes=2, cpu="avr", **BRIEF).fit(*wine())


def test_a_compiler_has_the_last_word(network, monkeypatch, tmp_path):
    real = budgeting.footprint
    need("arm-none-eabi-gcc")
    monkeypatch.setattr(budgeting, "footprint", lambda *given: real(*given)._replace(flash=513))
    with pytest.raises(RulecError, match="links to 513 bytes, past the limit of 512 bytes"):
        network.export_c(tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("cpu", CPUS)
def test_the_cost_model_bounds_the_saved_models(cpu):
    need("arm-none-eabi-gcc", "avr-gcc")
    for path in (ROOT / "tests/models").glob("*.json"):
        code = export_of(load(path).model_, "r", "int32")
        usage = usage_of(code.integers, "r_score" in code.header)
        assert footprint(code.whole, "r_predict", cpu).flash <= usage.bound(cpu).bytes, path.name


@pytest.mark.parametrize("method", ["additive", "ge"])
def test_a_users_grammar_can_use_linear(method):
    grammar = "<t> ::= <const> * tanh(<linear>)"
    x = np.random.default_rng(0).normal(size=(400, 3))
    y = 2 * np.tanh(x @ [1.5, -1, 0.7] + 0.3)
    options = {"max_nodes": 150, **BRIEF} if method == "additive" else {"generations": 12}
    model = RuleRegressor(method=method, grammar=grammar, **options).fit(x, y)
    assert "tanh(" in str(model.rule_)
    assert model.n_nodes_ <= 150
    assert model.score(x, y) > 0.99


def random_network(sentence, rng):
    data = dataset(rng.normal(size=(9, 2)), np.arange(9) / 2)
    text = f"def bump(a) = exp(-a * a)\n<t> ::= {sentence}"
    shape = sampled_shapes(bind_to_data(text, data, {LINEAR: [Node(LINEAR)]}))[0]
    routes = np.ones((2, 3, 2), np.float32)
    network = Network.random([shape] * 2, [4, 6, 5], routes[:, :1] / 2, routes, rng)
    inputs, columns, terms = (rng.normal(size=(2, n, 300)).astype(np.float32) for n in (4, 1, 2))
    return network, Batch(inputs, [columns] * 3, terms)


@pytest.mark.parametrize(
    "sentence",
    [
        "max(<linear>, 0)",
        "abs(<linear>) / (1 + square(<linear>))",
        "bump(<const> * <linear>) * x1",
        "x1 > 0 ? sigmoid(<linear>) * c[0] : c[0] + <linear>",
    ],
)
def test_gradients_come_from_the_operator_table(sentence):
    rng = np.random.default_rng(0)
    network, batch = random_network(sentence, rng)
    results, values = network.forward(batch)
    gradients = network.backward(batch, results, values, np.ones_like(results[-1]))
    for array, gradient in zip(network.parameters, gradients, strict=True):
        step = rng.normal(0, 1e-3, array.shape)
        before, totals = array.copy(), []
        for sign in (1, -1):
            array[:] = before + sign * step
            totals.append(network.forward(batch)[0][-1].sum(dtype=float))
        array[:] = before
        assert (totals[0] - totals[1]) / 2 == pytest.approx((gradient * step).sum(), 0.03, 2e-4)


def test_pruning_lets_a_copy_stand_in():
    network, batch = random_network("max(<linear>, 0)", np.random.default_rng(1))
    network.layers[0].weights[:, 5] = 2 * network.layers[0].weights[:, 1]
    before = network.forward(batch)[0][-1]
    prune(network, batch, [4, 5, 5])
    assert network.widths == [4, 5, 5]
    np.testing.assert_allclose(network.forward(batch)[0][-1], before, atol=2e-3)


def test_a_dead_unit_does_not_coarsen_the_biases():
    network, batch = random_network("max(<linear>, 0)", np.random.default_rng(2))
    network.layers[1].weights[:, 0, :-1] = 1e-7
    before = network.forward(batch)[0][-1]
    for grid in grids_for(network, 8):
        grid.fix(1)
    np.testing.assert_allclose(network.forward(batch)[0][-1], before, atol=0.01)
