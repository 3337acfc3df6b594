"""Folds find how long a list should be and its error; then one list learns from all the rows."""

from functools import partial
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
from rulec.search.stats.loss import LogLoss
from rulec.search.stats.selection import Curve, Trial
from rulec.search.stats.splits import Split
from rulec.search.teacher.lesson import Teacher, can_teach, is_worth_learning_from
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
    jobs = [partial(_trial, run, *pair) for pair in zip(splits, rngs, strict=True)]
    curve = Curve(shared_map(lambda job: job(), jobs), plan.sentence_penalty)
    run.monitor.show(0.5, f"{curve.chosen} nodes")
    error = curve.units.mean(curve.errors(curve.cheapest()))
    taught = _taught(run, splits, error, rng)
    drafts = taught or _nested(run, plan.data, _direct(run, plan.data, error, rng), _gains(run))
    rules = shared_map(lambda draft: list_rule(*draft, run.data), drafts)  # Notes count every row.
    rules = [rule for rule in rules if rule.size <= run.max_nodes]
    sizes = np.array([rule.size for rule in rules])
    errors = np.array([plan.data.error(predict(rule, plan.data.columns)) for rule in rules])
    run.monitor.record(errors[0])
    is_trusted = taught and plan.splitter.are_rows_independent
    chosen = 0 if is_trusted else curve.pick(sizes, errors, plan.data.baseline)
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


def _taught(run: Run, splits: list[Split], error: float, rng: Generator) -> list[_Draft] | None:
    """The lists that follow a teacher, if it beats the `error` of those that do not."""
    data = run.plan.data
    if not can_teach(run.plan, splits) or run.monitor.should_stop():
        return None
    teacher = Teacher(run.plan, run.loss, splits)
    if not is_worth_learning_from(teacher.misses, error, data.baseline):
        return None
    assert isinstance(run.loss, LogLoss)
    lesson = teacher.lesson(rng)
    classes = run.loss.shares_of(lesson.objective.targets) * lesson.data.weights
    return _nested(
        run, data, _lists(run, data, lesson.data, classes, _TAUGHT_PENALTY, rng), _gains(run)
    )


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
