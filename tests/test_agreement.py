"""The NumPy evaluator, the kernel and the compiled export mean the same, for every operator."""

import numpy as np
import pytest
from helpers import NUMERIC, awkward_columns, dataset, kernel_for, random_tree

from rulec.native.elites import compile_rules
from rulec.native.kernel import Genomes
from rulec.rule.evaluate import Evaluator, predict
from rulec.rule.node import apply, feature, rewrite, walk
from rulec.rule.operators import OPERATORS
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule, Step
from rulec.rule.simplify import simplify
from rulec.search.genome.subtrees import random_derivations


def every_operator(leaves):
    """A grammar whose n-th alternative calls the n-th operator."""
    spelled = {
        op.name: op.aliases[0] if op.name in ("if", "and", "or", "not") else op.name
        for op in OPERATORS.values()
    }
    calls = [f"{spelled[op.name]}({', '.join(['<e>'] * op.arity)})" for op in OPERATORS.values()]
    return f"<call> ::= {' | '.join(calls)}\n<e> ::= {leaves}"


def value_rule(tree):
    return Rule(NUMERIC, (Step("value", tree),))


def is_well_conditioned(tree, columns, nudge, tolerance):
    """The rows on which rounding every intermediate a little leaves the answer alone."""
    rng, evaluate = np.random.default_rng(0), Evaluator(NUMERIC, columns)

    def shaken(node):
        if node.op not in OPERATORS or OPERATORS[node.op].gives_truth:
            return node
        return apply(
            "mul", node, node._replace(op="const", args=(), value=1 + nudge * rng.choice([-1, 1]))
        )

    trials = [evaluate(rewrite(tree, shaken)) for _ in range(4)]
    return np.all(
        [np.isclose(t, evaluate(tree), tolerance, tolerance, True) for t in trials], axis=0
    )


def test_export_matches_numpy_on_random_rules_and_awkward_rows():
    rng = np.random.default_rng(1)
    columns = awkward_columns(rng)
    trees = [random_tree(rng, depth, name) for name in OPERATORS for depth in (1, 2, 3)]
    rules, compared = list(map(value_rule, trees)), 0
    for rule, compiled in zip(
        rules, (elite(columns) for elite in compile_rules(rules)), strict=True
    ):
        assert np.isfinite(compiled).all()
        rows = is_well_conditioned(rule.steps[0].value, columns, 1e-15, 1e-10)
        np.testing.assert_allclose(
            compiled[rows], predict(rule, columns)[rows], 1e-9, 1e-9, err_msg=str(rule)
        )
        compared += rows.mean()
    assert compared > 0.9 * len(rules)


@pytest.mark.parametrize("index", range(len(OPERATORS)), ids=list(OPERATORS))
def test_kernel_matches_numpy_for_each_operator(index):
    values = np.random.default_rng(2).normal(0, 4, (700, 3)).astype(np.float32).astype(float)
    values[:200] = values[:200].round()
    data = dataset(values, np.arange(700.0) / 3)
    kernel = kernel_for(every_operator("<feature>"), data)
    genome = Genomes(np.array([[index, 0, 0, 0, 1, 0, 2, 0]], np.uint16))
    operator = list(OPERATORS.values())[index]
    tree = apply(operator.name, *map(feature, range(operator.arity)))
    assert kernel.decode(genome) == [tree]
    expected = Evaluator(data.signature, data.columns)(tree)
    np.testing.assert_allclose(kernel.values(genome)[1][0, : len(data)], expected, 2e-4, 2e-6)


def test_kernel_matches_numpy_on_random_programs():
    rng = np.random.default_rng(3)
    data = dataset(
        rng.normal(0, 1.5, (600, 3)).astype(np.float32).astype(float), rng.normal(size=600)
    )
    kernel = kernel_for(every_operator("<call> | <call> | <feature> | <feature> | 0.5 | -2"), data)
    kernel.remember_scores()
    genomes = random_derivations(rng, kernel, (300, 20)).genomes
    evaluate, scored = Evaluator(data.signature, data.columns), 0
    outputs = zip(
        kernel.decode(genomes), kernel.values(genomes)[1], kernel.score(genomes), strict=True
    )
    for tree, values, report in outputs:
        sizes = np.abs([evaluate(node) for node in walk(tree)])
        rows = ((sizes < 1e4) & ((sizes > 1e-4) | (sizes == 0))).all(axis=0)
        rows &= is_well_conditioned(tree, data.columns, 1e-5, 1e-3)
        np.testing.assert_allclose(values[: len(data)][rows], evaluate(tree)[rows], 5e-3, 5e-3)
        if rows.all():
            scored += 1
            expected = ((evaluate(tree) - data.target) ** 2).sum() / data.target.var()
            assert report["loss"] == pytest.approx(expected, rel=1e-3)
        elif not np.isfinite(evaluate(tree)).all():
            assert report["loss"] == np.inf
    assert scored > 50


@pytest.mark.parametrize("index", range(len(OPERATORS)), ids=list(OPERATORS))
def test_slopes_match_differences(index):
    rng = np.random.default_rng(4)
    data = dataset(rng.uniform(0.2, 1.05, (300, 3)), rng.normal(size=300))
    kernel = kernel_for(every_operator("<const> * <feature>"), data, slopes=True)
    genome = Genomes(
        np.array([[index, 0, 0, 0, 0, 0, 1, 0, 0, 2]], np.uint16), np.full((1, 10), 0.9, "f4")
    )
    _, _, gradients, codons = kernel.normal_equations(genome)
    tree, evaluate = kernel.decode(genome)[0], Evaluator(data.signature, data.columns)

    def moved(codon, step):
        def move(node):
            return (
                node._replace(value=node.value + step)
                if node.op == "const" and node.slot == codon + 1
                else node
            )

        return evaluate(rewrite(tree, move))

    for codon, gradient in zip(codons[0][codons[0] >= 0], gradients[0], strict=False):
        slope = (moved(codon, 1e-8) - moved(codon, -1e-8)) / 2e-8
        expected = slope @ (evaluate(tree) - data.target) / data.target.var()
        assert gradient == pytest.approx(expected, rel=2e-3, abs=0.02)


def test_simplifying_changes_no_value():
    rng = np.random.default_rng(5)
    evaluate, changed = Evaluator(NUMERIC, awkward_columns(rng)), 0
    for tree in (random_tree(rng, 3) for _ in range(1500)):
        simpler = simplify(tree)
        np.testing.assert_allclose(
            evaluate(simpler), evaluate(tree), 1e-12, err_msg=str(value_rule(tree))
        )
        assert value_rule(simpler).size <= value_rule(tree).size
        changed += simpler != tree
    assert changed > 200


def test_printed_rules_read_back():
    rng = np.random.default_rng(6)
    for rule in (value_rule(simplify(random_tree(rng, 4))) for _ in range(500)):
        assert parse_rule(str(rule), NUMERIC) == rule, str(rule)


@pytest.mark.parametrize("zero", ["log(cos(u))", "sin(u)", "log(exp(u))", "tanh(u)", "atan(u)"])
def test_the_kernel_meets_the_poles_that_doubles_do(zero):
    kernel = kernel_for(f"<e> ::= 1 / {zero}", dataset({"u": [0.0, 0.5, 1]}, [0.1, 0.2, 0.4]))
    assert np.isinf(kernel.score(Genomes(np.zeros((1, 4), np.uint16)))["loss"]).all()


def test_a_cutoff_changes_no_loss_below_it_and_no_estimate_with_the_cache():
    rng = np.random.default_rng(4)
    data = dataset(rng.normal(size=(5000, 3)), rng.normal(size=5000))
    kernel = kernel_for("<e> ::= (<e> + <e>) | (<e> * <e>) | <feature> | <feature> | 0.5", data)
    genomes = random_derivations(rng, kernel, (300, 12)).genomes
    exact = kernel.score(genomes)["loss"]
    cutoff = float(np.quantile(exact, 0.3))
    raced, is_kept = kernel.score(genomes, cutoff=cutoff)["loss"], exact <= cutoff
    assert (raced[is_kept] == exact[is_kept]).all() and (raced[~is_kept] > cutoff).all()
    assert 0 < np.median(np.abs(raced / exact - 1)[~is_kept]) < 0.05
    kernel.remember_scores()
    kernel.score(genomes)
    assert (kernel.score(genomes, cutoff=cutoff)["loss"] == raced).all()
