"""Folds find how long a list should be and its error; then one list learns from all the rows."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.limits import MAX_DEPTH
from rulec.rule.evaluate import predict
from rulec.rule.node import depth
from rulec.rule.rule import Rule
from rulec.search.gail.clauses import Clause, list_rule, merged
from rulec.search.gail.cuts import learned_conditions
from rulec.search.gail.guided import Gene, Lists
from rulec.search.gail.published import published_clauses
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.selection import Curve
from rulec.search.stats.splits import Split
from rulec.search.stats.trial import Trial
from rulec.search.teacher.curve import TaughtCurve
from rulec.search.teacher.lesson import (
    lesson_in_classes,
)
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

_GAINS = (3.0, 9.0)
_FRONT_POINTS = 12
_TAUGHT_PENALTY = 0.001  # The share of the rows that a rule, and each condition, must save.
_USUAL_NOISE = 0.3  # Of a constant's error, until held-out rows say better.


class _Draft(NamedTuple):
    clauses: list[Clause]
    otherwise: int


def search(run: Run) -> Outcome:
    if not run.data.n_classes:
        raise RulecError("gail learns classes; for regression, use the additive or ge method")
    if run.options.published:
        return Outcome([Candidate(_published(run))])
    plan, splits = run.plan, run.plan.splits()
    rng, *rngs = np.random.default_rng(run.seed).spawn(len(splits) + 1)
    trials = shared_map(lambda n: _trial(run, splits[n], rngs[n]), range(len(splits)))
    curve = Curve(trials, plan.sentence_penalty)
    run.monitor.show(0.5, f"{curve.chosen} nodes")
    if lesson := lesson_in_classes(run, splits, curve, rng):
        classes = lesson.class_shares * lesson.data.weights
        lists = _lists(run, plan.data, lesson.data, classes, _TAUGHT_PENALTY, rng)
    else:
        lists = _direct(run, plan.data, curve.least_error, rng)
    drafts = _nested(run, plan.data, lists, _gains(run))
    rules = shared_map(lambda draft: list_rule(*draft, run.data), drafts)  # Notes count every row.
    rules = [rule for rule in rules if rule.size <= run.max_nodes]
    sizes = np.array([rule.size for rule in rules])
    errors = np.array([plan.data.error(predict(rule, plan.data.columns)) for rule in rules])
    run.monitor.record(errors[0])
    if lesson:
        student = lesson.trial_of(rules, sizes, run, splits)
        curve = TaughtCurve(curve, student, rules[0].size)
        chosen = int(student.best_within(np.array(curve.chosen)))
    else:
        chosen = curve.pick(sizes, errors, plan.data.baseline)
    return Outcome([Candidate(rule, rule.size) for rule in rules], chosen, curve)


def _published(run: Run) -> Rule:
    clauses = published_clauses(run)
    while True:
        rule = list_rule(clauses, None, run.data)
        if rule.size <= run.max_nodes and depth(rule.steps[0].value) <= MAX_DEPTH:
            return rule
        del clauses[-1 - len(clauses) // 50 :]


def _gains(run: Run) -> tuple[float, ...]:
    return _GAINS if run.options.gain is None else (run.options.gain,)


def _trial(run: Run, split: Split, rng: Generator) -> Trial:
    lists = _direct(run, split.train, _USUAL_NOISE * split.train.baseline, rng)
    drafts = _nested(run, split.train, lists, _gains(run)[:1])
    return Trial.of_rules([list_rule(*draft, split.train) for draft in drafts], split, run.loss)


def _lists(
    run: Run, real: Dataset, data: Dataset, classes: Floats, penalty: float, rng: Generator
) -> Lists:
    conditions = learned_conditions(real, data, classes, run.options.levels or 10)
    return Lists(data, classes, conditions, penalty, run, rng)


def _direct(run: Run, data: Dataset, error: float, rng: Generator) -> Lists:
    classes = (data.target == np.arange(data.n_classes)[:, None]) * data.weights
    return _lists(run, data, data, classes, run.plan.condition_penalty(error), rng)


def _nested(run: Run, data: Dataset, lists: Lists, gains: tuple[float, ...]) -> list[_Draft]:
    """The best list within the limit, then ever shorter ones."""
    first = min(map(lists.covering, gains), key=lists.cost)
    genes: list[Gene] = min([], lists.improved(first), key=lists.cost)
    drafts: list[_Draft] = []
    while True:
        draft = _Draft(merged(lists.clauses(genes)), lists.otherwise(genes))
        if drafts or list_rule(*draft, data).size <= run.max_nodes:
            drafts.append(draft)
        if not genes or (drafts and run.monitor.should_stop()):
            return drafts
        for _ in range(1 + (len(genes) // _FRONT_POINTS) * bool(drafts)):
            genes = lists.without_weakest(genes)
