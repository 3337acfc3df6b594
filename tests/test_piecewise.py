"""Tables in the rule language: their meaning, their text, their file and their C."""

import numpy as np
import pandas as pd
import pytest
from helpers import NUMERIC, ROOT, awkward_columns, dataset, mixed, random_table, run_exported

from rulec import RulecError, RuleRegressor, load, storage
from rulec.codegen.export import Style, export
from rulec.native.elites import compile_exports, compile_rules
from rulec.rule.evaluate import predict
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule, Step
from rulec.table.spread import spread_of
from rulec.written import adopt

ALL_KINDS = """
value = curve(size, 0: 1, 4: 3, 4: -2, 9: 0.5) + steps(size / `depth (m)`, 3: 1, 20: -4);
value += lookup(colour, "red": 2, "dark blue": -1.5);
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("curve(u, 0: 1, 2: 5, 2: 0, 4: -1)", [1, 1, 3, 0, -0.5, -1, -1]),
        ("steps(u, 0: 1, 2: 5)", [0, 1, 1, 5, 5, 5, 5]),
        ("curve(0 / (u - u), -1: 7, 2: 5)", [7] * 7),
    ],
)
def test_what_a_table_means(text, expected):
    u = np.array([-9, 0, 1, 2, 3, 4, 1e300])
    assert predict(parse_rule(text, NUMERIC), [u, u, u]).tolist() == expected


def test_each_number_is_a_node_and_the_names_stay_free():
    assert parse_rule("curve(u, 0: 1, 2: 5)", NUMERIC).size == 6
    assert parse_rule("def steps(a) = 2 * a; value = steps(u)", NUMERIC).functions
    data = dataset({"steps": [1.5, 2.5, 4]}, [0.1, 0.2, 0.4])
    rule = parse_rule("steps(steps, 2: 1)", data.signature)
    assert parse_rule(str(rule), data.signature) == rule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("curve(size, 2: 1, 1: 3)", "numbers that rise"),
        ("curve(size, 1: 1, 1: 2, 1: 3)", "numbers that rise"),
        ("steps(size, 1: 1, 1: 2)", "numbers that rise"),
        ("curve(size)", "entries such as"),
        ("curve(size, 1: size)", "entries such as"),
        ("curve(size, 1, 2)", "expected `:`"),
        ("curve(size, -1e308: 0, 1e308: 1)", "too far apart"),
        ('lookup(colour, "red": 1, "red": 2)', "at most once"),
        ('lookup(colour, "rde": 1)', "no category"),
        ("lookup(size, 1: 2)", "its categories"),
    ],
)
def test_a_bad_table_is_refused(text, message):
    with pytest.raises(RulecError, match=message):
        parse_rule(text, dataset(mixed()[0], np.arange(200) / 7).signature)


def test_random_tables_read_back_and_compile():
    rng = np.random.default_rng(0)
    columns = awkward_columns(rng)
    rules = [Rule(NUMERIC, (Step("value", random_table(rng)),)) for _ in range(40)]
    for rule, elite in zip(rules, compile_rules(rules), strict=True):
        assert parse_rule(str(rule), NUMERIC) == rule
        np.testing.assert_array_equal(elite(columns), predict(rule, columns), str(rule))


@pytest.mark.parametrize("kind", ["float", "int32"])
def test_narrow_types_follow_random_tables(kind):
    rng = np.random.default_rng(1)
    columns = list(rng.normal(0, 2, (3, 500)))
    style = Style(kind, spreads=dict(enumerate(map(spread_of, columns))))
    rules = [Rule(NUMERIC, (Step("value", random_table(rng)),)) for _ in range(30)]
    exports = [export(rule, f"r{index}", style) for index, rule in enumerate(rules)]
    for rule, code, elite in zip(rules, exports, compile_exports(exports), strict=True):
        np.testing.assert_allclose(elite(columns), predict(rule, columns), atol=2e-3)
        if code.integers:
            np.testing.assert_allclose(elite(columns), code.integers.predict(columns), atol=1e-6)


def test_every_kind_is_saved_and_exported_as_an_array(tmp_path):
    frame = mixed()[0]
    data = dataset(frame, np.arange(200) / 7)
    storage.save(adopt(parse_rule(ALL_KINDS, data.signature), data), tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    assert model.rule_ == parse_rule(str(model.rule_), model.rule_.signature)
    for kind in ("double", "float", "int32"):
        source, _ = model.export_c(tmp_path / f"as_{kind}", kind, X=frame)
        assert source.read_text().count("static const") >= (1 if kind == "int32" else 3)


def test_refitting_moves_values_and_not_knots():
    x = np.linspace(0, 10, 200)
    data = dataset({"x": x}, np.interp(x, [0, 4, 10], [2, -1, 5]))
    rule = adopt(parse_rule("curve(x, 0: 1, 4: 1, 10: 1)", data.signature), data, refit=True).rule
    assert str(rule).startswith("value = curve(x, 0: 2, 4: -1, 10: 5);")


def test_a_search_starts_from_a_rule_with_tables():
    x = np.random.default_rng(0).uniform(0, 10, (300, 1))
    y = np.interp(x[:, 0], [0, 4, 7, 10], [2, -1, 5, 4])
    start = "value = curve(x1, 0: 2, 4: -1, 7: 5, 10: 4)"
    assert RuleRegressor(start=start).fit(x, y).score(x, y) > 0.9999


def test_version_4_keeps_its_tables_and_dates():
    model = load(ROOT / "tests/models/more/version4-tables.json")
    rows = pd.DataFrame({"when": ["13/01/2024 06:30", "2024-02-03 18:00"], "site": ["B", "A"]})
    assert model.predict(rows).tolist() == [12 + 1 + 2 + 3, 33 + 3 + 3]


@pytest.mark.parametrize("kind", ["double", "float", "int32"])
def test_the_c_counts_inputs_out_of_range(kind, tmp_path):
    frame = pd.DataFrame({"a": np.r_[10:110, -999, -999], "b": np.arange(102) % 7, "c": range(102)})
    model = RuleRegressor(missing=[-999]).fit(frame, frame.a.replace(-999, 60) + 3 * frame.b)
    assert model.rule_.used_columns == [0, 1]
    model.export_c(tmp_path / "r", kind)
    real, gap = ("int32_t", "R_MISSING") if kind == "int32" else (kind, "NAN")
    rows = ["10, 0, 9999", "109, 6, 0", "110, 3, 0", "9, 7, 0", f"{gap}, -999, 0", "-999, 3, 0"]
    array = ", ".join(f"{{{row}}}" for row in rows).replace("NAN", f"({real})NAN")
    source = tmp_path / "probe.c"
    source.write_text(
        '#include <math.h>\n#include "r.h"\nint probe_count(const double *row);\n'
        f"static const {real} rows[][3] = {{{array}}};\n"
        "int probe_count(const double *row) { return r_out_of_range(rows[(int)row[0]]); }\n"
    )
    assert run_exported(source, np.arange(6.0)[:, None], "count")[0].tolist() == [0, 0, 1, 2, 0, 0]
