"""The int32 export that is a table and its loops."""

import re
import subprocess
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from helpers import STRICT, dataset, random_table, random_tree, run_on_avr

from rulec.codegen.export import Style, export
from rulec.codegen.forms import OF_LAYERS
from rulec.codegen.interface import MISSING, MOST, Interface
from rulec.codegen.loops.layout import Layout
from rulec.codegen.loops.program import LoopRule, run
from rulec.codegen.loops.translation import Precision, Translator
from rulec.errors import UnfitError
from rulec.exporting.files import export_of
from rulec.rule.evaluate import predict
from rulec.rule.node import apply, const
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule, Step
from rulec.table.spread import spread_of
from rulec.written import adopt

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "u": RNG.normal(0, 2, 600).round(2),
        "v": RNG.uniform(1, 3, 600),
        "w": RNG.integers(0, 9, 600),
        "kind": RNG.choice(["a", "b", "c"], 600),
    }
)
FRAME.loc[:20, ["u", "kind"]] = None
VALUES, TWO, THREE = (
    dataset(FRAME, target) for target in (np.arange(600) / 7, [*"pq"] * 300, [*"pqr"] * 200)
)
SPREADS = {column: spread_of(values) for column, values in enumerate(VALUES.columns)}
NATIVE = "add sub mul neg min max abs gt le eq ne and or not if square".split()  # noqa: SIM905
TEXTS = [
    (VALUES, "value = clamp(3 * u + sqrt(v) - 2 * log(max(w, 1)) + u / v, -4, 9);"),
    (VALUES, 'value = lookup(kind, "a": 2, "c": -1) + 5 * missing(u) + missing(kind) + 1 / v;'),
    (VALUES, "value = sqrt(w); if (u >= 0.5 || w == 3) value = u * v; if (w < 2) value += 7;"),
    (TWO, 'score = u - 2 * v + w; class = score > 0.3 ? "q" : "p";'),
    (TWO, 'class = u + w <= v ? "q" : "p";'),
    (THREE, 'if (u > 1 && w >= 4) class = "p"; else if (!(v < 2)) class = "r"; else class = "q";'),
    (THREE, 'class = "r"; if (kind != "b") class = u > w ? "p" : w == 0 || u < -1 ? "q" : "r";'),
    (
        THREE,
        'score["p"] = u; score["q"] = v - 2; score["r"] = abs(w - 4) - 3; class = argmax(score);',
    ),
]


def layered_rule(data, rng, bits, shapes):
    """In the form that a budgeted fit prints."""
    u, v, w = (feature.fill for feature in data.signature.features[:3])
    text = f"z1 = clamp((u - {u}) / 2, -4, 4); z2 = clamp((v - {v}) * 2, -4, 4);"
    text += f"z3 = clamp((w - {round(w)}) / 2, -4, 4);"
    names = ["z1", "z2", "z3"]
    if rng.random() < 0.3:
        text, names = text + 'z4 = 4 * (kind == "a");', [*names, "z4"]

    def total():
        bias, *weights = rng.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), len(names) + 1)
        terms = "".join(
            f" + {weight} * {name}" for weight, name in zip(weights, names, strict=True)
        )
        return f"({bias}{terms}) / {2 ** (bits - 1)}"

    for depth, shape in enumerate(shapes):
        units = [f"h{depth}_{unit}" for unit in range(7)]
        text, names = text + "".join(f"{unit} = {shape.format(total())};" for unit in units), units
    if data is THREE:
        text += "".join(f'score["{name}"] = {total()};' for name in "pqr") + "class = argmax(score)"
    else:
        text += (
            f'score = {total()}; class = score > 0 ? "q" : "p"'
            if data is TWO
            else f"value = {total()}"
        )
    return parse_rule(text, data.signature)


def plain_tree(rng, depth):
    if not depth or rng.random() < 0.2:
        return random_table(rng) if rng.random() < 0.15 else random_tree(rng, 0)
    name = str(rng.choice(NATIVE))
    arity = len(random_tree(rng, 1, name).args)
    return apply(name, *(plain_tree(rng, depth - 1) for _ in range(arity)))


@pytest.fixture(scope="module")
def forms():
    rng = np.random.default_rng(1)
    rules = [(parse_rule(text, data.signature), Precision(14, 1)) for data, text in TEXTS]
    for _ in range(40):
        tree = apply("add", plain_tree(rng, 2), apply("mul", const(0.37), plain_tree(rng, 2)))
        rules.append((Rule(VALUES.signature, (Step("value", tree),)), Precision(14, 2)))
    layers = [[], ["max({}, 0)"], ["abs({})"], ["abs({})", "max({}, 0)"], ["max({}, 0)"] * 2]
    for index in range(30):
        data, bits = (VALUES, TWO, THREE)[index % 3], rng.choice([4, 4, 8, 12])
        rules.append((layered_rule(data, rng, bits, layers[index % 5]), rng.choice(OF_LAYERS)))
    found = []
    for rule, precision in rules:
        shifts = {0: 24, 1: 20} if rng.random() < 0.4 else {}
        with suppress(UnfitError):
            precision = Precision(*map(int, precision))
            found.append(Translator(rule, SPREADS)(precision, Interface(shifts)))
    assert len(found) > 0.9 * len(rules)
    return found


def test_they_answer_as_the_rule_does(forms):
    for form in forms:
        expected, answers = predict(form.rule, VALUES.columns), form.predict(VALUES.columns)
        slack = (
            0 if form.rule.signature.classes else 2 ** (8 - form.program.bits) * np.ptp(expected)
        )
        assert np.mean(np.abs(answers - expected) <= slack / 4 + 1e-3) > 0.94, str(form.rule)


def test_tests_of_exact_values_are_exact(forms):
    for form in forms[5:7]:
        assert (form.predict(VALUES.columns) == predict(form.rule, VALUES.columns)).all()


def program_checking(forms, count):
    """C in which `failures()` counts answers that differ from NumPy's, on rows up to wild ones."""
    rng, parts = np.random.default_rng(2), []
    wild = [MISSING, -MOST, MOST, 0, -1, 32767, -32769, 65536]
    for index, form in enumerate(forms):
        rows = np.array([form.quantised(c, v[30:][:count]) for c, v in enumerate(VALUES.columns)])
        is_wild = rng.random(rows.shape) < np.linspace(0, 0.9, count)
        rows = np.where(is_wild, rng.choice(wild, rows.shape), rows).astype(np.int64)
        answers = run(form.program, dict(enumerate(rows)), count)
        style = Style("int32", scores=bool(form.rule.score_names) and index % 2, integers=form)
        parts.append(export(form.rule, f"r{index}", style).whole)
        texts = (", ".join(map(str, row)) for row in rows.T)
        calls = (
            f"    bad += r{index}_predict((const int32_t[]){{{text}}}) != {answer};\n"
            for text, answer in zip(texts, answers, strict=True)
        )
        parts.append(
            f"static int check{index}(void) {{ int bad = 0;\n{''.join(calls)} return bad; }}\n"
        )
    total = " + ".join(f"check{index}()" for index in range(len(forms)))
    source = "".join(parts).replace("-2147483648", "INT32_MIN")
    return f"{source}static int failures(void) {{ return {total}; }}\n"


def test_the_c_gives_numpys_bits_and_never_overflows(forms, tmp_path):
    main = "int main(void) { return failures() != 0; }\n"
    (tmp_path / "all.c").write_text(program_checking(forms, 24) + main)
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", *STRICT]
    subprocess.run(["cc", "-std=c99", *flags, "all.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})


def test_an_avr_gives_the_same_bits(forms, tmp_path):
    assert run_on_avr(program_checking(forms, 5), "failures()", [], tmp_path)


def test_they_need_no_long_product_and_none_of_an_avrs_ram(forms):
    for form in forms:
        source = export(form.rule, "r", Style("int32", integers=form)).source
        assert "int64_t" not in source
        assert re.findall(r"static const .*", source) == [
            "static const uint8_t table[] R_IN_FLASH = {"
        ]


@pytest.mark.parametrize(("bits", "stored"), [(4, 4), (6, 8), (8, 8), (11, 16)])
def test_weights_take_as_few_bits_as_hold_them(bits, stored):
    rule = layered_rule(THREE, np.random.default_rng(3), bits, ["max({}, 0)"])
    program = Translator(rule, SPREADS)(Precision(11, 1), Interface()).program
    assert (Layout(program).weight_bits, len(program.layers)) == (stored, 2)


@pytest.mark.parametrize(
    ("text", "is_table"),
    [
        ("value = 3 * u - v + 0.2 * w + max(u, 1) - min(w, 4) * v", True),
        ("value = w > 3 ? 2 : 1", False),
        ("value = 3 * u - v + 0.2 * w + sin(v)", False),
    ],
)
def test_a_table_is_chosen_where_it_is_smaller(text, is_table):
    model = adopt(parse_rule(text, VALUES.signature), VALUES)
    assert isinstance(export_of(model, "r", "int32").integers, LoopRule) == is_table


def test_an_exact_rule_keeps_its_precision():
    values = np.random.default_rng(4).uniform(0, 1000, (400, 3))
    data = dataset(values, values @ [1.2345678, -7.654321, 0.3333] + values[:, 0] * values[:, 1])
    text = "value = 1.2345678 * x1 - 7.654321 * x2 + 0.3333 * x3 + x1 * x2"
    integers = export_of(adopt(parse_rule(text, data.signature), data), "r", "int32").integers
    assert np.abs(integers.predict(data.columns) - data.target).max() < 1e-4 * data.target.std()
