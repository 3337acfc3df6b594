import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import NUMERIC, dataset, kernel_for, mixed, random_tree, wine

from rulec import RulecError, RuleClassifier, RuleRegressor
from rulec.rule.evaluate import Evaluator
from rulec.rule.parser import parse_rule
from rulec.search.genome.seeding import sentence_genome
from rulec.search.genome.subtrees import random_marked
from rulec.search.origins import Origins

TABLE = pd.DataFrame(np.random.default_rng(0).uniform(1, 4, (200, 4)), columns=[*"abcd"])


def test_every_point_is_a_sentence_of_the_grammar():
    grammar = "<e> ::= <e> + <const> * <v> | <v> | (1.0 + 1.0)\n<v> ::= a | b | psqrt(c)"
    target = 3 * TABLE.a - 2 * TABLE.b + TABLE.d
    model = RuleRegressor(grammar=grammar).fit(TABLE, target)
    kernel = kernel_for(grammar, dataset(TABLE, target))
    assert model.model_.settings["method"] == "ge"
    assert len(model.front_) > 1
    for point in model.front_:
        assert len(point.rule.steps) == 1
        assert sentence_genome(point.rule.steps[0].value, kernel, 100) is not None


def test_constants_are_fitted_inside_the_users_function(tmp_path):
    grammar = "def decay(t, k) = exp(-t * k)\n<e> ::= <const> * decay(<feature>, <const>) + <const>"
    model = RuleRegressor(grammar=grammar).fit(TABLE, 5 * np.exp(-0.7 * TABLE.c) + 2)
    assert "value = 5 * decay(c, 0.7) + 2;" in str(model.rule_)
    assert "static double m_decay(" in model.export_c(tmp_path / "m")[0].read_text()


def test_decision_list():
    model = RuleClassifier(grammar="decision-list").fit(*mixed())
    assert model.score(*mixed(seed=1)) > 0.96
    assert model.n_nodes_ < 25


def test_a_bare_expressions_sign_or_truth_picks_the_class():
    labels = np.where(TABLE.a * TABLE.b > 2 * TABLE.c, "yes", "no")
    model = RuleClassifier(grammar="no-libm").fit(TABLE, labels)
    assert model.score(TABLE, labels) > 0.97
    assert not {"div", "exp", "log", "sqrt"} & {node.op for node in model.rule_.nodes()}
    bits = np.array(list(itertools.product([0, 1], repeat=3)))
    majority = bits.sum(axis=1) >= 2
    grammar = "<e> ::= and_(<e>,<e>) | or_(<e>,<e>) | x[0] | x[1] | x[2]"
    assert (
        RuleClassifier(grammar=grammar)
        .fit(bits.repeat(8, 0), majority.repeat(8))
        .score(bits, majority)
        == 1
    )


def test_numbered_outcomes_are_classes():
    codes = np.random.default_rng(0).integers(3, size=(150, 2))
    labels = np.where(codes[:, 0] == 2, "c", np.where(codes[:, 1] == 0, "a", "b"))
    grammar = """<r> ::= np.where(x[:, <i>] == <level>, <r>, <r>) | <out>
    <i> ::= GE_RANGE:dataset_n_vars
    <level> ::= GE_RANGE:dataset_n_is
    <out> ::= GE_RANGE:dataset_n_os"""
    assert RuleClassifier(grammar=grammar).fit(codes, labels).score(codes, labels) == 1


@pytest.mark.parametrize(
    ("options", "start"),
    [
        (
            {"grammar": "decision-list"},
            "if (proline > 755) class = 1 else if (flavanoids < 1.3) class = 3 else class = 2",
        ),
        (
            {"method": "classic"},
            "if(x13>755.0) value=1.0 else if (x7<1.3) value=3.0 else value=2.0",
        ),
    ],
)
def test_a_written_rule_seeds_the_search(options, start):
    frame, labels = wine()
    model = RuleClassifier(start=start, population=4, generations=2, **options).fit(frame, labels)
    assert (
        min(point.training_error for point in model.front_) <= 22 / 178
    )  # The written rule's own error.
    with pytest.raises(RulecError, match="not a sentence"):
        RuleClassifier(start="value = tanh(hue)", **options).fit(frame, labels)


@pytest.mark.parametrize(
    "grammar",
    [
        "formula",
        "<e> ::= <const> | <e> + <const> * <feature>",
        "<e> ::= <e> + <e> | <e> * <e> | (<e> - <e>) | <feature> | <const>",
    ],
)
def test_far_origins_cost_nothing_and_the_rule_stays_a_sentence(grammar):
    table = pd.DataFrame(
        {"time": 1.7e9 + 30 * TABLE.a, "latitude": 41.2 + TABLE.b / 1e4, "c": TABLE.c}
    )
    target = 1e9 + 2 * TABLE.a - TABLE.b + TABLE.c + np.random.default_rng(1).normal(0, 0.1, 200)
    model = RuleRegressor(grammar=grammar).fit(table, target)
    point = model.model_.point
    assert np.mean((model.predict(table) - target) ** 2) < 0.012  # The noise is 0.01.
    assert 0.007 < point.estimated_error < target.var() / 10  # An island may miss a term.
    kernel = kernel_for(grammar, dataset(table, target))
    assert sentence_genome(point.rule.steps[0].value, kernel, 200) is not None


def test_restoring_origins_keeps_a_trees_values():
    rng, origins = np.random.default_rng(0), Origins({0: 1000.0, 2: -41.25}, 500.0)
    centred = list(rng.normal(size=(3, 50)))
    real = [column + origins.columns.get(index, 0) for index, column in enumerate(centred)]
    for root in ["add", "sub", "mul", "div", "min", "clamp", "lt", "if", "sin"] * 20:
        expected = Evaluator(NUMERIC, centred)(tree := random_tree(rng, 2, root)) + 500
        for form in origins.restored(tree):
            assert np.isclose(Evaluator(NUMERIC, real)(form), expected, equal_nan=True).mean() > 0.9


@pytest.mark.parametrize(
    ("sentence", "law"),
    [
        ("(1 - <const>) * a / (b + 1) + c / (<const> + 1)", "0.65 * a / (b + 1) + c / 3.5"),
        ("log(a + <const>)", "log(a + 2.5)"),
        ("<const> * log(<const> - a)", "3 * log(4.2 - a)"),
        ("b / (a + <const>)", "b / (a - 7)"),
        ("b / <const>", "b / -7"),
        ("sqrt(<const> * a + <const>)", "sqrt(20 - 3 * a)"),
    ],
)
def test_constants_are_fitted_inside_divisors_and_logarithms(sentence, law):
    model = RuleRegressor(grammar=f"<y> ::= {sentence}").fit(TABLE, TABLE.eval(law))
    assert model.score(TABLE, TABLE.eval(law)) > 1 - 1e-8


@pytest.mark.parametrize("more", ["", "| (if (<v> < <const>) <v> else <v>)"])
def test_if_can_be_called(more):
    grammar = f"<e> ::= if(min(<v>, <v>) > <const>, <e>, <e>) + 1 | <v> {more}\n<v> ::= a | b | c"
    target = np.where(TABLE.a > 2.5, TABLE.b, TABLE.c) + 1
    model = RuleRegressor(grammar=grammar).fit(TABLE, target)
    assert model.score(TABLE, target) > 0.95
    written = parse_rule("if(a > 2.5, b, c) + 1", model.rule_.signature)
    assert str(written).startswith("value = (a > 2.5 ? b : c) + 1;")


def test_a_draw_of_zero_still_picks_a_marked_codon():
    zeros = SimpleNamespace(random=np.zeros)
    assert random_marked(zeros, np.array([[False, False, True]])).tolist() == [2]
