"""What firmware relies on from one export to the next, and what its reviewers check."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, WINE, dataset, need, run_exported

from rulec import RulecError, load, storage
from rulec.exporting.checks import Demands
from rulec.exporting.files import write_export
from rulec.rule.parser import parse_rule
from rulec.table.frames import from_frame
from rulec.written import adopt

VALUE = 'value = 3 * temp - count + 0.5 * max(temp, 2) * flow + 4 * (site == "east");'


def readings(seed=0, scale=1, sites=("east", "north")):
    rng = np.random.default_rng(seed)
    numbers = {"temp": rng.normal(0, 2 * scale, 300), "count": rng.integers(0, 9, 300)}
    return pd.DataFrame(numbers | {"site": rng.choice(sites, 300), "flow": rng.uniform(1, 2, 300)})


def model_of(text, frame, target=None):
    data = dataset(frame, np.arange(300) / 7 if target is None else target)
    return adopt(parse_rule(text, data.signature), data)


def numbers_in(header):
    found = re.findall(r"(?m)^(?:#define| +) ?(M_\w+) =? ?\(?(-?\d+)\b", header.read_text())
    return {name: int(number) for name, number in found}


def firmware(source, known, frame):
    """Calls an export as code would that was written for the header with the `known` numbers."""
    rows = np.zeros((len(frame), known["M_N_FEATURES"]), int)
    for name, values in frame.items():
        if (shift := known.get(f"M_SHIFT_{name.upper()}")) is not None:
            rows[:, known[f"M_FEATURE_{name.upper()}"]] = (values * 2.0**shift).round()
        elif name == "site" and "M_CATEGORY_SITE_EAST" in known:
            codes = [known[f"M_CATEGORY_SITE_{site.upper()}"] for site in values]
            rows[:, known["M_FEATURE_SITE"]] = codes
    answers = run_exported(source, rows.tolist(), real=ctypes.c_int32, returns=ctypes.c_int32)[0]
    return answers / 2.0 ** known.get("M_OUTPUT_SHIFT", 0)


@pytest.mark.parametrize("text", [VALUE, VALUE + "value += sin(flow);"], ids=["table", "wide"])
def test_old_firmware_can_call_an_export_like_its_own(text, tmp_path):
    old = model_of(text, readings())
    known = numbers_in(write_export(old, tmp_path / "m", "int32")[1])
    frame = readings(1, 5, ("centre", "east", "north"))[["flow", "site", "temp", "count"]]
    new = model_of(text.replace("- count", ""), frame)
    assert not known.items() <= numbers_in(write_export(new, tmp_path / "m", "int32")[1]).items()
    demands = Demands(from_frame(frame), like=old)
    source, header = write_export(new, tmp_path / "m", "int32", demands=demands)
    assert known.items() <= numbers_in(header).items()
    rows = frame[frame.site != "centre"]
    np.testing.assert_allclose(
        firmware(source, known, rows), new.predict(from_frame(rows)), atol=0.1
    )


def test_a_new_class_comes_after_the_old_ones(tmp_path):
    text = 'score["low"] = -temp; score["mid"] = flow; score["top"] = temp;'
    frame, last = readings(), "class = argmax(score);"
    old = model_of(text + last, frame, ["low", "mid", "top"] * 100)
    new = model_of(
        text + 'score["idle"] = count - 6;' + last, frame, ["idle", "low", "mid", "top"] * 75
    )
    notices, like = [], Demands(like=old)
    source, header = write_export(
        new, tmp_path / "m", "int32", True, demands=like, report=notices.append
    )
    names = np.take(
        ["low", "mid", "top", "idle"], firmware(source, numbers_in(header), frame).astype(int)
    )
    assert np.mean(names == np.take(new.signature.classes, new.predict(from_frame(frame)))) > 0.99
    assert "Inputs that the earlier export did not read: count." in notices


@pytest.mark.parametrize(
    ("text", "frame", "reason"),
    [
        (VALUE, readings(scale=1e3), "temp reaches .* too much for a shift of"),
        (VALUE, readings().assign(count=np.arange(300) / 40), "count takes whole numbers only"),
        ("value = 1e6 * (temp - count + flow);", readings(), "output's scale"),
        ("value = temp + site;", readings(sites=np.arange(99) / 3), "site held categories"),
    ],
)
def test_what_cannot_hold_is_named(text, frame, reason, tmp_path):
    like = Demands(like=model_of(VALUE, readings()))
    data = dataset(frame, np.arange(300) / 7)
    rule = parse_rule(text, data.signature)
    new = model_of(text, frame, adopt(rule, data).predict(from_frame(frame)))
    with pytest.raises(RulecError, match=reason):
        write_export(new, tmp_path / "m", "int32", demands=like)
    assert not list(tmp_path.iterdir())


def test_the_header_that_shipped_is_not_silently_changed(tmp_path):
    old, new = model_of(VALUE, readings()), model_of(VALUE, readings(1))
    write_export(old, tmp_path / "m", "int32", demands=Demands(inputs="temp=-9:9:0.01"))
    with pytest.raises(RulecError, match="has M_SHIFT_TEMP 13, where"):
        write_export(new, tmp_path / "m", "int32", demands=Demands(like=old))
    write_export(new, tmp_path / "m", "int32", demands=Demands(None, "temp=-9:9:0.01", old))


def test_a_lost_class_cannot_hold(tmp_path):
    text = 'class = temp > 0 ? "a" : "b";'
    old, new = (
        model_of(text, readings(), [*names] * (300 // len(names))) for names in ("abc", "ab")
    )
    with pytest.raises(RulecError, match="class 'c'"):
        write_export(new, tmp_path / "m", demands=Demands(like=old))


@pytest.mark.parametrize("text", [VALUE, VALUE + "value += sin(flow);"], ids=["table", "wide"])
def test_declared_inputs_fix_the_scale_and_the_range(text, rulec, tmp_path):
    storage.save(model := model_of(text, readings()), "m.json")
    inputs = ["--input", "temp=-40:125:0.01", "--input", "count=0:20:0.5"]
    rulec("export", "m.json", "-o", "m", "--type=int32", *inputs)
    header = (tmp_path / "m.h").read_text()
    assert "M_SHIFT_TEMP 13 /* -40 to 125 */" in header
    assert "M_SHIFT_COUNT 1 /* 0 to 20 */" in header
    frame = readings(3).assign(temp=np.linspace(-60, 200, 300).round(2), count=np.arange(300) / 2)
    held = frame.assign(temp=frame.temp.clip(-40, 125), count=frame["count"].clip(0, 20))
    answers = firmware(tmp_path / "m.c", numbers_in(tmp_path / "m.h"), frame)
    np.testing.assert_allclose(answers, model.predict(from_frame(held)), 2e-3, 0.3)
    given = {"temp": (-40, 125, 0.01), "count": (0, 20, 0.5)}
    assert load("m.json").export_c("m", "int32", input=given)[1].read_text() == header


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--input temp=5:1:1", "LOW below HIGH"),
        ("--input temp=0:9", "COLUMN=LOW:HIGH:STEP"),
        ("--input temp", "COLUMN=LOW:HIGH:STEP"),
        ("--input tmep=0:9:1", "did you mean temp"),
        ("--input site=0:9:1", "categories"),
        ("--input temp=-1e9:1e9:0.001", "does not fit 31 bits"),
        ("--input temp=50:90:1", "temp is typically"),
        ("--input temp=-9:9:0.1 --type float", "only int32"),
        ("--like absent.json", "absent.json"),
    ],
)
def test_a_bad_declaration_is_refused(options, reason, rulec):
    storage.save(model_of(VALUE, readings()), "m.json")
    result = rulec("export", "m.json", "-o", "m", "--type=int32", *options.split(), status=2)
    assert reason in result.stderr


def test_the_header_has_the_checksum_of_the_models_file(tmp_path):
    storage.save(fresh := model_of(VALUE, readings()), tmp_path / "m.json")
    old = ROOT / "tests/models/gail.json"
    for model, path in ((fresh, tmp_path / "m.json"), (storage.load(old), old)):
        checksum = json.loads(path.read_text())["checksum"]
        assert f'"{checksum}"' in write_export(model, tmp_path / "m")[1].read_text()


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    from test_loops import TEXTS, THREE, layered_rule

    folder, frame = tmp_path_factory.mktemp("reviewed"), readings()
    wide = "value += sin(flow) + exp(flow) / flow + log(flow) + curve(temp, 0: 1, 2: 4, 3: 0);"
    wide = model_of(VALUE + wide + "if (temp > 1 && count < 4) value = abs(value);", frame)
    layers = adopt(layered_rule(THREE, np.random.default_rng(0), 4, ["abs({})"]), THREE)
    plain = adopt(parse_rule(TEXTS[0][1], TEXTS[0][0].signature), TEXTS[0][0])
    picks = storage.load(ROOT / "tests/models/gail.json")
    for name, model in {"wide": wide, "layers": layers, "plain": plain, "picks": picks}.items():
        write_export(model, folder / name, "int32", name == "picks", scores=name == "layers")
    write_export(wide, folder / "real", "float")
    for kind in ("int32", "float"):
        write_export(
            storage.load(ROOT / "tests/models/more/version5.json"), folder / f"log_{kind}", kind
        )
    return folder


def test_misra_finds_only_the_listed_deviations(reviewed):
    need("cppcheck")
    others = ["-U__AVR__", "-U__AVR_HAVE_LPMX__", "-U__clang__", "-U__cplusplus", "-D__GNUC__"]
    command = ["cppcheck", "-q", "--addon=misra", "--std=c99", "--template={id}", *others, "."]
    found = subprocess.run(command, cwd=reviewed, capture_output=True, text=True, check=True).stderr
    section = (ROOT / "docs/embedding.md").read_text().partition("## MISRA")[2]
    listed = {f"misra-c2012-{rule}" for rule in re.findall(r"(?m)^\| (\d+\.\d+) ", section)}
    assert {"misra-c2012-10.1"} <= set(found.split()) <= listed


def test_every_branch_has_braces_and_every_line_is_short(reviewed):
    for path in reviewed.glob("*.[ch]"):
        text = path.read_text()
        assert max(map(len, text.splitlines())) <= 100, path.name
        code = re.sub(r"(?s)/\*.*?\*/|(?m:^#.*?$)", "", text)
        for _ in range(9):
            code = re.sub(r"\([^()]*\)", "", code)
        assert not re.findall(r"\b(?:if|for|while|else)\s+(?!\s|\{|if\b).*", code), path.name


@pytest.mark.slow
def test_the_cmake_project_refits_when_the_table_changes(tmp_path):
    need("cmake", "make")
    shutil.copy(WINE, table := tmp_path / "wine.csv")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def built(*options):
        setup = [
            "cmake",
            "-S",
            ROOT / "examples/cmake",
            "-B",
            "build",
            f"-DTABLE={table}",
            *options,
        ]
        for command in (setup, ["cmake", "--build", "build"], ["build/check"]):
            output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PATH": path})
        return output.decode()

    first = built("-DBUDGET=--method=gail;--max-bytes=512")
    shipped = shutil.copy(tmp_path / "build/rule.json", tmp_path / "shipped.json")
    table.write_text("".join(table.read_text().splitlines(True)[:-9]))
    second = built(f"-DSHIPPED={shipped}")
    assert first != second
    assert "0 failures" in second
    assert first.split()[1][:-1] in (tmp_path / "build/rule.h").read_text()
