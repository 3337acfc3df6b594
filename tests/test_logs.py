"""From a log of samples to a model, its answers and its C."""

import gc
import io
import json
import re
import runpy
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, need
from sklearn.model_selection import GroupKFold

from rulec import RulecError, RuleClassifier, RuleRegressor, load, storage
from rulec.exporting.files import export_of
from rulec.fitting import dataset_for, run_of
from rulec.native.footprint import footprint
from rulec.native.streams import run_stream
from rulec.options import Options, resolved
from rulec.search.run import Monitor
from rulec.table import read
from rulec.table.dataset import Selection, split_target
from rulec.table.frames import from_frame
from rulec.table.logs import Cutting, cut_for_fit
from rulec.table.target import read_target

MOTOR = runpy.run_path(str(ROOT / "examples/simulate_motor.py"))
SAVED = ROOT / "tests/models/more/version5.json"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def log(seed=0, takes=12, rows=200):
    """Slow and fast swings of any strength."""
    rng, frames = np.random.default_rng(seed), []
    for take in range(takes):
        kind, size = ["slow", "fast"][take % 2], rng.uniform(1, 3)
        wave = size * np.sin(np.arange(rows) * (0.2 if kind == "slow" else 0.9))
        values = {"a": wave + rng.normal(0, 0.1, rows), "b": rng.normal(50, 1, rows)}
        frames.append(pd.DataFrame({"take": take, **values, "size": size, "kind": kind}).round(3))
    return pd.concat(frames, ignore_index=True)


def cut(frame, length=10, hop=5, recording=None, **selection):
    table = from_frame(frame)
    target = read_target(table)
    cutting = Cutting(length, hop, recording)
    return cut_for_fit(split_target(table, target), target, Selection(**selection), cutting)


def noise(count, **columns):
    x = np.random.default_rng(0).normal(size=count)
    return pd.DataFrame({"x": x, **columns, "y": np.where(np.arange(count) < count - 25, "a", "b")})


TIMES = np.arange(100) * 0.02 + 5 * (np.arange(100) >= 33)
CLOCKS = {
    "seconds": {"time": TIMES},
    "jitter": {"t_ms": (1000 * TIMES + np.random.default_rng(0).uniform(0, 6, 100)).round()},
    "restart": {"millis": np.r_[np.arange(33), np.arange(67)] * 20},
    "dates": {"when": pd.Timestamp("2024-03-04 23:59:59") + pd.to_timedelta(TIMES, "s")},
    "text": {"at": [f"10:00:{t:06.3f}" for t in TIMES]},
    "durations": {"since": pd.to_timedelta(TIMES, "s")},
    "beside a counter": {"index": np.arange(100), "time": TIMES},
    "recording": {"part": np.where(np.arange(100) < 33, "p", "q")},
}


@pytest.mark.parametrize("kind", CLOCKS)
def test_no_window_crosses_a_gap_a_recording_or_a_label(kind):
    windows, target = cut(
        noise(100, **CLOCKS[kind]), recording="part" if kind == "recording" else None
    )
    assert windows.starts.tolist() == [*range(0, 24, 5), *range(33, 66, 5), *range(75, 91, 5)]
    assert target.values.tolist() == [0] * 12 + [1] * 4
    assert list(windows.log.samples) == [0]


def test_a_clock_of_whole_seconds_or_of_packets_has_no_false_gaps():
    for times in (np.arange(500) // 50, np.arange(500) // 8 * 160 + np.arange(500) % 8):
        assert len(cut(noise(500, time=times), 25, 25)[0]) == 20


def test_a_subject_column_is_no_channel_and_cuts_windows():
    windows, _ = cut(noise(100, subject=np.arange(100) // 25 + 1), 20, 5)
    assert list(windows.log.samples) == [0]
    assert windows.starts.tolist() == [0, 5, 25, 30, 50, 55, 75, 80]


def test_a_changing_target_is_averaged():
    frame = noise(100).assign(y=np.arange(100.0) ** 2)
    assert cut(frame)[1].values[1] == pytest.approx(np.mean(np.arange(5, 15) ** 2))


@pytest.mark.parametrize("takes", [2, 12])
def test_no_split_has_overlapping_windows_on_both_sides(takes):
    options = resolved(Options(window=32, hop=4, order="none"))
    data = dataset_for(*cut(log(takes=takes).drop(columns="size"), 32, 4, "take"), options)
    plan = run_of(data, options, Monitor()).plan
    assert plan.splitter.description == (
        "recording" if takes > 2 else "contiguous blocks of windows"
    )
    assert len(plan.splits()) == 4
    for split in plan.splits():
        train, held = (data.windows.starts[side.ids] for side in (split.train, split.held))
        assert np.abs(train[:, None] - held).min() >= 32


@pytest.fixture(scope="module")
def model():
    frame = log()
    estimator = RuleClassifier(window=32, hop=8, recording="take")
    return estimator.fit(frame[["take", "a", "b"]], frame["kind"])


def test_a_log_in_python(model, tmp_path):
    frame = log(1)
    X, starts = frame[["b", "take", "a"]], model.window_starts(frame)
    assert starts.tolist() == [200 * take + n for take in range(12) for n in range(0, 169, 8)]
    assert (model.predict(X) == frame["kind"][starts]).all()
    assert model.score(X, frame["kind"]) == 1
    assert np.allclose(model.explain(X).sum(axis=1), model.decision_function(X))
    assert model.explain(X).shape[1] == len(model.window_features_) + 1 <= 3
    cases = frame[["a", "b"]].to_numpy()[starts[:, None] + np.arange(32)].swapaxes(1, 2)
    model.save(tmp_path / "m.json")
    assert (load(tmp_path / "m.json").predict_proba(cases) == model.predict_proba(X)).all()
    assert not re.search(r"\b(49|50)\b", (tmp_path / "m.json").read_text().split('"settings"')[0])


def test_a_seed_fixes_the_rule_at_any_thread_count(model):
    frame = log()
    alone = RuleClassifier(window=32, hop=8, recording="take", n_jobs=1)
    assert str(alone.fit(frame[["take", "a", "b"]], frame["kind"]).rule_) == str(model.rule_)


def test_arrays_of_windows_and_a_regression(tmp_path):
    frame, later = log(takes=20, rows=160), log(1, rows=160)
    X, new = (
        each[["a", "b"]].to_numpy().reshape(-1, 40, 2).swapaxes(1, 2) for each in (frame, later)
    )
    fitted = RuleRegressor(cv=GroupKFold(3)).fit(X, frame["size"][::40], groups=frame["take"][::40])
    assert fitted.score(new, later["size"][::40]) > 0.95
    for kind in ("int32", "float"):
        header = fitted.export_c(tmp_path / "m", kind, X=new)[1]
        assert "value; /* The last answer. */" in header.read_text()
    with pytest.raises(RulecError, match="2 channels by 40 samples"):
        fitted.predict(new.swapaxes(1, 2))


def test_overlapping_cases_are_held_out_in_blocks():
    frame = log(takes=2, rows=600)
    rows = np.r_[0:560:8, 600:1160:8][:, None] + np.arange(32)
    fitted = RuleClassifier().fit(frame["a"].to_numpy()[rows][:, None], frame["kind"][rows[:, 0]])
    assert fitted.model_.held_out_by == "contiguous blocks of windows"
    assert fitted.rule_.signature.window.hop == 8


def test_noise_gives_no_confident_rule():
    frame = log(takes=16).assign(a=np.random.default_rng(3).normal(size=3200))
    fitted = RuleClassifier(window=32, recording="take").fit(frame[["take", "a"]], frame["kind"])
    assert fitted.model_.point.estimated_error > 0.35


@pytest.mark.parametrize("kind", ["int32", "float", "double"])
def test_the_c_gives_predicts_answer_for_every_window(model, kind):
    rng = np.random.default_rng(0)
    frame = log(2)
    frame["a"] = np.where(frame["take"] % 3, frame["a"], frame["a"].rolling(5).mean()) + rng.normal(
        0, 0.4, 2400
    )
    frame.loc[rng.random(2400) < 0.05, "a"] = np.nan
    frame.loc[300:320, "a"] = 1e6
    code, expected = export_of(model.model_, "m", kind), model.predict(frame)
    samples = {1: frame["a"].to_numpy(), 2: frame["b"].to_numpy()}
    answers = run_stream(code, samples, np.arange(2400) % 200 == 0, len(expected))[0]
    assert len(set(expected)) == 2
    assert (model.classes_[answers] == expected).all()


def test_predict_streams_and_says_where(model, rulec, monkeypatch):
    frame = log(1).assign(time=np.arange(2400))
    frame.loc[np.arange(2400) % 7 == 0, "a"] = np.nan
    frame["take"] = "=" + frame["take"].astype(str)
    frame.to_csv("log.csv", index=False)
    model.save("m.json")
    whole = rulec("predict", "m.json", "log.csv", "--probabilities").stdout
    monkeypatch.setattr(read, "BATCH_BYTES", 700)
    assert rulec("predict", "m.json", "log.csv", "--probabilities").stdout == whole
    answers = pd.read_csv(io.StringIO(whole))
    assert answers.iloc[22, :4].tolist() == ["fast", 200, 232, "'=1"]
    assert np.allclose(answers["p_slow"], model.predict_proba(frame)[:, 1])


LAYOUTS = {
    "subfolders": "{kind}/take {take}.csv",
    "names": "s{take:02}_{kind}.txt",
    "dots": "{kind}.{take}x.csv",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_of_recordings(layout, rulec, tmp_path):
    for (take, kind), rows in log().groupby(["take", "kind"]):
        path = tmp_path / "logs" / LAYOUTS[layout].format(take=take, kind=kind)
        path.parent.mkdir(parents=True, exist_ok=True)
        names = ["a", "b"][:: -1 if take == 3 and layout != "names" else 1]
        rows[names].to_csv(path, index=False, header=layout != "names")
    (tmp_path / "logs/README.txt").write_text("Recorded on a Tuesday.")
    (tmp_path / "rule.txt").write_text('class = crossings(x1) > 6 ? "fast" : "slow"')
    result = rulec("compile", "rule.txt", "--data", "logs", "--window", 40, "-o", "m.json")
    assert "Training error: 0.00% wrong on 108 windows." in result.stdout
    assert json.loads(rulec("score", "m.json", "logs", "--json").stdout)["error"] == 0
    answers = pd.read_csv(io.StringIO(rulec("predict", "m.json", "logs").stdout))
    assert (len(answers), answers["end"].max(), answers["file"].nunique()) == (108, 200, 12)
    assert "--window" in rulec("fit", "logs", status=2).stderr


def test_commands_on_a_log(rulec, tmp_path):
    log().drop(columns="size").to_csv("log.csv", index=False)
    cutting = ["--window", 32, "--recording", "take"]
    result = json.loads(rulec("cv", "log.csv", *cutting, "--folds", 2, "--json").stdout)
    assert result["held_out_by"] == "recording"
    assert result["error"] < 0.2  # Each fold learns from three recordings of a class.
    result = json.loads(
        rulec("fit", "log.csv", *cutting, "--method=gail", "--json", "-o", "m.json").stdout
    )
    assert (result["training_error"], result["estimated_error"]) == (0, None)
    (tmp_path / "rule.txt").write_text(rulec("show", "m.json").stdout)
    rulec("compile", "rule.txt", "--data", "log.csv", *cutting, "-o", "again.json")
    assert (
        rulec("predict", "again.json", "log.csv").stdout
        == rulec("predict", "m.json", "log.csv").stdout
    )
    rulec("report", "m.json", "log.csv", "-o", "m.html")
    page = (tmp_path / "m.html").read_text()
    assert page.count('class="trace"') == 1
    assert page.split('class="predicted"')[1].split("</g>")[0].count("<rect") == 12
    assert "needs its windows" in rulec("show", "m.json", "--as", "sql", status=2).stderr
    assert "has 200" in rulec("fit", "log.csv", *cutting, "--window", 999, status=2).stderr
    assert "needs a window" in rulec("fit", "log.csv", "--hop", 3, status=2).stderr


def test_a_users_grammar_gives_only_its_own_terms():
    frame = log()
    grammar = "<term> ::= greatest(abs(<s> - lag(<s>, 1))) / deviation(<s>)\n<s> ::= a | b"
    fitted = RuleClassifier(window=32, grammar=grammar).fit(frame[["a", "b"]], frame["kind"])
    assert "greatest(abs(a - lag(a, 1))) / deviation(a)" in str(fitted.rule_)
    assert fitted.score(log(1), log(1)["kind"]) == 1
    with pytest.raises(RulecError, match="must reduce its signals"):
        RuleClassifier(window=32, grammar="<t> ::= a | b").fit(frame[["a", "b"]], frame["kind"])


@pytest.mark.parametrize(("cpu", "most"), [("cortex-m0", 520), ("avr", 1300)])
def test_a_budget_covers_the_features(cpu, most):
    need("arm-none-eabi-gcc", "avr-gcc")
    frame = log(takes=16)
    fitted = RuleRegressor(window=32, recording="take", max_bytes=most, cpu=cpu)
    code = export_of(fitted.fit(frame[["take", "a"]], frame["size"]).model_, "m", "int32")
    assert fitted.window_features_
    assert footprint(code.whole, code.entries, cpu).flash <= most


def test_declared_and_earlier_scales_are_kept(model, tmp_path):
    for step, shift in ((2**-14, 14), (0.25, 2)):
        header = model.export_c(tmp_path / "m", "int32", input={"a": (-8, 8, step)})[1]
        assert f"#define M_SHIFT_A {shift} " in header.read_text()
    frame = log()
    louder = RuleClassifier(window=32, recording="take")
    louder.fit(frame[["take", "a", "b"]].assign(a=8 * frame["a"]), frame["kind"])
    old, new = (
        m.export_c(tmp_path / "n", "int32", like=model)[1].read_text() for m in (model, louder)
    )
    assert re.findall(r"SHIFT_A \d+", old) == re.findall(r"SHIFT_A \d+", new)


def test_a_saved_model_of_a_log_opens_whole(tmp_path):
    rng, fitted = np.random.default_rng(9), load(SAVED)
    for condition in MOTOR["CONDITIONS"]:
        frame = pd.DataFrame(MOTOR["recording"](condition, rng), columns=list("xyz"))
        assert np.mean(fitted.predict(frame) == condition) > 0.9
    for path, value in [("stride", 0), ("length", 1), ("breaks", [9]), ("channels", [])]:
        document = json.loads(SAVED.read_text())
        document["signature"]["window"][path] = value
        document["checksum"] = storage.checksum(document)
        (tmp_path / "m.json").write_text(json.dumps(document))
        with pytest.raises(RulecError, match="damaged"):
            load(tmp_path / "m.json")


@pytest.mark.slow
def test_the_bare_example_finds_a_fault_in_one_band(tmp_path):
    need("make", "arm-none-eabi-gcc", "qemu-system-arm")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    tools = [f"RULEC={sys.executable} -m rulec", f"PYTHON={sys.executable}"]
    command = ["make", "-C", tmp_path / "streaming", "run", *tools]
    output = subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)
    assert "The worn bearing was found." in output.splitlines()
    low, high = map(float, re.search(r"energy\(y, ([\d.]+), ([\d.]+)\)", output).groups())
    assert 0.25 <= low < high <= 0.35


@pytest.mark.parametrize("kind", ["float", "int32"])
@pytest.mark.parametrize("scale", [20, 30_000.7])
def test_a_code_for_a_gap_inside_the_rails_is_told_from_the_samples(kind, scale, tmp_path):
    frame = log()
    frame["a"] = (frame["a"] * scale).round(int(scale > 100))
    frame.loc[::97, "a"] = -1
    model = RuleClassifier(window=32, missing=[-1], max_nodes=20, random_state=0)
    model.fit(frame[["a"]], frame["kind"])
    assert all(channel.shift >= 0 for channel in model.rule_.signature.window.channels)
    model.export_c(tmp_path / "m", type=kind)
    assert "!= -1" in (tmp_path / "m.c").read_text()


def test_predicting_leaves_no_features_for_the_garbage_collector(model):
    frame = log(rows=20_000)
    model.predict(frame)
    gc.disable()
    tracemalloc.start()
    try:
        model.predict(frame)
        held = tracemalloc.get_traced_memory()[0]
        gc.collect()
        assert held - tracemalloc.get_traced_memory()[0] < 8 * len(frame)
    finally:
        tracemalloc.stop()
        gc.enable()
