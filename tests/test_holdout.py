"""Which rows are held out, and whether the estimate then holds."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import dataset, wine
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, PredefinedSplit, TimeSeriesSplit

from rulec import RulecError, RuleClassifier, RuleRegressor
from rulec.search.plan import Plan
from rulec.search.stats.dependence import Dependence, batch_numbers
from rulec.search.stats.holdout import is_found_to_be_a_log, splitter_for
from rulec.table.frames import from_frame
from rulec.table.groups import likely_groups
from rulec.table.preparation import build_dataset
from rulec.table.target import Target


def drifting(rng, rows, columns, memory=0.98):
    noise = rng.normal(size=(rows, columns))
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise, axis=0).round(4)


def subjects(seed=0, count=40, rows=30):
    """Each has its own level in every column, and a label that nothing explains."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(size=(count, 4)).repeat(rows, axis=0)
    frame = pd.DataFrame(levels + rng.normal(0, 0.03, levels.shape), columns=[*"abcd"]).round(4)
    frame.insert(0, "subject", np.arange(count).repeat(rows))
    return frame.assign(label=rng.permutation(["x", "y"] * (count // 2)).repeat(rows))


def fitted(rulec, frame, *options, command="fit"):
    frame.to_csv("t.csv", index=False)
    result = rulec(command, "t.csv", "--json", *options)
    return json.loads(result.stdout), result.stderr


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("has_groups", [False, True])
def test_folds_hold_out_each_row_once_and_keep_copies_together(is_ordered, has_groups):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 3)), rng.integers(3, size=200) * 1.0
    rows = np.append(np.arange(200), rng.integers(200, size=80))
    groups = np.arange(280) // 14 if has_groups else None
    table, target = from_frame(pd.DataFrame(x[rows])), Target("y", y[rows], (0, 1, 2))
    data = build_dataset(table, target, groups=groups)
    splits = Plan(data, "ge", splitter_for(data, is_ordered, 4)).splits()
    assert sorted(np.concatenate([split.held.ids for split in splits])) == list(range(200))
    for split in splits:
        assert set(split.train.ids) == set(range(200)) - set(split.held.ids)
        assert set(split.train.target) == {0, 1, 2}


def test_groups_and_blocks_stay_whole():
    rng = np.random.default_rng(1)
    table, target = from_frame(pd.DataFrame(drifting(rng, 400, 3))), Target("y", rng.random(400))
    groups = rng.integers(9, size=400)
    data = build_dataset(table, target, groups=groups)
    for train, held in splitter_for(data, False, 4).masks:
        assert not set(groups[train]) & set(groups[held])
    for _, held in splitter_for(build_dataset(table, target), True, 4).masks:
        assert set(np.diff(np.flatnonzero(held))) == {1}


@pytest.mark.parametrize("rows", [150, 2000, 30_000])
@pytest.mark.parametrize("has_classes", [False, True])
def test_a_log_is_told_from_a_sorted_file(rows, has_classes):
    rng = np.random.default_rng(rows)
    log = pd.DataFrame(drifting(rng, rows, 4, 0.9), columns=[*"abcd"])
    log = log.assign(e=log.a + 0.1 * log.b, kind=np.where(log.c > 0, "p", "q"), level=log.d.round())
    log["y"] = log.a + log.b > 0 if has_classes else log.a + log.b

    def is_log(frame):
        return is_found_to_be_a_log(dataset(frame.iloc[:, :-1], frame.y.to_numpy()), None)

    assert is_log(log)
    assert is_log(log.assign(time=np.arange(rows) * 0.1)[["time", *log]])
    assert not is_log(shuffled := log.sample(frac=1, random_state=0))
    for keys in ("y", "a", "kind", "level", ["y", "a"], ["kind", "level", "b"]):
        assert not is_log(shuffled.sort_values(keys, kind="stable")), keys
        assert not is_log(shuffled.sort_values(keys, ascending=False, kind="stable")), keys


def test_a_sorted_file_gets_the_same_rule():
    x, y = wine()
    rules = {
        str(RuleClassifier().fit(x.iloc[rows], y.iloc[rows]).rule_)
        for rows in (np.arange(178), np.arange(178) * 61 % 178, x.alcohol.argsort())
    }
    assert len(rules) == 1


def test_the_design_effect_needs_slow_columns_and_slow_residuals():
    rng = np.random.default_rng(2)

    def effect(columns, residuals):
        data = dataset(drifting(rng, 8000, 3, columns), rng.random(8000))
        order = data.records.first_copies()
        dependence = Dependence.of(data, batch_numbers(data, True)).among(data)
        return dependence.design_effect(drifting(rng, 8000, 1, residuals)[order].T)

    assert 10 < effect(0.9, 0.9) < 30  # (1 + 0.9) / (1 - 0.9).
    assert max(effect(0.9, 0), effect(0, 0.9)) < 1.6


@pytest.mark.parametrize("method", ["additive", "ge", "gail"])
@pytest.mark.parametrize("options", [("--group", "subject"), ("--ignore", "subject")])
@pytest.mark.slow
def test_random_labels_by_subject_cannot_be_learned(rulec, method, options):
    result, notices = fitted(rulec, subjects(), "--method", method, *options)
    assert result["estimated_error"] >= 0.3
    assert result["interval"][0] < result["estimated_error"] < result["interval"][1]
    is_grouped = "--group" in options
    assert result["held_out_by"] == ("subject" if is_grouped else "contiguous blocks of rows")
    assert ("contiguous blocks" in notices) == ("--group subject" in notices) != is_grouped
    assert "subject" not in result["features_used"]


def test_cv_holds_out_groups_and_blocks(rulec):
    quick = ("--method", "gail", "--folds", 4, "--threads", 1, "--ignore", "subject")
    errors = [
        fitted(rulec, frame, *quick, *options, command="cv")[0]["error"]
        for frame, options in [
            (subjects().sample(frac=1, random_state=0), ("--group", "subject")),
            (subjects(), ()),
            (subjects(), ("--order", "none")),
        ]
    ]
    assert min(errors[:2]) > 0.3 > errors[2]


def test_cv_keeps_copies_on_one_side(rulec):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(80, 6)).round(3), columns=[*"abcdey"])
    copies = pd.concat([frame] * 5).sample(frac=1, random_state=0)
    result = fitted(rulec, copies, "--folds", 5, "--threads", 1, command="cv")[0]
    assert result["error"] > 0.95 * frame.y.var()


def test_on_a_log_the_estimate_holds_and_noise_is_not_fitted():
    rng = np.random.default_rng(4)
    x = drifting(rng, 24_000, 6)
    y = 2 * x[:, 0] + drifting(rng, 24_000, 1)[:, 0]
    with pytest.warns(UserWarning, match='contiguous blocks. order="none"'):
        model = RuleRegressor().fit(x[:4000], y[:4000])
    error = np.mean((model.predict(x[4000:]) - y[4000:]) ** 2)
    assert model.interval_[0] < error < min(model.interval_[1], 1.3)
    assert model.n_nodes_ < 30


def test_a_log_with_independent_noise_keeps_its_faint_effects():
    rng = np.random.default_rng(5)
    x = drifting(rng, 6000, 4)
    y = 3 * np.abs(x[:, 0]) + 0.15 * x[:, 1] + rng.normal(size=6000)
    model = RuleRegressor(order="time").fit(x, y)
    at_zero, *moved = model.predict(np.vstack([np.zeros(4), np.eye(4)]))
    assert moved - at_zero == pytest.approx([3, 0.15, 0, 0], abs=0.04)


@pytest.mark.parametrize(
    "cv",
    [None, 3, GroupKFold(3), KFold(3), TimeSeriesSplit(3), PredefinedSplit([-1] * 600 + [0] * 600)],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_python_takes_groups_and_any_splitter(cv):
    frame = subjects()
    model = RuleClassifier(cv=cv).fit(frame[[*"abcd"]], frame.label, groups=frame.subject.map(str))
    assert model.front_[model.model_.chosen].estimated_error > 0.3


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (1, None, "2 to 100 folds"),
        (LeaveOneOut(), None, "at most 100"),
        ([([0, 1], [1, 2])], None, "both sides"),
        ([([0], [999])], None, "within X"),
        (None, [7] * 178, "one group"),
    ],
)
def test_splits_that_cannot_work(cv, groups, message):
    with pytest.raises(RulecError, match=message):
        RuleClassifier(cv=cv).fit(*wine(), groups=groups)


@pytest.mark.parametrize("method", ["additive", "ge", "gail", "classic"])
def test_a_validation_table_has_the_last_word(rulec, method):
    train = subjects().sample(frac=1, random_state=0).drop(columns="subject")
    held = pd.concat([subjects(seed=1), train[:50]]).drop(columns="subject")
    held.to_csv("v.csv", index=False)
    options = ("--method", method, *("--generations", 30) * (method == "classic"))
    result, notices = fitted(rulec, train, "--validation", "v.csv", *options)
    assert "copies of training rows: 50" in notices
    assert result["estimated_error"] > 0.35
    assert result["held_out_by"] == "the validation table"
    assert "also a training row" in rulec("fit", "t.csv", "--validation", "t.csv", status=2).stderr


def test_columns_that_look_like_groups():
    runs = np.arange(12).repeat(10)
    frame = pd.DataFrame(
        {
            "patient_id": np.arange(120) % 12,
            "who": [f"S{n:02}" for n in runs],
            "take": runs,
            "weight": runs * 2.5,
            "age": 20 + 3 * runs,
            "grid": np.arange(120) % 12,
            "colour": np.array(list("abcdefghijkl"))[runs],
        }
    )
    assert list(likely_groups(from_frame(frame))) == ["patient_id", "who", "take"]


def test_groups_of_one_row_do_not_hide_a_log():
    frame = subjects()
    with pytest.warns(UserWarning, match="contiguous blocks"):
        model = RuleClassifier().fit(frame[[*"abcd"]], frame.label, groups=frame.index)
    assert model.model_.point.estimated_error > 0.3


def test_a_validation_table_may_respell_the_group_column(rulec):
    def interval(held):
        held.to_csv("v.csv", index=False)
        options = ("--method", "gail", "--group", "subject", "--validation", "v.csv")
        return fitted(rulec, subjects(), *options)[0]["interval"]

    held = subjects(seed=1)
    assert interval(held) == interval(held.rename(columns=str.upper))
    assert interval(held) != interval(held.drop(columns="subject"))
