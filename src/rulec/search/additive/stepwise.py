"""Stepwise selection: each step evolves candidate terms, then adds, removes and replaces."""

import math

import numpy as np
from numpy.random import Generator

from rulec.native.kernel import Library
from rulec.rule.node import Node, replaced
from rulec.search.additive import linear
from rulec.search.additive.breeder import Effort
from rulec.search.additive.candidates import Proposer
from rulec.search.additive.costs import Limit, Use
from rulec.search.additive.linear import Design, Fit, Sample
from rulec.search.additive.moves import ActiveSet
from rulec.search.additive.present import PresentSum
from rulec.search.additive.stage import Stage
from rulec.search.additive.thresholds import best_cut, cuts_in
from rulec.search.stats.dependence import Dependence
from rulec.search.stats.objective import Objective
from rulec.table.dataset import Dataset

_PROHIBITIVE_NATS = 1e30
_MOST_FAILURES = 2  # Steps in a row that change nothing.
_EXACT_PENALTY = 3.0  # Once a fit is exact, all that is left is to get simpler.
_PINNED_STEPS = 4
_OVERSHOOTS = (5, 10, 20)  # Nodes past the size limit, which other terms must then give back.


def _identity(uses: list[Use]) -> frozenset[tuple[Node, int]]:
    return frozenset((term.node, output) for term, output in uses)


class Stepwise:
    def __init__(
        self,
        data: Dataset,
        objective: Objective,
        library: Library,
        effort: Effort,
        limit: Limit,
        rng: Generator,
        dependence: Dependence | None = None,
    ) -> None:
        self.limit, self.rng, self.n_outputs = limit, rng, len(objective.targets)
        self.present = PresentSum(objective, dependence)
        self.proposer = Proposer(data, self.present, library, effort, limit, rng)
        self.stages: list[Stage] = []
        self.penalty, self.removal_penalty = 0.0, math.inf
        self._failures = 0
        self._visited: set[frozenset[tuple[Node, int]]] = set()
        self._pinned_until: dict[Use, int] = {}
        self._record()

    @property
    def is_finished(self) -> bool:
        return self._failures >= _MOST_FAILURES or not len(self.proposer.breeder.stock)

    def release(self) -> None:
        """Let go of all that a next step would need. The stages remain."""
        del self.present, self.proposer, self._pinned_until

    def _record(self) -> None:
        self._visited.add(_identity(self.present.uses))
        self.stages.append(self.present.stage())
        self.proposer.offer_parts()

    def _adopt(self, uses: list[Use], design: Design, fit: Fit, sample: Sample | None) -> None:
        self.present.adopt(uses, design, fit, sample)
        self._record()

    def take_over(self, stages: list[Stage]) -> None:
        """Carry on from the last of another search's stages, and keep the rest as history."""
        last, present, builder = stages[-1], self.present, self.proposer.builder
        terms = {old: builder.term(old.node, old.codons, old.nats) for old, _ in last.uses}
        uses = [Use(new, output) for old, output in last.uses if (new := terms[old])]
        if not uses or len(uses) < len(last.uses):
            return
        present.ridge = last.ridge
        present.objective = present.objective.with_noise(last.noise).discounted(last.design_effect)
        design, objective = present.design_of(uses), present.objective
        fit = linear.evaluate(design, objective, last.weights)
        sample = linear.draw_sample(fit, objective, self.rng)
        self._adopt(uses, design, linear.solve(design, objective, fit.weights, sample), sample)
        shift = max(self.stages[-1].error - last.error, 0)
        self.stages[1:1] = [stage._replace(error=stage.error + shift) for stage in stages[1:-1]]

    def step(self) -> None:
        present, before = self.present, len(self.stages)
        sample = linear.draw_sample(present.fit, present.objective, self.rng)
        room = self.limit.room(self.stages[-1].nodes)
        most_added = 1 + len(present.uses) // 4 + self.n_outputs // 3
        candidates = self.proposer.propose(sample, self.penalty, room, 16 + 2 * most_added)
        model, least_penalty = self.proposer.quadratic_model(candidates, sample), 0.0
        if present.is_exact:
            least_penalty = self.penalty = self.removal_penalty = _EXACT_PENALTY
        pinned = np.zeros(len(model.pull), bool)
        own = slice(self.n_outputs, model.n_present)
        pinned[own] = [self._pinned_until.get(use, 0) > before for use in present.uses]
        for count, pins in ((most_added, pinned), (most_added, pinned | True), (1, pinned | True)):
            active = ActiveSet(model, room, pins)
            active.select(count, self.removal_penalty, least_penalty=least_penalty)
            self.penalty = active.penalty
            if self._try(active, candidates, sample):
                break
            # The quadratic model underrates a term that nearly separates a class.
            dropped = (u for i, u in enumerate(present.uses, own.start) if i not in active.kept)
            self._pinned_until |= dict.fromkeys(dropped, before + _PINNED_STEPS)
        is_stuck = len(self.stages) == before and room < _OVERSHOOTS[-1]
        for overshoot in _OVERSHOOTS if is_stuck else ():
            active = ActiveSet(model, room, pinned & False)
            active.select(overshoot // 4, 0, overshoot)
            active.shrink_to_fit()
            active.select(2, 0)
            if self._try(active, candidates, sample):
                break
        if present.objective.loss.has_noise and len(self.stages) > before:
            self._retune_cuts(sample)
        self._failures = 0 if len(self.stages) > before else self._failures + 1

    def _retune_cuts(self, sample: Sample | None) -> None:
        """Those of the newest terms. Variation alone would have to move each term's separately."""
        present, builder = self.present, self.proposer.builder
        older = {use.term for use in self.stages[-2].uses}
        for cut in cuts_in([use for use in present.uses if use.term.bare not in older]):
            if moved := best_cut(cut, present, builder.evaluate):
                pairs = zip(present.uses, present.fit.weights[1:], strict=True)
                old = {replaced(term.node, cut, moved): (term, w) for (term, _), w in pairs}
                terms = {
                    term if node == term.node else builder.term(node, term.codons, term.nats): w
                    for node, (term, w) in old.items()
                }
                uses = [Use(term, 0) for term in terms if term]
                start = np.array([present.fit.weights[0], *(terms[use.term] for use in uses)])
                design = present.design_of(uses)
                fit = linear.solve(design, present.objective, start, sample)
                if fit.loss < present.fit.loss and self.limit.holds(uses):
                    self._adopt(uses, design, fit, sample)

    def _try(self, active: ActiveSet, candidates: list[Use], sample: Sample | None) -> bool:
        """Adopt the active set if the true loss bears out the quadratic model."""
        present, model = self.present, active.model
        listed, finished = present.uses + candidates, {use.term: use.term for use in present.uses}
        by_node = {term.node: term for term in finished}
        chosen: dict[Use, float] = {}
        extra = -model.complexities[: model.n_present].sum()
        for index, weight in list(zip(active.kept, active.weights, strict=True))[self.n_outputs :]:
            term, output = listed[index - self.n_outputs]
            if term not in finished:
                stake = weight**2 * model.hessian[index, index] + 1e-9
                tolerance = min(math.sqrt((0.05 + 2e-4 * present.fit.loss) / stake), 0.05)
                if not (safe := self.proposer.builder.finished(term, tolerance)):
                    self.proposer.refuse(term)
                    model.optimism[index] = _PROHIBITIVE_NATS
                    continue
                finished[term] = by_node.setdefault(safe.node, safe)
            use = Use(finished[term], output)
            chosen[use] = chosen.get(use, 0) + weight
            extra += model.complexities[index]
        # Complexities shift as terms come to share parts, so without this the moves could cycle.
        if _identity(uses := list(chosen)) in self._visited or not self.limit.holds(uses):
            return False
        design = present.design_of(uses)
        weights = np.array([*active.weights[: self.n_outputs], *chosen.values()])
        fit = linear.solve(design, present.objective, weights, sample)
        penalty = active.removal_penalty(self.removal_penalty)
        if present.fit.loss - fit.loss <= 0.02 + penalty * extra * (0.5 if extra > 0 else 1):
            return False
        self.removal_penalty = penalty
        self._adopt(uses, design, fit, sample)
        return True
