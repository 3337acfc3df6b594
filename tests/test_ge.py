import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import dataset, kernel_for, mixed, wine

from rulec import RulecError, RuleClassifier, RuleRegressor
from rulec.search.seeding import sentence_genome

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
