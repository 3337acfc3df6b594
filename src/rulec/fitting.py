"""From a data set to a model: run the method, then score its elites as compiled C."""

import hashlib
import os
import time
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rulec import storage
from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.files import PathLike, decode, read_bytes, shipped
from rulec.grammar.bnf import load_grammar
from rulec.limits import MAX_MODEL_BYTES
from rulec.model import Model, Point
from rulec.native.compiler import find_compiler
from rulec.native.elites import compiled_predictions
from rulec.native.threads import thread_count
from rulec.options import SETTINGS, Options, resolved
from rulec.rule.evaluate import predict
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule
from rulec.search.checkpoints import Checkpoints
from rulec.search.constants import refitted
from rulec.search.folds import capped, with_evidence_weights
from rulec.search.run import Candidate, Monitor, Outcome, Run
from rulec.table.dataset import Dataset
from rulec.table.spread import spread_of

_MOST_REFIT_ROWS = 20_000


def fit(data: Dataset, options: Options, monitor: Monitor | None = None) -> Model:
    options, monitor = resolved(options), monitor or Monitor()
    find_compiler()
    if options.time_limit is not None:
        monitor.deadline = time.monotonic() + options.time_limit
    seed = seed_of(options.random_state)
    run = Run(
        data, options, seed, thread_count(options.n_jobs), monitor, _start(options.start, data)
    )
    monitor.checkpoints = Checkpoints(lambda: _identity(run), bool(options.resume))
    if options.resume and not monitor.checkpoints.exist():
        monitor.warn("no checkpoint matches this table and these settings, so the fit starts anew")
    # A threaded BLAS would compete with the search's threads, and its sums vary with their number.
    with ThreadpoolController().limit(limits=1, user_api="blas"), np.errstate(under="ignore"):
        outcome = import_module(f"rulec.search.{options.method}").search(run)
    model = scored_model(outcome, data, _settings(options, seed))
    if not monitor.was_cut_short:
        monitor.checkpoints.discard()
    return replace(model, history=tuple(monitor.history))


def _identity(run: Run) -> str:
    """A digest of everything that the rule depends on, rulec's own code included."""
    data, grammar = run.data, run.options.grammar
    settings = _settings(replace(run.options, time_limit=None), run.seed)
    text = grammar and next(iter(load_grammar(grammar).places.values())).text
    digest = hashlib.sha256(
        repr((settings, text, data.signature, run.start, np.__version__)).encode()
    )
    for array in (data.target, data.counts, data.weights, *(data.columns[c] for c in data.usable)):
        digest.update(np.ascontiguousarray(array).data)
    for path in sorted([*Path(__file__).parent.rglob("*.py"), *shipped("templates").iterdir()]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:32]


def adopt(rule: Rule, data: Dataset, refit: bool = False) -> Model:
    """A model of a rule that was written, not searched for. This needs no compiler."""
    if unread := [c for c in rule.used_columns if not np.isfinite(data.columns[c]).any()]:
        name = data.signature.features[unread[0]].name
        raise RulecError(f"the rule reads {name!r}, which is left out: {data.left_out[name]}")
    if refit:
        rule = refitted(rule, with_evidence_weights(capped(data, _MOST_REFIT_ROWS)))
    outcome, settings = Outcome([Candidate(rule)]), {"method": "compile"}
    return scored_model(outcome, data, settings, [predict(rule, data.columns)])


def written_rule(path: PathLike, data: Dataset) -> Rule:
    """The rule in a text file or in a saved model, in terms of this data's columns."""
    content = read_bytes(path, MAX_MODEL_BYTES)
    if storage.FORMAT.encode() in content[:100]:
        return parse_rule(str(storage.load(path).rule), data.signature, str(path))
    return parse_rule(decode(content, path), data.signature, str(path))


def _start(start: Rule | PathLike | None, data: Dataset) -> Rule | None:
    is_text = isinstance(start, str) and ("\n" in start or "=" in start)
    if isinstance(start, Rule) or (is_text and not os.access(str(start), os.F_OK)):
        return parse_rule(str(start), data.signature)
    return None if start is None else written_rule(start, data)


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 1 << 32:
        return int(random_state)
    if random_state is None or isinstance(
        random_state, np.random.RandomState | np.random.Generator
    ):
        return int.from_bytes((random_state or np.random).bytes(4))
    raise RulecError(f"the seed must be a whole number from 0 to 2**32 - 1, not {random_state!r}")


def _settings(options: Options, seed: int) -> dict[str, Any]:
    """What made the rule, without the paths of the user's machine."""
    settings = {
        name: getattr(options, name)
        for name in SETTINGS
        if name not in ("n_jobs", "start", "resume")
    }
    if grammar := str(options.grammar or ""):
        settings["grammar"] = "given as text" if "::=" in grammar else Path(grammar).name
    if isinstance(options.class_weight, dict):
        settings["class_weight"] = {str(k): float(w) for k, w in options.class_weight.items()}
    if options.time_limit == np.inf:
        settings["time_limit"] = None
    settings["random_state"] = seed
    return {name: value for name, value in settings.items() if value is not None}


def scored_model(
    outcome: Outcome,
    data: Dataset,
    settings: dict[str, Any],
    answers: Iterable[Array] | None = None,
) -> Model:
    """Each candidate's answers come from its compiled export, unless they are given."""
    rules = [candidate.rule for candidate in outcome.candidates]
    points = [
        Point(_with_shares(rule, own, data), rule.size, data.error(own), estimate)
        for (rule, estimate), own in zip(
            outcome.candidates, answers or compiled_predictions(rules, data.columns), strict=True
        )
    ]
    best = min(points, key=lambda point: (point.training_error, point.n_nodes))
    chosen = best if outcome.chosen is None else points[outcome.chosen]
    front: list[Point] = []
    for point in sorted(points, key=lambda p: (p.n_nodes, p is not chosen, p.training_error)):
        is_larger = not front or point.n_nodes > front[-1].n_nodes
        is_better = all(point.training_error < other.training_error for other in front)
        if point is chosen or (is_larger and is_better):
            front.append(point)
    is_weighted = bool(data.weights.sum() != data.n_rows or (data.weights % 1).any())
    index = next(index for index, point in enumerate(front) if point is chosen)
    used = sorted({column for point in front for column in point.rule.used_columns})
    spreads = {column: spread_of(data.columns[column]) for column in used}
    return Model(tuple(front), index, settings, data.n_rows, data.baseline, spreads, is_weighted)


def _with_shares(rule: Rule, predictions: Array, data: Dataset) -> Rule:
    """A rule without log odds takes its probabilities from how often each answer was right."""
    if not data.n_classes or rule.score_names:
        return rule
    count = data.n_classes
    weights = data.weights / data.weights.mean()
    pairs = np.bincount(predictions * count + data.target, weights, count**2)
    counts = pairs.reshape(count, count) + 1 / count
    np.fill_diagonal(counts, counts.max(axis=1) + 1 / count)  # The answer stays the likeliest.
    shares = counts / counts.sum(axis=1, keepdims=True)
    return replace(rule, shares=tuple(map(tuple, shares.tolist())))
