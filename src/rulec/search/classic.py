"""Tsoulos, "Learning Functions and Classes Using Rules" (2022), section 2.2."""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.grammar.bnf import load_grammar
from rulec.limits import MAX_CODONS
from rulec.native.kernel import Genomes, Kernel, Rows
from rulec.rule.decisions import by_nearest
from rulec.rule.evaluate import predict
from rulec.rule.interval import bounds
from rulec.rule.node import Node
from rulec.rule.rule import Rule
from rulec.search.genome.genetics import Brood, codon_range, random_codons
from rulec.search.genome.language import input_values, library_for, tables_for
from rulec.search.genome.scoring import kernel_for
from rulec.search.genome.seeding import genome_of, numbers_in
from rulec.search.genome.sentence import (
    is_finite,
    no_rule_found,
    numbered_steps,
    plain_constants,
    rule_of,
)
from rulec.search.genome.tidying import tidied_sentence
from rulec.search.log import Generation
from rulec.search.numbering import aim_at_numbers, number_classes
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.loss import LAW
from rulec.search.stats.safety import clamping_step, is_tame, near_ranges, target_limits
from rulec.table.dataset import Dataset

_LEAST_CLAMPED_NODES = 10  # The shortest if / else, and a clamp.
_MOST_REACH = 10  # Of an unclamped rule near its data, in ranges of the targets.
_MOST_LENGTHENING = 4
_ELITES = 8  # From the last generation, and as many again from those that once led.


def search(run: Run) -> Outcome:
    *_, last = outcomes(run, [run.options.generations])
    return last


def outcomes(run: Run, stops: Collection[int]) -> Iterator[Outcome]:
    """The elites at each of these generations, and when the search is cut short."""
    data, options = run.plan.data, run.options
    tables = tables_for(run)
    numbers = (run.start and numbers_in(run.start)) or number_classes(data)
    rows = Rows(
        input_values(tables.inputs, data, numbers),
        len(tables.inputs),
        data.weights / data.weights.sum(),
    )
    aim_at_numbers(rows, data, numbers, run.loss)
    has_decision = numbers and all(node.op != "label" for node in tables.inputs)
    kernel = kernel_for(library_for(run, tables), rows, run.loss)
    kernel.passes = options.passes
    reserved = by_nearest(numbers).size if has_decision else 0
    if not numbers and run.max_nodes >= _LEAST_CLAMPED_NODES:
        reserved = clamping_step((0, 0)).size
    kernel.max_size = run.max_nodes - reserved
    kernel.remember_scores()
    start = _start_genome(run.start, kernel, options.genome_length, numbers) if run.start else None
    # A shipped grammar is no promise to the user, so its rules may be shortened beyond it.
    is_shipped = load_grammar(options.grammar or "").is_shipped
    length = None if is_shipped else min(options.passes * options.genome_length, MAX_CODONS)

    def whole(tree: Node) -> Rule:
        return rule_of(numbered_steps(tree, numbers), tables, data)

    for elites in _evolve(kernel, run, stops, start):
        trees = (plain_constants(tree) for tree in kernel.decode(Genomes(elites)) if tree)
        finite = (tree for tree in dict.fromkeys(trees) if is_finite(whole(tree), data))
        pruned = dict.fromkeys(
            whole(tidied_sentence(tree, kernel, length, data)) for tree in finite
        )
        safe = pruned if numbers else (_bounded(rule, data, run.max_nodes) for rule in pruned)
        fitting = [rule for rule in safe if rule and rule.size <= run.max_nodes]
        if not fitting:
            raise no_rule_found(options.max_nodes)
        yield Outcome(list(map(Candidate, fitting)))


def _start_genome(rule: Rule, kernel: Kernel, length: int, numbers: list[float]) -> Genomes:
    """Longer than asked if it must be, since folded constants take a codon for every digit."""
    with suppress(RulecError):
        return genome_of(rule, kernel, length, numbers)
    return genome_of(rule, kernel, min(_MOST_LENGTHENING * length, MAX_CODONS), numbers)


def _bounded(rule: Rule, data: Dataset, max_nodes: int) -> Rule | None:
    """Nothing in the search keeps a pole from lying between two training rows. So the value is
    clamped, unless it stays near the targets anyway, or is a law without a pole."""
    (low, high), limits = (
        bounds(rule.steps[0].value, near_ranges(data), rule.functions),
        target_limits(data),
    )
    assert limits
    if limits[0] <= low and high <= limits[1]:
        return rule
    clamped = replace(rule, steps=(*rule.steps, clamping_step(limits)))
    if is_tame((low, high), float(np.ptp(data.target)), _MOST_REACH) and (
        clamped.size > max_nodes or data.error(predict(rule, data.columns)) < LAW * data.baseline
    ):
        return rule
    return clamped if clamped.size <= max_nodes else None


@dataclass
class _Generation:
    number: int
    codons: Array
    reports: Array
    brood: Brood
    """The chance that will make the next generation."""
    rng: Generator
    log: list[Generation] = field(default_factory=list)
    record: float = np.inf
    leaders: deque[Array] = field(default_factory=lambda: deque(maxlen=_ELITES))


def _evolve(
    kernel: Kernel, run: Run, stops: Collection[int], start: Genomes | None
) -> Iterator[Array]:
    options, monitor = run.options, run.monitor
    size, limit = options.population, codon_range(kernel.tables)
    shape = (size, start.codons.shape[1] if start else options.genome_length)
    kept = min(max(round(options.selection_rate * size), 1), size - 1)
    rivals = options.tournament or (4 if size <= 100 else 10)

    def draw(rng: Generator) -> Brood:
        return Brood.draw(rng, shape, (size - kept + 1) // 2, rivals, options.mutation_rate, limit)

    def first() -> _Generation:
        rng = np.random.default_rng(run.seed)
        codons = random_codons(rng, shape, limit)
        if start:
            codons[:kept] = start.codons
        return _Generation(1, codons, kernel.score(Genomes(codons)), draw(rng), rng)

    def draw_next() -> None:
        now.brood = draw(now.rng)

    now = monitor.checkpoints.restored("population", first)
    monitor.log = now.log
    while True:
        monitor.checkpoints.offer("population", now)
        codons, losses = now.codons, now.reports["loss"].copy()
        order = losses.argsort(kind="stable")
        if options.log is not None:
            now.log.append(Generation.of(now.reports, now.reports[kept * (now.number > 1) :]))
        if losses[order[0]] < now.record:
            now.record = float(losses[order[0]])
            now.leaders.append(codons[order[0]].copy())
        monitor.record(now.record)
        monitor.show(now.number / max(stops), f"generation {now.number}, loss {now.record:.4g}")
        is_last = now.number == max(stops) or monitor.should_stop()
        if is_last or now.number in stops:
            distinct, rows = np.unique(losses, return_index=True)
            yield np.vstack([codons[rows[np.isfinite(distinct)][:_ELITES]], *reversed(now.leaders)])
        if is_last:
            return
        children = now.brood.children(codons, order)[: size - kept]
        reports = kernel.score(Genomes(children), draw_next, cutoff=float(losses[order[kept - 1]]))
        for old, new in ((codons, children), (now.reports, reports)):
            old[:kept], old[kept:] = old.take(order[:kept], axis=0), new
        now.number += 1
