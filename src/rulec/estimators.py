"""scikit-learn estimators."""

import logging
import re
import warnings
from copy import copy
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from rulec import storage
from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.exporting.files import write_export
from rulec.files import PathLike
from rulec.fitting import fit
from rulec.model import LEAST_COMPILED_ROWS, Model, Point
from rulec.options import METHODS, SETTINGS, Options, resolved
from rulec.rule.rule import Rule
from rulec.search.run import Monitor
from rulec.table.dataset import build_dataset, split_target
from rulec.table.frames import cells_of, from_array, from_frame, is_frame, text_of
from rulec.table.gaps import with_gap_codes
from rulec.table.numbers import as_numbers
from rulec.table.table import Table
from rulec.table.target import Target, read_target
from rulec.threads import Team, thread_count


def _table(X: Any) -> Table:
    if not is_frame(X):
        return from_array(check_array(X, dtype=None, ensure_all_finite=False))
    if not all(X.shape):
        raise RulecError(f"X is empty: its shape is {X.shape}")
    return from_frame(X)


def _target_name(y: Any, table: Table) -> str:
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name and name not in table.names else "target"
    while name in table.names:
        name += "_"
    return name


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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn a rule. X is an array or a frame, and may hold text and missing values."""
        table = _table(X)
        if y is None:
            raise RulecError("fitting requires y to be passed, but the target y is None")
        name, y = _target_name(y, table), column_or_1d(y, warn=True)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, dtype=np.float64, ensure_2d=False)
            if sample_weight.ndim != 1 or (sample_weight < 0).any():
                raise RulecError("sample_weight must be one number per row, none negative")
        check_consistent_length(np.empty(len(table)), y, sample_weight)
        with Team(thread_count(resolved(self).n_jobs)):
            table, target = self._with_target(table, y, name)
            data = build_dataset(
                table, target, sample_weight=sample_weight, class_weight=self.class_weight
            )
        for notice in table.notices:
            in_python = re.sub(r"--missing=([-+.\de]*\d)?", r"missing=[\1]", notice)
            warnings.warn(in_python, stacklevel=2)
        for column, reason in data.left_out.items():
            if reason not in ("constant", "empty"):
                warnings.warn(f"column {column!r} is left out: {reason}", stacklevel=2)
        return self._adopt(fit(data, self, Monitor(warn=warnings.warn)))

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        names = [feature.name for feature in model.signature.features]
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
        """Frames are matched by name, where the rule has names. All else is by position."""
        signature, table = self._fitted.signature, _table(X)
        if not (table.has_header and signature.has_names):
            table = replace(table, has_header=False)
            if len(table.names) != len(signature.features):
                raise RulecError(
                    f"X has {len(table.names)} features, but {type(self).__name__} "
                    f"is expecting {len(signature.features)} features as input"
                )
        for notice in self._fitted.unmatched().count(table).notices():
            warnings.warn(notice, stacklevel=4)
        return table

    def _answers(self, X: Any) -> Array:
        table = self._rows(X)
        with Team(thread_count(self.n_jobs) if len(table) >= LEAST_COMPILED_ROWS else 1):
            return self._fitted.predict(table)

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

    def at_point(self, index: int) -> Self:
        """A fitted copy that uses `front_[index]`."""
        return copy(self)._adopt(self._fitted.at_point(index))

    def export_c(
        self,
        path: PathLike,
        type: str = "double",
        probabilities: bool = False,
        header_only: bool = False,
        self_test: bool = False,
        X: Any = None,
    ) -> list[Path]:
        """Write PATH.c and PATH.h, and return the paths. The C is checked on X, if given."""
        table = None if X is None else self._rows(X)
        flags = (probabilities, header_only, self_test)
        return write_export(
            self._fitted, path, type, *flags, table, logging.getLogger("rulec").info
        )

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

    def predict_proba(self, X: Any) -> Floats:
        return self._fitted.probabilities(self._rows(X))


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


def load(path: PathLike) -> RuleClassifier | RuleRegressor:
    """A saved model, as a fitted estimator. It needs no compiler until it is fitted again."""
    model = storage.load(path)
    kind = RuleClassifier if model.signature.classes else RuleRegressor
    is_searched = model.settings.get("method") in METHODS
    settings = {k: v for k, v in model.settings.items() if k in SETTINGS and is_searched}
    return kind(**settings)._adopt(model)
