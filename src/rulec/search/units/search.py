"""A plain rule, or units of <linear>, or both: whichever held-out rows prefer within the budget."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from rulec.budget import Cost
from rulec.errors import RulecError, SourceError
from rulec.grammar.linear import LINEAR
from rulec.rule.node import Node
from rulec.rule.rule import Rule
from rulec.search.additive.search import SumSearch
from rulec.search.additive.standard import JUMP_SYMBOLS
from rulec.search.genome.language import bind_to_data
from rulec.search.genome.sentence import NoRuleError
from rulec.search.pricing import Pricer
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.predictions import from_outputs
from rulec.search.stats.selection import Curve, SettledCurve
from rulec.search.stats.trial import Trial
from rulec.search.units.evolution import Evolution, overfits
from rulec.search.units.shapes import sampled_shapes
from rulec.search.units.workshop import Trained, Workshop

_UNBUDGETED_NODES = 1000
_PROBE_NODES = 90  # Enough to tell whether single columns matter most.
_BESIDE_SHARES = (0.4, 1)  # Of the plain rule's size, for the part that stands beside units.
_NEAR = 1.15  # A plain rule with this much of the network's error may yet win, given all its time.
_PLAIN_EDGE = 1.02  # A rule that can be read wins a near tie.
_LAST_EFFORT, _OVERFIT_LAST_EFFORT = 4, 1.5
_SPARE_SHARE = 0.08
"""Of the budget, which a second point leaves free for the scales of `--like` and `--input`."""
_MOST_SHRINKINGS, _MOST_FINALISTS = 6, 3

Finished = tuple[Trained, Rule]


def search(run: Run) -> Outcome:
    assert run.options.grammar is not None
    banned = JUMP_SYMBOLS * bool(run.options.smooth)
    grammar = bind_to_data(run.options.grammar, run.data, {LINEAR: [Node(LINEAR)]}, banned)
    shapes, pricer, splits = sampled_shapes(grammar), Pricer(run), run.plan.splits()
    try:
        plain = SumSearch(pricer.run_of_plain_rules())
    except SourceError:  # Every term needs <linear>, since the grammar itself is sound.
        plain = None
    if run.directions and plain is None:
        raise RulecError(f"a direction cannot be proved of <{LINEAR}>; add plain terms")
    if plain and (run.directions or not shapes):
        return pricer.affordable(plain.outcome())
    probe = plain and plain.probe(_PROBE_NODES)
    size = probe.curve.cheapest() if probe else 0
    plain_error = _held_error(probe.curve, size) if probe else math.inf
    sizes = [share * size for share in _BESIDE_SHARES if size]
    beside = [plain.rules_of(probe, each) for each in sizes] if plain and probe else []
    is_limited = run.options.max_nodes or (run.budget and run.budget.is_limited)
    max_nodes = run.max_nodes if is_limited else _UNBUDGETED_NODES
    max_nodes -= run.reserved_nodes
    workshop = Workshop(run, splits, list(filter(None, beside)), min(plain_error, 1), max_nodes)
    is_over = plain and run.monitor.should_stop()
    ranking = [] if is_over else Evolution(workshop, shapes, plain_error).ranking()
    outcome = Outcome([])
    if plain and probe:
        is_near = not ranking or plain_error < _NEAR * ranking[0].held_error
        outcome = pricer.affordable(plain.outcome(probe) if is_near else plain.sketch(probe))
        assert outcome.curve and outcome.chosen is not None
        plain_error = _held_error(outcome.curve, outcome.candidates[outcome.chosen].size)
    for best in ranking[:_MOST_FINALISTS]:
        if plain_error < best.held_error / _PLAIN_EDGE:
            break
        with np.errstate(all="ignore"):
            finished = _finished(workshop, best, max_nodes)
        if finished:
            is_better = _PLAIN_EDGE * min(finished[-1][0].held_error, best.held_error) < plain_error
            return _joined(outcome, finished, workshop) if is_better else outcome
    return _or_refusal(outcome, run)


def _or_refusal(outcome: Outcome, run: Run) -> Outcome:
    if not outcome.candidates:
        limit = run.budget if run.budget and run.budget.is_limited else f"{run.max_nodes} nodes"
        raise NoRuleError(f"no unit of this grammar was found that fits {limit}")
    return outcome


def _held_error(curve: Curve, size: int) -> float:
    return float(curve.loss.as_variance(np.array(curve.units.mean(curve.losses(size)))))


def _within_budget(
    workshop: Workshop, trained: Trained, max_nodes: int, rng: np.random.Generator
) -> Finished | None:
    """Its export may need a finer form than it was sized for, and then it is pruned further."""
    structure, pricer, reserve = trained.structure, workshop.pricer, np.zeros(2)
    for _ in range(_MOST_SHRINKINGS):
        rule = workshop.rule(trained)
        cost = pricer.cost(rule) if workshop.run.budget else Cost(0, 0)
        if pricer.budget.admits(cost) and rule.size <= max_nodes:
            return trained, rule
        if math.inf in cost:
            return None
        reserve += np.maximum(np.subtract(cost, pricer.budget.most), 0)
        widths = workshop.widths(structure, Cost(*reserve))
        while widths and np.all(np.greater_equal(widths, trained.network.widths)):
            reserve = 1.3 * reserve + 2
            widths = workshop.widths(structure, Cost(*reserve)) if reserve[0] < cost.bytes else None
        if not widths:
            return None
        trained = workshop.narrowed(structure, trained.exact, widths, workshop.steps, rng)
    return None


def _finished(workshop: Workshop, best: Trained, max_nodes: int) -> list[Finished]:
    """Trained at length, on all the rows too; and before it, a somewhat smaller one."""
    run, structure = workshop.run, best.structure
    rng = np.random.default_rng([run.seed, 4])
    if not run.monitor.should_stop():
        run.monitor.show(0.8, f"loss {best.held_error:.4g}")
        effort = (
            _OVERFIT_LAST_EFFORT if overfits(best) and not structure.is_taught else _LAST_EFFORT
        )
        whole = workshop.trained(structure, best.network.widths, rng, effort, is_kept=True)
        best = whole if whole and not run.monitor.should_stop() else best
    if not (largest := _within_budget(workshop, best, max_nodes, rng)):
        return []
    spare = Cost(*np.nan_to_num(np.multiply(_SPARE_SHARE, workshop.pricer.budget.most), posinf=0))
    widths, own = workshop.widths(structure, spare), largest[0]
    if (
        run.monitor.should_stop()
        or not widths
        or np.all(np.greater_equal(widths, own.network.widths))
    ):
        return [largest]
    smaller = workshop.narrowed(structure, own.exact, widths, workshop.steps // 2, rng)
    return [(smaller, workshop.rule(smaller)), largest]


def _joined(plain: Outcome, finished: Sequence[Finished], workshop: Workshop) -> Outcome:
    """The networks stand on the curve beyond every plain rule, with the last one chosen."""
    run, splits = workshop.run, workshop.splits
    trials = [Trial(split.held, split.clusters, run.loss) for split in splits]
    if plain.curve:
        trials = [trial.copy() for trial in plain.curve.trials[: len(splits)]]
    size, candidates = max(max(trial.sizes, default=0) for trial in trials), list(plain.candidates)
    size = max([size, *(candidate.size for candidate in candidates)])
    for trained, rule in finished:
        candidates.append(Candidate(rule, size := size + 1))
        for trial, scores in zip(trials, trained.held_scores, strict=True):
            outputs = workshop.loss.outputs_of(scores)
            trial.add(size, -size, partial(from_outputs, outputs, trial.held))
    return Outcome(
        candidates, len(candidates) - 1, SettledCurve(trials, run.plan.sum_penalty, size)
    )
