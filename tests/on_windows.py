"""What Windows does differently. `.ci/wine` runs these; pytest collects them only by name."""

import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, WINE, wine
from sklearn.model_selection import cross_val_score

from rulec import RuleClassifier, load
from rulec.cache import cache_folder
from rulec.native.compiler import TemporaryLibrary

RULEC = [sys.executable, "-m", "rulec"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "my données Ω").mkdir()
    monkeypatch.chdir(folder)
    frame = pd.read_csv(WINE).rename(columns={"proline": "Ω proline"})
    frame["cultivar"] = frame["cultivar"].map({1: "α", 2: "β", 3: "γ"})  # noqa: RUF001
    frame.to_csv("my wine.csv", index=False)


def run(*arguments, status=0, stdin=b"", **variables):
    command = [*RULEC, *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | variables)
    assert result.returncode == status, result.stderr
    return (result.stderr if status else result.stdout).decode(errors="replace")


def test_every_command():
    rule = run("fit", "my wine.csv", "-o", "my model.json", RULEC_CACHE_DIR=str(Path.cwd() / "c"))
    assert "β" in rule
    Path("rule.txt").write_bytes(run("show", "my model.json").encode())
    run("compile", "rule.txt", "--data", "my wine.csv", "-o", "again.json")
    answers = run("predict", "my model.json", "my wine.csv")
    assert answers.splitlines()[:2] == ["prediction", "α"]  # noqa: RUF001
    assert run("predict", "again.json", "-", stdin=Path("my wine.csv").read_bytes()) == answers
    assert "β" in run("score", "my model.json", "my wine.csv")
    for kind in ("double", "float", "int32"):
        run("export", "my model.json", "-o", "my code/wine", "--type", kind)
        assert Path("my code/wine.c").stat().st_size
    run("report", "my model.json", "my wine.csv", "-o", "report.html")
    assert "β" in Path("report.html").read_text("utf-8")
    assert "%" in run("cv", "my wine.csv", "--folds", 3, "--method", "gail")
    assert run("grammar", "formula")


@pytest.mark.parametrize("options", [*QUICK, "budget"])
def test_every_method(options):
    options = {"method": options, **QUICK[options]} if options in QUICK else {"max_bytes": 600}
    assert RuleClassifier(**options).fit(*wine()).score(*wine()) > 0.6


def test_a_log_of_samples():
    rng = np.random.default_rng(0)
    is_loud = np.arange(200) % 2
    windows = rng.normal(size=(200, 1, 32)) * (1 + 3 * is_loud[:, None, None])
    model = RuleClassifier(generations=1).fit(windows, is_loud)
    assert model.score(windows, is_loud) > 0.95
    assert all(path.exists() for path in model.export_c("loud", type="int32"))


def test_processes_that_spawn():
    model = RuleClassifier(**QUICK["additive"])
    assert cross_val_score(model, *wine(), cv=2, n_jobs=2).min() > 0.7


def test_a_library_leaves_no_file_once_it_is_unloaded():
    gc.collect()
    before = set(cache_folder().iterdir())
    library = TemporaryLibrary("RULEC_PUBLIC int f(void) { return 7; }", "int f(void);", ())
    assert library.symbols.f() == 7
    del library
    assert set(cache_folder().iterdir()) == before


def test_cc_may_be_a_path_with_backslashes():
    compiler = str(Path(shutil.which("gcc")))
    for command in (compiler, f'"{compiler}" -g0'):
        assert run("fit", "my wine.csv", "--method", "gail", CC=command)


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere an open file can be replaced")
def test_a_file_that_is_open_stops_the_whole_export():
    run("fit", "my wine.csv", "--method", "gail", "-o", "m.json", "--export", "m")
    before = [Path(name).read_bytes() for name in ("m.c", "m.h")]
    for name in ("m.c", "m.h"):
        with Path(name).open():
            message = run("export", "m.json", "-o", "m", "--type", "float", status=2)
        assert "open in another program" in message
        assert [Path(name).read_bytes() for name in ("m.c", "m.h")] == before


def test_ctrl_c_keeps_the_best_rule_so_far():
    """The signal is raised within the process, which has no console under Wine."""
    script = f"""import signal, threading, time
from rulec.__main__ import run
def interrupt():
    while signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        time.sleep(0.1)
    time.sleep(3)
    signal.raise_signal({int(signal.SIGINT)})
threading.Thread(target=interrupt, daemon=True).start()
run()"""
    arguments = ["fit", "my wine.csv", "--method", "ge", "--time-limit", "600", "-o", "m.json"]
    subprocess.run(
        [sys.executable, "-c", script, *arguments], input=b"", capture_output=True, timeout=200
    )
    assert load("m.json").n_nodes_ > 1
