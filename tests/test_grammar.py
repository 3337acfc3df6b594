"""Notation, mapping, and the errors that a grammar's author sees."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, WINE, dataset, kernel_for, mixed

from rulec import RulecError
from rulec.grammar.bnf import shipped_grammars
from rulec.native.kernel import Genomes
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import rewrite
from rulec.rule.parser import parse_rule
from rulec.rule.text import TextWriter
from rulec.search.genome.language import bind_to_data
from rulec.search.genome.seeding import sentence_genome
from rulec.search.genome.sentence import plain_constants
from rulec.search.genome.subtrees import hoist, insert, random_derivations, splice


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return dataset(
        pd.DataFrame(rng.integers(-3, 4, (60, 3)), columns=[*"uvw"]), rng.normal(size=60)
    )


def mapped(grammar, data, codons, passes=1):
    kernel = kernel_for(grammar, data)
    kernel.passes = passes
    tree = kernel.decode(Genomes(np.array([codons], np.uint16)))[0]
    return tree and TextWriter(data.signature).expression(tree)


def test_derivations_worked_by_hand(data):
    # rule, chain, branch, condition, then the feature w, the relop < and the number 7.5
    test = [0, 0, 0, 0, 4, 2, 2, 3, 0, 0, 7, 0, 5]
    # expr op expr: (feature) + (expr op expr: feature * feature), then func(expr) for the else
    values = [2, 4, 0, 0, 2, 4, 1, 2, 9, 5, 1, 9, 4, 3]
    assert mapped("classic", data, test + values) == "w < 7.5 ? u + v * w : log10(u)"
    assert mapped("classic", data, test + values[:-1]) is None
    assert mapped("classic", data, test + values[:-1], passes=2) == "w < 7.5 ? u + v * w : log10(u)"


def reference_sentence(path, codons):
    """A mapper that shares nothing with rulec's: string replacement, leftmost first."""
    text = re.sub(r"#.*", "", path.read_text())
    rules = {
        name: [each.strip() for each in re.split(r"\s\|\s", body)]
        for name, body in re.findall(r"(<\w+>)\s*::=(.*?)(?=<\w+>\s*::=|\Z)", text, re.DOTALL)
    } | {"<feature>": ["u", "v", "w"]}
    sentence = "<rule>"
    for codon in [*codons, *codons]:
        if symbol := re.search(r"<\w+>", sentence):
            choices = rules[symbol.group()]
            sentence = sentence.replace(symbol.group(), choices[codon % len(choices)], 1)
    return None if re.search(r"<\w+>", sentence) else sentence


@pytest.mark.parametrize("name", ["classic", "figure1"])
def test_mapping_matches_an_independent_mapper(name, data):
    kernel = kernel_for(name, data)
    kernel.passes = 2
    codons = np.random.default_rng(1).integers(256, size=(400, 40), dtype=np.uint16)
    sentences = [reference_sentence(ROOT / f"grammars/{name}.bnf", row.tolist()) for row in codons]
    expected = [text and parse_rule(text, data.signature).steps[0].value for text in sentences]
    assert kernel.decode(Genomes(codons)) == expected
    assert 50 < expected.count(None) < 380


@pytest.mark.parametrize(
    ("grammar", "codons", "expected"),
    [
        ("<e> ::= <e> * <e> | <e> + <e> | u", [0, 1, 2, 2, 2], "u + u * u"),
        ("<e> ::= <d><d>.<d>0\n<d> ::= 0|5|7", [0, 0, 2, 1], "7.5"),
        ("<e> ::= u-<c>\n<c> ::= 1.0 | -1.0", [0, 1], "u - -1"),
        ("<e> ::= <d>.<d>e-<d>\n<d> ::= 1 | 2", [0, 3], "0.012"),
        (
            "<e> ::= x[:, <i>] + x[<i>] + x<n>\n<i> ::= GE_RANGE:dataset_n_vars\n<n> ::= 1|2",
            [0, 2, 1, 0],
            "w + v + u",
        ),
        ("<e> ::= np.<f>(u)\n<f> ::= sin | tanh", [0, 1], "tanh(u)"),
        ("<e> ::= <f>(u, 2)\n<f> ::= pdiv | aq | add", [0, 2], "u + 2"),
        ('<e> ::= ~(<b> "|" <b>) & u\n<b> ::= v', [0, 0, 0], "!(v || v) && u"),
        ("<e> ::= u <r> v || w\n<r> ::= < | <= | >", [0, 0], "u < v || w"),
        ("<e> ::= np.where((u == 1) & (v > 0), 1, 2)", [0], "u == 1 && v > 0 ? 1 : 2"),
        ("<e> ::=\n  | u # one\n  | v |\n  w\n", [2], "w"),
        ("<e> ::= u | u | u | v", [6], "u"),
        ('<größe> ::= "sqrt" \'(\' <ü> ")"\n<ü> ::= "u"', [0, 0], "sqrt(u)"),
        ('<e> ::= <sign>u\n<sign> ::= "" | -', [0, 0], "u"),
        ("<e> ::= IF u > 0 THEN v ELSE w", [0], "u > 0 ? v : w"),
        ("<e> ::= if (u > 0) { y = v; } else { y = w; }", [0], "u > 0 ? v : w"),
        ("<e> ::= -u ** 2 ** v", [0], "-pow(u, pow(2, v))"),
        ("def twice(a) = 2 * a\n<e> ::= twice(u)", [0], "twice(u)"),
    ],
)
def test_notation(grammar, codons, expected, data):
    assert mapped(grammar, data, codons) == expected


def test_columns_categories_and_classes_by_name():
    data = dataset(*mixed())
    grammar = """<r> ::= if (<t>) class = big else class = "small"
    <t> ::= colour == <c> | `depth (m)` > 1 | missing(`depth (m)`) | <n> > 2
    <c> ::= red | "dark blue"
    <n> ::= depth (m) | size"""
    texts = [mapped(grammar, data, codons) for codons in ([0, 0, 1], [0, 1], [0, 2], [0, 3, 0])]
    tests = ['colour == "dark blue"', "`depth (m)` > 1", "missing(`depth (m)`)", "`depth (m)` > 2"]
    assert texts == [f'{test} ? "big" : "small"' for test in tests]


def test_equal_indices_share_a_constant(data):
    text = mapped("<e> ::= c[0] * u + c[1] * v + c[0] * w", data, [0, 100, 60000, 9000])
    first, second, third = re.findall(r"(\S+) \*", text)
    assert first == third != second


@pytest.mark.parametrize(
    ("call", "meaning"),
    [
        ("pdiv(u, v)", lambda u, v: u / v if v else 1),
        ("plog(u)", lambda u, v: np.log(1 + abs(u))),
        ("psqrt(u)", lambda u, v: abs(u) ** 0.5),
        ("aq(u, v)", lambda u, v: u / (1 + v * v) ** 0.5),
        ("nand_(u, v) + 2 * nor_(u, v)", lambda u, v: (not (u and v)) + 2 * (not (u or v))),
        ("if_(not_(u), neg(v), mul(u, sub(v, 1)))", lambda u, v: u * (v - 1) if u else -v),
        (
            "greater_than_or_equal(u, v) - less_than_or_equal(u, 0)",
            lambda u, v: int(u >= v) - (u <= 0),
        ),
    ],
)
def test_functions_of_other_ge_tools_keep_their_meaning(call, meaning, data):
    tree = parse_rule(call, data.signature).steps[0].value
    expected = list(map(meaning, *(column.tolist() for column in data.columns[:2]), strict=False))
    np.testing.assert_allclose(Evaluator(data.signature, data.columns)(tree), expected)


@pytest.mark.parametrize(
    ("grammar", "place", "message"),
    [
        ("<expr> ::= u\n  | <exrp> + 1", "2:5", "did you mean <expr>"),
        ("<e> ::= u | <loop>\n<loop> ::= (<loop>)", "2:1", "never ends"),
        ("<e> ::= u |\n sine(u)", "2:2", "did you mean sin"),
        ("<e> ::= u | uu", "1:13", "did you mean u"),
        ("<e> ::= x[7]", "1:9", "no column"),
        ("<e> ::= u | <e> + <e> | (<e> * ) | v", "1:32", "cannot be part of a valid rule"),
        ("<e> ::= u | pdiv(<e>)", "1:13", "takes 2"),
        ("<e> ::= u | if (u > 1) value = 2", "1:32", "final else"),
        ("<e> ::= u | | v", "1:11", "no alternative"),
        ('<e> ::= "u', "1:9", "never closed"),
        ("e ::= u", "1:1", "expected"),
        ("<e> ::= u; system(1)", "1:12", "unknown function"),
        ("<e> ::= u $ v", "1:11", "not part of the rule language"),
        ("<e> ::= <class>", "1:1", "needs <class>"),
        ("<e> ::= GE_RANGE:99999999", "1:9", "at most"),
        ("def f(a) = f(a)\n<e> ::= f(u)", "1:12", "unknown function"),
    ],
)
def test_bad_grammars_are_refused_at_a_place(grammar, place, message, data):
    with pytest.raises(RulecError, match=f"(?s)grammar:{place}: .*{message}.*\\^"):
        bind_to_data(grammar, data)


def test_grammar_command(rulec, tmp_path):
    for name in shipped_grammars():
        assert rulec("grammar", name).stdout == rulec("grammar", name).stdout != ""
        if name != "signals":
            assert "valid" in rulec("grammar", name, "--data", WINE).stderr
    text = "<e> ::= hue | <e> + <e>\r\n<spare> ::= 1\r\n"
    (tmp_path / "g.bnf").write_text(text, encoding="utf-8-sig", newline="")
    result = rulec("grammar", "g.bnf", "--data", WINE)
    assert "g.bnf:2:1: <spare> is never used" in result.stderr
    assert "hue" in result.stdout


@pytest.mark.parametrize("name", ["formula", "figure1"])
def test_variation_stays_valid_and_sentences_map_back(name, data):
    rng, kernel = np.random.default_rng(2), kernel_for(name, data)
    parents = random_derivations(rng, kernel, (60, 80), 30, stores=True)
    rows = np.arange(60)
    grown, cut = insert(rng, parents, rows, parents), hoist(rng, parents, rows)
    assert (kernel.map(grown)[0]["used"] >= parents.reports["used"]).all()
    assert (kernel.map(cut)[0]["used"] <= parents.reports["used"]).all()
    for tree in kernel.decode(splice(rng, parents, rows, parents))[:25]:
        plain = rewrite(
            plain_constants(tree), lambda node: node._replace(value=round(node.value, 3))
        )
        assert sentence_genome(plain, kernel, 80) is not None
    assert sentence_genome(parse_rule("abs(u)", data.signature).steps[0].value, kernel, 80) is None


def test_damaged_text_never_escapes_as_another_exception(data):
    rng, accepted = np.random.default_rng(3), 0
    texts = [path.read_text() for path in shipped_grammars().values()]
    rule = (
        "def f(a) = a * 2;\nt = f(u) + 1;\nif (t > 2 && v < 1) value = -t; else value = max(w, 3);"
    )
    pieces = [
        *"<>|()\"'`#=,.;-[]{}\n\\",
        "::=",
        "<const>",
        "else",
        "def ",
        "class",
        "9" * 400,
        "é",
        "c[1]",
    ]
    for attempt in range(400):
        text = rule if attempt % 2 else texts[attempt // 2 % len(texts)]
        for _ in range(rng.integers(1, 3)):
            at = rng.integers(len(text))
            text = text[:at] + str(rng.choice(pieces)) + text[at + rng.integers(4) :]
        try:
            parse_rule(text, data.signature) if attempt % 2 else bind_to_data(text, data)
            accepted += 1
        except RulecError:
            pass
    assert 10 < accepted < 300


@pytest.mark.parametrize(
    "text", ["(" * 5000 + "u" + ")" * 5000, "u" + "+u" * 5000, "-" * 5000 + "u"]
)
def test_deep_nesting_is_refused(text, data):
    with pytest.raises(RulecError, match="nest"):
        parse_rule(text, data.signature)
