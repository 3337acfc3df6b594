"""Cross-validation. Each fold is typed, filled and fitted from its own training rows."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.fitting import fit, seed_of
from rulec.jobs import run_jobs, working
from rulec.model import Model
from rulec.options import Options
from rulec.table.dataset import Selection, build_dataset
from rulec.table.table import Table
from rulec.table.target import Target, error
from rulec.threads import Team, team_size, thread_count


class Fold(NamedTuple):
    model: Model
    predictions: Array
    truth: Floats
    seconds: float
    uncovered: Array | None
    weights: Floats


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
    table: Table, target: Target, selection: Selection, options: Options, train: Array, test: Array
) -> Fold:
    started = time.perf_counter()
    known = target._replace(values=target.values[train])
    with Team(thread_count(options.n_jobs)):
        data = build_dataset(table.rows(train), known, selection, class_weight=options.class_weight)
    model = fit(data, options)
    seconds = time.perf_counter() - started
    held = table.rows(test)
    predictions = answers_of(model, held, target)
    weights = np.ones(len(held)) if held.weights is None else held.weights
    return Fold(model, predictions, target.values[test], seconds, model.uncovered(held), weights)


def answers_of(model: Model, table: Table, target: Target) -> Array:
    """In the target's terms. A fold may lack a rare class, which shifts its own indices."""
    answers = model.predict(table)
    if not target.classes:
        return answers
    return np.take([target.classes.index(name) for name in model.signature.classes], answers)


def cross_validate(
    table: Table,
    target: Target,
    selection: Selection,
    options: Options,
    folds: int = 10,
    repeats: int = 1,
    report: Callable[[int], None] = lambda _done: None,
) -> list[Fold]:
    """Folds run side by side in other processes, which share out the threads."""
    first = seed_of(options.random_state)
    seeds = [(first + repeat) % (1 << 32) for repeat in range(repeats)]
    jobs = [
        partial(_fold_job, table, target, selection, replace(options, random_state=seed), rows)
        for seed in seeds
        for rows in splits(target, folds, seed)
    ]
    results: list[Fold] = []
    with working(thread_count(options.n_jobs), options.scheduler):
        for fold in run_jobs(jobs, prefer="processes"):
            results.append(fold)
            report(len(results))
    return results


def _fold_job(
    table: Table, target: Target, selection: Selection, options: Options, rows: tuple[Array, Array]
) -> Fold:
    options = replace(options, n_jobs=team_size(), scheduler=None)
    return run_fold(table, target, selection, options, *rows)


def pooled_error(folds: list[Fold]) -> float:
    predictions = np.concatenate([fold.predictions for fold in folds])
    truth = np.concatenate([fold.truth for fold in folds])
    weights = np.concatenate([fold.weights for fold in folds])
    return error(predictions, truth, bool(folds[0].model.signature.classes), weights)
