"""Thresholds that meet an aim, raw scores in C, and the measures that the commands print."""

import ctypes
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CONCRETE, WINE, run_exported, wine
from sklearn import metrics

from rulec import RulecError, RuleClassifier, load


def faults(rows, seed, names=("ok", "fault")):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, 3)).round(3), columns=[*"abc"])
    is_fault = 2 * x.a - x.b - 6 + rng.logistic(size=rows) > 0
    others = names[0] if len(names) == 2 else np.where(x.c > 0, names[0], names[2])
    return x, pd.Series(np.where(is_fault, names[1], others), name="state")


@pytest.mark.parametrize(
    ("method", "names"),
    [
        ("additive", ("ok", "fault")),
        ("additive", ("a", "fault")),
        ("additive", ("hot", "fault", "cold")),
        ("ge", ("ok", "fault")),
    ],
)
@pytest.mark.parametrize("aim", [{"recall": 0.9}, {"false_alarms": 0.02}])
@pytest.mark.slow
def test_the_aim_is_met_on_new_rows(method, names, aim):
    model = RuleClassifier(method=method, positive="fault", **aim).fit(*faults(12_000, 0, names))
    x, y = faults(60_000, 1, names)
    is_alarm, is_fault = model.predict(x) == "fault", y == "fault"
    recall, false = is_alarm[is_fault].mean(), is_alarm[~is_fault].mean()
    if "recall" in aim:
        assert 0.85 < recall < 0.96
        assert false < 0.3  # The true score needs 0.23.
    else:
        assert 0.01 < false < 0.026
        assert recall > 0.33
    assert model.metrics_["recall"]["fault"] == pytest.approx(recall, abs=0.09)
    if len(names) == 2:
        second = model.decision_function(x) > model.threshold_
        assert (model.classes_[second * 1] == model.predict(x)).all()
        stated = model.predict_proba(x)[:, list(model.classes_).index("fault")]
        assert stated.mean() == pytest.approx(is_fault.mean(), rel=0.3)


@pytest.mark.parametrize("kind", ["double", "float", "int32"])
@pytest.mark.parametrize("names", [("ok", "fault"), ("a", "fault")])
def test_the_c_has_the_threshold_and_the_score(kind, names, tmp_path):
    x, y = faults(3000, 0, names)
    model = RuleClassifier(recall=0.9).fit(x, y)
    source, header = model.export_c(tmp_path / "alarm", kind, probabilities=True)
    macros = dict(
        re.findall(r"#define ALARM_(\w+) \(?(?:INT32_C\()?(-?[\d.]+)", header.read_text())
    )
    shifts = [int(macros.get(f"SHIFT_{name.upper()}", 0)) for name in x]
    real = {"double": ctypes.c_double, "float": ctypes.c_float, "int32": ctypes.c_int32}[kind]
    rows = np.ldexp(x[:300].to_numpy(), shifts)
    rows = rows.round().astype(int) if kind == "int32" else rows
    unit = 2.0 ** -int(macros.get("SCORE_SHIFT", 0))
    scores, library = run_exported(source, rows.tolist(), "score", real, real)
    assert scores * unit == pytest.approx(model.decision_function(x[:300]), abs=0.01)
    assert float(macros["THRESHOLD"]) * unit == pytest.approx(model.threshold_, abs=1e-3)
    shares = (real * 2)()
    for row, label, expected in zip(
        rows.tolist(), model.predict(x), model.predict_proba(x), strict=False
    ):
        assert model.classes_[library.alarm_predict_proba((real * 3)(*row), shares)] == label
        assert np.divide(shares, 65536 if kind == "int32" else 1) == pytest.approx(
            expected, abs=0.003
        )


def test_any_rule_with_scores_can_export_them(rulec):
    x, y = wine()
    model = RuleClassifier().fit(x, y)
    source = model.export_c("wine", scores=True)[0]
    library, scores = run_exported(source.absolute(), [], "predict")[1], (ctypes.c_double * 3)()
    library.wine_scores((ctypes.c_double * 13)(*x.iloc[0]), scores)
    assert list(scores) == pytest.approx(model.decision_function(x)[0])
    rulec("fit", WINE, "--method", "gail", "-o", "m.json")
    assert "no" in rulec("export", "m.json", "-o", "m", "--scores", status=2).stderr


def test_a_detector_is_saved_printed_and_compiled_whole(rulec):
    x, y = faults(3000, 0)
    x.assign(state=y).to_csv("t.csv", index=False)
    text = rulec("fit", "t.csv", "--recall", 0.8, "--max-nodes", 15, "-o", "m.json").stdout
    assert re.search(r"It finds 8\d\.\d% of 'fault'", text)
    model = load("m.json")
    assert (model.positive, model.recall) == ("fault", 0.8)
    assert model.n_nodes_ <= 15
    assert len(model.front_) > 2
    assert model.model_.facts()[-1] in text
    Path("rule.txt").write_text(rulec("show", "m.json").stdout)
    rulec("compile", "rule.txt", "--data", "t.csv", "-o", "again.json")
    assert load("again.json").predict_proba(x) == pytest.approx(model.predict_proba(x))
    result = json.loads(rulec("cv", "t.csv", "--recall", 0.8, "--folds", 3, "--json").stdout)
    assert result["recall"]["fault"] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": 1}, "needs a recall"),
        ({"recall": 0.9, "false_alarms": 0.1}, "not both"),
        ({"recall": 90}, "from 0 to 1"),
        ({"recall": 0.9}, "one of 1, 2, 3"),
        ({"recall": 0.9, "positive": 7}, "not 7"),
        ({"recall": 0.9, "positive": 1, "method": "gail"}, "setting of additive and ge"),
        ({"recall": 0.9, "positive": 1, "grammar": "decision-list"}, "needs a score"),
    ],
)
def test_detectors_that_cannot_work(options, message):
    with pytest.raises(RulecError, match=message):
        RuleClassifier(**options).fit(*wine())


def test_score_gives_scikit_learns_measures(rulec):
    rulec("fit", WINE, "--max-nodes", 20, "-o", "m.json")
    result, (x, y) = json.loads(rulec("score", "m.json", WINE, "--json").stdout), wine()
    answers, shares = load("m.json").predict(x), load("m.json").predict_proba(x)
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(y, shares, multi_class="ovr"))
    assert result["log_loss"] == pytest.approx(metrics.log_loss(y, shares))
    for name, measure in (("recall", metrics.recall_score), ("precision", metrics.precision_score)):
        assert list(result[name].values()) == pytest.approx(measure(y, answers, average=None))
    assert "R²" in rulec("fit", CONCRETE, "--max-nodes", 20, "-o", "m.json").stdout
    result, frame = (
        json.loads(rulec("score", "m.json", CONCRETE, "--json").stdout),
        pd.read_csv(CONCRETE),
    )
    pair = frame.iloc[:, -1], load("m.json").predict(frame)
    assert result["rmse"] ** 2 == pytest.approx(result["error"])
    assert result["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
    assert result["r2"] == pytest.approx(metrics.r2_score(*pair))


@pytest.mark.slow
def test_a_class_that_is_never_named_is_reported(rulec):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.random(300).round(4)})
    frame["y"] = np.where(rng.random(300) < 0.03, "<rare>", np.where(frame.a > 0.5, "hi", "lo"))
    frame.to_csv("t.csv", index=False)
    for command in (
        ["fit", "t.csv", "-o", "m.json"],
        ["score", "m.json", "t.csv"],
        ["cv", "t.csv", "--folds", 3],
    ):
        assert "never answers '<rare>'" in rulec(*command).stdout
    rulec("report", "m.json", "t.csv", "-o", "r.html")
    page = Path("r.html").read_text()
    assert all(text in page for text in ("never answers", "ROC", "Calibration", "precision"))
    assert "<rare>" not in page
