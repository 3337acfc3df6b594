import pickle

import numpy as np
import polars as pl
import pytest
from helpers import QUICK, mixed, wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulec import RulecError, RuleClassifier, RuleRegressor, load

CLASSIC = {"method": "classic", "generations": 500}
OVERFITS = {"check_class_weight_classifiers": "the published method fits rows of tiny weight too"}


@parametrize_with_checks([RuleClassifier(**QUICK["additive"]), RuleRegressor(**QUICK["additive"])])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([RuleClassifier(**CLASSIC)], expected_failed_checks=lambda _: OVERFITS)
def test_scikit_learn_checks_of_classic(estimator, check):
    check(estimator)


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), RuleClassifier(**QUICK["additive"]))
    search = GridSearchCV(pipeline, {"ruleclassifier__max_nodes": [1, 40]}, cv=2).fit(*wine())
    assert search.best_params_ == {"ruleclassifier__max_nodes": 40}


@pytest.mark.parametrize(
    "names", [(0, 2, 5), ("007", "b", "c"), (False, True, True), (1.0, 2.0, 4.0)]
)
def test_labels_come_back_as_given_after_saving_and_pickling(names, tmp_path):
    frame, kinds = mixed()
    labels = np.array(names)[np.unique(kinds, return_inverse=True)[1]]
    model = RuleClassifier(method="gail").fit(frame, labels)
    model.save(tmp_path / "m.json")
    for copy in (load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert copy.front_ == model.front_
        assert copy.predict(frame).dtype == labels.dtype
        assert (copy.predict(frame) == labels).mean() > 0.97


def test_a_notebook_shows_the_rule():
    frame, labels = mixed()
    shown = RuleClassifier(method="gail").fit(frame, labels + "<b>")._repr_mimebundle_()
    assert "big<b>" in shown["text/plain"]
    assert "big&lt;b&gt;" in shown["text/html"]


def test_frames_and_arrays_give_one_answer():
    frame, labels = mixed()
    model = RuleClassifier(method="gail").fit(frame, labels)
    polars = pl.DataFrame({name: column.tolist() for name, column in frame.items()})
    assert RuleClassifier(method="gail").fit(polars, labels).rule_ == model.rule_
    for same in (
        polars,
        frame.to_numpy(),
        frame.iloc[:, ::-1].assign(extra=1),
        frame.convert_dtypes(),
    ):
        assert (model.predict(same) == model.predict(frame)).all()
    with pytest.raises(RulecError, match="lacks columns the rule uses: size"):
        model.predict(frame.drop(columns="size"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "clasic"}, "did you mean classic"),
        ({"population": 1}, "population must be"),
        ({"gain": 3}, "a setting of gail"),
        ({"time_limit": float("nan")}, "time_limit must be"),
        ({"class_weight": {7: 2}}, "7, which is not a class"),
        ({"method": "additive", "grammar": "decision-list"}, "whole rules, not terms"),
        ({"random_state": -1}, "seed"),
        ({"grammar": "formular"}, "did you mean formula"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(RulecError, match=message):
        RuleClassifier(**options).fit(*wine())
