"""The choice of size, the estimate and its interval, and the plan."""

from functools import partial

import numpy as np
import pytest
from helpers import dataset, wine

from rulec import RuleClassifier
from rulec.search.plan import Plan
from rulec.search.stats.choice import loss_for
from rulec.search.stats.estimates import Units
from rulec.search.stats.front import SizePenalty, best_within, front_of
from rulec.search.stats.predictions import from_outputs
from rulec.search.stats.sampling import capped
from rulec.search.stats.selection import Curve
from rulec.search.stats.splits import RandomFolds
from rulec.search.stats.trial import Trial


def curve_of(rng, answers, rows=400):
    """`answers` maps a size to its answers, given the held-out targets."""
    data = dataset(rng.random((rows, 1)), rng.normal(size=rows))
    trials = []
    for split in RandomFolds(4).split(data):
        trials.append(trial := Trial(split.held, None, loss_for(data)))
        for size, answer in {0: np.zeros_like, **answers}.items():
            outputs = answer(split.held.target)[None]
            trial.add(size, 1 / (1 + size), partial(from_outputs, outputs, split.held))
    return Curve(trials, SizePenalty(0, 0))


def noisy(rng, deviation):
    return lambda truth: truth + rng.normal(0, deviation, len(truth))


def test_the_front():
    sizes, errors = np.array([5, 1, 9, 5, 7]), np.array([0.3, 0.9, 0.1, 0.2, 0.2])
    assert front_of(sizes, errors).tolist() == [1, 3, 2]
    assert best_within(np.array([0, 4, 8, 99]), sizes, errors).tolist() == [1, 1, 3, 2]


def test_a_larger_rule_must_be_measurably_better():
    def wave(truth, phase, height):
        return truth + height * np.sin(1e4 * truth + phase)

    rng, small = np.random.default_rng(0), partial(wave, phase=0, height=0.5)
    close = curve_of(rng, {10: small, 50: partial(wave, phase=0, height=0.4)})
    assert close.chosen == 50
    equals = [curve_of(rng, {10: noisy(rng, 0.5), 50: noisy(rng, 0.5)}) for _ in range(60)]
    assert any(curve.cheapest() == 50 and curve.chosen == 10 for curve in equals)
    assert np.mean([curve.chosen == 10 for curve in equals]) > 0.6
    assert curve_of(rng, {10: lambda truth: 0.001 * truth}).chosen == 0


def test_the_estimate_does_not_share_the_luck_of_the_choice():
    rng = np.random.default_rng(1)
    own, honest = [], []
    for _ in range(40):
        curve = curve_of(rng, {size: noisy(rng, 0.5) for size in range(1, 30)}, rows=100)
        own.append(curve.errors(curve.chosen).mean())
        honest.append(curve.predictions_at(curve.cross_fitted()).errors().mean())
    assert np.mean(own) < 0.21
    assert np.mean(honest) == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize("is_clustered", [False, True])
@pytest.mark.parametrize("has_classes", [False, True])
def test_intervals_cover_the_true_error(is_clustered, has_classes):
    rng, clusters = np.random.default_rng(2), np.arange(20).repeat(15)
    units = Units(np.ones(300), np.ones(300), clusters if is_clustered else None)
    hits, truth = [], 0.1587 if has_classes else 1
    for _ in range(400):
        shared = rng.normal(size=20)[clusters] if is_clustered else rng.normal(size=300)
        gaps = (shared + rng.normal(size=300)) / 2**0.5
        _, low, high = units.estimate(gaps > 1 if has_classes else gaps**2)
        hits.append(low <= truth <= high)
    assert 0.9 < np.mean(hits) < 0.99


def test_no_error_and_repeats_are_no_certainty():
    once = Units(np.ones(50), np.ones(50)).estimate(np.zeros(50, bool))
    twice = Units(np.ones(100), np.ones(100), ids=np.arange(100) % 50).estimate(np.zeros(100, bool))
    assert once == pytest.approx(twice)
    assert once.high == pytest.approx(0.073, abs=0.003)


@pytest.mark.parametrize("method", ["additive", "ge", "gail"])
def test_wine_gets_a_small_rule_and_an_estimate(method):
    model = RuleClassifier(method=method).fit(*wine())
    low, high = model.interval_
    assert low < model.model_.point.estimated_error < high < 0.25
    assert model.n_nodes_ <= (55 if method == "additive" else 80)


def plan_for(rows, rare=0.5, **others):
    rng = np.random.default_rng(0)
    data = dataset(rng.random((rows, 2)), rng.random(rows) < rare)
    return Plan(data, "additive", RandomFolds(4), **others)


@pytest.mark.parametrize(
    ("rows", "rare", "n_splits"), [(1400, 0.5, 4), (2000, 0.5, 2), (9000, 0.5, 1), (9000, 0.01, 4)]
)
def test_folds_stop_once_enough_rows_are_held_out(rows, rare, n_splits):
    assert len(plan_for(rows, rare).splits()) == n_splits


def test_a_large_table_is_sampled_without_losing_its_rare_class():
    plan = plan_for(100_000, 0.001)
    assert len(plan.data) <= 40_000
    assert not plan.refits
    assert plan.data.target.sum() == plan.whole.target.sum()
    assert capped(plan.whole, 40_000).class_weights == pytest.approx(plan.whole.class_weights)


def test_emphasis_on_a_rare_class_thins_the_other():
    plan = plan_for(20_000, 0.005, emphasis=np.array([1, 200.0]))
    assert plan.has_teacher
    assert plan.data.class_weights == pytest.approx([200, 200], rel=0.3)
    assert not plan_for(20_000, 0.005, emphasis=np.array([1, 3.0])).has_teacher


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_large_classifier_races_its_terms_on_a_sample(n_classes):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(60_000, 6))
    y = (3 * x[:, :n_classes] + rng.gumbel(size=(60_000, n_classes))).argmax(axis=1)
    model = RuleClassifier().fit(x[:45_000], y[:45_000])
    error, best = 1 - model.score(x[45_000:], y[45_000:]), x[45_000:, :n_classes].argmax(axis=1)
    assert error < np.mean(best != y[45_000:]) + 0.005
    assert model.interval_[0] - 0.005 < error < model.interval_[1] + 0.005
