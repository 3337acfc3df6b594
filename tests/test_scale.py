"""What changes with size changes no result: batches, threads, compiled predictions, restarts."""

import gzip
import pickle
import re
import subprocess
import sys
import threading
import tracemalloc
from itertools import product

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, ROOT, mixed, wine
from joblib import Parallel, delayed

from rulec import RulecError, RuleClassifier, RuleRegressor
from rulec.arrays import rows_of
from rulec.rule.operators import OPERATORS
from rulec.table.columns import type_column
from rulec.table.numbers import as_numbers
from rulec.table.read import read_batches, read_table
from rulec.threads import Team, shared_map, slices, team_size, thread_count

FRAME = mixed(3000)[0].assign(amount=np.random.default_rng(0).random(3000).round(5))
FRAME = FRAME.assign(kind=mixed(3000)[1])
CLEAN = FRAME.to_csv(index=False)
LATE = FRAME.index == 2900
FILES = {
    "clean": CLEAN,
    "title and blank rows": "Survey\n\n" + CLEAN.replace("small\n", "small\n,,,,\n\n"),
    "carriage returns": CLEAN.replace("red", "rötlich").replace("\n", "\r"),
    "UTF-16": CLEAN.replace("red", "\u010a").replace("\n", "\r\n").encode("utf-16"),
    "late Windows-1252": FRAME.assign(colour=np.where(LATE, "grün", "a")).to_csv().encode("cp1252"),
    "line breaks in cells": CLEAN.replace("dark blue", '"dark,\n""deep""\nblue"'),
    "stray quotes": CLEAN.replace("dark blue", '5" blue'),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "late gap": FRAME.assign(amount=FRAME.amount.mask(LATE)).to_csv(index=False, na_rep="NA"),
    "late word": FRAME.assign(code=np.where(LATE, "x", "1.50")).to_csv(index=False),
    "gaps in the last column": FRAME.iloc[:, :3].to_csv(index=False),
    "comments and a footer": CLEAN.replace("small\n", "small\n# note\n") + "End,3\n",
    "units": FRAME.assign(amount=FRAME.amount.map("{} kg".format)).to_csv(index=False),
    "gzip": gzip.compress(CLEAN.encode()),
    "spaces": FRAME.to_csv(index=False, sep=" ", na_rep="?"),
}


def cells(table):
    typed = (type_column(table, i, name == "code") for i, name in enumerate(table.names))
    return [(item.feature, item.left_out, list(map(str, item.values))) for item in typed]


@pytest.fixture
def small_batches(monkeypatch):
    return lambda: monkeypatch.setattr("rulec.table.read.BATCH_BYTES", 12_001)


@pytest.mark.parametrize("name", FILES)
def test_batches_add_up_to_the_whole_file(name, tmp_path, small_batches):
    content, path = FILES[name], tmp_path / "t.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    whole = read_table(path)
    small_batches()
    batches, again = list(read_batches(path)), read_table(path)
    assert len(batches) > 1
    assert sum(map(len, batches)) == len(whole) == len(FRAME)
    assert (again.names, cells(again)) == (whole.names, cells(whole))


def test_a_late_mistake_has_its_line(tmp_path, small_batches):
    small_batches()
    lines, path = CLEAN.split("\n"), tmp_path / "t.csv"
    for row, message in [("1,red,1,2 kg,big", "column 'amount'"), ("1,red,1,2", "4 cells, not 5")]:
        path.write_text("\n".join([*lines[:2800], row, *lines[2800:]]))
        with pytest.raises(RulecError, match=f"line 2801. {message}"):
            as_numbers(read_table(path), 3)


def test_predict_streams(rulec, tmp_path, small_batches):
    (tmp_path / "t.csv").write_text(CLEAN)
    pl.read_csv(CLEAN.encode()).write_parquet(tmp_path / "t.parquet")
    rulec("fit", "t.csv", "--method=gail", "-o", "m.json")
    expected = rulec("predict", "m.json", "t.csv", "--probabilities").stdout
    small_batches()
    for data in ("t.csv", "t.parquet", "-"):
        assert rulec("predict", "m.json", data, "--probabilities", stdin=CLEAN).stdout == expected

    def peak(copies):
        (tmp_path / "long.csv").write_text(CLEAN + CLEAN.partition("\n")[2] * copies)
        tracemalloc.start()
        assert sum(map(len, read_batches("long.csv"))) == (copies + 1) * len(FRAME)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(12) < peak(1) + len(CLEAN)


@pytest.mark.parametrize("kind", [RuleClassifier, RuleRegressor])
def test_compiled_predictions_are_numpys(kind, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(70_001, 4))
    y = np.digitize(x[:, 0] * x[:, 1] + np.abs(x[:, 2]), [0, 1])
    model = kind(**QUICK["additive"]).fit(x[:300], y[:300])
    x[rng.random(x.shape) < 0.01] = np.nan
    inputs = [x, np.asfortranarray(x), x[::-1], x.astype("f4"), np.nan_to_num(x).astype("i2")]
    expected = [model.predict(each.astype("f8")) for each in inputs]
    monkeypatch.setattr("rulec.model.LARGE_BATCH_ROWS", 1)
    monkeypatch.setattr("rulec.model._COMPILED_AFTER_ROWS", 1)
    monkeypatch.setattr("rulec.estimators.LARGE_BATCH_ROWS", 1)
    with monkeypatch.context() as broken:
        broken.setenv("CC", "false")
        np.testing.assert_array_equal(model.predict(x), expected[0])
    monkeypatch.setattr("rulec.rule.evaluate.predict", None)
    for each, answers in zip(inputs, expected, strict=True):
        np.testing.assert_allclose(model.predict(each), answers, 1e-12, 1e-12)


@pytest.mark.parametrize("name", ["min", "max"])
def test_an_extreme_beside_a_constant_is_the_general_one(name):
    values = np.tile([0.0, -0.0, 1, -1, np.nan, np.inf, -np.inf], 9)
    for constant in values[:7]:
        quick = OPERATORS[name].numpy(values, np.asarray(constant))
        general = OPERATORS[name].numpy(values, np.full(len(values), constant))
        assert quick.tobytes() == general.tobytes()


def test_a_clamp_between_constants_is_the_general_one():
    values, clamp = np.tile([0.0, -0.0, 1, -1, 0.5, np.nan, np.inf, -np.inf], 9), OPERATORS["clamp"]
    for ends in product(values[:8], repeat=2):
        general = clamp([values, *(np.full(len(values), end) for end in ends)])
        assert clamp([values, *ends]).tobytes() == general.tobytes()


@pytest.mark.parametrize("command", [["show"], ["export", "-o", "rule"]])
def test_opening_a_model_imports_no_slow_library(command, tmp_path):
    arguments = ["-X", "importtime", "-m", "rulec", *command, ROOT / "tests/models/additive.json"]
    done = subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, capture_output=True, check=True
    )
    assert not re.search(rb"(?m)\| +(polars|sklearn|scipy)$", done.stderr)


def test_a_large_fit_is_the_same_on_any_number_of_threads():
    x = np.random.default_rng(0).random((70_000, 5))
    y = np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2]
    one, three = (RuleRegressor(max_nodes=30, n_jobs=n, **QUICK["additive"]) for n in (1, 3))
    assert one.fit(x, y).front_ == three.fit(x, y).front_
    assert one.score(x, y) > 0.95


def test_an_interaction_is_found_among_many_columns():
    x = np.random.default_rng(0).random((4000, 400))
    y = x[:, 17] * x[:, 230] + x[:, 17] * x[:, 399]
    model = RuleRegressor(max_nodes=40, generations=2).fit(x[:3200], y[:3200])
    assert model.score(x[3200:], y[3200:]) > 0.999


def test_restarts_keep_the_best_search():
    def error(**settings):
        model = RuleClassifier(method="classic", population=30, generations=10, **settings)
        return model.fit(*wine()).model_.point.training_error

    assert error(restarts=8, n_jobs=1) == error(restarts=8, n_jobs=3) < error()


def test_shared_work_never_nests_and_reports_errors():
    meeting = threading.Barrier(3, timeout=60)
    with Team(3):
        assert shared_map(lambda _: meeting.wait() * 0 + team_size(), range(3)) == [1, 1, 1]
        with pytest.raises(ZeroDivisionError):
            shared_map(lambda index: 1 / meeting.wait(), range(3))
        assert team_size() == 3
    for total in (0, 5, 1000):
        assert [i for part in slices(total, 7) for i in range(total)[part]] == list(range(total))


def test_threads_do_not_oversubscribe(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count(None)
    for backend in ("threading", "loky"):
        shares = Parallel(2, backend=backend)(delayed(thread_count)(None) for _ in range(2))
        assert max(shares) <= max(cores // 2, 1)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib treats this as it does a CPU quota.
    assert thread_count(None) == 1


def test_a_part_of_a_wide_table_copies_no_column_until_it_is_read():
    columns = list(np.arange(2_000_000.0).reshape(200, -1))
    tracemalloc.start()
    part = rows_of(rows_of(columns, np.arange(0, 10_000, 2)), slice(1, 4000))
    taken = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert taken < 2 * columns[0].nbytes
    expected = [column[2:8000:2] for column in columns]
    np.testing.assert_array_equal(list(part), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(part)), expected)


def test_predict_builds_c_only_once_that_would_have_paid(monkeypatch):
    x = np.random.default_rng(0).random((1000, 2))
    model, built = RuleRegressor(**QUICK["additive"]).fit(x[:100], x[:100, 0]), []
    monkeypatch.setattr("rulec.model.LARGE_BATCH_ROWS", 1000)
    monkeypatch.setattr("rulec.model._COMPILED_AFTER_ROWS", 2500)
    monkeypatch.setattr("rulec.native.elites.vectorised", lambda rule: built.append(rule) or len)
    counts = []
    for rows in (1000, 999, 1000, 1000, 10):
        model.predict(x[:rows])
        counts.append(len(built))
    assert counts == [0, 0, 0, 1, 1]
