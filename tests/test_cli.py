import io
import json
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CONCRETE, ROOT, WINE, wine

from rulec import RulecError, load, storage
from rulec.exporting.files import export_of
from rulec.storage import checksum
from rulec.table.read import read_table

FIXTURES = sorted(Path(__file__).with_name("models").glob("*.json"))
CLASSIC = ["--method", "classic", "--generations", 200]


def test_from_a_table_to_a_running_c_program(rulec):
    fit = rulec("fit", WINE, *CLASSIC, "-o", "wine.json", "--export", "wine")
    assert "Training error" in fit.stdout
    assert "178 rows" in fit.stderr
    assert fit.stdout.startswith(rulec("show", "wine.json").stdout)
    subprocess.run(["cc", "-I.", ROOT / "examples/classify_wine.c", "wine.c", "-lm"], check=True)
    first = rulec("predict", "wine.json", WINE).stdout.splitlines()[1]
    assert subprocess.check_output("./a.out", text=True) == f"cultivar {first}\n"


def test_predict_and_score_agree_with_fit(rulec):
    fit = json.loads(rulec("fit", WINE, "-o", "m.json", "--json").stdout)
    frame, labels = wine()
    shuffled = frame[fit["features_used"][::-1]].assign(extra="x").to_csv(index=False)
    for index, point in enumerate(fit["front"]):
        output = rulec(
            "predict",
            "m.json",
            "-",
            "--probabilities",
            "--point",
            index,
            stdin=shuffled if index == fit["point"] else frame.to_csv(),
        )
        table = pd.read_csv(io.StringIO(output.stdout))
        assert list(table) == ["prediction", "p_1", "p_2", "p_3"]
        score = json.loads(rulec("score", "m.json", WINE, "--json", "--point", index).stdout)
        assert score["error"] == (table.prediction != labels).mean() == point["training_error"]
    assert rulec("show", "m.json", "--front").stdout.count("chosen") == 1


def test_cv_reports_held_out_error_and_coverage(rulec):
    result = json.loads(
        rulec("cv", WINE, "--method=gail", "--folds=3", "--threads=1", "--json").stdout
    )
    assert len(result["folds"]) == 3
    assert 0 < result["error"] < 0.2
    assert 0 < result["uncovered"] < 0.6


def test_written_rules_are_scored_and_refitted(rulec):
    Path("paper.txt").write_text("if(x13>755.0) value=1.0\nelse value=3.5-x7/2")
    assert "flavanoids" in rulec("compile", "paper.txt", "--data", WINE, "-o", "m.json").stdout
    x, y = wine()
    assert load("m.json").score(x, y) == pytest.approx(
        np.mean(np.where(x.proline > 755, 1, (3.5 - x.flavanoids / 2 + 0.5).clip(1, 3) // 1) == y)
    )
    Path("law.txt").write_text(
        "value = 1 + cement / water + log(age);\nif (fly_ash > 1) value += 1;"
    )
    rough, fitted = (
        json.loads(rulec("compile", "law.txt", "--data", CONCRETE, "--json", *flag).stdout)
        for flag in ([], ["--refit"])
    )
    assert fitted["training_error"] < 0.3 * rough["training_error"]
    Path("bad.txt").write_text("value = 1;\nvalue += cment;")
    assert (
        "bad.txt:2:10: unknown column or function cment; did you mean cement?"
        in rulec("compile", "bad.txt", "--data", CONCRETE, status=2).stderr
    )


@pytest.mark.parametrize("table", ["u,y\n1,2\n1,3\n2,2.5\n", "u,y\n1,2.5\n2,2.5\n"])
def test_a_table_with_nothing_to_learn_gives_the_mean(rulec, table):
    assert rulec("fit", "-", stdin=table).stdout.startswith("value = 2.5;")


def test_predictions_hold_no_formula(rulec):
    Path("t.csv").write_text("u,y\n" + "1,=cmd()\n2,-1\n3,@x\n" * 10)
    rulec("fit", "t.csv", "--method=gail", "-o", "m.json")
    assert rulec("predict", "m.json", "t.csv").stdout.split()[1:4] == ["'=cmd()", "-1", "'@x"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv"], "cannot read absent.csv"),
        (["fit", WINE, "--target", "cultivr"], "did you mean cultivar"),
        (["fit", WINE, "-o", WINE], "not written by rulec"),
        (["fit", WINE, "-o", WINE / "m.json"], "not a writable folder"),
        (
            ["fit", WINE, "--method=classic", "--max-nodes=2", "--generations=2"],
            "no rule of at most 2",
        ),
        (["show", WINE], "not a rulec model"),
        (["cv", WINE, "--folds=500"], "500 folds need"),
    ],
)
def test_bad_input_gets_one_message(rulec, arguments, message):
    result = rulec(*arguments, status=2)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_saved_models_open_and_work_without_a_compiler(fixture, rulec, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("rulec.native.compiler.find_spec", lambda _: None)
    monkeypatch.delenv("CC", raising=False)
    saved = json.loads(fixture.read_text())
    table = WINE if saved["signature"]["classes"] else CONCRETE
    for index, point in enumerate(saved["front"]):
        score = json.loads(rulec("score", fixture, table, "--json", "--point", index).stdout)
        assert score["error"] == pytest.approx(point["training_error"])
    assert "not run" in rulec("export", fixture, "-o", "out/m", "--type", "int32").stderr
    assert Path("out/m.c").exists()
    assert "needs a C compiler" in rulec("fit", table, status=2).stderr


def test_damaged_models_are_refused(rulec):
    text = FIXTURES[0].read_text()
    forged = json.loads(text)
    forged["front"][0]["steps"][0]["value"] = [["name", "1); system(0"]]
    forged["checksum"] = checksum(forged)
    for content, message in [
        (text[:500], "cut short"),
        (text.replace('"version": 1', '"version": 99'), "newer rulec"),
        (text.replace('"n_rows": ', '"n_rows": 1'), "edited"),
        (json.dumps(forged), "damaged"),
    ]:
        Path("m.json").write_text(content)
        assert message in rulec("show", "m.json", status=2).stderr


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_forged_models_are_refused_or_work(fixture, rulec):
    """Any value may be replaced, with the checksum made right again."""
    rng, table = random.Random(0), CONCRETE if fixture.stem in ("ge", "version4") else WINE
    junk = [
        None,
        -1,
        10**30,
        0.5,
        "x",
        "add",
        [],
        {},
        ["argmax"],
        ["label", 99],
        ["feature", 99],
        True,
    ]
    refused = 0
    for _ in range(60):
        value = document = json.loads(fixture.read_text())
        while (
            isinstance(value, list | dict) and value and (value is document or rng.random() < 0.9)
        ):
            keys = list(value) if isinstance(value, dict) else range(len(value))
            parent, key = (
                value,
                "front" if value is document and rng.random() < 0.6 else rng.choice(keys),
            )
            value = parent[key]
        parent[key] = rng.choice(junk)
        Path("m.json").write_text(json.dumps(document | {"checksum": checksum(document)}))
        try:
            model = storage.load("m.json")
            for point in range(len(model.front)):
                assert str(model.at_point(point).rule)
            model.predict(read_table(table))
            export_of(model, "m", "int32")
        except RulecError:
            refused += 1
    assert refused > 25


def test_ctrl_c_saves_the_best_rule_so_far(tmp_path):
    command = [
        sys.executable,
        "-m",
        "rulec",
        "fit",
        WINE,
        "--method=classic",
        "--generations=999999999",
    ]
    with subprocess.Popen([*command, "-o", tmp_path / "m.json"], stderr=subprocess.PIPE) as process:
        seen = b""
        while b"generation" not in seen and process.poll() is None:
            seen += os.read(process.stderr.fileno(), 100)
        process.send_signal(signal.SIGINT)
        assert b"best rule so far" in process.stderr.read()
    assert load(tmp_path / "m.json").score(*wine()) > 0.5


@pytest.mark.parametrize("command", ["fit", "cv"])
def test_help_groups_the_options(rulec, command):
    sections = dict(re.findall(r"(?ms)^(\w[^\n]*):\n(.*?)(?=\n\n|\Z)", rulec(command, "-h").stdout))
    assert "--max-bytes" in sections["Firmware"]
    assert "--population" in sections["Tuning a method"]
    assert "--seed" in sections["Running"]
