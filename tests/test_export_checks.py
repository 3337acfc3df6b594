"""An export agrees with Python or is refused with the cause, and holds no more than it needs."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CONCRETE, ROOT, dataset, random_tree, run_exported

from rulec import RulecError, storage
from rulec.codegen.export import Style, export
from rulec.codegen.fixed.integers import to_integers
from rulec.codegen.single import predict_in_float
from rulec.exporting.files import export_of, write_export
from rulec.native.elites import compile_exports
from rulec.rule.evaluate import predict
from rulec.rule.operators import BY_CALL_NAME, OPERATORS, Operator
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule, Step
from rulec.table.spread import spread_of
from rulec.written import adopt

RNG = np.random.default_rng(0)
U, V = RNG.uniform(0.5, 3, (2, 300))
TIME = 1.7e9 + RNG.integers(0, 8000, 3000)
START = 1.7e9 + RNG.integers(0, 3e7, 500)
END = START + RNG.integers(60, 3600, 500)


def written(text, frame):
    """A model of the rule, on a table whose target is the rule's own answer."""
    frame = pd.DataFrame(frame)
    is_class = text.startswith("class")
    data = dataset(frame, np.arange(len(frame)) % 2 if is_class else np.arange(len(frame)) / 7)
    target = predict(parse_rule(text, data.signature), list(frame.to_numpy(float).T))
    data = dataset(frame, target, "classification" if is_class else "regression")
    return adopt(parse_rule(text, data.signature), data)


@pytest.mark.parametrize(
    ("text", "frame", "kind", "cause"),
    [
        ("class = t > 1700004040 && t < 1700004075", {"t": TIME}, "float", "for t,.*class '1'"),
        ("value = 1e-13 * (t - 1.7e9)", {"t": TIME}, "float", "too coarse for t,"),
        ("class = b - a > 1800", {"a": START, "b": END}, "float", "too coarse for [ab],"),
        ("value = 4 * (u + v >= 3.1)", {"u": U.round(1), "v": V.round(1)}, "float", "too coarse"),
        ("value = (u + 1e6) - 1e6", {"u": U}, "float", r"too coarse for u \+ 1000000,"),
        ("value = sin(1e9 * u)", {"u": U}, "int32", "u moves in steps of"),
        ("value = exp(30 * u) - exp(30 * u) + v", {"u": U, "v": V}, "int32", r"exp\(30 \* u\)"),
    ],
)
def test_a_refusal_names_the_cause_and_a_way_that_works(text, frame, kind, cause, tmp_path):
    text = f"{text} ? 1 : 0" if text.startswith("class") else text
    model = written(text, frame)
    with pytest.raises(RulecError, match=cause) as refusal:
        write_export(model, tmp_path / "m", kind)
    assert not list(tmp_path.iterdir())
    advised = re.findall(r"--type (\w+)", str(refusal.value))
    assert advised
    for other in advised:
        assert write_export(model, tmp_path / "m", other)


@pytest.mark.parametrize(
    "text",
    [
        "value = 1 / (0.003354 + 0.000253 * log(adc / (4095 - adc))) - 273.15",
        "value = exp(adc / 500)",
        "value = adc * adc * adc / 1e9",
        "value = sqrt(adc - 2000) + 1",
        "value = 1000 / (adc - 2000)",
        "value = min(log(adc - 1000), 7) + max(5, log(2500 - adc))",
        "value = log(adc - 2000) < 5 ? 1 : log(adc - 1000) != 6",
    ],
)
def test_integers_agree_over_the_whole_declared_range(text):
    model = written(text, {"adc": np.arange(600.0, 3200)})
    code = export_of(model, "m", "int32")
    low, high = map(
        int, re.search(r"whole numbers only.*; (\S+) to (\S+) \*/", code.header).groups()
    )
    assert low < 600 < 3200 < high
    inputs = [np.arange(low, high + 1.0)]
    expected = predict(model.rule, inputs)
    tolerance = 3e-4 * model.baseline_error**0.5
    np.testing.assert_allclose(compile_exports([code])[0](inputs), expected, 1e-4, tolerance)


def test_numpy_knows_what_the_narrow_types_answer():
    rng = np.random.default_rng(3)
    data = dataset({"u": U - 2, "v": V, "w": U * V}, np.arange(300) / 7)
    spreads = dict(enumerate(map(spread_of, data.columns)))
    rules = [Rule(data.signature, (Step("value", random_tree(rng, 2, op)),)) for op in OPERATORS]
    for kind in ("float", "int32"):
        exports = [export(r, f"r{i}", Style(kind, spreads=spreads)) for i, r in enumerate(rules)]
        for rule, elite in zip(rules, compile_exports(exports), strict=True):
            if kind == "float":
                emulated = predict_in_float(rule, data.columns)
            else:
                emulated = to_integers(rule, spreads).predict(data.columns)
            assert np.isclose(elite(data.columns), emulated, 1e-3, 1e-3).mean() > 0.98, str(rule)


def test_whole_inputs_are_declared(rulec):
    Path("t.csv").write_text("vdd,y\n" + "3,1.5\n4,2\n5,2.5\n" * 9)
    Path("new.csv").write_text("vdd\n3.3\n4\n")
    Path("rule.txt").write_text("value = vdd / 2")
    rulec("compile", "rule.txt", "--data=t.csv", "-o", "m.json")
    command = ["export", "m.json", "-o", "m", "--type=int32"]
    assert "whole numbers only: vdd" in rulec(*command).stderr
    refusal = rulec(*command, "--data=new.csv", status=2).stderr
    assert "vdd takes whole numbers only and cannot be 3.3" in refusal


@pytest.mark.parametrize(
    ("kind", "real"),
    [("double", ctypes.c_double), ("float", ctypes.c_float), ("int32", ctypes.c_int32)],
)
def test_the_c_knows_the_tables_gap_codes(kind, real, rulec, tmp_path):
    Path("t.csv").write_text("a,y\n" + "10,0\n20,1\n30,1\n-1,1\n" * 5)
    Path("rule.txt").write_text('class = a > 15 && missing(a) ? "1" : "0"')
    shown = rulec("compile", "rule.txt", "--data=t.csv", "--missing=-1", "-o", "m.json").stdout
    assert "// -1 is missing in a" in shown
    rulec("export", "m.json", "-o", "m", "--type", kind)
    assert list(run_exported(tmp_path / "m.c", [[-1], [10], [20]], real=real)[0]) == [1, 0, 0]


def test_no_value_of_an_unused_column_leaves_the_table(rulec):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"who": [f"p{n % 12}@example.com" for n in range(240)], "wage": 77123.25})
    frame = frame.assign(wage=frame.wage + rng.integers(2, size=240), a=rng.normal(size=240))
    frame.assign(y=frame.a > 0).to_csv("t.csv", index=False)
    Path("rule.txt").write_text("class = a > 0 ? True : False")
    for command, private in [
        (["fit", "t.csv", "--ignore=wage"], "example"),
        (["compile", "rule.txt", "--data=t.csv"], r"example|7712\d"),
    ]:
        assert "who" not in rulec(*command, "-o", "m.json", "--export=m").stdout
        rulec("report", "m.json", "t.csv", "-o", "m.html")
        assert not re.search(private, "".join(path.read_text() for path in Path().glob("m.*")))


@pytest.mark.parametrize("name", ["math", "stdint.h", "Float", "features"])
def test_an_export_cannot_hide_a_standard_header(name, tmp_path):
    with pytest.raises(RulecError, match="would hide"):
        write_export(storage.load(ROOT / "tests/models/gail.json"), tmp_path / name)


def test_a_new_operator_is_one_row_or_a_clear_refusal(monkeypatch, rulec):
    for row in (
        Operator("cbrt", "n>n", np.cbrt, "cbrt(a)"),
        Operator("cube", "n>n", lambda a: a * a * a, "a * a * a"),
    ):
        monkeypatch.setitem(OPERATORS, row.name, row)
        monkeypatch.setitem(BY_CALL_NAME, row.name, row)
        Path("rule.txt").write_text(f"value = {row.name}(age / 10)")
        rulec("compile", "rule.txt", "--data", CONCRETE, "-o", "m.json")
        is_refused = row.name == "cbrt"
        result = rulec("export", "m.json", "-o", row.name, "--type", "int32", status=2 * is_refused)
        assert ("cbrt has no form in integers. Use --type float" in result.stderr) == is_refused
