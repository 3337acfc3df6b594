"""EBNF, sentences of several statements, and the operators that other tools' grammars use."""

import numpy as np
import pandas as pd
import pytest
from helpers import NUMERIC, dataset, kernel_for, mixed

from rulec import RulecError, RuleClassifier, RuleRegressor
from rulec.grammar.sentences import sentence_of
from rulec.rule.evaluate import Evaluator, predict
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule
from rulec.search.genome.language import bind_to_data
from rulec.search.genome.subtrees import random_derivations

TABLE = pd.DataFrame(np.random.default_rng(0).uniform(1, 4, (200, 3)), columns=[*"abc"])
DATA = dataset(TABLE, TABLE.a * TABLE.b)
STATEMENTS = """
<rule> ::= t = <e>; <more> value = <e> + t;
<more> ::= "" | t += <u>; <more> | if (<u> < <u>) t = <u>; <more>
         | if (<u> > 2) { if (<u> < 3) { t = <u> } else { t = 1 } } else { t = <u> } <more>
<e> ::= <v> | <e> * <e> | (<e> - <e>)
<u> ::= t | <e> | t * <v>
<v> ::= a | b | c
"""


def rule_of(codons, grammar):
    steps = sentence_of(codons, [2.0] * len(codons), grammar)
    return Rule(DATA.signature, tuple(step._replace(name=step.name or "value") for step in steps))


def derived(grammar, count=300):
    """Random genomes, with the rule that each one's text parses to."""
    kernel = kernel_for(grammar, DATA)
    genomes = random_derivations(np.random.default_rng(0), kernel, (count, 60), 30, False).genomes
    return kernel, genomes, [rule_of(row, kernel.tables.grammar) for row in genomes.codons.tolist()]


def texts(grammar):
    return {str(rule).partition(";")[0].removeprefix("value = ") for rule in derived(grammar)[2]}


@pytest.mark.parametrize(
    ("grammar", "some", "is_all"),
    [
        ('<e> ::= "-"? <v>\n<v> ::= a', {"a", "-a"}, True),
        ("<e> ::= (a | b) * (2 | c)", {"a * 2", "a * c", "b * 2", "b * c"}, True),
        ('<e> ::= a ("+" b)*', {"a", "a + b", "a + b + b"}, False),
        ("<e> ::= a (* b)+", {"a * b", "a * b * b"}, False),
        ("<e> ::= <d>+\n<d> ::= 1 | 2", {"1", "21", "112"}, False),
        ("<e> ::= <v>+<v> | <v>*<v> | (<v>)*2\n<v> ::= a", {"a + a", "a * a", "a * 2"}, True),
        ("<e> ::= <v>>2?<v>:1\n<v> ::= a", {"a > 2 ? a : 1"}, True),
    ],
)
def test_ebnf_signs_repeat_and_plain_ones_stay_operators(grammar, some, is_all):
    found = texts(grammar)
    assert found == some if is_all else found > some


def test_a_file_that_is_valid_both_ways_keeps_its_plain_meaning():
    grammar = '<e> ::= <v>+ "-" <v>\n<v> ::= 1'
    assert "%ebnf" in bind_to_data(grammar, DATA).warnings[0]
    assert len(texts(grammar)) == 1 < len(texts(f"%ebnf\n{grammar}"))


def test_the_kernel_runs_statements_as_their_text_says():
    kernel, genomes, rules = derived(STATEMENTS)
    reports, values = kernel.values(genomes)
    assert np.isfinite(reports["loss"]).mean() > 0.9
    assert max(len(rule.steps) for rule in rules) > 3
    for rule, report, row in zip(rules, reports, values, strict=True):
        if np.isfinite(report["loss"]):
            expected = predict(rule, DATA.columns)
            assert np.isclose(row[: len(expected)], expected, 1e-3, 1e-3).mean() > 0.98
            assert str(parse_rule(str(rule), DATA.signature)) == str(rule)


def test_a_named_intermediate_is_kept_and_its_constants_are_fitted():
    grammar = "<rule> ::= t = <v> - <const>; value = t * t * <v>;\n<v> ::= a | b | c"
    model = RuleRegressor(grammar=grammar).fit(TABLE, (TABLE.a - 2.5) ** 2 * TABLE.c)
    assert str(model.rule_).startswith("t = a - 2.5;\nvalue = t * t * c;")


def test_a_name_cannot_be_read_before_it_is_set():
    with pytest.raises(RulecError, match="t"):
        bind_to_data("<rule> ::= value = t + a; t = b;", DATA)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u if v > 0 else w", [-7, 0]),
        ("1 if u > 9 else 2 if v > 0 else 3", [2, 3]),
        ("u % 3", [2, 0]),
        ("1 + u % v * 2", [3, 1]),
        ("floor(u / 2)", [-4, 0]),
        ("atan2(u, v)", [np.arctan2(-7, 2), np.pi]),
        ("asin(w) + acos(w)", [np.pi / 2] * 2),
        ("rlog(u)", [np.log(7), 1]),
        ("ppow(u, 2) + ppow2(u, 3)", [49 - 343, 0]),
        ("psqrt2(u)", [-(7**0.5), 0]),
    ],
)
def test_operators_mean_what_they_do_in_python_and_ponyge2(text, expected):
    columns = list(np.array([[-7.0, 0], [2, -1], [0.5, 0]]))
    tree = parse_rule(f"value = {text}", NUMERIC).steps[0].value
    assert Evaluator(NUMERIC, columns)(tree) == pytest.approx(expected)


def test_a_decision_tree_nests():
    labels = np.where(
        TABLE.a > 2.5, np.where(TABLE.b > 2, "p", "q"), np.where(TABLE.c > 3, "r", "s")
    )
    model = RuleClassifier(grammar="decision-tree").fit(TABLE, labels)
    assert model.score(TABLE, labels) > 0.98
    assert "{" in str(model.rule_)
    assert parse_rule(str(model.rule_), model.rule_.signature).steps == model.rule_.steps


def test_a_scorecard_adds_whole_points():
    frame, labels = mixed()
    model = RuleClassifier(grammar="scorecard").fit(frame, labels == "small")
    assert model.score(frame, labels == "small") > 0.95
    points = [step.value for step in model.rule_.steps if step.adds]
    assert len(points) > 1
    assert all(float(Evaluator(NUMERIC, [np.ones(1)])(node)[0]).is_integer() for node in points)


def test_powers_are_of_the_positive_columns():
    data = dataset(TABLE.assign(b=-TABLE.b), TABLE.a)
    rule = rule_of([0] * 20, bind_to_data("<e> ::= <powers>", data))
    assert str(rule).startswith("value = pow(a, 2) * pow(c, 2);")


def test_a_column_may_share_its_name_with_an_operator_or_pi():
    data = dataset(TABLE.set_axis(["floor", "mod", "pi"], axis=1), TABLE.a)
    rule = parse_rule("value = floor(floor) + mod * pi", data.signature)
    floor, mod, pi = data.columns
    for each in (rule, parse_rule(str(rule), data.signature)):
        assert predict(each, data.columns) == pytest.approx(np.floor(floor) + mod * pi)
