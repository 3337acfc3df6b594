"""From a data set to a model: run the method, once or several times, and score what it found."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from rulec.arrays import Array
from rulec.assessment import assessed, validated, validation_rows
from rulec.directions import by_name, directions_of
from rulec.errors import RulecError
from rulec.exporting.budgeting import within_budget
from rulec.files import shipped
from rulec.grammar.bnf import load_grammar
from rulec.jobs import working
from rulec.model import Model
from rulec.native.compiler import is_first_build_slow
from rulec.options import SETTINGS, Options, resolved
from rulec.scoring import scored_model
from rulec.search.checkpoints import Checkpoints
from rulec.search.log import RunLog
from rulec.search.methods import has_honest_folds, outcome_of
from rulec.search.plan import N_FOLDS, WINDOWS, Plan
from rulec.search.run import Monitor, Run
from rulec.search.stats.choice import loss_for
from rulec.search.stats.dependence import batch_numbers
from rulec.search.stats.detector import Detector
from rulec.search.stats.holdout import (
    LOG_NOTICE,
    MOST_SPLITS,
    TRUTH_TABLE_NOTICE,
    is_found_to_be_a_log,
    is_held_in_blocks,
    is_truth_table,
    splitter_for,
)
from rulec.search.stats.splits import NoHoldout, Splitter
from rulec.table.dataset import Dataset, Selection
from rulec.table.preparation import build_dataset
from rulec.table.table import Table
from rulec.table.target import Target
from rulec.table.window_data import build_window_dataset, measured
from rulec.table.windows import Windows
from rulec.threads import team_size, thread_count
from rulec.written import starting_rule

_NOT_RECORDED = ("n_jobs", "scheduler", "start", "resume", "missing", "cv", "log")
type Search = Callable[[Run], Model]


def dataset_for(
    table: Table,
    target: Target,
    options: Options,
    selection: Selection = Selection(),
    groups: Array | None = None,
    keeps_wild_targets: bool = False,
) -> Dataset:
    """Whoever names a loss gets it on every row, wild or not."""
    keeps_wild_targets |= options.loss is not None
    if isinstance(table, Windows):
        return build_window_dataset(table, target, options.class_weight, keeps_wild_targets)
    return build_dataset(
        table, target, selection, None, options.class_weight, groups, keeps_wild_targets
    )


def fit(
    data: Dataset,
    options: Options,
    monitor: Monitor | None = None,
    splitter: Splitter | None = None,
    validation: Table | None = None,
    measures: bool = True,
) -> Model:
    """Rows are held out as the data and the options ask, unless there is a `splitter`. Rows for
    `validation` have the last word on the size and the estimate."""
    monitor = monitor or Monitor()
    if is_first_build_slow():
        monitor.report("The compiler is building its C library. This takes a minute or so, once.")
    run = run_of(data, resolved(options), monitor, splitter)
    options = run.options
    held = None if validation is None else validation_rows(validation, data, monitor.tell)
    search = partial(_searched, validation=held, measures=measures)
    if not callable(options.loss):  # A function can be neither saved nor recognised.
        monitor.checkpoints = Checkpoints(lambda: _identity(run, held), bool(options.resume))
    if options.resume and (callable(options.loss) or not monitor.checkpoints.exist()):
        monitor.warn("no checkpoint matches this table and these settings, so the fit starts anew")
    with working(thread_count(options.n_jobs), options.scheduler):
        if options.time_limit is not None:
            monitor.deadline = time.monotonic() + options.time_limit
        model = search(run) if (options.restarts or 1) == 1 else _best_restart(search, run)
    if not monitor.was_cut_short:
        monitor.checkpoints.discard()
    model = replace(model, settings=_settings(options, run))
    if run.budget:
        model, cost = within_budget(model)
        monitor.report(cost)
    return model


def run_of(
    data: Dataset, options: Options, monitor: Monitor, splitter: Splitter | None = None
) -> Run:
    """All that a method needs, from options that are resolved."""
    detector = Detector.of(data, options)
    # Only a sum is sure to have an intercept, which takes the emphasis out of its scores again.
    emphasis = detector.emphasis(data) if detector and options.method == "additive" else None
    loss = loss_for(data, options.loss, emphasis)
    seed, start = seed_of(options.random_state), starting_rule(options.start, data)
    if options.no_holdout:
        splitter = NoHoldout()
    elif splitter is None and _is_free_to_fit_whole(data, options) and is_truth_table(data):
        splitter = NoHoldout()
        monitor.report(TRUTH_TABLE_NOTICE)
    holds_out = not (
        options.method == "classic" or options.published or isinstance(splitter, NoHoldout)
    )
    is_found = holds_out and is_found_to_be_a_log(data, options.order)
    is_ordered = is_held_in_blocks(data, options.order, is_found)
    if is_found and splitter is None:
        monitor.tell(LOG_NOTICE)
    splitter = splitter or splitter_for(data, is_ordered, _n_folds(options.cv))
    method = WINDOWS if data.signature.window else str(options.method)
    plan = Plan(data, method, splitter, batch_numbers(data, is_ordered), emphasis)
    directions = directions_of(options.monotonic_cst, data.signature)
    return Run(plan, loss, options, seed, monitor, start, detector, directions)


def _is_free_to_fit_whole(data: Dataset, options: Options) -> bool:
    """Whether the user has asked for nothing that takes held-out rows."""
    asked = (options.cv, options.recall, options.false_alarms, data.records.groups, data.windows)
    return (
        options.method == "ge" and options.order != "time" and all(each is None for each in asked)
    )


def _n_folds(cv: object) -> int:
    if cv is not None and not (isinstance(cv, Integral) and 2 <= int(cv) <= MOST_SPLITS):
        raise RulecError(f"cv must be a splitter or 2 to {MOST_SPLITS} folds, not {cv!r}")
    return N_FOLDS if cv is None else int(cv)


def _searched(run: Run, validation: Dataset | None, measures: bool) -> Model:
    (outcome, run), held_out_by = outcome_of(run), run.plan.splitter.description
    if validation is not None:
        validation = measured(validation, run.data.signature) if validation.windows else validation
        outcome, held_out_by = validated(outcome, run, validation), "the validation table"
    assessment = assessed(outcome, run)
    if validation is None and not has_honest_folds(run):
        assessment = assessment._replace(estimates=None, held_out=None)
    model = scored_model(assessment, run.data, measures=measures)
    history = tuple(run.monitor.history)
    point, log = model.point, run.monitor.log
    runs = (RunLog(log, run.seed, str(point.rule), *point[1:]),) if log else ()
    return replace(
        model, runs=runs, history=history, held_out_by=held_out_by if assessment.estimates else ""
    )


def _restart(search: Search, run: Run, index: int) -> Model | None:
    if index and run.monitor.should_stop():
        return None
    seed = int(np.random.SeedSequence([run.seed, index]).generate_state(1)[0])
    own = run.monitor.subordinate(warns=not index)
    return search(run._replace(seed=seed if index else run.seed, monitor=own))


def _best_restart(search: Search, run: Run) -> Model:
    """By the held-out estimate, or by the training error where the method makes none."""
    monitor, count = run.monitor, run.options.restarts or 1
    models: list[Model] = monitor.checkpoints.restored("restarts", list)
    if run.options.time_limit and run.options.method == "ge":  # Each spends what it is given.
        turns = -(-max(count - len(models), 1) // team_size())
        run = run._replace(options=replace(run.options, time_limit=run.options.time_limit / turns))
    jobs = [partial(_restart, search, run, index) for index in range(len(models), count)]
    for model in filter(None, monitor.gather(jobs)):
        models.append(model)
        if not monitor.should_stop():
            monitor.checkpoints.offer("restarts", models)
        monitor.show(len(models) / count, f"restart {len(models)}")
    errors = [model.point.estimated_error or model.point.training_error for model in models]
    best = replace(
        models[int(np.argmin(errors))], runs=tuple(own for each in models for own in each.runs)
    )
    # The lowest of several estimates is partly luck, so their mean is reported.
    return best.with_estimates_times(mean(errors) / min(errors) if min(errors) else 1)


def _identity(run: Run, validation: Dataset | None) -> str:
    """A digest of everything that the rule depends on, rulec's own code included."""
    data, grammar = run.data, run.options.grammar
    settings = _settings(replace(run.options, time_limit=None), run)
    text = grammar and load_grammar(grammar).text
    digest = hashlib.sha256(
        repr(
            (settings, run.options.log is None, text, data.signature, run.start, np.__version__)
        ).encode()
    )
    arrays = [side for split in run.plan.splits() for side in (split.train.ids, split.held.ids)]
    for rows in [data] if validation is None else [data, validation]:
        arrays += [rows.target, rows.counts, rows.weights, *(rows.columns[c] for c in data.usable)]
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    for path in sorted([*Path(__file__).parent.rglob("*.py"), *shipped("templates").iterdir()]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:32]


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 1 << 32:
        return int(random_state)
    if random_state is None or isinstance(
        random_state, np.random.RandomState | np.random.Generator
    ):
        return int.from_bytes((random_state or np.random).bytes(4))
    raise RulecError(f"the seed must be a whole number from 0 to 2**32 - 1, not {random_state!r}")


def _settings(options: Options, run: Run) -> dict[str, Any]:
    """What made the rule, without the paths of the user's machine."""
    settings = {name: getattr(options, name) for name in SETTINGS if name not in _NOT_RECORDED}
    if grammar := str(options.grammar or ""):
        settings["grammar"] = "given as text" if "::=" in grammar else Path(grammar).name
    if isinstance(options.class_weight, dict):
        settings["class_weight"] = {str(k): float(w) for k, w in options.class_weight.items()}
    if window := run.data.signature.window:
        settings |= {"window": window.length, "hop": window.hop}
    if callable(options.loss):
        settings["loss"] = "a Python function"
    if options.time_limit == np.inf:
        settings["time_limit"] = None
    if run.detector:
        settings["positive"] = run.data.signature.classes[run.detector.positive]
    settings["monotonic_cst"] = by_name(run.directions, run.data.signature) or None
    settings["random_state"] = run.seed
    return {name: value for name, value in settings.items() if value is not None}
