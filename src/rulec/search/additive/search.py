"""Folds find the size and the error to expect; then one sum learns from all the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.limits import MAX_NODES
from rulec.rule.node import columns_in, walk
from rulec.search.additive.breeder import BLOCK_SYMBOLS, Effort
from rulec.search.additive.costs import Limit
from rulec.search.additive.finish import finished_rule
from rulec.search.additive.growth import (
    Fold,
    Growth,
    StudentGrowth,
    best_stages,
    grow,
    sizes_and_errors,
)
from rulec.search.additive.inputs import input_symbols
from rulec.search.additive.stage import Scorer, Stage
from rulec.search.additive.stepwise import Stepwise
from rulec.search.genome.language import library_for, tables_for
from rulec.search.genome.seeding import expressions_in
from rulec.search.genome.sentence import no_rule_found
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.objective import Objective
from rulec.search.stats.safety import target_limits
from rulec.search.stats.selection import Curve, grown_size
from rulec.search.stats.splits import clusters_of
from rulec.search.teacher.curve import TaughtCurve
from rulec.search.teacher.lesson import Lesson, Teacher, can_teach, is_worth_learning_from
from rulec.search.teacher.members import Member
from rulec.table.dataset import Dataset

_FRONT_POINTS = 24
_OPTIMISM = 0.3  # The share of a term's extra description that it gains on noisy rows by chance.
_SPARE_NODES = 9  # A step past the size may remove terms and come back within it.


def search(run: Run) -> Outcome:
    return _Search(run).outcome()


class _Final(NamedTuple):
    """The stages that the front is made of."""

    stages: list[Stage]
    rows: Scorer
    """Where their weights are fitted for the last time."""
    curve: Curve
    size: int


class _Search:
    def __init__(self, run: Run) -> None:
        self.run, self.plan, self.monitor, self.data = run, run.plan, run.monitor, run.plan.data
        self.rng = np.random.default_rng(run.seed)
        symbols = input_symbols(run.data)
        self.tables = tables_for(run, {**symbols, **BLOCK_SYMBOLS})
        self.differences = set(symbols["difference"])
        if any(node.op == "label" for node in self.tables.inputs):
            name = self.tables.grammar.name
            raise RulecError(f"{name} describes whole rules, not terms; use the ge method")
        self.library = library_for(run, self.tables)
        self.limit = Limit(run.max_nodes, self.data.n_classes, run.reserved_nodes)
        self.value_limits = target_limits(self.data)
        options, hints = run.options, expressions_in(run.start) if run.start else []
        generations = options.generations or self.plan.term_generations
        self.effort = Effort(
            options.population, generations, options.genome_length, _OPTIMISM, hints
        )
        self.splits = self.plan.splits()

    def outcome(self) -> Outcome:
        has_teacher = can_teach(self.plan, self.splits)
        # A teacher's members may be as large as they like.
        limit = self.limit._replace(max_nodes=MAX_NODES) if has_teacher else self.limit
        growth = self._grown("folds", lambda: self._folds(limit), 0, 0.5 if has_teacher else 0.8)
        folds, curve = growth.folds, growth.curve
        for fold in folds:
            fold.stepwise.release()
        allowed = Curve(curve.trials, curve.penalty, self.limit.room())
        final = _Final(folds[0].stepwise.stages, self._scorer(self.data), allowed, allowed.chosen)
        if self.plan.refits and not self.monitor.should_stop():
            law = allowed.of_law()
            lesson = self._lesson(folds, curve) if has_teacher and not law else None
            whole = self._taught(lesson, curve) if lesson else self._untaught(folds, law or allowed)
            final = final if self.monitor.should_stop() else whole
        return self._front(final)

    def _scorer(self, data: Dataset, objective: Objective | None = None) -> Scorer:
        objective = objective or Objective.of(self.run.loss, data)
        return Scorer(data, objective, self.tables.functions, self.value_limits)

    def _stepwise(self, data: Dataset, limit: Limit, rng: Generator) -> Stepwise:
        objective, whole = Objective.of(self.run.loss, data), self.plan.dependence
        dependence = whole and whole.among(data)
        return Stepwise(data, objective, self.library, self.effort, limit, rng, dependence)

    def _folds(self, limit: Limit) -> Growth:
        folds = [
            Fold(self._stepwise(split.train, limit, rng), self._scorer(split.held), split.clusters)
            for split, rng in zip(self.splits, self.rng.spawn(len(self.splits)), strict=True)
        ]
        return Growth(folds, self.plan.sum_penalty, patience=1.25)

    def _grown(self, name: str, fresh: Callable[[], Growth], start: float, end: float) -> Growth:
        """`start` and `end` are this phase's part of the progress bar."""
        monitor = self.monitor
        growth = monitor.checkpoints.restored(name, fresh)
        while not growth.is_done:
            growth.advance(monitor)
            if monitor.should_stop():  # A round that was cut short must not be resumed from.
                break
            monitor.checkpoints.offer(name, growth, growth.is_done)
            nodes = growth.best_size
            monitor.record(loss := growth.curve.mean_at(nodes))
            share = start + growth.share_done * (end - start)
            monitor.show(share, f"{nodes} nodes, loss {loss:.4g}")
        return growth

    def _lesson(self, folds: list[Fold], curve: Curve) -> Lesson | None:
        size = curve.cheapest() * bool(curve.chosen)
        stages = [fold.best_within(1.2 * size + 5) for fold in folds]
        objective = Objective.of(self.run.loss, self.data)
        held_out = np.zeros(objective.targets.shape)
        for fold, split, stage in zip(folds, self.splits, stages, strict=True):
            held_out[:, split.is_held] = fold.held_out.scores(stage)

        def bagged(data: Dataset) -> Floats:
            scores: Floats = np.mean(list(map(self._scorer(data).scores, stages)), axis=0)
            return scores

        teacher = Teacher(self.plan, self.run.loss, self.splits, [Member(held_out, bagged)])
        own = objective.mean_error(held_out)
        if not is_worth_learning_from(teacher.error, own, teacher.constant):
            return None
        parts = (node for stage in stages for use in stage.uses for node in walk(use.term.node))
        return teacher.lesson(self.rng, columns_in(self.differences.intersection(parts)))

    def _taught(self, lesson: Lesson, folds: Curve) -> _Final:
        """Grow on the teacher's answers, as far as following them more closely pays."""

        def student() -> Growth:
            effort = self.effort._replace(optimism=0)  # There is no noise for a term to fit.
            stepwise = Stepwise(
                lesson.data, lesson.objective, self.library, effort, self.limit, self.rng
            )
            clusters = clusters_of(self.splits)
            fold = Fold(stepwise, self._scorer(self.data), clusters, lesson.without_leak)
            return StudentGrowth(fold, self.plan.sum_penalty, lesson.error)

        growth = self._grown("student", student, 0.5, 1)
        rows = self._scorer(lesson.data, lesson.objective)
        (fold,) = growth.folds
        curve = TaughtCurve(folds, fold.trial, growth.best_size)
        return _Final(fold.stepwise.stages, rows, curve, curve.chosen)

    def _untaught(self, folds: list[Fold], curve: Curve) -> _Final:
        """Take the best fold's rule further on all the rows, to about the size the folds chose."""
        size, rows = curve.chosen, self._scorer(self.data)
        starts = [fold.best_within(size) for fold in folds]
        best = int(np.argmin([rows.objective.mean_error(rows.scores(stage)) for stage in starts]))
        stepwise, start = self._stepwise(self.data, self.limit, self.rng), starts[best]
        if self.limit.holds(start.uses):
            earlier = (s for s in folds[best].stepwise.stages if s.nodes < start.nodes)
            stepwise.take_over([*earlier, start])
        grow(stepwise, grown_size(size) + _SPARE_NODES, self.monitor)
        sizes, errors = sizes_and_errors(stepwise.stages)
        picked = curve.pick(sizes, errors, errors[0])
        return _Final(stepwise.stages, rows, curve, int(sizes[picked]))

    def _front(self, final: _Final) -> Outcome:
        stages, sizes = final.stages, [0.0, final.size, min(final.size, self.limit.room())]
        if not self.monitor.should_stop():
            sizes += list(np.geomspace(4, max(4, *(s.nodes for s in stages)) + 0.5, _FRONT_POINTS))
        candidates: list[Candidate] = []
        chosen = 0
        for index in dict.fromkeys(best_stages(stages, np.sort(sizes)).tolist()):
            stage = stages[index]
            if rule := finished_rule(stage, final.rows, self.run, self.rng):
                chosen = len(candidates) if stage.nodes <= final.size else chosen
                candidates.append(Candidate(rule, stage.nodes))
        if not candidates:
            raise no_rule_found(self.run.options.max_nodes)
        return Outcome(candidates, chosen, final.curve)
