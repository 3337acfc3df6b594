"""A plain rule, or units of <linear>, or both: whichever held-out rows prefer within the budget."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from rulec.errors import RulecError, SourceError
from rulec.grammar.phrases import LINEAR
from rulec.rule.node import Node
from rulec.search.additive.search import SumSearch
from rulec.search.additive.standard import JUMP_SYMBOLS
from rulec.search.genome.language import bind_to_data
from rulec.search.genome.sentence import NoRuleError
from rulec.search.pricing import Pricer
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.predictions import from_outputs
from rulec.search.stats.selection import Curve, SettledCurve
from rulec.search.stats.trial import Trial
from rulec.search.units.evolution import Evolution
from rulec.search.units.finish import Finished, finished
from rulec.search.units.shapes import Shape, sampled_shapes
from rulec.search.units.workshop import Workshop

_PROBE_NODES = 90  # Enough to tell whether single columns matter most.
_BESIDE_SHARES = (0.4, 1)  # Of the plain rule's size, for the part that stands beside units.
_NEAR = 1.15  # A plain rule with this much of the network's error may yet win, given all its time.
_LEAST_EDGE = 0.02  # Of the error. A rule that can be read wins a near tie.
_MOST_FINALISTS = 3


def search(run: Run) -> Outcome:
    assert run.options.grammar is not None
    banned = JUMP_SYMBOLS * bool(run.options.smooth)
    grammar = bind_to_data(run.options.grammar, run.data, {LINEAR: [Node(LINEAR)]}, banned)
    shapes, pricer = sampled_shapes(grammar), Pricer(run)
    try:
        plain = SumSearch(pricer.run_of_plain_rules())
    except SourceError:  # Every term needs <linear>, since the grammar itself is sound.
        return _units_alone(pricer, shapes)
    return _Contest(pricer, plain).outcome(shapes * run.plan.has_units * (not run.directions))


def _units_alone(pricer: Pricer, shapes: Sequence[Shape]) -> Outcome:
    run = pricer.run
    if run.directions:
        raise RulecError(f"a direction cannot be proved of <{LINEAR}>; add plain terms")
    workshop = Workshop(pricer, run.plan.splits(), [], 1)
    for best in Evolution(workshop, shapes, math.inf).ranking()[:_MOST_FINALISTS]:
        if networks := finished(workshop, best):
            trials = [Trial(split.held, split.clusters, run.loss) for split in workshop.splits]
            return _joined([], trials, networks, workshop)
    limit = pricer.budget if pricer.budget.is_limited else f"{workshop.sizer.max_nodes} nodes"
    raise NoRuleError(f"no unit of this grammar was found that fits {limit} and keeps its values")


def _held_error(curve: Curve, size: int) -> float:
    return float(curve.loss.as_variance(np.array(curve.units.mean(curve.losses(size)))))


class _Contest:
    """The plain search is finished only if it may win."""

    def __init__(self, pricer: Pricer, plain: SumSearch) -> None:
        self.pricer, self.plain, self.probe = pricer, plain, plain.probe(_PROBE_NODES)
        self.size = self.probe.curve.cheapest()
        self.probe_error = _held_error(self.probe.curve, self.size)
        # On few rows, a larger gain can be luck.
        self.edge = 1 + max(_LEAST_EDGE, self.probe.curve.units.n_observations**-0.5)
        self._finished: Outcome | None = None

    def _plain_outcome(self) -> Outcome:
        def search(run: Run) -> Outcome:
            is_first = run.max_nodes == self.plain.run.max_nodes
            return self.plain.outcome(self.probe) if is_first else SumSearch(run).outcome()

        self._finished = self._finished or self.pricer.outcome_of(search)
        return self._finished

    def _plain_beats(self, error: float) -> bool:
        if self.probe_error > _NEAR * self.edge * error:
            return False
        candidates, chosen, curve = self._plain_outcome()
        assert curve and chosen is not None
        return _held_error(curve, candidates[chosen].size) < self.edge * error

    def outcome(self, shapes: Sequence[Shape]) -> Outcome:
        plain, probe = self.plain, self.probe
        if not shapes or plain.monitor.should_stop():
            return self._plain_outcome()
        beside = [plain.rules_of(probe, share * self.size) for share in _BESIDE_SHARES if self.size]
        noise = min(self.probe_error, 1)
        workshop = Workshop(self.pricer, plain.splits, list(filter(None, beside)), noise)
        for best in Evolution(workshop, shapes, self.probe_error).ranking()[:_MOST_FINALISTS]:
            if self._plain_beats(best.held_error / _NEAR):  # Even after longer training.
                break
            if networks := finished(workshop, best):
                if self._plain_beats(networks[-1][0].held_error):
                    break
                smaller = self._finished or self.pricer.affordable(plain.sketch(probe))
                trials = [trial.copy() for trial in probe.curve.trials]
                return _joined(smaller.candidates, trials, networks, workshop)
        return self._plain_outcome()


def _joined(
    plain: list[Candidate], trials: list[Trial], networks: Sequence[Finished], workshop: Workshop
) -> Outcome:
    """The networks stand on the curve beyond every plain rule, with the last one chosen."""
    sizes = [candidate.size for candidate in plain] + [n for trial in trials for n in trial.sizes]
    size, candidates = max(sizes, default=0), list(plain)
    for trained, rule in networks:
        candidates.append(Candidate(rule, size := size + 1))
        for trial, scores in zip(trials, trained.held_scores, strict=True):
            outputs = workshop.loss.outputs_of(scores)
            trial.add(size, -size, partial(from_outputs, outputs, trial.held))
    penalty = workshop.run.plan.sum_penalty._replace(per_node=0)  # The budget is the only price.
    return Outcome(candidates, len(candidates) - 1, SettledCurve(trials, penalty, size))
