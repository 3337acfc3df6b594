"""`show --as`: the Python and the SQL are run against `predict`."""

import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CONCRETE, NUMERIC, ROOT, WINE, awkward_columns, mixed, random_table, random_tree
from test_agreement import is_well_conditioned

from rulec import load
from rulec.rule.evaluate import predict
from rulec.rule.operators import OPERATORS
from rulec.rule.rule import Rule, Step
from rulec.translate.latex import as_latex
from rulec.translate.python import as_python
from rulec.translate.sql import as_sql


def by_python(text, frame):
    space = {}
    exec(text, space)
    return [space["predict"](row) for row in frame.to_dict("records")]


def by_sql(text, frame):
    database = sqlite3.connect(":memory:")
    try:
        names = ", ".join('"' + name.replace('"', '""') + '"' for name in frame.columns)
        database.execute(f"CREATE TABLE data ({names})")
        marks = ", ".join("?" * frame.shape[1])
        database.executemany(f"INSERT INTO data VALUES ({marks})", frame.astype(object).to_numpy())
        return [row[-1] for row in database.execute(text)]
    finally:
        database.close()


RUNNERS = {"python": by_python, "sql": by_sql}
NAMES = {"size": 'select "x" -- \'; */', "colour": "class", "depth (m)": "Größe\n{%} \\ $_"}


@pytest.mark.parametrize(("translate", "run"), [(as_python, by_python), (as_sql, by_sql)])
def test_every_operator_and_table_on_awkward_rows(translate, run):
    rng = np.random.default_rng(0)
    columns = awkward_columns(rng, 90)
    frame = pd.DataFrame(dict(zip("uvw", columns, strict=True)))
    trees = [random_tree(rng, depth, name) for name in OPERATORS for depth in (1, 1, 2, 3)]
    for tree in [*trees, *(random_table(rng) for _ in range(20))]:
        rule = Rule(NUMERIC, (Step("value", tree),))
        rows = is_well_conditioned(tree, columns, 1e-15, 1e-10)
        answers = np.array(run(translate(rule), frame), float)
        np.testing.assert_allclose(
            answers[rows], predict(rule, columns)[rows], 1e-9, 1e-9, err_msg=str(rule)
        )


@pytest.mark.parametrize("language", RUNNERS)
@pytest.mark.parametrize("fixture", sorted(ROOT.glob("tests/models/*.json")), ids=lambda p: p.stem)
def test_each_methods_rules(rulec, language, fixture):
    model = load(fixture)
    frame = pd.read_csv(WINE if hasattr(model, "classes_") else CONCRETE).iloc[:150, :-1]
    answers = RUNNERS[language](rulec("show", fixture, "--as", language).stdout, frame)
    assert answers == pytest.approx(model.predict(frame).tolist())


def awkward_model(rulec, method="additive"):
    frame, labels = mixed(300)
    frame = frame.replace("red", 'it\'s "red"').rename(columns=NAMES)
    frame.iloc[::17, 0], frame.iloc[::19, 1] = -999, None
    frame.assign(prediction=labels.replace("big", "o'big")).to_csv("t.csv", index=False)
    rulec("fit", "t.csv", "--missing=-999", "--method", method, "-o", "m.json")
    return frame


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["additive", "gail"])
def test_awkward_names_gaps_and_unseen_categories(rulec, method):
    frame = awkward_model(rulec, method)
    frame.iloc[::23, 1] = "unseen"
    expected = load("m.json").predict(frame).tolist()
    assert len(set(expected)) == len(load("m.json").rule_.used_columns) == 3
    for language, run in RUNNERS.items():
        text = rulec("show", "m.json", "--as", language).stdout
        assert run(text, frame) == expected
        assert run(text, frame.astype(object).fillna("").astype(str)) == expected  # As from a CSV.


@pytest.mark.parametrize("language", RUNNERS)
def test_dates_flags_and_numbered_categories(rulec, language):
    times = pd.date_range("2023-11-03 10:00", periods=60, freq="211h")
    frame = pd.DataFrame({"t": times.astype(str), "on": [True, False] * 30, "gear": [1, 2, 3] * 20})
    frame.loc[5, "t"] = None
    frame.assign(y=np.arange(60) / 7).to_csv("t.csv", index=False)
    Path("r.txt").write_text(
        "def twice(a) = a + a; value = t_days_since_2023 + 7 * t_hour + twice(t_weekday * t_month);"
        'value += lookup(gear, "2": 5) + 9 * missing(t_hour); if (on == "True") value += 3'
    )
    rulec("compile", "r.txt", "--data", "t.csv", "--categorical=gear", "-o", "m.json")
    answers = RUNNERS[language](rulec("show", "m.json", "--as", language).stdout, frame)
    assert answers == pytest.approx(load("m.json").predict(frame).tolist())


def test_a_misspelt_column_is_an_error_in_sql(rulec):
    text = rulec("show", ROOT / "tests/models/additive.json", "--as", "sql").stdout
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        by_sql(text, pd.DataFrame({"other": [1.0]}))


def test_latex_keeps_users_text_as_text(rulec):
    awkward_model(rulec)
    text = rulec("show", "m.json", "--as", "latex").stdout
    assert r"\text{Größe \{\%\} \textbackslash{} \$\_}" in text
    bare = re.sub(r"\\.", "", text)
    assert bare.count("{") == bare.count("}") and not set(bare) & set("%$#")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(rulec):
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, 3, name) for name in OPERATORS] + [random_table(rng)]
    rules = [Rule(NUMERIC, (Step("value", tree),)) for tree in trees]
    awkward_model(rulec)
    rules += [load(path).rule_ for path in ("m.json", *ROOT.glob("tests/models/*.json"))]
    body = "\n".join(map(as_latex, rules))
    Path("r.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{amsmath}}\\begin{{document}}\n{body}\n\\end{{document}}"
    )
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "r.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 0, result.stdout[-1500:]
