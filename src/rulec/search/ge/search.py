"""Islands evolve apart, each with a share of the rows held out. Their held-out errors choose the
size, and their best rules found a last population on all the rows."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from rulec.errors import RulecError
from rulec.grammar.bnf import load_grammar
from rulec.grammar.tables import Tables
from rulec.limits import MAX_CODONS
from rulec.native.kernel import Genomes, Kernel
from rulec.rule.node import Node, const, rewrite
from rulec.rule.rule import Rule
from rulec.search.constants import Constants
from rulec.search.ge.descent import descend
from rulec.search.ge.island import Island, Population, Schedule
from rulec.search.ge.reading import reading_of
from rulec.search.genome.language import library_for, tables_for
from rulec.search.genome.seeding import genome_of, numbers_in, sentence_genome
from rulec.search.genome.sentence import (
    NoRuleError,
    is_finite,
    no_rule_found,
    plain_constants,
    rule_of,
)
from rulec.search.genome.tidying import tidied_sentence
from rulec.search.origins import Origins
from rulec.search.plan import Plan
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.front import SizePenalty
from rulec.search.stats.loss import NEARLY_EXACT
from rulec.search.stats.predictions import with_shares
from rulec.search.stats.selection import Curve
from rulec.search.stats.splits import Split
from rulec.search.stats.trial import Trial, training_error
from rulec.search.teacher.curve import TaughtCurve
from rulec.search.teacher.lesson import (
    Lesson,
    lesson_in_classes,
)
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

_FRONT_POINTS = 16
_TAUGHT_PENALTY = SizePenalty(0.0065, 0.05)  # On the share of a teacher's labels that are missed.


def search(run: Run) -> Outcome:
    """A table far from zero is also searched centred. Its own origins may matter too, as to a
    law in kelvins, so the better of the two outcomes is kept."""
    tables, splits = tables_for(run), run.plan.splits()
    origins = tables.has_constants and Origins.of(run.data, not run.loss.link_nodes)
    outcomes: list[Outcome] = []
    for each in (origins, None) if origins else (None,):
        if not (outcomes and run.monitor.should_stop()):
            with suppress(NoRuleError):
                outcomes.append(_Search(run, tables, splits, each).outcome())
    if not outcomes:
        raise no_rule_found(run.options.max_nodes)
    return min(outcomes, key=partial(_cost, run)) if outcomes[1:] else outcomes[0]


def _cost(run: Run, outcome: Outcome) -> float:
    """By the held-out error, unless the chosen rule has come out worse than the islands' did."""
    assert outcome.curve and outcome.chosen is not None
    (rule, size), data = outcome.candidates[outcome.chosen], run.plan.data
    error = max(
        outcome.curve.mean_at(size), training_error(with_shares(rule, data), data, run.loss)
    )
    return float(outcome.curve.penalty.costs(np.array(error), np.array(size)))


class _Search:
    def __init__(
        self, run: Run, tables: Tables, splits: list[Split], origins: Origins | None
    ) -> None:
        self.run, self.options, self.monitor, self.tables = run, run.options, run.monitor, tables
        self.splits, self.origins, self.real = splits, origins, run.plan.data
        self.data = self._centred(self.real)
        numbers = numbers_in(run.start) if run.start else []
        self.reading = reading_of(tables, self.data, numbers, run.loss)
        if run.detector and not self.reading.has_log_odds:
            raise RulecError(
                f"a detector needs a score, and {tables.grammar.name} gives none here; use the "
                "additive method, or two classes and a grammar of numbers with <const>"
            )
        self.descends = self.tables.has_constants and self.reading.is_smooth
        self.library = library_for(run, self.tables, with_slopes=self.descends)
        self.limit = run.max_nodes
        self.length = min(
            run.options.genome_length + int(self.tables.symbols["least"][0]), MAX_CODONS
        )
        self.population = run.options.population or (120 if self.descends else 300)
        self.generations = run.options.generations or (80 if self.descends else 150)
        self.generations_run = 0

    def _centred(self, data: Dataset) -> Dataset:
        return self.origins.centred(data) if self.origins else data

    def _kernel(self, data: Dataset) -> Kernel:
        kernel = Kernel(self.library, self.reading.rows(self.tables, data))
        kernel.max_size = self.limit - self.reading.overhead
        return kernel

    def _evolved(
        self,
        name: str,
        data: Dataset,
        rng: Generator,
        migrants: Genomes | None,
        is_last: bool = False,
    ) -> Island:
        options, monitor = self.options, self.monitor
        name = f"centred-{name}" if self.origins else name

        def founded() -> Schedule:
            rows = Plan.population_rows(data, self.descends, is_last)
            kernel = self._kernel(rows)
            if not self.descends:
                kernel.remember_scores()
            island = Island(
                kernel, rows, (self.population, self.length), self.reading.is_smooth, rng
            )
            island.restart(migrants)
            generations = self.generations if is_last else self.generations // 2
            return Schedule(island, generations - 1, options.patience, is_last, island.record)

        schedule = monitor.checkpoints.restored(name, founded)
        island = schedule.island
        while schedule.generations_left > 0 and not monitor.should_stop():
            schedule.advance()
            monitor.checkpoints.offer(name, schedule, is_last=not schedule.generations_left)
            self.generations_run += 1
            loss = float(island.front.reports["loss"].min(initial=np.inf))
            if is_last:
                monitor.record(loss)
            expected = (len(self.splits) + 1) * min(self.generations // 2, 4 * options.patience)
            monitor.show(1 - 0.2 ** (self.generations_run / expected), f"loss {loss:.4g}")
        return island

    def outcome(self) -> Outcome:
        run, start = self.run, None if self.origins else self.run.start
        kernel = self._kernel(self.data)
        seed = genome_of(start, kernel, self.length, self.reading.numbers) if start else None
        if seed and not self.tables.has_constants:
            seed = Genomes(seed.codons)
        last_rng, *rngs = np.random.default_rng(run.seed).spawn(len(self.splits) + 1)
        jobs = [
            partial(self._evolved, f"island{index}", self._centred(split.train), rng, seed)
            for index, (split, rng) in enumerate(zip(self.splits, rngs, strict=True))
        ]
        islands = list(self.monitor.gather(jobs))
        trials = shared_map(lambda n: self._trial(islands[n], self.splits[n]), range(len(islands)))
        if not (trials := [trial for trial in trials if trial.sizes]):
            raise no_rule_found(self.options.max_nodes)
        curve = Curve(trials, run.plan.sentence_penalty)
        curve = curve.of_law() or curve
        migrants = Genomes.joined([*(i.front.genomes for i in islands), *([seed] if seed else [])])
        # Counting wrong classes would let fitted thresholds follow the sample's luck.
        is_counting = self.tables.has_constants and not self.reading.is_smooth
        lesson = lesson_in_classes(run, self.splits, curve, last_rng) if is_counting else None
        rows = self._labelled(lesson) if lesson else self.data
        last = self._evolved("last", rows, last_rng, migrants, is_last=True)
        self.monitor.evaluations = sum(island.evaluations for island in [*islands, last])
        front = last.front
        if self.descends:
            front = front._replace(reports=descend(kernel, front.genomes, 10))
        if not len(front.reports):
            raise no_rule_found(self.options.max_nodes)
        sizes, losses = front.reports["size"] + self.reading.overhead, front.reports["loss"]
        if lesson:
            student = lesson.trial_of(self._drafts(last), sizes, run, self.splits)
            curve = TaughtCurve(
                curve, student, sizes[_TAUGHT_PENALTY.costs(losses, sizes).argmin()]
            )
            best = int(student.best_within(np.array(curve.chosen)))
        elif self.data.n_classes:
            best = curve.pick(sizes, losses, float(losses[0]))
        else:  # The last population may find a law that no island did, at any size.
            best = curve.pick(
                sizes, losses, 1, sizes.max() if losses.min() < NEARLY_EXACT else None
            )
        return self._front(front, best, curve, kernel)

    def _front(self, front: Population, best: int, curve: Curve, kernel: Kernel) -> Outcome:
        evenly = np.linspace(0, len(front.reports) - 1, _FRONT_POINTS).astype(int)
        rows = np.unique([best, *evenly])
        rules = [tree and self._rule(tree, kernel) for tree in kernel.decode(front.genomes[rows])]
        are_finite = shared_map(lambda rule: rule and is_finite(rule, self.run.data), rules)
        candidates: list[Candidate] = []
        chosen = 0
        for row, rule, is_usable in zip(rows, rules, are_finite, strict=True):
            if rule and is_usable:
                chosen = len(candidates) if row <= best else chosen
                size = int(front.reports["size"][row]) + self.reading.overhead
                candidates.append(Candidate(rule, size))
        if not candidates:
            raise no_rule_found(self.options.max_nodes)
        return Outcome(candidates, chosen, curve)

    def _drafts(self, island: Island) -> list[Rule]:
        """Its front in double precision, which tells apart rows that the kernel may round alike."""
        trees = (plain_constants(t) for t in island.kernel.decode(island.front.genomes) if t)
        real = (next(self.origins.restored(tree)) if self.origins else tree for tree in trees)
        return [rule_of(self.reading.steps(tree), self.tables, self.real) for tree in real]

    def _trial(self, island: Island, split: Split) -> Trial:
        sizes = island.front.reports["size"] + self.reading.overhead
        return Trial.of_rules(self._drafts(island), split, self.run.loss, sizes.tolist())

    def _labelled(self, lesson: Lesson) -> Dataset:
        """With the teacher's likeliest classes, each weighted by its lead."""
        shares = lesson.class_shares
        second, first = np.sort(shares, axis=0)[-2:]
        weights = lesson.data.weights * (first - second + 1e-3)
        return self._centred(replace(lesson.data, target=shares.argmax(axis=0), weights=weights))

    def _rule(self, tree: Node, kernel: Kernel) -> Rule | None:
        """With short constants, and tidied if the result is still a sentence of the grammar."""
        rows = Plan.population_rows(self.data, descends=False, is_last=False)
        rule = rule_of(self.reading.steps(tree), self.tables, self.data)
        constants = Constants(rule, rows, self.run.loss)
        if constants.values:
            constants.shorten()
        short = constants.values
        sentence = rewrite(
            tree, lambda n: const(short.get(n.slot, n.value)) if n.op == "const" else n
        )
        if self.origins:
            if not (restored := self._restored(sentence, self.origins, kernel)):
                return None
            sentence = restored
        sentence = tidied_sentence(sentence, kernel, self.length, self.real)
        rule = rule_of(self.reading.steps(sentence), self.tables, self.real)
        return rule if rule.size <= self.limit else None

    def _restored(self, tree: Node, origins: Origins, kernel: Kernel) -> Node | None:
        """As a sentence about the real table. A shipped grammar is no promise to the user, so its
        rule may also name an origin where the grammar has no place for one."""
        forms = list(dict.fromkeys(origins.restored(tree)))
        length = min(2 * self.length, MAX_CODONS)  # The origins take codons too.
        sentences = (
            form for form in forms if form == tree or sentence_genome(form, kernel, length)
        )
        is_shipped = load_grammar(self.options.grammar or "").is_shipped
        return next(sentences, forms[0] if is_shipped else None)
