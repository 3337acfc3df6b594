"""Grammatical evolution of a whole rule, which stays a sentence of the user's grammar.

Islands evolve apart, each with a share of the rows held out. Their held-out errors choose the
size, and their best rules found a last population on all the rows.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.grammar.bnf import load_grammar
from rulec.grammar.tables import Tables
from rulec.limits import MAX_CODONS
from rulec.native.kernel import Genomes, Kernel
from rulec.rule.evaluate import predict
from rulec.rule.node import Node, const, rewrite
from rulec.rule.rule import Rule
from rulec.rule.simplify import simplify
from rulec.search.constants import Constants
from rulec.search.ge.descent import descend
from rulec.search.ge.island import Island, Schedule
from rulec.search.ge.reading import reading_of
from rulec.search.genome.language import library_for, tables_for
from rulec.search.genome.seeding import genome_of, numbers_in, sentence_genome
from rulec.search.genome.sentence import NoRuleError, is_finite, no_rule_found, rule_of
from rulec.search.origins import Origins
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.objective import Objective
from rulec.search.stats.splits import Split, capped, inner_splits, with_evidence_weights
from rulec.search.teacher.lesson import Teacher, can_teach
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

ISLANDS = 4
_FRONT_POINTS = 16
_MOST_ROWS = 20_000


def search(run: Run) -> Outcome:
    """A table far from zero is also searched centred. Its own origins may matter too, as to a
    law in kelvins, so the better of the two outcomes is kept."""
    tables = tables_for(run)
    if not (origins := Origins.of(run.data)):
        return _Search(run, tables).outcome(run)
    searches = [_Search(run, tables, origins)] if tables.has_constants else []
    outcomes: list[tuple[float, Outcome]] = []
    for each in (*searches, _Search(run, tables)):
        if not (outcomes and run.monitor.should_stop()):
            with suppress(NoRuleError):
                outcomes.append(each.priced(each.outcome(run)))
    if not outcomes:
        raise no_rule_found(run.options.max_nodes)
    return min(outcomes, key=lambda pair: pair[0])[1]


class _Search:
    def __init__(self, run: Run, tables: Tables, origins: Origins | None = None) -> None:
        self.options, self.monitor, self.tables = run.options, run.monitor, tables
        self.origins = origins
        self.real = with_evidence_weights(capped(run.data, _MOST_ROWS))
        self.data = origins.centred(self.real) if origins else self.real
        self.reading = reading_of(
            self.tables, self.data, numbers_in(run.start) if run.start else []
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

    def _kernel(self, data: Dataset, counts_misses: bool = False) -> Kernel:
        rows = self.reading.rows(self.tables, data)
        if counts_misses and data.n_classes:
            self.reading.count_misses(rows, data)
        kernel = Kernel(self.library, rows)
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
            rows = capped(data, (512 if self.descends else 4096) * (2 if is_last else 1))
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
            expected = (ISLANDS + 1) * min(self.generations // 2, 4 * options.patience)
            monitor.show(1 - 0.2 ** (self.generations_run / expected), f"loss {loss:.4g}")
        return island

    def outcome(self, run: Run) -> Outcome:
        data, start = self.data, None if self.origins else run.start
        kernel = self._kernel(data)
        seed = genome_of(start, kernel, self.length, self.reading.numbers) if start else None
        if seed and not self.tables.has_constants:
            seed = Genomes(seed.codons)
        splits = inner_splits(data, ISLANDS)
        last_rng, *rngs = np.random.default_rng(run.seed).spawn(len(splits) + 1)
        jobs = [
            partial(self._evolved, f"island{index}", split.train, rng, seed)
            for index, (split, rng) in enumerate(zip(splits, rngs, strict=True))
        ]
        islands = list(self.monitor.gather(jobs))
        migrants = Genomes.joined([*(i.front.genomes for i in islands), *([seed] if seed else [])])
        taught = self._taught(islands, splits, last_rng)
        last = self._evolved("last", taught or data, last_rng, migrants, is_last=True)
        front = last.front
        self.monitor.evaluations = sum(island.evaluations for island in [*islands, last])
        if self.descends:
            front = front._replace(reports=descend(kernel, front.genomes, 10))
        sizes = front.reports["size"]
        if not len(sizes):
            raise no_rule_found(self.options.max_nodes)
        held_out = self._held_out_errors(islands, splits, sizes)
        best = int(self._costs(front.reports["loss"], held_out, sizes, bool(taught)).argmin())
        rows = np.unique([best, *np.linspace(0, len(sizes) - 1, _FRONT_POINTS).astype(int)])
        rules = [tree and self._rule(tree, kernel) for tree in kernel.decode(front.genomes[rows])]
        are_finite = shared_map(lambda rule: rule and is_finite(rule, run.data), rules)
        candidates: list[Candidate] = []
        chosen = 0
        for row, rule, is_usable in zip(rows, rules, are_finite, strict=True):
            if rule and is_usable:
                chosen = len(candidates) if row <= best else chosen
                candidates.append(Candidate(rule, float(held_out[row])))
        if not candidates:
            raise no_rule_found(self.options.max_nodes)
        return Outcome(candidates, chosen)

    def priced(self, outcome: Outcome) -> tuple[float, Outcome]:
        """The cost of the chosen rule. No estimate stays below its rule's error in double
        precision, as one from rows that float32 has rounded alike would."""
        errors = [
            self.real.error(predict(rule, self.real.columns)) for rule, _ in outcome.candidates
        ]
        pairs = zip(outcome.candidates, errors, strict=True)
        candidates = [
            Candidate(rule, max(estimate or 0, error)) for (rule, estimate), error in pairs
        ]
        rule, estimate = candidates[chosen := outcome.chosen or 0]
        own = errors[chosen] / (1 if self.data.n_classes else self.real.baseline or 1)
        cost = self._costs(np.array([own]), np.array([estimate]), np.array([rule.size]))
        return float(cost[0]), Outcome(candidates, chosen)

    def _taught(self, islands: list[Island], splits: list[Split], rng: Generator) -> Dataset | None:
        """Rows labelled by a teacher, where counting wrong classes would let fitted thresholds
        follow the sample's luck, and the teacher beats the islands."""
        data = self.data
        if self.reading.is_smooth or not self.tables.has_constants or not can_teach(data):
            return None
        objective = Objective.of_classes(data.target, data.n_classes, data.weights)
        lesson = Teacher(data, objective).lesson([], rng)
        own = self._held_out_errors(islands, splits, np.arange(1.0, self.length)).min()
        if not lesson or lesson.misses >= own or self.monitor.should_stop():
            return None
        shares = lesson.objective.shares
        second, first = np.sort(shares, axis=0)[-2:]
        weights = lesson.data.weights * (first - second + 1e-3)
        return replace(lesson.data, target=shares.argmax(axis=0), weights=weights)

    def _held_out_errors(self, islands: list[Island], splits: list[Split], sizes: Floats) -> Floats:
        """For each size, the error of the islands' best rules within it."""
        totals, baseline = np.zeros(len(sizes)), self.data.baseline
        for island, split in zip(islands, splits, strict=True):
            kernel = self._kernel(split.held, counts_misses=True)
            errors = (
                kernel.score(island.front.genomes)["loss"].astype(np.float64) / kernel.rows.unit**2
            )
            errors = np.append(
                baseline, np.minimum(errors, 1 if self.data.n_classes else 10 * baseline)
            )
            errors[0] = errors[min(1, len(errors) - 1)]
            totals += (
                errors[island.front.reports["size"].searchsorted(sizes, "right")]
                * split.held.weights.sum()
            )
        return totals / sum(split.held.weights.sum() for split in splits)

    def _costs(
        self, losses: Floats, held_out: Floats, sizes: Floats, is_taught: bool = False
    ) -> Floats:
        """Each point's held-out error, steadied by its training loss, and the price of its size."""
        own: Floats = np.log(losses.astype(np.float64) + (0.05 if self.data.n_classes else 1e-7))
        if is_taught:
            return own + 0.0065 * sizes
        floor = 0.05 if self.data.n_classes else 1e-7 * self.data.baseline + 1e-300
        price = 0.002 * min(1, 1000 / len(self.data)) ** 0.5
        costs: Floats = 0.7 * np.log(held_out + floor) + 0.3 * own + price * sizes
        return costs

    def _rule(self, tree: Node, kernel: Kernel) -> Rule | None:
        """With short constants, and tidied if the result is still a sentence of the grammar."""
        constants = Constants(
            rule_of(self.reading.steps(tree), self.tables, self.data), capped(self.data, 4096)
        )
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
        if (tidy := simplify(sentence)) != sentence and sentence_genome(tidy, kernel, self.length):
            sentence = tidy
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
