"""The default method: a weighted sum of evolved terms for each class. See docs/methods.md."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.limits import MAX_NODES
from rulec.rule.node import columns_in, walk
from rulec.search.additive.breeder import BLOCK_SYMBOLS, Effort
from rulec.search.additive.costs import Limit
from rulec.search.additive.finish import finished_rule
from rulec.search.additive.inputs import input_symbols
from rulec.search.additive.problem import Problem, Rows
from rulec.search.additive.stepwise import Stepwise
from rulec.search.additive.trials import Curve, Growth, SizePenalty, Trial, curve_of
from rulec.search.genome.language import library_for, tables_for
from rulec.search.genome.seeding import expressions_in
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.objective import EXACT, Objective
from rulec.search.stats.splits import (
    Split,
    capped,
    inner_splits,
    tail_split,
    with_classes_in_row_order,
    with_evidence_weights,
)
from rulec.search.teacher.lesson import (
    CHANCE_NATS,
    MOST_TAUGHT_ROWS,
    Lesson,
    Member,
    Teacher,
    can_teach,
)
from rulec.table.dataset import Dataset

_MOST_ROWS = 40_000
_FRONT_POINTS = 24
_NEARLY_EXACT = 1e-4


def search(run: Run) -> Outcome:
    return _Search(run).outcome()


class _Search:
    def __init__(self, run: Run) -> None:
        self.monitor = run.monitor
        self.rng = np.random.default_rng(run.seed)
        symbols = input_symbols(run.data)
        self.tables = tables_for(run, {**symbols, **BLOCK_SYMBOLS})
        self.differences = set(symbols["difference"])
        if any(node.op == "label" for node in self.tables.inputs):
            name = self.tables.grammar.name
            raise RulecError(f"{name} describes whole rules, not terms; use the ge method")
        self.library = library_for(run, self.tables)
        data, classes = with_classes_in_row_order(run.data)
        self.data = data = with_evidence_weights(capped(data, _MOST_ROWS))
        self.problem = Problem(data, classes, self.tables.functions)
        self.has_rows_to_spare = len(run.data) > _MOST_ROWS
        self.is_small = len(data) <= MOST_TAUGHT_ROWS
        options, n_classes, evidence = run.options, data.n_classes, data.weights.sum()
        self.limit = Limit(run.max_nodes, n_classes)
        generations = options.generations or (3 if self.is_small else 5 if n_classes > 2 else 8)
        hints = expressions_in(run.start) if run.start else []
        self.effort = Effort(options.population, generations, options.genome_length, 0.3, hints)
        breadth = 1 if self.is_small else max(1, n_classes / 4) ** 0.5
        self.size_penalty = SizePenalty(
            penalty=0.0005 * min(1, 1000 / evidence) ** 0.5,
            knee=150 * max(1, min(evidence, _MOST_ROWS) / 1000) ** 0.35 * breadth,
            floor=min(0.1, 50 / evidence) if n_classes else 3 * EXACT,
        )

    def outcome(self) -> Outcome:
        """Folds find the size and the error to expect; then one path learns from all the rows."""
        data, splits = self.data, self._splits()
        teacher = can_teach(data)
        # A teacher's members may be as large as they like.
        limit = self.limit._replace(max_nodes=MAX_NODES) if teacher else self.limit
        growth = self._grown(
            "folds", lambda: self._folds(splits, limit), 0, 0.5 if teacher else 0.8
        )
        folds, curve = growth.trials, growth.curve
        for fold in folds:
            fold.path.retire()
        held = sum(split.held.weights.sum() for split in splits)
        if curve.squared[curve.best] >= curve.squared[0] * math.exp(-2 * CHANCE_NATS / held):
            curve = curve._replace(best=0)
        final, rows, size = folds[0], Rows(self.problem, data), curve.best
        if not self.monitor.should_stop() and not self.has_rows_to_spare:
            # One fold that has found an exact law outweighs all that have not.
            alone = (curve_of([fold], self.size_penalty) for fold in folds)
            error, lucky_size = min(
                (c.squared[c.best] / (c.squared[0] + 1e-300), c.best) for c in alone
            )
            if error < _NEARLY_EXACT:
                curve, teacher = curve._replace(best=lucky_size), False
            lesson = self._lesson(folds, splits, curve) if teacher else None
            whole, whole_size = (
                self._taught(lesson) if lesson else self._untaught(folds, rows, curve)
            )
            if not self.monitor.should_stop():
                final, rows, size = whole, whole.judge, whole_size
        return self._front(final, rows, size, curve)

    def _splits(self) -> list[Split]:
        data = self.data
        if len(data) > 2 * MOST_TAUGHT_ROWS:
            return [tail_split(data, 5)]
        if not self.is_small:
            return inner_splits(data, 5, 2)
        return inner_splits(data, 3 if len(data) * data.n_classes > 6000 else 4)

    def _path(
        self, data: Dataset, taught: Objective | None, limit: Limit, rng: Generator
    ) -> Stepwise:
        # A teacher's answers hold no noise for a term to fit.
        effort = self.effort._replace(caution=0) if taught else self.effort
        objective = taught or self.problem.objective(data)
        return Stepwise(data, objective, self.library, effort, limit, rng)

    def _folds(self, splits: list[Split], limit: Limit) -> Growth:
        leniency = 0 if self.is_small else 0.3
        trials = [
            Trial(self._path(train, None, limit, rng), Rows(self.problem, held), leniency)
            for (train, held, _), rng in zip(splits, self.rng.spawn(len(splits)), strict=True)
        ]
        return Growth(trials, self.size_penalty, patience=1.25)

    def _grown(self, name: str, fresh: Callable[[], Growth], start: float, end: float) -> Growth:
        """`start` and `end` are this phase's part of the progress bar."""
        monitor = self.monitor
        growth = monitor.checkpoints.restored(name, fresh)
        while not growth.is_done:
            growth.advance(monitor)
            if monitor.should_stop():  # A round that was cut short must not be resumed from.
                break
            monitor.checkpoints.offer(name, growth, growth.is_done)
            nodes = growth.curve.best
            loss = (growth.curve.squared[nodes] + growth.size_penalty.fixed) * self.problem.unit**2
            monitor.record(loss)
            monitor.show(
                start + growth.share_done * (end - start), f"{nodes} nodes, loss {loss:.4g}"
            )
        return growth

    def _lesson(self, folds: list[Trial], splits: list[Split], curve: Curve) -> Lesson | None:
        teacher = Teacher(self.data, self.problem.objective(self.data))
        stages = [fold.best_within(1.2 * curve.best + 5) for fold in folds]
        held_out = np.zeros(teacher.objective.targets.shape)
        for fold, split, stage in zip(folds, splits, stages, strict=True):
            held_out[:, split.rows] = fold.judge.scores(stage)

        def bagged(data: Dataset) -> Floats:
            rows = Rows(self.problem, data)
            scores: Floats = np.mean([rows.scores(stage) for stage in stages], axis=0)
            return scores

        parts = (node for stage in stages for use in stage.uses for node in walk(use.term.node))
        linked = columns_in(self.differences.intersection(parts))
        return teacher.lesson([Member(held_out, bagged)], self.rng, linked=linked)

    def _taught(self, lesson: Lesson) -> tuple[Trial, int]:
        """Grow on the teacher's answers, as far as following them more closely pays."""

        def student() -> Growth:
            path = self._path(lesson.data, lesson.objective, self.limit, self.rng)
            trial = Trial(path, Rows(self.problem, lesson.data, lesson.objective))
            return Growth([trial], self.size_penalty._replace(fixed=lesson.error), patience=1.1)

        growth = self._grown("student", student, 0.5, 1)
        return growth.trials[0], growth.curve.best

    def _untaught(self, folds: list[Trial], rows: Rows, curve: Curve) -> tuple[Trial, int]:
        """Take the best fold's rule further on all the rows, to about the size the folds chose."""
        starts = [fold.best_within(min(curve.best, self.limit.room())) for fold in folds]
        errors = [rows.objective.mean_squared_error(rows.scores(stage)) for stage in starts]
        fold, start = folds[best := int(np.argmin(errors))], starts[best]
        trial = Trial(self._path(self.data, None, self.limit, self.rng), rows)
        if self.limit.holds(start.uses):
            trial.path.take_over([*(s for s in fold.path.stages if s.nodes < start.nodes), start])
        trial.grow(int(1.15 * curve.best) + 12, self.monitor)
        sizes = np.arange(1.15 * curve.best + 3 if curve.best else 1)
        squared = np.array(trial.errors)[trial.best_indices(sizes), 0] / self.data.weights.sum()
        return trial, self.size_penalty.best(squared)

    def _front(self, final: Trial, rows: Rows, size: int, curve: Curve) -> Outcome:
        stages = final.path.stages
        sizes = [0.0, size, min(size, self.limit.room())]
        if not self.monitor.should_stop():
            sizes += list(np.geomspace(4, max(4, *(s.nodes for s in stages)) + 0.5, _FRONT_POINTS))
        candidates: list[Candidate] = []
        chosen = 0
        for index in dict.fromkeys(final.best_indices(np.sort(sizes)).tolist()):
            stage = stages[index]
            if rule := finished_rule(stage, rows, self.limit.max_nodes, final.path.rng):
                chosen = len(candidates) if stage.nodes <= size else chosen
                # Past their best size the folds overfit, which a taught rule does not.
                most = len(curve.misses) - 1 if rows.data is self.data else curve.best
                estimate = curve.misses[min(stage.nodes, most)] * self.problem.unit**2
                candidates.append(Candidate(rule, float(estimate)))
        return Outcome(candidates, chosen)
