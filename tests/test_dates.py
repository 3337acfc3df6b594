import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dataset

from rulec import RuleRegressor
from rulec.table.frames import from_frame
from rulec.table.schema import encode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(0)
TIMES = pd.Timestamp("2022-03-01") + pd.to_timedelta(RNG.integers(0, 10**6, 1500), "min")
PARTS = {
    "when_days_since_2022": (TIMES - pd.Timestamp("2022-01-01")).days,
    "when_hour": TIMES.hour,
    "when_weekday": TIMES.day_of_week + 1,
    "when_month": TIMES.month,
}
LOAD = np.abs(TIMES.hour - 13) + 5.0 * (TIMES.day_of_week > 4) + RNG.normal(0, 0.3, 1500)


def parts_of(column, target=LOAD):
    frame = pd.DataFrame({"when": column, "other": np.arange(len(target)) / 7})
    data = dataset(frame, target)
    columns = encode(from_frame(frame), data.signature, data.usable)
    features = data.signature.features
    return {features[c].name: columns[c] for c in data.usable if features[c].time}, data


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M+02:00"),
        *("%d/%m/%Y-%H:%M:%S", "%d.%m.%y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"),
        *("%A, %B %d, %Y %H:%M", "%d-%b-%y %H:%M:%S", None),
    ],
)
def test_every_usual_spelling_gives_the_same_parts(form):
    parts = parts_of(TIMES.strftime(form) if form else TIMES)[0]
    assert list(parts) == list(PARTS)
    np.testing.assert_array_equal(list(parts.values()), list(PARTS.values()))


def test_a_zone_is_not_converted():
    zoned = TIMES.tz_localize("Etc/GMT-5")
    model = RuleRegressor().fit(pd.DataFrame({"when": TIMES}), LOAD)
    expected = model.predict(pd.DataFrame({"when": TIMES}))
    local = pl.DataFrame({"when": TIMES.to_numpy()}).with_columns(
        pl.first().dt.replace_time_zone("Etc/GMT-5")
    )
    for frame in (pd.DataFrame({"when": zoned}), local):
        np.testing.assert_array_equal(model.predict(frame), expected)
    assert model.n_features_in_ == 1 and list(model.feature_names_in_) == ["when"]
    assert model.explain(local).shape == (1500, 2)


def test_only_parts_that_come_round_again_are_offered():
    start = pd.Timestamp("2024-03-04")
    for hours, wanted in [(20, []), (120, ["when_days_since_2024", "when_hour"])]:
        assert (
            list(parts_of(start + pd.to_timedelta(np.linspace(0, hours, 1500).round(2), "h"))[0])
            == wanted
        )
    assert list(parts_of(TIMES.strftime("%H:%M"))[0]) == ["when_hour"]
    assert "when_hour" not in parts_of(TIMES.strftime("%Y-%m-%d"))[0]
    assert not parts_of(TIMES, np.where(TIMES.year > 2022, "walk", "rest"))[0]


def test_an_unclear_order_of_day_and_month_is_named():
    early = TIMES[TIMES.day <= 12]
    assert (
        "cannot be told apart"
        in parts_of(early.strftime("%d/%m/%Y"), LOAD[: len(early)])[1].left_out["when"]
    )


def test_from_a_file_to_predictions(rulec):
    frame = pd.DataFrame({"when": TIMES.strftime("%d/%m/%Y %H:%M"), "load": LOAD})
    frame.loc[::50, "when"] = ""
    frame.to_csv("t.csv", index=False)
    fit = json.loads(rulec("fit", "t.csv", "-o", "m.json", "--export", "m", "--json").stdout)
    assert {"when_hour", "when_weekday"} <= set(fit["features_used"])
    assert "1 for Monday" in fit["rule"] and "0 to 23" in Path("m.h").read_text()
    new = "when\n03/02/2024 13:00\n2024-02-03 13:00\n05/02/2024 03:00\n"  # A Saturday, twice.
    answers = list(map(float, rulec("predict", "m.json", "-", stdin=new).stdout.split()[1:]))
    assert answers == pytest.approx([5, 5, 10], abs=0.6)
    error = rulec("predict", "m.json", "-", stdin=f"{new}02/13/2024 13:00\n", status=2).stderr
    assert "line 5" in error and "not a date like" in error
    without = rulec("fit", "t.csv", "--ignore", "when_weekday", "--json").stdout
    assert "when_weekday" not in json.loads(without)["features_used"]
    assert "name one of" in rulec("fit", "t.csv", "--increasing", "when", status=2).stderr


def test_shuffling_a_dated_log_does_not_flatter_the_estimate():
    days = PARTS["when_days_since_2022"].to_numpy()
    drift = np.random.default_rng(1).normal(size=100)[days // 30] + RNG.normal(0, 0.1, 1500)
    model = RuleRegressor().fit(pd.DataFrame({"when": TIMES.normalize()}), drift).model_
    assert "blocks" in model.held_out_by and model.point.estimated_error > 0.5 * drift.var()
