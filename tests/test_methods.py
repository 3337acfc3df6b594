"""What every method promises, and what `classic` and `gail` do besides."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, dataset, mixed, wine
from sklearn.datasets import load_iris

from rulec import RulecError, RuleClassifier, RuleRegressor
from rulec.errors import Place
from rulec.rule.lexer import lex
from rulec.rule.parser import parse_rule
from rulec.search.gail.clauses import Clause, Range, merged
from rulec.search.genome.genetics import Brood, mutated_positions, tournament_ranks
from rulec.search.numbering import number_classes


def counted_from_text(text):
    """Each feature, constant, operator, function and `if`; what is assigned to does not count."""
    text = re.sub(r"//.*", "", text)
    text = re.sub(r'\w+(\["[^"]*"\])? ([-+]?)= ', r"\2 ", text)
    text = re.sub(r"(?<![\w)`] )(?<![\w)`])-(?=\d)", "", text)
    words = lex(text, Place("", text, 0))
    return sum(not word.is_symbol(*"(),;:", "else") for word in words)


@pytest.mark.parametrize("method", QUICK)
def test_one_seed_gives_one_rule_and_reports_are_true(method):
    frame, labels = mixed()
    models = [
        RuleClassifier(method=method, n_jobs=n, **QUICK[method]).fit(frame, labels)
        for n in (1, 2, 8)
    ]
    assert models[0].front_ == models[1].front_ == models[2].front_
    for index, point in enumerate(models[0].front_):
        wrong = models[0].at_point(index).predict(frame) != labels
        assert point.training_error == pytest.approx(wrong.mean())
        assert point.n_nodes == counted_from_text(str(point.rule))
        assert parse_rule(str(point.rule), point.rule.signature).steps == tuple(
            step._replace(notes=()) for step in point.rule.steps
        )


@pytest.mark.parametrize("method", QUICK)
@pytest.mark.parametrize("limit", [20, 30])
def test_max_nodes_holds(method, limit):
    model = RuleClassifier(method=method, max_nodes=limit, **QUICK[method]).fit(*wine())
    assert max(point.n_nodes for point in model.front_) <= limit


@pytest.mark.parametrize("method", QUICK)
def test_a_search_with_no_time_still_answers(method):
    frame, labels = wine()
    model = RuleClassifier(method=method, time_limit=0).fit(frame, labels)
    assert set(model.predict(frame)) <= set(labels)


@pytest.mark.parametrize("method", QUICK)
def test_extreme_tables_give_a_sound_rule(method):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 4))
    labels = np.where(values[:, 0] > 0, "a", "b")
    tables = [
        values * 1e300,
        values * 1e-300,
        np.where(values > 1.5, np.inf, values),
        rng.normal(size=(40, 150)),
    ]
    for table in tables:
        model = RuleClassifier(method=method, **QUICK[method]).fit(table, ["lone", *labels[1:]])
        np.testing.assert_allclose(model.predict_proba(table).sum(axis=1), 1)


def test_classic_learns():
    frame, labels = wine()
    assert (
        RuleClassifier(method="classic", generations=300).fit(frame, labels).score(frame, labels)
        > 0.75
    )
    x = np.random.default_rng(0).uniform(1, 3, (100, 3))
    model = RuleRegressor(method="classic", grammar="figure1", generations=150).fit(
        x, x[:, 0] * x[:, 2]
    )
    assert model.score(x, x[:, 0] * x[:, 2]) > 0.95


def test_similar_classes_become_neighbours():
    centres = np.repeat([3.0, 0, 9, 6], 30)
    noise = np.random.default_rng(0).normal(size=(120, 2))
    numbers = number_classes(
        dataset(noise + centres[:, None] * [1, 0], np.repeat(list("abcd"), 30))
    )
    assert numbers in ([1, 0, 3, 2], [2, 3, 0, 1])


def test_genetic_operators_have_the_papers_distributions():
    rng = np.random.default_rng(0)
    played = rng.integers(500, size=(20_000, 10)).min(axis=1)
    assert tournament_ranks(rng, 500, 10, 20_000).mean() == pytest.approx(played.mean(), rel=0.03)
    assert len(np.unique(mutated_positions(rng, 10**6, 0.05))) == pytest.approx(50_000, rel=0.02)
    parents = np.arange(50, dtype=np.uint16)[:, None].repeat(30, axis=1)
    brood = Brood.draw(rng, parents.shape, 200, 2, 0, 256)
    first, second = brood.children(parents, np.arange(50)).astype(int).reshape(2, 200, 30)
    assert (np.ptp(first + second, axis=1) == 0).all()
    assert set((np.diff(first) != 0).sum(axis=1)) == {0, 1}


def test_published_gail_uses_equal_width_levels_and_counts_its_rows():
    iris = load_iris(as_frame=True)
    model = RuleClassifier(method="gail", published=True).fit(iris.data, iris.target)
    text = str(model.rule_)
    assert model.score(iris.data, iris.target) > 0.94
    for cut in re.findall(r"`petal width \(cm\)` [<>]=? ([\d.]+)", text):
        assert float(cut) in (0.5, 0.9, 1.3, 1.7, 2.1)
    covered, right = np.array(re.findall(r"covers (\d+), right (\d+)", text), int).sum(axis=0)
    assert (covered, right) == (150, round(150 * model.score(iris.data, iris.target)))


def test_gail_finds_rules_over_categories_and_gaps():
    model = RuleClassifier(method="gail").fit(*mixed())
    assert model.score(*mixed(seed=1)) > 0.96
    assert "missing(`depth (m)`)" in str(model.rule_)
    assert model.n_nodes_ < 30
    with pytest.raises(RulecError, match="gail learns classes"):
        RuleRegressor(method="gail").fit(pd.DataFrame({"u": [1, 2, 3]}), [0.1, 0.2, 0.3])


def test_touching_intervals_merge_unless_another_class_lies_between():
    low, high, other = (
        Clause((Range(0, 1, 2),), 0),
        Clause((Range(0, 2, 3),), 0),
        Clause((Range(1, 0),), 1),
    )
    assert merged([low, high, other]) == [Clause((Range(0, 1, 3),), 0), other]
    assert merged([low, other, high]) == [low, other, high]


@pytest.mark.parametrize("max_nodes", [None, 8, 20])
def test_classic_never_blows_up_beside_its_data(max_nodes):
    rng = np.random.default_rng(0)
    x, near = rng.normal(size=(60, 4)), rng.normal(size=(50_000, 4)).clip(-2, 2)
    y = x[:, 0] + rng.normal(size=60)
    model = RuleRegressor(method="classic", generations=300, max_nodes=max_nodes).fit(x, y)
    for index in range(len(model.front_)):
        assert np.abs(model.at_point(index).predict(near)).max() < 10 * np.ptp(y)
    assert model.n_nodes_ <= (max_nodes or np.inf)
    again = RuleRegressor(method="classic", generations=2, start=model.rule_).fit(x, y)
    assert again.score(x, y) >= model.score(x, y) - 0.05


@pytest.mark.parametrize("factor", ["2.5e-07", "3e+17", "8e-42"])
def test_classic_starts_from_a_number_that_is_shown_with_an_exponent(factor):
    x = np.random.default_rng(0).uniform(1, 2, (60, 2))
    slight = f"{factor} * x2" if float(factor) < 1 else f"x2 / {factor}"
    start = f"if (x1 > x2) value = x1; else value = x1 + {slight};"
    model = RuleRegressor(method="classic", generations=2, start=start).fit(x, x[:, 0])
    assert model.score(x, x[:, 0]) > 0.999
