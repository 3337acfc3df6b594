import numpy as np
import pytest
from helpers import NUMERIC, dataset, kernel_for

from rulec import RuleRegressor
from rulec.rule.algebra import Collector, tidied
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import apply, const, feature, size, walk
from rulec.rule.parser import parse_rule
from rulec.rule.text import TextWriter
from rulec.search.genome.seeding import sentence_genome
from rulec.search.genome.tidying import tidied_sentence

TEXT = TextWriter(NUMERIC).expression


def tree_of(text, signature=NUMERIC):
    return parse_rule(f"value = {text}", signature).steps[0].value


@pytest.mark.parametrize(
    ("text", "tidy"),
    [
        ("v - -6.31 * u", "v + 6.31 * u"),
        ("3 - 18.8 * u + 17.1 * u", "3 - 1.7 * u"),
        ("2 * u / v * v", "2 * u"),
        ("-0.05 * u + (v + 0.05) * u", "u * v"),
        ("u + v - u", "v"),
        ("0.1 * u + 0.2 * u + 0 * w", "0.3 * u"),
        ("2 * (3 * u) * 4", "24 * u"),
        ("-u + v", "v - u"),
        ("u / 3 + u / 3", "2 * u / 3"),
        ("sin(u * v - v * u + w) * (u + 1) / (1 + u)", "sin(w) * (u + 1) / (1 + u)"),
        ("log(u + u) / (v + 1) * (v + 1)", "log(2 * u)"),
        ("u > 3 && v < 1 && u > 5", "v < 1 && u > 5"),
        ("(u + 1) * (v + 2)", "(u + 1) * (v + 2)"),
    ],
)
def test_collects_cancels_and_folds(text, tidy):
    assert TEXT(tidied(tree_of(text))) == tidy


def test_repeats_become_powers_on_request():
    assert TEXT(Collector(is_canonical=True)(tree_of("v * u * u * u / w / w"))) == (
        "pow(u, 3) * v / square(w)"
    )


def arithmetic(rng, depth):
    if not depth or rng.random() < 0.1:
        is_column = rng.random() < 0.6
        return (
            feature(int(rng.integers(2))) if is_column else const(rng.choice([1, -1, 2, 0.1, -3]))
        )
    op = str(rng.choice(["add", "sub", "mul", "div", "add", "mul", "neg", "tanh"]))
    return apply(op, *(arithmetic(rng, depth - 1) for _ in range(1 + (op not in ("neg", "tanh")))))


def test_random_trees_keep_their_values_and_never_grow():
    rng = np.random.default_rng(0)
    evaluate, saved = Evaluator(NUMERIC, list(rng.uniform(0.3, 3, (3, 50)))), 0
    for tree in (arithmetic(rng, 4) for _ in range(600)):
        tidy, parts = tidied(tree), np.abs([evaluate(node) for node in walk(tree)])
        rows = (parts < 1e6).all(axis=0)
        np.testing.assert_allclose(
            evaluate(tidy)[rows], evaluate(tree)[rows], 1e-7, 1e-8, TEXT(tree)
        )
        assert size(tidy) <= size(tree)
        saved += size(tree) - size(tidy)
    assert saved > 2000


def test_a_sentence_stays_one():
    data = dataset(
        dict(zip("uvw", np.random.default_rng(0).uniform(1, 2, (3, 40)), strict=True)),
        np.arange(40) / 7,
    )
    kernel = kernel_for("<s> ::= <t> | <s> + <t>\n<t> ::= <const> * <feature>", data)
    for text, tidy in [("3 * u + 2 * v + -2 * u", "1 * u + 2 * v"), ("3 * u + -2 * v",) * 2]:
        assert TEXT(tidied_sentence(tree_of(text), kernel, 20, data)) == tidy


@pytest.mark.parametrize("method", ["ge", "classic"])
def test_a_rule_from_the_users_grammar_is_its_sentence(method):
    grammar = "<e> ::= (<e> + <e>) | (<e> * <e>) | (<e> - <e>) | <feature> | 3 | 7"
    x = np.random.default_rng(0).uniform(1, 2, (60, 2))
    y = 21 * x[:, 0] + 10 + x[:, 1]
    model = RuleRegressor(method=method, grammar=grammar, generations=30).fit(x, y)
    kernel = kernel_for(grammar, dataset({"x1": x[:, 0], "x2": x[:, 1]}, y))
    assert all(sentence_genome(point.rule.steps[0].value, kernel, 400) for point in model.front_)
