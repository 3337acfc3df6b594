"""One seeded rule for each size of table that the plans tell apart. The effects are far above the
noise, so that a processor's rounding cannot change which terms are found."""

import numpy as np
import pandas as pd
import pytest

from rulec import RuleClassifier, RuleRegressor


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(0, 10, (rows, 4)).round(3), columns=[*"abcd"])
    return frame, 5 + 2 * frame.a - 3 * frame.b + rng.normal(0, 0.05, rows)


@pytest.mark.parametrize("rows", [15, 300, 2000, 5000, 9000, 45_000])
def test_a_sum(rows):
    model = RuleRegressor().fit(*table(rows))
    fresh, truth = table(2000, seed=1)
    assert model.rule_.used_columns == [0, 1]
    assert model.n_nodes_ == 9
    assert np.mean((model.predict(fresh) - truth) ** 2) < 0.004  # The noise is 0.0025.


@pytest.mark.parametrize("rows", [300, 2000, 12_000])
def test_a_decision_list(rows):
    frame = table(rows)[0].round()
    model = RuleClassifier(method="gail").fit(frame, (frame.a > 4) & (frame.c < 7))
    assert model.rule_.used_columns == [0, 2]
    fresh = table(2000, seed=1)[0].round()
    assert model.score(fresh, (fresh.a > 4) & (fresh.c < 7)) == 1
