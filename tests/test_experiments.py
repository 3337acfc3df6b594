"""`ge` as a researcher uses it: benchmarks' problems, set budgets, own losses and logs."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from helpers import NUMERIC, QUICK, WINE, dataset, kernel_for, random_tree

from rulec import RulecError, RuleClassifier, RuleRegressor
from rulec.rule.evaluate import Evaluator
from rulec.rule.laws import simplest_forms
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule, Step
from rulec.search.ge.selection import lexicase, passes_within_epsilon
from rulec.search.genome.subtrees import random_derivations
from rulec.search.stats.newton import damped_step
from rulec.translate.symbolic import as_sympy

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 4, (300, 3)), columns=[*"abc"])
NOISY = TABLE.a + RNG.exponential(1, 300)
BITS = np.array(list(product((0, 1), repeat=4)))
GATES = """<e> ::= <op> | <x>
<op> ::= and_(<e>,<e>) | or_(<e>,<e>) | nand_(<e>,<e>) | nor_(<e>,<e>)
<x> ::= x[0] | x[1] | x[2] | x[3]"""
SUMS = "<e> ::= <e> + <const> * <feature> | <const>"


def formula(model):
    return str(model.rule_).partition(";")[0].removeprefix("value = ")


def test_parity_is_solved_from_its_truth_table():
    is_even = BITS.sum(axis=1) % 2 == 0
    model = RuleClassifier(grammar=GATES).fit(BITS, is_even)
    assert model.score(BITS, is_even) == 1
    assert model.model_.point.estimated_error is None


def test_packed_bits_miss_the_rows_that_the_rule_does():
    bits = np.random.default_rng(0).integers(2, size=(700, 9))
    data = dataset(pd.DataFrame(bits).rename(columns=str), bits[:, 0] ^ bits[:, 3], "regression")
    plain = kernel_for(GATES, data)
    rows, target = plain.rows, data.target
    rows.aim_at_intervals(target, np.where(target, 0.5, -np.inf), np.where(target, np.inf, 0.5))
    kernel = type(plain)(plain.library, rows)
    assert rows.bits is not None
    genomes = random_derivations(np.random.default_rng(0), kernel, (60, 50), 40, False).genomes
    reports, misses = kernel.misses(genomes)
    for tree, report, words in zip(kernel.decode(genomes), reports, misses, strict=True):
        wrong = Evaluator(data.signature, data.columns)(tree) != target
        assert (np.unpackbits(words.view(np.uint8), bitorder="little")[: len(data)] == wrong).all()
        assert report["loss"] == pytest.approx(wrong @ rows.weights[: len(data)], 1e-4)


def test_lexicase_favours_a_specialist_and_never_picks_the_dominated():
    passes = np.zeros((70, 4), bool)
    passes[3, :3], passes[66, 3], passes[5, :2] = True, True, True
    shares = np.bincount(lexicase(np.random.default_rng(0), passes, 4000), minlength=70) / 4000
    assert shares[[3, 66]] == pytest.approx([0.75, 0.25], abs=0.03)
    errors = np.array([[0.0], [0.1], [1], [5], [np.nan]])
    assert passes_within_epsilon(errors).ravel().tolist() == [True, True, True, False, False]


def test_epsilon_lexicase_fits_a_regression():
    model = RuleRegressor(grammar=SUMS, selection="lexicase").fit(TABLE, 2 * TABLE.a - TABLE.c)
    assert model.score(TABLE, 2 * TABLE.a - TABLE.c) > 1 - 1e-9


@pytest.mark.parametrize(
    ("law", "noise", "written"),
    [
        ("a * b / (4 * pi * c**2)", 0.01, "a * b / (4 * pi * square(c))"),
        ("sqrt(a * c / b)", 0, "sqrt(a * c / b)"),
        ("6.674 * a**3 / b", 0, "6.674 * pow(a, 3) / b"),
    ],
)
def test_a_law_comes_back_in_its_simplest_form(law, noise, written):
    exact = TABLE.assign(pi=np.pi).eval(law)
    target = exact + np.random.default_rng(0).normal(0, noise * exact.std(), len(exact))
    options = {"grammar": "power-laws", "generations": 6} if noise else {"method": "ge"}
    assert formula(RuleRegressor(**options).fit(TABLE, target)) == written


@pytest.mark.parametrize(
    ("text", "simplest"),
    [
        ("(u + v * w / u) / (1 + v / u)", "(square(u) + v * w) / (u + v)"),
        ("w * sqrt(1 + u * u / (w * w))", "sqrt(square(w) + square(u))"),
        ("pow(u, 0) * pow(v, -0.5) * pow(w, 0.5) * pow(u, -2)", "sqrt(w / v) / square(u)"),
        ("cos(-u) * sin(-v) * -1", "cos(u) * sin(v)"),
    ],
)
def test_simplest_forms(text, simplest):
    form = simplest_forms(parse_rule(f"value = {text}", NUMERIC).steps[0].value)[0]
    assert str(Rule(NUMERIC, (Step("value", form),))).startswith(f"value = {simplest};")


def test_the_simplest_forms_and_sympy_keep_a_trees_values():
    rng = np.random.default_rng(0)
    columns, symbols = list(rng.uniform(0.5, 2, (3, 20))), sympy.symbols("u v w")
    evaluate = Evaluator(NUMERIC, columns)
    for root in ["add", "sub", "mul", "div", "sqrt", "pow", "sin", "if"] * 8:
        expected = evaluate(tree := random_tree(rng, 2, root))
        if np.isfinite(expected).all() and np.abs(expected).max() < 1e6:
            for form in simplest_forms(tree):
                assert evaluate(form) == pytest.approx(expected, 1e-6, 1e-9)
            expression = as_sympy(Rule(NUMERIC, (Step("value", tree),)))
            at = expression.subs({s: c[0] for s, c in zip(symbols, columns, strict=True)})
            assert float(at) == pytest.approx(expected[0], 1e-6, 1e-9)


def test_sympy_gives_exact_numbers():
    a, b = sympy.symbols("a b")
    model = RuleRegressor(method="ge").fit(TABLE, TABLE.a / (2 * np.pi * TABLE.b))
    assert model.sympy() == a / (2 * sympy.pi * b)


def test_a_step_leaves_a_constant_whose_curvature_is_lost():
    hessian = np.array([[[1e-44, 1e-22], [1e-22, 2]]], np.float32)
    assert damped_step(hessian, np.ones((1, 2)), np.zeros(1) + 1e-6)[0] == pytest.approx(
        [0, -0.5], abs=1e-5
    )


def pinball(value, target):
    return np.maximum(0.9 * (target - value), 0.1 * (value - target))


@pytest.mark.parametrize("loss", ["max(0.9 * (target - value), 0.1 * (value - target))", pinball])
@pytest.mark.parametrize(
    "options", [{"grammar": SUMS, "generations": 10}, QUICK["additive"]], ids=["ge", "sum"]
)
def test_a_written_loss_finds_its_quantile(loss, options):
    model = RuleRegressor(loss=loss, **options).fit(TABLE, NOISY)
    assert np.mean(model.predict(TABLE) > NOISY) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("abs(value - traget)", "traget"),
        ("value - target", "least where"),
        ("log(value - target)", "no finite value"),
        (lambda value, target: np.mean(value - target), "each row"),
    ],
)
def test_a_bad_loss_is_explained(loss, message):
    with pytest.raises(RulecError, match=message):
        RuleRegressor(loss=loss).fit(TABLE, NOISY)


@pytest.mark.parametrize(
    "options",
    [
        {"evaluations": 3000, "tournament": 7, "crossover_rate": 0.8, "mutation_rate": 0.5},
        {"generations": 45, "population": 20},
    ],
)
def test_a_budget_is_spent(options, tmp_path):
    RuleRegressor(grammar=SUMS, log=tmp_path / "log.csv", **options).fit(TABLE, NOISY)
    last = pd.read_csv(tmp_path / "log.csv").iloc[-1]
    assert last.evaluations == options.get("evaluations", last.evaluations)
    assert last.generation == options.get("generations", last.generation)


def test_the_log_holds_every_run_and_its_rule(rulec):
    arguments = ["--grammar", "decision-list", "--generations", 6, "--population", 30]
    rulec("fit", WINE, *arguments, "--restarts", 3, "--no-holdout", "--log", "runs.csv")
    log = pd.read_csv("runs.csv")
    assert log[["run", "generation"]].to_numpy().tolist() == [
        [run, generation] for run in (1, 2, 3) for generation in range(1, 7)
    ]
    assert (log.groupby("run").best_fitness.diff().dropna() <= 0).all()
    assert (log.best_fitness <= log.mean_fitness).all()
    ends = log.dropna(subset="rule")
    assert ends.generation.tolist() == [6] * 3
    assert ends.seed.nunique() == 3
    assert not ends.rule.str.contains("\n|//").any()
    Path("mine.txt").write_text(ends.rule.iloc[0])
    assert f"{ends.nodes.iloc[0]:.0f} nodes" in rulec("compile", "mine.txt", "--data", WINE).output


def test_the_log_replaces_no_other_file(rulec):
    pd.DataFrame({"mine": [1]}).to_csv("runs.csv")
    assert "runs.csv" in rulec("fit", WINE, "--method", "ge", "--log", "runs.csv", status=2).stderr
