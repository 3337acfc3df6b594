"""Folds find the size and the error to expect; then one sum learns from all the rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.grammar.bnf import load_grammar
from rulec.grammar.phrases import LINEAR
from rulec.grammar.tables import Tables
from rulec.limits import MAX_NODES
from rulec.options import BUDGET_GRAMMAR
from rulec.rule.node import columns_in, walk
from rulec.rule.rule import Rule
from rulec.search.additive.blocks import BLOCK_SYMBOLS
from rulec.search.additive.breeder import Effort
from rulec.search.additive.costs import Limit
from rulec.search.additive.finish import Finisher
from rulec.search.additive.growth import (
    Fold,
    Growth,
    StudentGrowth,
    beating_chance,
    best_stages,
    cheapest,
    grow,
)
from rulec.search.additive.inputs import input_symbols
from rulec.search.additive.laws import (
    is_decisive,
    is_exact,
    is_near_law,
    is_promising,
    is_tracing_a_law,
)
from rulec.search.additive.linear import column_type
from rulec.search.additive.stage import Scorer, Stage
from rulec.search.additive.standard import JUMP_SYMBOLS, Standard
from rulec.search.additive.stepwise import Stepwise
from rulec.search.additive.stock import Stock
from rulec.search.additive.terms import TermBuilder, wholes_of
from rulec.search.additive.whole import WholeTable
from rulec.search.genome.language import library_for, tables_for
from rulec.search.genome.seeding import expressions_in
from rulec.search.genome.sentence import no_rule_found
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.objective import Objective
from rulec.search.stats.safety import target_limits
from rulec.search.stats.selection import Curve, grown_size
from rulec.search.stats.splits import Split, clusters_of
from rulec.search.teacher.curve import TaughtCurve
from rulec.search.teacher.lesson import Lesson, Teacher, can_teach, is_worth_learning_from
from rulec.search.teacher.members import Member
from rulec.table.dataset import Dataset

_PLAIN, _RICH = "terms", "rich-terms"
_LAW_GENERATIONS = 6  # A law is found whole or not at all, so it takes a longer search.
_LAW_SEARCH_NODES = 110  # A sum may sprawl before it finds the terms that replace the rest.
_FRONT_POINTS, _SKETCH_POINTS = 24, 4
_OPTIMISM = 0.3  # The share of a term's extra description that it gains on noisy rows by chance.
_SPARE_NODES = 9  # A step past the size may remove terms and come back within it.
_UNSAMPLED_NODES = 20  # A few terms, for what the sample had too few rows to show.


def search(run: Run) -> Outcome:
    return SumSearch(run).outcome()


class _Final(NamedTuple):
    """The stages that the front is made of."""

    stages: list[Stage]
    rows: Scorer
    """Where their weights are fitted for the last time."""
    curve: Curve
    size: int
    is_sample: bool = False
    """Whether the chosen stage's weights go on to see the rest of the table."""


class _Vocabulary(NamedTuple):
    """Where terms come from, and what they must be like."""

    stock: Stock
    standard: Standard
    limit: Limit

    @property
    def tables(self) -> Tables:
        return self.stock.library.tables


class SumSearch:
    def __init__(self, run: Run) -> None:
        self.run, self.plan, self.monitor, self.data = run, run.plan, run.monitor, run.plan.data
        self.rng = np.random.default_rng(run.seed)
        self.symbols = input_symbols(run.data)
        self.terms = self._vocabulary(run.options.grammar or "")
        self.value_limits = target_limits(self.data)
        options, hints = run.options, expressions_in(run.start) if run.start else []
        generations = options.generations or self.plan.term_generations
        self.effort = Effort(options.population, generations, _OPTIMISM, hints)
        self.splits = self.plan.splits()
        self.whole = WholeTable(self.plan, self._scorer)

    def _vocabulary(self, name: str | Path) -> _Vocabulary:
        run, grammar = self.run, load_grammar(name)
        run = run._replace(options=replace(run.options, grammar=name))
        is_smooth = bool(run.options.smooth)
        tables = tables_for(
            run, {**self.symbols, **BLOCK_SYMBOLS, LINEAR: []}, JUMP_SYMBOLS * is_smooth
        )
        if any(node.op == "label" for node in tables.inputs):
            raise RulecError(f"{grammar.name} describes whole rules, not terms; use the ge method")
        is_own = grammar.is_shipped and grammar.name in (_PLAIN, BUDGET_GRAMMAR, _RICH)
        is_plain = is_own and grammar.name != _RICH
        standard = Standard(
            self.plan.least_rows, self.plan.most_knots, is_own, is_plain, is_smooth, run.directions
        )
        limit = Limit(run.max_nodes, self.data.n_classes, run.reserved_nodes)
        stock = Stock.draw(library_for(run, tables), run.options.genome_length, self.rng)
        return _Vocabulary(stock, standard, limit)

    def _folds(self, name: str, progress: float, most: float = math.inf) -> Growth:
        terms = self.terms
        if can_teach(self.plan, self.splits):  # Its members may be as large as they like.
            terms = terms._replace(limit=terms.limit._replace(max_nodes=MAX_NODES))
        return self._searched(name, terms, self.splits, 0, progress, most)

    def probe(self, most_nodes: int) -> Growth:
        return self._folds("probe", 0.3, most_nodes)

    def rules_of(self, probe: Growth, nodes: float) -> list[Rule]:
        """One for each fold, from its own rows; or none."""
        rules = [
            self._finisher(self._scorer(split.train)).rule(fold.best_within(nodes))
            for fold, split in zip(probe.folds, self.splits, strict=True)
        ]
        return list(filter(None, rules)) if all(rules) else []

    def sketch(self, probe: Growth) -> Outcome:
        """A few of its first fold's rules, for a front on which others will be chosen."""
        return self._front(self._unrefitted(probe), _SKETCH_POINTS)

    def _unrefitted(self, growth: Growth) -> _Final:
        curve = Curve(growth.curve.trials, growth.penalty, room := self.terms.limit.room())
        if not self.plan.refits and is_near_law(curve):  # A refit would charge this itself.
            curve = Curve(curve.trials, self.plan.law_penalty, room)
        return _Final(growth.folds[0].stepwise.stages, self._scorer(self.data), curve, curve.chosen)

    def outcome(self, probe: Growth | None = None) -> Outcome:
        """A `probe` that its limit did not stop stands in for the folds."""
        has_teacher = can_teach(self.plan, self.splits)
        is_whole = probe and (probe.is_whole or self.monitor.should_stop())
        end = 0.45 if has_teacher else 0.7
        growth = probe if probe and is_whole else self._folds("folds", end)
        if self.terms.standard.is_plain and (rich := self._law(growth, end)):
            growth, has_teacher = rich, False
        folds, curve = growth.folds, growth.curve
        allowed = (final := self._unrefitted(growth)).curve
        if self.plan.refits and not self.monitor.should_stop():
            law = allowed.of_law()
            lesson = self._lesson(folds, curve) if has_teacher and not law else None
            whole = self._taught(lesson, curve) if lesson else self._untaught(folds, law or allowed)
            final = final if self.monitor.should_stop() else whole
        elif self.plan.batches is None and not self.monitor.should_stop():
            final = self._beyond_the_sample(folds, allowed)
        return self._front(final)

    def _law(self, plain: Growth, progress: float) -> Growth | None:
        """Folds of richer terms, if they have found the law; the search then goes on with those.
        The first fold says whether the others are worth their time."""
        room = self.terms.limit.room()
        allowed = Curve(plain.curve.trials, plain.penalty, room)
        is_one_score = self.data.n_classes <= 2  # No law that is short gives several scores.
        if self.monitor.should_stop() or not is_one_score or is_exact(allowed.of_law() or allowed):
            return None
        rich = self._vocabulary(_RICH)
        first = self._searched("first law", rich, self.splits[:1], progress, progress + 0.05)
        rival = Curve(allowed.trials[:1], plain.penalty, room)
        if self.monitor.should_stop() or not (
            is_tracing_a_law(allowed) or is_promising(rival, first.curve)
        ):
            return None
        if self.splits[1:]:
            others = self._searched(
                "other laws", rich, self.splits[1:], progress + 0.05, progress + 0.1
            )
            first = first.with_folds(others.folds)
        if self.monitor.should_stop() or not is_decisive(allowed, first.curve):
            return None
        self.terms = rich
        return first

    def _scorer(self, data: Dataset, objective: Objective | None = None) -> Scorer:
        objective = objective or Objective.of(self.run.loss, data)
        return Scorer(data, objective, self.terms.tables.functions, self.value_limits)

    def _stepwise(
        self, terms: _Vocabulary, data: Dataset, rng: Generator, lesson: Lesson | None = None
    ) -> Stepwise:
        """On real rows, or on a lesson that was drawn between them."""
        effort, whole = self.effort, self.plan.dependence
        rows, objective, dependence = (
            data,
            Objective.of(self.run.loss, data),
            whole and whole.among(data),
        )
        if terms.standard != self.terms.standard and not self.run.options.generations:
            effort = effort._replace(generations=_LAW_GENERATIONS)
        if lesson:  # There is no noise for a term to fit.
            rows, objective, dependence = lesson.data, lesson.objective, None
            effort = effort._replace(optimism=0)
        builder = TermBuilder(rows, data, terms.tables, terms.standard, column_type(objective))
        return Stepwise(builder, objective, terms.stock, effort, terms.limit, rng, dependence)

    def _searched(
        self,
        name: str,
        terms: _Vocabulary,
        splits: list[Split],
        start: float,
        end: float,
        most: float = math.inf,
    ) -> Growth:
        rngs = self.rng.spawn(len(splits))
        most = _LAW_SEARCH_NODES if terms.standard != self.terms.standard else most

        def fresh() -> Growth:
            folds = [
                Fold(self._stepwise(terms, s.train, rng), self._scorer(s.held), s.clusters)
                for s, rng in zip(splits, rngs, strict=True)
            ]
            return Growth(folds, self.plan.sum_penalty, most, self.plan.law_penalty)

        growth = self._grown(name, fresh, start, end)
        for fold in growth.folds:
            fold.stepwise.release()
        return growth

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
        return teacher.lesson(
            self.rng, columns_in(set(self.symbols["difference"]).intersection(parts))
        )

    def _taught(self, lesson: Lesson, folds: Curve) -> _Final:
        """Grow on the teacher's answers, as far as following them more closely pays."""
        (rng,) = self.rng.spawn(1)  # A resumed student has a copy, and would leave ours unmoved.

        def student() -> Growth:
            stepwise = self._stepwise(self.terms, self.data, rng, lesson)
            clusters = clusters_of(self.splits)
            fold = Fold(stepwise, self._scorer(self.data), clusters, lesson.without_leak)
            return StudentGrowth(fold, self.plan.sum_penalty, lesson.error)

        growth = self._grown("student", student, 0.55, 1)
        rows = self._scorer(lesson.data, lesson.objective)
        (fold,) = growth.folds
        curve = TaughtCurve(folds, fold.trial, growth.best_size)
        return _Final(fold.stepwise.stages, rows, curve, curve.chosen)

    def _continued(self, folds: list[Fold], size: int, rows: Scorer, nodes: int) -> list[Stage]:
        """The best fold's rule of that size, grown on these rows to about so many nodes."""
        starts = [fold.best_within(size) for fold in folds]
        errors = [rows.objective.mean_error(self._scorer(rows.data).scores(s)) for s in starts]
        best = int(np.argmin(errors))
        stepwise, start = self._stepwise(self.terms, rows.data, self.rng), starts[best]
        if self.terms.limit.holds(start.uses):
            earlier = (s for s in folds[best].stepwise.stages if s.nodes < start.nodes)
            stepwise.take_over([*earlier, start])
        grow(stepwise, nodes + _SPARE_NODES, self.monitor)
        return stepwise.stages

    def _untaught(self, folds: list[Fold], curve: Curve) -> _Final:
        """On all the rows, at about the size that the folds chose."""
        size, rows = curve.chosen, self._scorer(self.data)
        stages = self._continued(folds, size, rows, grown_size(size))
        most = min(grown_size(size), beating_chance(stages, size, rows)[0].max())
        penalty = self.plan.law_penalty if is_near_law(curve) else curve.penalty
        return _Final(stages, rows, curve, cheapest(stages, penalty, most), self.plan.is_sampled)

    def _beyond_the_sample(self, folds: list[Fold], curve: Curve) -> _Final:
        """On the rows that tell most about what the sample missed. They are judged in nats, since a
        rare class hardly shows in the squared errors of its probabilities."""
        size = curve.chosen
        rows = self._scorer(self.whole.telling_rows(folds[0].best_within(size), self.rng))
        stages = self._continued(folds, size, rows, size + _UNSAMPLED_NODES)
        sizes, losses = beating_chance(stages, size, rows)
        picked = curve.penalty.costs(losses, sizes).argmin()
        return _Final(stages, rows, curve, int(sizes[picked]), is_sample=True)

    def _finisher(self, rows: Scorer) -> Finisher:
        wholes = wholes_of(self.terms.tables)
        return Finisher(self.run, rows, self.terms.standard, wholes, self.rng)

    def _front(self, final: _Final, n_points: int = _FRONT_POINTS) -> Outcome:
        stages, sizes = final.stages, [0.0, final.size, min(final.size, self.terms.limit.room())]
        if not self.monitor.should_stop():
            sizes += list(np.geomspace(4, max(4, *(s.nodes for s in stages)) + 0.5, n_points))
        finisher = self._finisher(final.rows)
        candidates: list[Candidate] = []
        chosen = 0
        last = best_stages(stages, np.array(final.size)) if final.is_sample else None
        for index in dict.fromkeys(best_stages(stages, np.sort(sizes)).tolist()):
            stage = stages[index]
            if rule := finisher._replace(whole=self.whole if index == last else None).rule(stage):
                chosen = len(candidates) if stage.nodes <= final.size else chosen
                candidates.append(Candidate(rule, stage.nodes))
        if not candidates:
            raise no_rule_found(self.run.options.max_nodes)
        return Outcome(candidates, chosen, final.curve)
