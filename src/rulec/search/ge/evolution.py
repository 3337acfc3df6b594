"""Islands evolve apart, each with a share of the rows held out. Their held-out errors choose the
size, and their best rules found a last population on all the rows."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from math import inf

import numpy as np
from numpy.random import Generator

from rulec.errors import RulecError
from rulec.native.kernel import Genomes, Kernel
from rulec.search.ge.descent import descend
from rulec.search.ge.finish import Finisher
from rulec.search.ge.island import Breeding, Island, Population
from rulec.search.ge.reading import reading_of
from rulec.search.ge.schedule import Effort, Schedule
from rulec.search.ge.style import BY_CASES, BY_DESCENT, BY_THRESHOLDS, OF_GRAMMAR, Style
from rulec.search.ge.variation import Rates
from rulec.search.genome.language import library_for, tables_for
from rulec.search.genome.scoring import kernel_for
from rulec.search.genome.seeding import genome_of, numbers_in
from rulec.search.genome.sentence import no_rule_found
from rulec.search.log import Generation
from rulec.search.origins import Origins
from rulec.search.run import Outcome, Run
from rulec.search.stats.front import SizePenalty
from rulec.search.stats.loss import LAW, NEARLY_EXACT, Loss
from rulec.search.stats.regression import Squared, SquaredLog
from rulec.search.stats.sampling import capped
from rulec.search.stats.selection import Curve
from rulec.search.stats.splits import Split
from rulec.search.stats.trial import Trial
from rulec.search.teacher.curve import TaughtCurve
from rulec.search.teacher.lesson import Lesson, lesson_in_classes
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

_TAUGHT_PENALTY = SizePenalty(0.0065, 0.05)  # On the share of a teacher's labels that are missed.
_CODONS, _MOST_GROWN_CODONS = 96, 1024
_RIVALS = 4
_LEAST_GENERATIONS, _LEAST_POPULATION = 200, 50  # A small budget does more in a small population.
_LAST_ROWS = 1024
_ISLANDS_SHARE, _LONE_ISLAND_SHARE = 0.8, 0.35  # Of the effort.
_LEAST_SPREAD_EVALUATIONS = 400_000  # With fewer, four islands each get nowhere.
_TRUTH_TABLE_EVALUATIONS = 2_000_000  # Without noise, a stall is no sign that the search is done.
_ROUND_GENERATIONS = 10, 40  # Between meetings of the islands; more as the search goes on.


class Evolution:
    """One search, with one grammar, of the table as it is or centred on its `origins`."""

    def __init__(self, run: Run, name: str, origins: Origins | None = None) -> None:
        self.run, self.name, self.origins = run, name, origins
        self.options, self.monitor, self.tables = run.options, run.monitor, tables_for(run)
        self.data = self._centred(run.plan.data)
        numbers = numbers_in(run.start) if run.start else []
        self.reading = reading_of(self.tables, self.data, numbers, run.loss)
        if run.detector and not self.reading.has_log_odds:
            raise RulecError(
                f"a detector needs a score, and {self.tables.grammar.name} gives none here; use "
                "the additive method, or two classes and a grammar of numbers with <const>"
            )
        self.descends = self.tables.has_constants and self.reading.is_smooth
        self.library = library_for(run, self.tables, with_slopes=self.descends)
        self.is_lexicase, self.style = self._is_lexicase(), self._style()
        self.effort, self.evaluations, self.generations = Effort(), 0, 0
        self.is_solved = False

    def _centred(self, data: Dataset) -> Dataset:
        return self.origins.centred(data) if self.origins else data

    def _is_lexicase(self) -> bool:
        if self.options.selection:
            return self.options.selection == "lexicase"
        return not (self.tables.has_constants or self.options.tournament)

    def _style(self) -> Style:
        grammar, options = self.tables.grammar.name, self.options
        style = BY_CASES if self._is_lexicase() else BY_THRESHOLDS
        if self.descends:
            style = OF_GRAMMAR.get(grammar, BY_DESCENT)
        affordable = max((options.evaluations or inf) / _LEAST_GENERATIONS, _LEAST_POPULATION)
        return style._replace(
            population=options.population or int(min(style.population, affordable)),
            patience=options.patience or style.patience,
        )

    def _kernel(self, data: Dataset, loss: Loss | None = None) -> Kernel:
        reading = replace(self.reading, loss=loss or self.reading.loss)
        kernel = kernel_for(self.library, reading.rows(self.tables, data), reading.loss)
        kernel.max_size = self.run.max_nodes - self.reading.overhead
        return kernel

    @property
    def _breeding(self) -> Breeding:
        options = self.options
        length = self.tables.codons_for(options.genome_length or _CODONS)
        may_grow = self.effort.is_given and not (options.genome_length or self.descends)
        return Breeding(
            self.style,
            length,
            max(length, _MOST_GROWN_CODONS * may_grow),
            None if self.is_lexicase else options.tournament or _RIVALS,
            Rates.of(options),
            options.log is not None,
        )

    def _splits(self) -> list[Split]:
        """A small effort goes to one island, where one can speak for the rest."""
        run, effort = self.run, self.effort
        is_small = (self.options.evaluations or inf) < _LEAST_SPREAD_EVALUATIONS
        is_small |= effort.generations < inf
        needs_all = run.detector or run.options.cv or not run.plan.splitter.are_rows_independent
        return run.plan.splits()[: 1 if is_small and not needs_all else None]

    def _schedule(
        self,
        data: Dataset,
        rng: Generator,
        migrants: Genomes | None,
        effort: Effort,
        is_last: bool = False,
        is_relative: bool = False,
    ) -> Schedule:
        """A product of powers is linear in its logs, so relative errors lead descent to it."""
        rows = capped(data, max(2 * self.style.rows, _LAST_ROWS) if is_last else self.style.rows)
        is_relative &= self.style.seeks_law and type(self.run.loss) is Squared
        is_relative &= bool(rows.target.min() > 0)
        kernel = self._kernel(rows, SquaredLog.of(rows) if is_relative else None)
        if not self.descends:
            kernel.remember_scores()
        island = Island(kernel, rows, self.reading, self._breeding, rng)
        island.most_evaluations = effort.evaluations
        usual = (80 if self.descends else 150) // (1 if is_last else 2)
        generations = effort.generations if effort.is_given else usual
        return Schedule(island, migrants, generations, effort.is_given, is_last)

    def _evolved(
        self,
        stage: str,
        founded: Callable[[], list[Schedule]],
        deadline: float,
        solves: Callable[[int, Island], bool] = lambda _index, _island: False,
    ) -> list[Island]:
        """In rounds, so that all islands stop at the same point once one `solves` the problem."""
        monitor, name = self.monitor, f"{self.name}-{stage}"
        schedules, own = monitor.checkpoints.restored(name, founded), monitor.subordinate(False)
        own.deadline = min(deadline, monitor.deadline)
        while live := [n for n, each in enumerate(schedules) if not each.is_over]:
            done = max(each.generations for each in schedules)
            self.is_solved |= any(solves(n, each.island) for n, each in enumerate(schedules))
            if done and (own.should_stop() or (self.is_solved and stage == "islands")):
                break
            count = int(np.clip(done // 4, *_ROUND_GENERATIONS)) if schedules[1:] else 1
            jobs = [partial(schedules[n].advanced, count, own) for n in live]
            for n, schedule in zip(live, list(monitor.gather(jobs)), strict=True):
                schedules[n] = schedule
            if not own.should_stop():
                is_over = all(each.is_over for each in schedules)
                monitor.checkpoints.offer(name, schedules, is_last=is_over)
            self._show(schedules)
        islands = [each.island for each in schedules]
        self.is_solved |= any(map(solves, range(len(islands)), islands, strict=True))
        self.evaluations += sum(island.evaluations for island in islands)
        self.generations += max(each.generations for each in schedules)
        rows = zip_longest(*(island.log for island in islands))
        monitor.log += [Generation.joined(list(filter(None, row))) for row in rows]
        return islands

    def _show(self, schedules: list[Schedule]) -> None:
        effort, loss = self.effort, min(each.island.least_loss for each in schedules)
        generations = self.generations + max(each.generations for each in schedules)
        evaluations = self.evaluations + sum(each.island.evaluations for each in schedules)
        if schedules[0].is_last:
            self.monitor.record(loss)
        shares = [evaluations / effort.evaluations, generations / effort.generations]
        if effort.deadline < inf:
            shares.append(1 - (effort.deadline - time.monotonic()) / self._seconds)
        unbounded = 1 - 0.2 ** (generations / (8 * self.style.patience))
        self.monitor.show(min(max(shares), 1) if effort.is_given else unbounded, f"loss {loss:.4g}")

    def outcome(self, effort: Effort) -> Outcome:
        run = self.run
        kernel = self._kernel(self.data)
        if not (effort.is_given or run.plan.holds_out) and kernel.rows.bits is not None:
            effort = Effort(evaluations=_TRUTH_TABLE_EVALUATIONS)
        self.effort, self._seconds = effort, max(effort.deadline - time.monotonic(), 1e-9)
        finisher = Finisher(run, self.data, self.reading, kernel, self.origins)
        splits, migrants = self._splits(), self._seed(kernel)
        last_rng, *rngs = np.random.default_rng(run.seed).spawn(len(splits) + 1)
        curve, lesson = None, None
        if splits:
            curve, migrants = self._held_out(splits, rngs, migrants, finisher)
            # Counting wrong classes would let fitted thresholds follow the sample's luck.
            if self.tables.has_constants and not self.reading.is_smooth and splits[1:]:
                lesson = lesson_in_classes(run, splits, curve, last_rng)
        rows = self._labelled(lesson) if lesson else self.data
        left = effort.less(self.evaluations, self.generations)
        founded = partial(self._schedule, rows, last_rng, migrants, left, is_last=True)
        (last,) = self._evolved("last", lambda: [founded()], effort.deadline)
        self.monitor.evaluations += self.evaluations
        self.is_solved |= last.exact_size < inf
        front = last.front
        if self.descends:
            front = front._replace(reports=descend(kernel, front.genomes, 10))
        if not len(front.reports):
            raise no_rule_found(self.options.max_nodes)
        sizes, losses = front.reports["size"] + self.reading.overhead, front.reports["loss"]
        if curve and lesson:
            student = lesson.trial_of(finisher.drafts(front.genomes), sizes, run, splits)
            curve = TaughtCurve(
                curve, student, sizes[_TAUGHT_PENALTY.costs(losses, sizes).argmin()]
            )
            return finisher.outcome(front, int(student.best_within(np.array(curve.chosen))), curve)
        # A lone island has had too little effort to speak against a size that it never reached.
        guide = curve if curve and (splits[1:] or curve.shows_overfitting) else None
        outcome = finisher.outcome(front, self._best(front, guide, last.exact), curve)
        self.is_solved &= not finisher.is_series
        return outcome

    def _seed(self, kernel: Kernel) -> Genomes | None:
        if self.origins or not self.run.start:
            return None
        seed = genome_of(self.run.start, kernel, self._breeding.length, self.reading.numbers)
        return seed if self.tables.has_constants else Genomes(seed.codons)

    def _held_out(
        self, splits: list[Split], rngs: list[Generator], seed: Genomes | None, finisher: Finisher
    ) -> tuple[Curve, Genomes]:
        """The islands' curve, and the rules that they hand on."""
        effort = self.effort.share(_ISLANDS_SHARE if splits[1:] else _LONE_ISLAND_SHARE)
        effort = effort._replace(evaluations=np.ceil(effort.evaluations / len(splits)))

        def founded() -> list[Schedule]:
            return [
                self._schedule(self._centred(split.train), rng, seed, effort, is_relative=n % 2 > 0)
                for n, (split, rng) in enumerate(zip(splits, rngs, strict=True))
            ]

        def trial(index: int, island: Island) -> Trial:
            sizes = (island.front.reports["size"] + self.reading.overhead).tolist()
            drafts = finisher.drafts(island.front.genomes)
            return Trial.of_rules(drafts, splits[index], self.run.loss, sizes)

        def solves(index: int, island: Island) -> bool:
            """A fit of a few rows can be exact by luck, so it must hold on the others."""
            if island.exact_size == inf or (index, island.exact_size) in refuted:
                return False
            refuted.add((index, island.exact_size))
            errors = trial(index, island).errors
            return bool(errors[-1].mean() <= 1e3 * island.exact * self.data.baseline)

        refuted: set[tuple[int, float]] = set()
        islands = self._evolved("islands", founded, effort.deadline, solves)
        trials = shared_map(lambda n: trial(n, islands[n]), range(len(islands)))
        if not (trials := [each for each in trials if each.sizes]):
            raise no_rule_found(self.options.max_nodes)
        curve = Curve(trials, self.run.plan.sentence_penalty)
        handed = [island.front.genomes for island in islands] + [seed] * bool(seed)
        handed += [islands[0].population.genomes] * (len(islands) == 1)
        return curve.of_law(LAW) or curve, Genomes.joined(list(filter(None, handed)))

    def _best(self, front: Population, curve: Curve | None, exact: float) -> int:
        sizes, losses = front.reports["size"] + self.reading.overhead, front.reports["loss"]
        plan, is_counted = self.run.plan, not self.reading.is_smooth
        if losses.min() <= exact and (curve is None or (self.is_solved and not is_counted)):
            return int(np.where(losses <= exact, sizes, inf).argmin())
        if self.data.n_classes or is_counted:
            if curve is None:
                return int(plan.sentence_penalty.costs(losses, sizes, float(losses[0])).argmin())
            return curve.pick(sizes, losses, float(losses[0]))
        # The last population may find a law that no island did, at any size.
        if curve is None or losses.min() < NEARLY_EXACT or curve.of_law(LAW):
            return int(plan.formula_penalty.costs(losses, sizes).argmin())
        return curve.pick(sizes, losses, 1)

    def _labelled(self, lesson: Lesson) -> Dataset:
        """With the teacher's likeliest classes, each weighted by its lead."""
        shares = lesson.class_shares
        second, first = np.sort(shares, axis=0)[-2:]
        weights = lesson.data.weights * (first - second + 1e-3)
        return self._centred(replace(lesson.data, target=shares.argmax(axis=0), weights=weights))
