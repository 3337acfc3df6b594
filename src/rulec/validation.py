"""Cross-validation. Each fold is typed, filled and fitted from its own training rows."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.fitting import dataset_for, fit, seed_of
from rulec.jobs import run_jobs, working
from rulec.metrics import Predictions
from rulec.model import Model
from rulec.options import Options, resolved
from rulec.search.run import Monitor
from rulec.search.stats.detector import Detector
from rulec.search.stats.estimates import Estimate, Units
from rulec.search.stats.holdout import (
    LOG_NOTICE,
    is_found_to_be_a_log,
    is_held_in_blocks,
    masks_of,
    stated_folds,
)
from rulec.search.stats.splits import RandomFolds, RecordFolds
from rulec.table.dataset import Dataset, Selection
from rulec.table.table import Table
from rulec.table.target import Target, error
from rulec.threads import Team, team_size, thread_count

_ABSENT = -700.0  # The log odds of a class that a fold never saw.


class Fold(NamedTuple):
    model: Model
    predictions: Predictions
    seconds: float
    uncovered: Array | None


class CrossValidation(NamedTuple):
    folds: list[Fold]
    held_out_by: str
    estimate: Estimate
    baseline: float


def splits(target: Target, folds: int, seed: int) -> Iterator[tuple[Array, Array]]:
    """scikit-learn's shuffled folds of the rows that have a target, stratified where possible."""
    from sklearn.model_selection import KFold, StratifiedKFold

    rows = np.flatnonzero(np.isfinite(target.values))
    if folds > len(rows):
        raise RulecError(f"{folds} folds need at least {folds} rows with a target, not {len(rows)}")
    values = target.values[rows]
    can_stratify = target.classes and np.bincount(values.astype(np.intp)).max() >= folds
    splitter = (StratifiedKFold if can_stratify else KFold)(folds, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About rare classes.
        pairs = list(splitter.split(rows, values))
    return ((rows[train], rows[test]) for train, test in pairs)


def run_fold(
    table: Table,
    target: Target,
    selection: Selection,
    options: Options,
    train: Array,
    test: Array,
    validation: Table | None = None,
) -> Fold:
    started = time.perf_counter()
    known = target._replace(values=target.values[train])
    with Team(thread_count(options.n_jobs)):
        data = dataset_for(table.rows(train), known, options, selection)
    model = fit(data, options, validation=validation, measures=False)
    seconds = time.perf_counter() - started
    held = table.rows(test)
    return Fold(model, predictions_of(model, held, target, test), seconds, model.uncovered(held))


def predictions_of(model: Model, held: Table, target: Target, rows: Array) -> Predictions:
    """In the target's terms. A fold may lack a rare class, which shifts its own indices."""
    own = model.predictions(held, target.values[rows])
    if not target.classes:
        return own
    indices = np.array([target.classes.index(name) for name in model.signature.classes])
    outputs = np.full((len(target.classes), len(held)), _ABSENT)
    outputs[indices] = own.outputs - own.outputs.max(axis=0)
    return own._replace(answers=indices[own.answers], outputs=outputs)


def _outer_folds(
    data: Dataset, target: Target, is_ordered: bool, n_folds: int, seed: int
) -> RecordFolds:
    if is_ordered or data.records.groups is not None:
        return stated_folds(data, is_ordered, n_folds)
    masks = masks_of(data, splits(target, n_folds, seed))
    return RecordFolds.of(data, masks, None, RandomFolds.description)


def cross_validate(
    table: Table,
    target: Target,
    selection: Selection,
    options: Options,
    folds: int = 10,
    repeats: int = 1,
    monitor: Monitor | None = None,
    validation: Table | None = None,
) -> CrossValidation:
    """Folds run side by side in other processes, which share out the threads. A wild target is
    tested like any other, though no fold learns from it."""
    monitor, first = monitor or Monitor(), seed_of(options.random_state)
    data = dataset_for(table, target, options, selection, keeps_wild_targets=True)
    # So that a fold with too few of a column's words does not take it for numbers.
    categorical = [feature.name for feature in data.signature.features if feature.categories]
    selection = replace(selection, categorical=categorical)
    if is_found := is_found_to_be_a_log(data, options.order):
        monitor.tell(LOG_NOTICE)
    is_ordered, records = is_held_in_blocks(data, options.order, is_found), data.records
    if (detector := Detector.of(data, resolved(options))) is not None:
        options = replace(options, positive=data.signature.classes[detector.positive])
    options = replace(options, order="time" if is_ordered else "none")
    jobs, tested = [], []
    for seed in ((first + repeat) % (1 << 32) for repeat in range(repeats)):
        outer = _outer_folds(data, target, is_ordered, folds, seed)
        for train, test in (pair for pair in outer.masks if all(side.any() for side in pair)):
            own, held = records.positions[train], records.positions[test]
            job = partial(
                run_fold, table, target, selection, train=own, test=held, validation=validation
            )
            jobs.append(partial(_fold_job, job, replace(options, random_state=seed)))
            tested.append(records.ids[test])
    if not jobs:
        raise RulecError(f"{table.source} has too few distinct rows to hold any out")
    results: list[Fold] = []
    with working(thread_count(options.n_jobs), options.scheduler):
        for fold in run_jobs(jobs, prefer="processes"):
            results.append(fold)
            monitor.show(len(results) / len(jobs), f"fold {len(results)}")
    estimate = _estimate(pooled(results), np.concatenate(tested), outer.clusters)
    return CrossValidation(results, outer.description, estimate, data.baseline)


def _estimate(rows: Predictions, ids: Array, clusters: Array | None) -> Estimate:
    """A row that is tested again, as a copy or in a repeat, is no new evidence."""
    units = Units(rows.weights, np.ones(len(ids)), None if clusters is None else clusters[ids], ids)
    return units.estimate(rows.errors())


def _fold_job(fold: Callable[[Options], Fold], options: Options) -> Fold:
    return fold(replace(options, n_jobs=team_size(), scheduler=None))


def pooled(folds: list[Fold]) -> Predictions:
    return Predictions.joined([fold.predictions for fold in folds])


def pooled_error(folds: list[Fold]) -> float:
    rows = pooled(folds)
    return error(rows.answers, rows.truth, rows.has_classes, rows.weights)
