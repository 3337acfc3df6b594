"""Each loss against differences and against the kernel, and what it fits."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, dataset, kernel_for

from rulec import RulecError, RuleClassifier, RuleRegressor
from rulec.native.kernel import Genomes
from rulec.options import LOSSES
from rulec.rule.evaluate import Evaluator
from rulec.search.stats.choice import loss_for
from rulec.search.stats.newton import bounded_line_search, damped_step
from rulec.search.stats.objective import Objective
from rulec.search.stats.regression import REGRESSION_LOSSES
from rulec.search.stats.scan import best_threshold
from rulec.table.outliers import wild_rows


def objective_for(name, rng):
    if name in LOSSES:
        data = dataset(rng.random((40, 2)), rng.gamma(2, 3, 40))
        loss = loss_for(data, name)
    else:
        data = dataset(rng.random((40, 2)), np.arange(40) % name)
        loss = loss_for(data, emphasis=rng.uniform(1, 9, name))
    return Objective(loss, loss.targets(data.target), rng.uniform(0.5, 2, 40)).with_noise(0.3), data


def test_the_options_name_every_loss():
    assert tuple(REGRESSION_LOSSES) == LOSSES


@pytest.mark.parametrize("name", [*LOSSES, 2, 4])
def test_slopes_match_differences(name):
    rng = np.random.default_rng(0)
    objective = objective_for(name, rng)[0]
    scores, step = rng.normal(size=objective.targets.shape), 2e-3
    directions = rng.normal(size=(3, *scores.shape))
    gradient, hessian = objective.evaluate(scores)[1].along(directions)
    for index, direction in enumerate(directions):
        up, down = (objective.evaluate(scores + side * direction) for side in (step, -step))
        assert gradient[index] == pytest.approx((up[0] - down[0]) / (2 * step), rel=0.01, abs=0.01)
        bend = (up[1].along(directions)[0] - down[1].along(directions)[0]) / (2 * step)
        if name in ("huber", "absolute"):  # Reweighting overstates it, and so never overshoots.
            assert hessian[index, index] >= bend[index]
        else:
            assert hessian[index] == pytest.approx(bend, rel=0.01, abs=0.01)


@pytest.mark.parametrize("name", [*LOSSES, 2, 4])
def test_scores_and_outputs_are_inverse(name):
    rng = np.random.default_rng(1)
    objective = objective_for(name, rng)[0]
    loss, scores = objective.loss, rng.uniform(-1, 1, objective.targets.shape)
    assert loss.scores_of(loss.outputs_of(scores)) == pytest.approx(scores)
    with pytest.raises(AttributeError):
        loss.noise = 1


@pytest.mark.parametrize("name", LOSSES)
def test_the_kernel_ranks_rules_as_the_loss_does(name):
    rng = np.random.default_rng(2)
    x = rng.random((300, 2))
    data = dataset(x, (1 + 5 * x[:, 0]) * rng.gamma(4, 0.25, 300))
    loss = loss_for(data, name)
    kernel = kernel_for("<e> ::= <const> + <const> * <feature>", data, loss=loss)
    constants = rng.uniform(0.5, 6, (30, 6)).astype("f4")
    genomes = Genomes(np.zeros((30, 6), np.uint16), constants)
    evaluate, objective = Evaluator(data.signature, data.columns), Objective.of(loss, data)
    objective = objective.with_noise(0.15**2)
    own = [objective.evaluate(loss.scores_of(evaluate(t)[None]))[0] for t in kernel.decode(genomes)]
    power = 2 if loss.kernel_name == "HUBER" else 1  # The kernel squares a mean absolute error.
    assert np.corrcoef(np.power(own, power), kernel.score(genomes)["loss"])[0, 1] > 0.99999


def test_newton_steps():
    hessian, gradient = np.array([[2.0, 1], [1, 3e6]]), np.array([4.0, -1])
    assert damped_step(hessian, gradient, 0) == pytest.approx(-np.linalg.solve(hessian, gradient))
    step = next(iter(bounded_line_search(np.zeros(2))(hessian, gradient, np.ones(2))))
    assert step == pytest.approx([-1, 2 / 3e6])


def test_the_scan_finds_the_best_cut():
    rng = np.random.default_rng(3)
    values, below, above = rng.integers(0, 20, 99) / 4, rng.random(99), rng.random(99)
    cut, loss = best_threshold(values, below, above)
    tried = [np.where(values < each, below, above).sum() for each in np.unique(values)[1:]]
    assert loss == pytest.approx(min(tried)) == np.where(values < cut, below, above).sum()


def skewed(rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.uniform(0, 3, (rows, 3)).round(3), columns=[*"abc"])


@pytest.mark.parametrize("method", ["additive", "ge"])
@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_robust_losses_ignore_a_tenth_of_spikes(loss, method):
    rng, x = skewed()
    y = 2 * x.a - x.b + rng.normal(0, 0.1, len(x)) + 30 * (rng.random(len(x)) < 0.1)
    model = RuleRegressor(method=method, loss=loss).fit(x, y)
    assert np.abs(model.predict(x) - (2 * x.a - x.b)).mean() < 0.1  # The mean is 3 higher.


@pytest.mark.parametrize("method", ["additive", "ge"])
def test_poisson_fits_rates(method):
    rng, x = skewed()
    rates = np.exp(x.a - 0.7 * x.b)
    answers = RuleRegressor(method=method, loss="poisson").fit(x, rng.poisson(rates)).predict(x)
    assert np.median(np.abs(answers / rates - 1)) < 0.15
    assert method == "ge" or answers.min() > 0


def test_the_log_loss_fits_small_and_large_targets_alike():
    rng, x = skewed()
    truth = np.exp(3 * x.a - x.b)
    model = RuleRegressor(loss="log").fit(x, truth * rng.lognormal(0, 0.2, len(x)))
    assert np.abs(np.log(model.predict(x) / truth)).max() < 0.15
    assert model.n_nodes_ <= 16


@pytest.mark.parametrize("loss", ["poisson", "log"])
def test_a_link_is_exported_and_counts_against_the_limit(loss, tmp_path):
    rng, x = skewed(400)
    model = RuleRegressor(loss=loss, max_nodes=12).fit(x, rng.poisson(np.exp(x.a - 0.7 * x.b)))
    assert 1 < model.n_nodes_ <= 12
    for kind in ("double", "float", "int32"):
        assert model.export_c(tmp_path / f"rate_{kind}", kind, X=x)


def test_classic_takes_a_loss():
    rng, x = skewed(200)
    y = x.a + 30 * (rng.random(200) < 0.2)
    model = RuleRegressor(method="classic", loss="absolute", **QUICK["classic"]).fit(x, y)
    assert np.median(np.abs(model.predict(x) - x.a)) < 0.5


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (RuleRegressor(loss="log"), [-1, 2], "goes down to -1"),
        (RuleRegressor(loss="poisson"), [-1, 2], "from 0 up"),
        (RuleRegressor(loss="hubber"), [1, 2], "did you mean huber"),
        (RuleClassifier(loss="huber"), [1, 2], "for regression"),
    ],
)
def test_a_loss_that_cannot_apply(estimator, y, message):
    with pytest.raises(RulecError, match=message):
        estimator.fit(skewed(40)[1], y * 20)


def test_one_wild_target_is_named_and_left_out(rulec):
    rng, x = skewed(600)
    x["y"] = (2 * x.a - x.b + rng.normal(0, 0.1, 600)).round(2)
    x.loc[17, "y"] = 8888.5
    x.to_csv("t.csv", index=False)
    result = rulec("fit", "t.csv", "--json")
    assert "Left line 19 out" in result.stderr
    assert json.loads(result.stdout)["estimated_error"] < 0.02
    assert json.loads(rulec("fit", "t.csv", "--json", "--loss", "squared").stdout)["n_rows"] == 600
    with pytest.warns(UserWarning, match='row 18 .* loss="squared"'):
        RuleRegressor().fit(x[[*"abc"]], x.y)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "standard_cauchy", "exponential"])
def test_the_real_extremes_of_a_tail_are_not_wild(draw):
    samples = getattr(np.random.default_rng(0), draw)(size=(200, 300))
    assert sum(len(wild_rows(each)) > 0 for each in samples) <= 2
