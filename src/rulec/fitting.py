"""From a data set to a model: run the method, once or several times, and score what it found."""

import hashlib
import os
import time
from dataclasses import replace
from functools import partial
from importlib import import_module
from numbers import Integral
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from rulec import storage
from rulec.errors import RulecError
from rulec.files import PathLike, decode, read_bytes, shipped
from rulec.grammar.bnf import load_grammar
from rulec.jobs import working
from rulec.limits import MAX_MODEL_BYTES
from rulec.model import Model
from rulec.native.compiler import find_compiler
from rulec.options import SETTINGS, Options, resolved
from rulec.rule.evaluate import predict
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule
from rulec.scoring import scored_model
from rulec.search.checkpoints import Checkpoints
from rulec.search.constants import refitted
from rulec.search.run import Candidate, Monitor, Outcome, Run
from rulec.search.stats.splits import capped, with_evidence_weights
from rulec.table.dataset import Dataset
from rulec.threads import thread_count

_MOST_REFIT_ROWS = 20_000
_NOT_RECORDED = ("n_jobs", "scheduler", "start", "resume", "missing")


def fit(data: Dataset, options: Options, monitor: Monitor | None = None) -> Model:
    options, monitor = resolved(options), monitor or Monitor()
    find_compiler()
    run = Run(data, options, seed_of(options.random_state), monitor, _start(options.start, data))
    monitor.checkpoints = Checkpoints(lambda: _identity(run), bool(options.resume))
    if options.resume and not monitor.checkpoints.exist():
        monitor.warn("no checkpoint matches this table and these settings, so the fit starts anew")
    with working(thread_count(options.n_jobs), options.scheduler):
        if options.time_limit is not None:
            monitor.deadline = time.monotonic() + options.time_limit
        model = _searched(run) if (options.restarts or 1) == 1 else _best_restart(run)
    if not monitor.was_cut_short:
        monitor.checkpoints.discard()
    return replace(model, settings=_settings(options, run.seed))


def _searched(run: Run) -> Model:
    method = run.options.method
    outcome = import_module(f"rulec.search.{method}" + ".search" * (method != "classic")).search(
        run
    )
    return replace(scored_model(outcome, run.data), history=tuple(run.monitor.history))


def _restart(run: Run, index: int) -> Model | None:
    if index and run.monitor.should_stop():
        return None
    seed = int(np.random.SeedSequence([run.seed, index]).generate_state(1)[0])
    own = run.monitor.subordinate(warns=not index)
    return _searched(run._replace(seed=seed if index else run.seed, monitor=own))


def _best_restart(run: Run) -> Model:
    """By the held-out estimate, or by the training error where the method makes none."""
    monitor, count = run.monitor, run.options.restarts or 1
    models: list[Model] = monitor.checkpoints.restored("restarts", list)
    jobs = [partial(_restart, run, index) for index in range(len(models), count)]
    for model in filter(None, monitor.gather(jobs)):
        models.append(model)
        if not monitor.should_stop():
            monitor.checkpoints.offer("restarts", models)
        monitor.show(len(models) / count, f"restart {len(models)}")
    errors = [model.point.estimated_error or model.point.training_error for model in models]
    best = models[int(np.argmin(errors))]
    # The lowest of several estimates is partly luck, so their mean is reported.
    luck = mean(errors) / min(errors) if min(errors) else 1
    front = (
        p._replace(estimated_error=p.estimated_error and p.estimated_error * luck)
        for p in best.front
    )
    return replace(best, front=tuple(front))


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
    model = scored_model(Outcome([Candidate(rule)]), data, [partial(predict, rule)])
    return replace(model, settings={"method": "compile"})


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
    settings = {name: getattr(options, name) for name in SETTINGS if name not in _NOT_RECORDED}
    if grammar := str(options.grammar or ""):
        settings["grammar"] = "given as text" if "::=" in grammar else Path(grammar).name
    if isinstance(options.class_weight, dict):
        settings["class_weight"] = {str(k): float(w) for k, w in options.class_weight.items()}
    if options.time_limit == np.inf:
        settings["time_limit"] = None
    settings["random_state"] = seed
    return {name: value for name, value in settings.items() if value is not None}
