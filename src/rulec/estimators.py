"""scikit-learn estimators."""

import logging
import re
import warnings
from copy import copy
from dataclasses import replace
from html import escape
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from rulec import storage
from rulec.arguments import cases_in, table_of, target_name
from rulec.arrays import Array, Floats
from rulec.budget import CPUS, Cost
from rulec.errors import RulecError
from rulec.exporting.budgeting import front_costs, usual_cpu
from rulec.exporting.checks import Demands
from rulec.exporting.files import write_export
from rulec.files import PathLike
from rulec.fitting import dataset_for, fit
from rulec.metrics import Metrics
from rulec.model import LARGE_BATCH_ROWS, Model, Point
from rulec.options import METHODS, SETTINGS, Options, resolved
from rulec.rule.rule import Rule
from rulec.search.log import check_log_path, write_log
from rulec.search.run import Monitor
from rulec.search.stats.holdout import given_folds, of_windows
from rulec.table.cases import cases_for, cases_for_fit
from rulec.table.dataset import Selection, split_target
from rulec.table.frames import cells_of, text_of
from rulec.table.gaps import with_gap_codes
from rulec.table.groups import group_codes
from rulec.table.logs import Cutting, cut_for_fit
from rulec.table.numbers import as_numbers
from rulec.table.table import Table
from rulec.table.target import Target, read_target
from rulec.table.windows import Windows
from rulec.threads import Team, thread_count


def _warn(notice: str) -> None:
    """With the command line's options as they are spelled here."""
    notice = re.sub(r"--missing=([-+.\de]*\d)?", r"missing=[\1]", notice)
    notice = re.sub(r"--(order|loss) (\w+)", r'\1="\2"', notice)
    notice = re.sub(r"--group .*", "fit(X, y, groups=...), and leave it out of X.", notice)
    warnings.warn(notice, stacklevel=3)


class _RuleEstimator(Options, BaseEstimator):  # type: ignore[misc]
    model_: Model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _with_target(self, table: Table, y: Array, name: str) -> tuple[Table, Target]:
        """Both with their gap codes known."""
        raise NotImplementedError

    @property
    def _gap_codes(self) -> list[object] | None:
        return None if self.missing is None else np.array(self.missing, object).ravel().tolist()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn a rule. X is an array or a frame, and may hold text and missing values. With a
        `window`, its rows are a log's samples; or else it is windows by channels by samples. Rows
        of one of the `groups`, such as a subject, are held out together."""
        cases = cases_in(X)
        table = table_of(X if cases is None else np.zeros((len(cases), 1)))
        if y is None:
            raise RulecError("fitting requires y to be passed, but the target y is None")
        name, y = target_name(y, table), column_or_1d(y, warn=True)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, dtype=np.float64, ensure_2d=False)
            if sample_weight.ndim != 1 or (sample_weight < 0).any():
                raise RulecError("sample_weight must be one number per row, none negative")
        check_consistent_length(np.empty(len(table)), y, sample_weight, groups)
        codes = None if groups is None else group_codes(cells_of(column_or_1d(groups)))
        options = self._options(cases)
        if options.log is not None:
            check_log_path(options.log)
        with Team(thread_count(options.n_jobs)):
            table, target = self._with_target(table, y, name)
            rows, notices = replace(table, weights=sample_weight), table.notices
            if cases is not None:
                rows = cases_for_fit(
                    cases, self.window, self.hop, self._gap_codes, codes, rows.weights
                )
            elif options.window and options.hop:
                cutting = Cutting(options.window, options.hop, options.recording)
                rows, target = cut_for_fit(rows, target, Selection(), cutting, codes)
            data = dataset_for(rows, target, options, groups=codes)
        for notice in [*notices, *data.notices]:
            _warn(notice)
        for column, reason in data.left_out.items():
            if reason not in ("constant", "empty") and column != self.recording:
                warnings.warn(f"column {column!r} is left out: {reason}", stacklevel=2)
        splitter = None
        if not (self.cv is None or isinstance(self.cv, Integral)):
            pairs = check_cv(self.cv).split(X, y, groups)
            if isinstance(rows, Windows) and cases is None:
                pairs = of_windows(pairs, rows, len(table))
            name = type(self.cv).__name__ if hasattr(self.cv, "split") else "the given splits"
            splitter = given_folds(data, pairs, name)
        self._adopt(fit(data, options, Monitor(warn=warnings.warn, tell=_warn), splitter))
        if options.log is not None:
            write_log(options.log, [self.model_.runs])
        return self

    def _options(self, cases: Array | None) -> Options:
        given = {name: getattr(self, name) for name in SETTINGS}
        if cases is not None and cases.shape[2] > 1:
            given["window"] = self.window or cases.shape[2]
        return resolved(Options(**given))

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        names = [feature.name for feature in model.signature.source.columns]
        self.n_features_in_ = len(names)
        if model.signature.has_names:
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _rows(self, X: Any) -> Table:
        """With a row for each answer."""
        model = self._fitted
        if not (window := model.signature.window):
            return self._matched(X)
        if (cases := cases_in(X)) is not None:
            return cases_for(cases, window)
        return model.cutter().cut(self._matched(X))[0]

    def _matched(self, X: Any) -> Table:
        """Frames are matched by name, where the rule has names. All else is by position."""
        signature, table = self._fitted.signature.source, table_of(X)
        if not (table.has_header and signature.has_names):
            table = replace(table, has_header=False)
            if len(table.names) != len(signature.columns):
                raise RulecError(
                    f"X has {len(table.names)} features, but {type(self).__name__} "
                    f"is expecting {len(signature.columns)} features as input"
                )
        for notice in self._fitted.unmatched().count(table).notices():
            warnings.warn(notice, stacklevel=5)
        return table

    def _answers(self, X: Any) -> Array:
        table = self._rows(X)
        with Team(thread_count(self.n_jobs) if len(table) >= LARGE_BATCH_ROWS else 1):
            return self._fitted.predict(table)

    def explain(self, X: Any) -> Floats:
        """Rows by each column's contribution, then by the score of a typical row. A row adds up to
        `predict`, or to `decision_function`; with more than two classes, it has a row for each.
        On a log, the columns are the `window_features_`."""
        model, shares = self._fitted, self._fitted.contributions(self._rows(X))
        if model.signature.window:
            return shares[:, 0] if shares.shape[1] == 1 else shares
        full = np.zeros((*shares.shape[:2], self.n_features_in_ + 1))
        full[:, :, [*model.source_columns, -1]] = shares
        return full[:, 0] if full.shape[1] == 1 else full

    def window_starts(self, X: Any) -> Array:
        """For each answer to a log, the row of X at which its window starts."""
        if not isinstance(windows := self._rows(X), Windows):
            raise RulecError("this rule answers for rows, since it was fitted without a window")
        return windows.starts

    @property
    def window_features_(self) -> list[str]:
        """The reductions that a log's rule reads."""
        features = (self.rule_.signature.features[column] for column in self.rule_.used_columns)
        return [feature.name for feature in features if feature.measure]

    def _truth(self, y: Array) -> Floats:
        raise NotImplementedError

    def _labelled(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Floats, Array, Floats | None] | None:
        """A log's true and predicted answers and their weights, in windows cut as for a fit."""
        model = self._fitted
        if not model.signature.window or cases_in(X) is not None:
            return None
        table, y = self._matched(X), column_or_1d(y)
        check_consistent_length(np.empty(len(table)), y, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
        windows = model.cutter().labelled(replace(table, weights=weights), self._truth(y))
        windows = windows.rows(np.isfinite(windows.truth))
        return windows.truth, model.predict(windows), windows.weights

    @property
    def rule_(self) -> Rule:
        return self._fitted.rule

    @property
    def n_nodes_(self) -> int:
        return self._fitted.point.n_nodes

    @property
    def front_(self) -> list[Point]:
        """Rules from the smallest to the largest, each with its size and errors."""
        return list(self._fitted.front)

    def costs(self, cpu: str | None = None) -> list[Cost | None]:
        """For each of `front_`, the bytes and cycles of its int32 export, by the cost model."""
        model = self._fitted
        cpu = cpu or usual_cpu(model)
        if cpu not in CPUS:
            raise RulecError(f"unknown cpu {cpu!r}; choose from {', '.join(CPUS)}")
        return front_costs(model, cpu)

    @property
    def interval_(self) -> tuple[float, float] | None:
        """Around the rule's estimated error."""
        return self._fitted.detail.interval

    @property
    def metrics_(self) -> Metrics | None:
        return self._fitted.detail.metrics

    def at_point(self, index: int) -> Self:
        """A fitted copy that uses `front_[index]`."""
        return copy(self)._adopt(self._fitted.at_point(index))

    def export_c(
        self,
        path: PathLike,
        type: str | None = None,
        probabilities: bool = False,
        header_only: bool = False,
        self_test: bool = False,
        X: Any = None,
        scores: bool = False,
        input: Any = None,
        like: PathLike | _RuleEstimator | None = None,
    ) -> list[Path]:
        """Write PATH.c and PATH.h, and return the paths. The C is checked on X, if given."""
        table = None if X is None else self._checked_on(X)
        old = like._fitted if isinstance(like, _RuleEstimator) else like and storage.load(like)
        flags, demands = (
            (probabilities, header_only, self_test, scores),
            Demands(table, input, old or None),
        )
        return write_export(
            self._fitted, path, type, *flags, demands, logging.getLogger("rulec").info
        )

    def _checked_on(self, X: Any) -> Table:
        window, cases = self._fitted.signature.window, cases_in(X)
        return cases_for(cases, window) if window and cases is not None else self._matched(X)

    def sympy(self) -> Any:
        """The rule as a SymPy expression: its value, its score, a list of each class's scores, or
        else its class's position in `classes_`."""
        try:
            from rulec.translate.symbolic import as_sympy
        except ImportError:
            raise RulecError("sympy() needs SymPy; install rulec with its `sympy` extra") from None
        return as_sympy(self.rule_)

    def save(self, path: PathLike) -> None:
        storage.save(self._fitted, path)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if not hasattr(self, "model_"):
            return {"text/plain": repr(self)}
        text = "\n".join([str(self.rule_), "", *self.model_.facts()])
        return {"text/plain": text, "text/html": f"<pre>{escape(text)}</pre>"}


class RuleClassifier(ClassifierMixin, _RuleEstimator):  # type: ignore[misc]
    """Learns a small rule that picks a class. docs/python.md lists the parameters."""

    def _with_target(self, table: Table, y: Array, name: str) -> tuple[Table, Target]:
        if y.dtype == object:
            if not all(map(text_of, set(y))):
                raise RulecError("y has missing labels; drop those rows")
            y = np.array(y.tolist())
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes = np.unique(y)
        if classes.dtype.kind not in "biufUT":
            raise RulecError(f"labels must be text, numbers or truth values, not {classes.dtype}")
        codes = classes.searchsorted(y).astype(np.float64)
        return with_gap_codes(table, self._gap_codes), Target(name, codes, tuple(classes.tolist()))

    @property
    def classes_(self) -> Array:
        return np.array(self._fitted.signature.classes)

    def predict(self, X: Any) -> Array:
        labels: Array = self.classes_.take(self._answers(X))
        return labels

    def _truth(self, y: Array) -> Floats:
        labels, codes = np.unique(y, return_inverse=True)
        known = {label: index for index, label in enumerate(self._fitted.signature.classes)}
        return np.array([known.get(label, -1.0) for label in labels.tolist()], np.float64)[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of right answers. On a log, y has a label for each sample."""
        truth, answers, weights = self._labelled(X, y, sample_weight) or (
            y,
            self.predict(X),
            sample_weight,
        )
        return float(accuracy_score(truth, answers, sample_weight=weights))

    def predict_proba(self, X: Any) -> Floats:
        return self._fitted.probabilities(self._rows(X))

    def decision_function(self, X: Any) -> Floats:
        """The rule's raw scores: one for each class, or of two classes, the second's alone."""
        scores = self._fitted.scores(self._rows(X))
        return scores[1] - scores[0] if len(scores) == 2 else scores.T

    @property
    def threshold_(self) -> float:
        """Of two classes, the second is the answer where `decision_function` is above this."""
        return self.rule_.threshold or 0.0


class RuleRegressor(RegressorMixin, _RuleEstimator):  # type: ignore[misc]
    """Learns a small rule that gives a number. docs/python.md lists the parameters."""

    def _with_target(self, table: Table, y: Array, name: str) -> tuple[Table, Target]:
        cells = cells_of(y.astype(np.float64) if y.dtype == bool else y)
        if not np.isfinite(as_numbers(Table([name], [cells], "y"), 0)).all():
            raise RulecError("Input y contains NaN or infinity; drop those rows")
        whole = replace(table, names=[*table.names, name], columns=[*table.columns, cells])
        whole = with_gap_codes(whole, self._gap_codes)
        target = read_target(whole, name, "regression")
        return split_target(whole, target), target

    def predict(self, X: Any) -> Floats:
        return self._answers(X)

    def _truth(self, y: Array) -> Floats:
        return y.astype(np.float64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared. On a log, y has a value for each sample."""
        truth, answers, weights = self._labelled(X, y, sample_weight) or (
            y,
            self.predict(X),
            sample_weight,
        )
        return float(r2_score(truth, answers, sample_weight=weights))


def load(path: PathLike) -> RuleClassifier | RuleRegressor:
    """A saved model, as a fitted estimator. It needs no compiler until it is fitted again."""
    model = storage.load(path)
    kind = RuleClassifier if model.signature.classes else RuleRegressor
    is_searched = model.settings.get("method") in METHODS
    settings = {k: v for k, v in model.settings.items() if k in SETTINGS and is_searched}
    return kind(**settings)._adopt(model)
