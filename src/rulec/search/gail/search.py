"""GAIL: a list of IF-THEN rules, as published or with its open problems solved."""

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.limits import MAX_DEPTH
from rulec.rule.node import depth
from rulec.rule.rule import Rule
from rulec.search.gail.clauses import Clause, list_rule, merged
from rulec.search.gail.cuts import learned_conditions
from rulec.search.gail.guided import Gene, Lists
from rulec.search.gail.published import published_clauses
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.objective import Objective
from rulec.search.stats.splits import capped, with_evidence_weights
from rulec.search.teacher.lesson import Teacher, can_teach
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

_MOST_ROWS = 10_000
_GAINS = (3.0, 9.0)
_FRONT_POINTS = 12
_TAUGHT_PRICE = 0.001  # The share of the rows that a rule, and each condition, must save.


def search(run: Run) -> Outcome:
    if not run.data.n_classes:
        raise RulecError("gail learns classes; for regression, use the additive or ge method")
    if run.options.published or not run.data.usable:
        return Outcome([Candidate(_published(run))])
    sample = capped(run.data, _MOST_ROWS)
    lists, genes = _guided(run, with_evidence_weights(sample))
    drafts: list[tuple[list[Clause], int]] = []
    rules: list[Rule] = []
    while True:
        draft = merged(lists.clauses(genes)), lists.otherwise(genes)
        if (rule := list_rule(*draft, sample)).size <= run.max_nodes:
            drafts.append(draft)
            rules.append(rule)
        if not genes or (drafts and run.monitor.should_stop()):
            break
        for _ in range(1 + (len(genes) // _FRONT_POINTS) * bool(drafts)):
            genes = lists.without_weakest(genes)
    if len(sample) < len(run.data):  # A rule's notes count every row.
        rules = shared_map(lambda draft: list_rule(*draft, run.data), drafts)
    return Outcome([Candidate(rule) for rule in rules if rule.size <= run.max_nodes], chosen=0)


def _published(run: Run) -> Rule:
    clauses = published_clauses(run) if run.data.usable else []
    while True:
        rule = list_rule(clauses, None, run.data)
        if rule.size <= run.max_nodes and depth(rule.steps[0].value) <= MAX_DEPTH:
            return rule
        del clauses[-1 - len(clauses) // 50 :]


def _guided(run: Run, data: Dataset) -> tuple[Lists, list[Gene]]:
    """Learn from a teacher's answers where that beats learning from the rows themselves."""
    rng = np.random.default_rng(run.seed)
    gains = _GAINS if run.options.gain is None else (run.options.gain,)
    classes = (data.target == np.arange(data.n_classes)[:, None]) * data.weights
    evidence, lesson = float(data.weights.sum()), None
    if can_teach(data):
        teacher = Teacher(data, Objective.of_classes(data.target, data.n_classes, data.weights))
        lesson = teacher.lesson([], rng, min(2400, 32_000 // len(data.usable)))
    # By chance alone, a condition can save about this share of the rows.
    noise = lesson.misses if lesson else 0.3 * data.baseline
    direct = _lists(
        run, data, data, classes, max(0.8 / evidence, 0.2 * (noise / evidence) ** 0.5), rng
    )
    genes = direct.covering(gains[0])
    run.monitor.show(0.4, f"{len(genes)} rules")
    if lesson and lesson.misses < direct.cost(genes, 2):
        classes = lesson.objective.shares * lesson.data.weights
        taught = _lists(run, data, lesson.data, classes, _TAUGHT_PRICE, rng)
        taught_genes = _best_list(taught, list(map(taught.covering, gains)))
        if not run.monitor.should_stop():
            return taught, taught_genes
    return direct, _best_list(direct, [genes, *map(direct.covering, gains[1:])])


def _lists(
    run: Run, real: Dataset, data: Dataset, classes: Floats, price: float, rng: Generator
) -> Lists:
    conditions = learned_conditions(real, data, classes, run.options.levels or 10)
    return Lists(data, classes, conditions, price, run, rng)


def _best_list(lists: Lists, drafts: list[list[Gene]]) -> list[Gene]:
    genes = min([], lists.improved(min(drafts, key=lists.cost)), key=lists.cost)
    lists.monitor.record(lists.cost(genes, 0))
    return genes
