"""One answer for each row, which depends on that row and the model alone."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, ROOT, WINE, wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rulec import RuleClassifier, RuleRegressor, load


@pytest.fixture
def model(rulec):
    """Compiles a rule on a table, and returns a function from a new table to its answers."""

    def compiled(rule, table, *options):
        Path("rule.txt").write_text(rule)
        Path("t.csv").write_text(table)
        rulec("compile", "rule.txt", "--data=t.csv", "-o", "m.json", "--task=regression", *options)

        def predict(text, *options, status=0):
            result = rulec("predict", "m.json", "-", *options, stdin=text, status=status)
            predict.notices = result.stderr
            return [float(answer) for answer in result.stdout.split()[1:]]

        return predict

    return compiled


def test_a_row_of_gaps_gets_an_answer(model):
    predict = model("value = a", "a,b,y\n1,1,1\n5,2,2\n7,3,3\n")
    assert predict("a,b\n,\n2,2\n,\n\n3,3\n,\n\n") == [5, 2, 5, 3, 5]
    assert predict('a,b\n"",""\n2,"p\nq"\n,\n') == [5, 2, 5]
    assert predict(",\n2,2\n") == [5, 2]
    assert predict('a\n2\n\n# note\n""\nNA\n3\n\n') == [2, 5, 5, 5, 3]
    assert "Skipped line 4:" in predict.notices


@pytest.mark.parametrize(
    ("text", "line"),
    [("a,b,c\n1,2,3\n4,5", 3), ("a,b,c\n4\n1,2,3\n", 2), ("2,3\n1,2,3\n4,5,6\n", 1)],
)
def test_a_torn_line_is_never_skipped(model, text, line):
    predict = model("value = a", "a,b,c,y\n1,1,1,1\n5,2,2,2\n")
    predict(text, status=2)
    assert f"line {line}:" in predict.notices


@pytest.mark.parametrize(
    "text",
    [
        "id,a\nAnn,1\n#2 pump,2\nMax,3\n",
        "a,day\n1,2024-03-01\n2,2024-03-02\n3,unknown\n",
        "day,a\n2024-03-01,1\n2024-03-02,2\nunknown,3\n",
        "id,a\nAnn,1\nBob,2\nTotal,3\n",
        "a,b\n1,1\n2,2\n3,3\n\nSource: national office,2024\n",
        "a b\n1 1\n2 2\n3 3\n3 rows in all\n",
    ],
)
def test_only_what_cannot_be_a_row_goes_unanswered(model, text):
    assert model("value = a", "a,y\n1,1\n5,2\n")(text) == [1, 2, 3]


def test_the_models_names_find_the_header(model):
    predict = model("value = `450`", "400,450,y\n0.1,0.5,1\n0.3,0.2,2\n")
    assert predict("400,450\n0.5,7\n") == predict("450,400\n7,0.5\n") == predict("0.5,7\n") == [7]
    assert predict("TOA5,a,b,c\n400,450\nnm,nm\nAvg,Avg\n0.5,7\n") == [7]


def test_numbers_are_read_in_the_models_style(model):
    predict = model("value = preis", "preis;z;y\n1.927,50;0,79;1\n426,50;1,5;2\n")
    assert predict("preis;z\n4.500;1\n") == predict("preis\n4.500\n") == [4500]
    assert predict("preis\n4,5\n7,25\n") == [4.5, 7.25]
    assert predict("preis,z\n4.500,0.3\n") == [4.5]
    assert "decimal points" in predict.notices
    for unclear in ("preis,z\n4.500,1\n", "preis;z\n4.500;0,3\n12.5;0,1\n"):
        predict(unclear, status=2)
        assert "line 2, column 'preis'" in predict.notices
    assert predict("preis,z\n4.500,1\n", "--decimal=.") == [4.5]


def test_another_unit_is_refused(model):
    predict = model("value = mass", "mass,y\n1.5 kg,1\n2.5 kg,2\n")
    assert predict("mass,z\n3kg,1\n4,1\n") == [3, 4]
    predict("mass,z\n300 g,1\n", status=2)
    assert "is in kg" in predict.notices


def test_a_category_never_depends_on_other_rows(model):
    table = "fw,y\n" + "1.1,1\n1.10,2\nbeta,3\n" * 3
    predict = model('value = (fw == "1.1") + 2 * (fw == "1.10")', table)
    assert predict("fw\n1.10\n") == [2]
    assert predict("fw\n1.10\nbeta\n1.1\n1.100\nrc\n") == [2, 0, 1, 0, 0]
    assert (
        "fw that match no category, and so count as missing: 2, such as '1.100'" in predict.notices
    )


def test_booleans_equal_zero_and_one(model):
    flags = model('value = door == "True"', "door,y\nTrue,1\nFalse,0\n")
    assert flags("door\n1\n0\nTRUE\n1.0\n") == [1, 0, 1, 1]
    assert not flags.notices
    assert model("value = door", "door,y\n1,1\n0,0\n")("door\nTrue\nfalse\n") == [1, 0]
    x = pd.DataFrame({"door": np.arange(60) % 2 == 0, "u": np.arange(60) / 60})
    for fitted, new in ((x, x.astype(float)), (x.astype(float), x)):
        estimator = RuleRegressor(**QUICK["additive"]).fit(fitted, 10 * x.door + x.u)
        assert estimator.score(new, 10 * x.door + x.u) > 0.999


def test_python_warns_of_unmatched_values_and_gap_codes():
    x = pd.DataFrame({"site": ["north", "south"] * 30})
    y = np.where(np.arange(60) < 6, -999, (x.site == "north") * 5 + np.arange(60) / 600)
    with pytest.warns(UserWarning, match=r"Read -999 as missing in target.*missing=\[\]"):
        estimator = RuleRegressor(**QUICK["additive"]).fit(x, y)
    assert estimator.score(x[6:], y[6:]) > 0.99
    assert RuleRegressor(missing=[], **QUICK["additive"]).fit(x, y).model_.n_rows == 60
    with pytest.warns(UserWarning, match="match no category.*: 2, such as 'east'"):
        estimator.predict(pd.DataFrame({"site": ["east", None, "NORTH", "east"]}))


def test_gap_codes_stay_with_the_model(model):
    predict = model("value = a", "a,y\n1,1\n5,2\n7,3\n-1,3\n", "--missing=-1")
    assert predict("a\n-1\n-1.0\nERR\n2\n", "--missing=ERR") == [5, 5, 5, 2]


def test_a_rule_without_names_takes_columns_by_position(rulec):
    frame, labels = wine()
    estimator = RuleClassifier(**QUICK["additive"]).fit(frame.to_numpy(), labels)
    expected = estimator.predict(frame.to_numpy())
    estimator.save("m.json")
    for names in ([f"x{n}" for n in range(13)], [f"x{n}" for n in range(13, 0, -1)], list(frame)):
        assert (load("m.json").predict(frame.set_axis(names, axis=1)) == expected).all()
    text = frame.set_axis([f"x{n}" for n in range(13)], axis=1).to_csv()
    assert rulec("predict", "m.json", "-", stdin=text).stdout.split()[1:] == list(
        map(str, expected)
    )
    pipeline = make_pipeline(StandardScaler(), estimator).fit(frame.to_numpy(), labels)
    pipeline[0].set_output(transform="pandas")
    assert pipeline.score(frame.to_numpy(), labels) > 0.95


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", [["predict", WINE], ["show"], ["score", WINE]])
def test_a_short_write_is_an_error(command, unbuffered, tmp_path):
    arguments = [command[0], ROOT / "tests/models/additive.json", *command[1:]]
    with (tmp_path / "out").open("wb") as out:
        result = subprocess.run(
            [sys.executable, "-m", "rulec", *arguments],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
        )
    assert (result.returncode, result.stderr) == (2, b"Error: cannot write: File too large\n")


def test_saved_models_keep_how_their_tables_were_written(rulec):
    def answers(name, text):
        path = ROOT / "tests/models/more" / name
        return rulec("predict", path, "-", stdin=text).stdout.split()[1:]

    new = "mass;gauge\n4.500;2,50\n-999;1,50\n"
    assert answers("version2-notations.json", new)[0] == "7.5"
    assert 1 < float(answers("version2-notations.json", new)[1]) < 3
    # Version 1 stored the category 2.50 as 2.5.
    assert answers("version1-categories.json", "gauge\n2.50\n1.50\n") == ["4.0", "1.0"]
    load(ROOT / "tests/models/more/version1-categories.json").save("again.json")
    assert '"b3"' not in Path("again.json").read_text()
    assert rulec("predict", "again.json", "-", stdin="gauge\n2.50\n").stdout.split()[1] == "4.0"
