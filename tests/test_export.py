"""The exported C: its answers, its cleanliness and its handling of users' text."""

import ctypes
import itertools
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, STRICT, dataset, mixed, run_exported, wine

from rulec import RulecError, RuleClassifier
from rulec.exporting.files import write_export
from rulec.rule.evaluate import predict
from rulec.rule.lexer import quote
from rulec.rule.parser import parse_rule
from rulec.table.frames import from_frame
from rulec.table.schema import encode
from rulec.written import adopt


def compiled(text, frame, target):
    data = dataset(frame, target)
    return adopt(parse_rule(text, data.signature), data)


@pytest.mark.parametrize("method", QUICK)
def test_c_gives_pythons_classes_and_probabilities(method, tmp_path):
    frame, labels = mixed()
    model = RuleClassifier(method=method, **QUICK[method]).fit(frame, labels)
    fresh = mixed(seed=1)[0]
    fresh.loc[:9, "colour"], fresh.loc[10:19, "size"] = "unseen", np.nan
    rows = np.array(encode(from_frame(fresh), model.rule_.signature, model.rule_.used_columns)).T
    source, _ = model.export_c(tmp_path / "m", probabilities=True)
    answers, library = run_exported(source, rows)
    library.m_label.restype = ctypes.c_char_p
    assert [library.m_label(int(k)).decode() for k in answers] == list(model.predict(fresh))
    shares = np.empty((len(rows), 3))
    for row, out in zip(rows, shares, strict=True):
        library.m_predict_proba((ctypes.c_double * 3)(*row), out.ctypes.data_as(ctypes.c_void_p))
    np.testing.assert_allclose(shares, model.predict_proba(fresh), atol=1e-12)
    options = itertools.product(["double", "float", "int32"], [False, True], [False, True])
    sources = [model.export_c(tmp_path / f"m{i}", *each)[0] for i, each in enumerate(options)]
    (tmp_path / "all.c").write_text("".join(f'#include "{path.name}"\n' for path in sources))
    for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++"]):
        subprocess.run([*compiler, *STRICT, "-fsyntax-only", tmp_path / "all.c"], check=True)


def test_integer_probabilities(tmp_path):
    frame, labels = wine()
    model = RuleClassifier(**QUICK["additive"]).fit(frame, labels)
    source, header = model.export_c(tmp_path / "m", "int32", probabilities=True)
    shifts = dict(re.findall(r"#define M_SHIFT_(\w+) (\d+)", header.read_text()))
    rows = (frame * [2 ** int(shifts.get(name.upper(), 0)) for name in frame]).round().astype(int)
    _, library = run_exported(source, rows.to_numpy(), real=ctypes.c_int32)
    shares = np.empty((len(rows), 3), np.int32)
    for row, out in zip(rows.to_numpy(), shares, strict=True):
        library.m_predict_proba((ctypes.c_int32 * 13)(*row), out.ctypes.data_as(ctypes.c_void_p))
    np.testing.assert_allclose(shares / 65536, model.predict_proba(frame), atol=2e-4)


def test_thresholds_and_one_ulp_to_each_side(tmp_path):
    text = 'if (u < 0.1) class = "a"; else if (u * 3 <= 0.9) class = "b"; else class = "c";'
    model = compiled(text, {"u": [0.0, 0.2, 1.0]}, list("abc"))
    values = np.array([np.nextafter(t, to) for t in (0.1, 0.3, 0.9 / 3) for to in (0, t, 1)])
    answers, _ = run_exported(write_export(model, tmp_path / "m")[0], values[:, None])
    assert list(answers) == list(predict(model.rule, [values]))
    assert set(answers) == {0, 1, 2}


def test_any_name_stays_text(tmp_path):
    names = [
        "int",
        "2nd",
        "größe %",
        'a"b',
        "*/ x /*",
        "what??/",
        "end\\",
        "age (years)",
        "age-years",
    ]
    names += [
        "x",
        "value",
        "class",
        "sin",
        "line\nbreak",
        "`tick`",
        "温度",
        "湿度",
        "m_predict",
        "t1",
    ]
    labels = ['"; exit(1); //', "*/", "??/", "é\\", "%s%n", "0", "a b"]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(70, len(names))), columns=names)
    data = dataset(frame, labels * 10)
    terms = [f"x{index + 1}" for index in range(len(names))]
    scores = [f"score[{k}] = {' + '.join(terms[k::7])};" for k in range(7)]
    scores = [s.replace(f"[{k}]", f"[{quote(labels[k])}]") for k, s in enumerate(scores)]
    model = adopt(parse_rule("\n".join(scores), data.signature), data)
    assert parse_rule(str(model.rule), data.signature).steps == model.rule.steps
    answers, library = run_exported(write_export(model, tmp_path / "m")[0], frame.to_numpy())
    assert list(answers) == list(model.predict(from_frame(frame)))
    library.m_label.restype = ctypes.c_char_p
    assert [library.m_label(k).decode() for k in range(8)] == [*sorted(labels), ""]


def test_two_rules_link_into_one_program(tmp_path):
    for name, text in (("first", "value = max(u, 2)"), ("2-nd", "value = max(u, 5)")):
        write_export(compiled(text, {"u": [0.5, 1.5, 7]}, [0.1, 0.2, 0.4]), tmp_path / name)
    main = '#include "first.h"\n#include "2-nd.h"\n'
    main += (
        "double x[1];\nint main(void) { return (int)(first_predict(x) + rule_2_nd_predict(x)); }\n"
    )
    (tmp_path / "main.c").write_text(main)
    subprocess.run(["cc", *STRICT, "main.c", "first.c", "2-nd.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 7


@pytest.mark.parametrize(
    ("values", "message"),
    [([1.0, 2, 3, 1e50], "does not fit a float"), (1.7e9 + np.arange(4.0), "too coarse")],
)
def test_float_is_refused_where_it_would_be_wrong(values, message, tmp_path):
    model = compiled(f"class = u > {values[1] + 0.5} ? 1 : 0", {"u": values}, [0, 0, 1, 1])
    with pytest.raises(RulecError, match=message):
        write_export(model, tmp_path / "m", "float")


def test_export_overwrites_only_its_own_files(tmp_path):
    model = compiled("value = 1e60 * u", {"u": [0.5, 1.5, 7]}, [0.1, 0.2, 0.4])
    first = [path.read_bytes() for path in write_export(model, tmp_path / "m")]
    assert [path.read_bytes() for path in write_export(model, tmp_path / "m")] == first
    with pytest.raises(RulecError, match="does not fit a float"):
        write_export(model, tmp_path / "m", "float")
    (tmp_path / "main.h").write_text("mine")
    with pytest.raises(RulecError, match="not written by rulec"):
        write_export(model, tmp_path / "main")
    assert (tmp_path / "main.h").read_text() == "mine"
    assert not (tmp_path / "main.c").exists()
