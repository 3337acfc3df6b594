"""Stepwise selection: each step evolves candidate terms, then adds, removes and replaces."""

import math
from collections.abc import Callable
from functools import partial
from itertools import compress

import numpy as np
from numpy.random import Generator

from rulec.rule.node import Node
from rulec.search.additive import linear
from rulec.search.additive.breeder import Effort
from rulec.search.additive.candidates import Proposer
from rulec.search.additive.costs import Limit, Use
from rulec.search.additive.linear import Design, Fit, Sample
from rulec.search.additive.moves import ActiveSet, QuadraticModel
from rulec.search.additive.present import PresentSum
from rulec.search.additive.refining import Refiner
from rulec.search.additive.stage import Stage
from rulec.search.additive.stock import Stock
from rulec.search.additive.terms import Term, TermBuilder
from rulec.search.additive.vetting import Vetter
from rulec.search.stats.dependence import Dependence
from rulec.search.stats.objective import Objective

_PROHIBITIVE_NATS = 1e30
_MOST_FAILURES = 2  # Steps in a row that change nothing.
_MOST_REPRIEVES = 16  # Steps that change nothing, but rule out shapes of terms that cannot be had.
_EXACT_PENALTY = 3.0  # Once a fit is exact, all that is left is to get simpler.
_TERMS_PER_ADDITION = 4  # A step may add one term, and one more for each so many that it has.
_SPARE_CANDIDATES = 16  # For when the best are refused, or do the same work.
_MOST_ATTEMPTS = 8
_PINNED_STEPS = 4
_OVERSHOOTS = (5, 10, 20)  # Nodes past the size limit, which other terms must then give back.

type _Finished = dict[Term, Term | None]
"""What became of each term that a step has tidied, so that its later attempts need not."""


def _identity(uses: list[Use]) -> frozenset[tuple[Node, int]]:
    return frozenset((term.node, output) for term, output in uses)


class Stepwise:
    def __init__(
        self,
        builder: TermBuilder,
        objective: Objective,
        stock: Stock,
        effort: Effort,
        limit: Limit,
        rng: Generator,
        dependence: Dependence | None = None,
    ) -> None:
        self.limit, self.rng, self.n_outputs = limit, rng, len(objective.targets)
        self.present = PresentSum(objective, dependence)
        self.proposer = Proposer(builder, self.present, stock, effort, limit, rng)
        self.vetter, self.standard = Vetter(builder, self.present), builder.standard
        self.stages: list[Stage] = []
        self.penalty, self.removal_penalty = 0.0, math.inf
        self._failures = self._reprieves = self._n_refined = 0
        self._visited: set[frozenset[tuple[Node, int]]] = set()
        self._pinned_until: dict[Use, int] = {}
        self._record()

    @property
    def is_finished(self) -> bool:
        return self._failures >= _MOST_FAILURES or not len(self.proposer.breeder.stock.terms)

    def release(self) -> None:
        """Let go of all that a next step would need. The stages remain."""
        del self.present, self.proposer, self.vetter, self._pinned_until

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
        present, before, n_refused = self.present, len(self.stages), self.proposer.refusals.count
        sample = linear.draw_sample(present.fit, present.objective, self.rng)
        room = self.limit.room(self.stages[-1].nodes)
        most_added = 1 + len(present.uses) // _TERMS_PER_ADDITION + self.n_outputs // 3
        candidates = self.proposer.propose(
            sample, self.penalty, room, _SPARE_CANDIDATES + 2 * most_added
        )
        model = self.proposer.quadratic_model(candidates, sample)
        finished: _Finished = {use.term: use.term for use in present.uses}
        attempt = partial(self._try, candidates=candidates, finished=finished, sample=sample)
        if not self._select(model, room, most_added, attempt) and room < _OVERSHOOTS[-1]:
            self._overshoot(model, room, attempt)
        if len(self.stages) > before:
            self._failures = 0
            if present.objective.loss.has_noise:
                older = {use.term for use in self.stages[-2].uses}
                newest = [use for use in present.uses if use.term.bare not in older]
                self._refiner.move_cuts(newest, sample)
                if not self.standard.is_plain:
                    self.refine()  # A wave's gain is lost unless its frequency is right.
        elif self.proposer.refusals.count > n_refused and self._reprieves < _MOST_REPRIEVES:
            self._reprieves += 1
        else:
            self._failures += 1

    def _select(
        self,
        model: QuadraticModel,
        room: int,
        most_added: int,
        attempt: Callable[[ActiveSet], bool],
    ) -> bool:
        """With ever more caution, until the true loss bears out the quadratic model."""
        uses, now, least_penalty = self.present.uses, len(self.stages), 0.0
        if self.present.is_exact:
            least_penalty = self.penalty = self.removal_penalty = _EXACT_PENALTY
        pinned = np.zeros(len(model.pull), bool)
        pinned[self.n_outputs : model.n_present] = [
            self._pinned_until.get(u, 0) > now for u in uses
        ]
        cautions = [(most_added, pinned), (most_added, pinned | True), (1, pinned | True)]
        for _ in range(_MOST_ATTEMPTS):
            count, pins = cautions[0]
            active, optimism = ActiveSet(model, room, pins), model.optimism.copy()
            active.select(count, self.removal_penalty, least_penalty=least_penalty)
            self.penalty = active.penalty
            if attempt(active):
                return True
            if (model.optimism > optimism).any():  # A candidate was refused, so others get a turn.
                continue
            # The quadratic model underrates a term that nearly separates a class.
            dropped = (use for i, use in enumerate(uses, self.n_outputs) if i not in active.kept)
            self._pinned_until |= dict.fromkeys(dropped, now + _PINNED_STEPS)
            if len(cautions) > 1:
                del cautions[0]
            elif coming := [index for index in active.kept if index >= model.n_present]:
                model.optimism[coming] = _PROHIBITIVE_NATS
            else:
                break
        return False

    def _overshoot(
        self, model: QuadraticModel, room: int, attempt: Callable[[ActiveSet], bool]
    ) -> None:
        for overshoot in _OVERSHOOTS:
            active = ActiveSet(model, room, np.zeros(len(model.pull), bool))
            active.select(overshoot // 4, 0, overshoot)
            active.shrink_to_fit()
            active.select(2, 0)
            if attempt(active):
                return

    def refine(self) -> None:
        """Move knots and other constants, if the sum has changed since they last were."""
        if self.standard.is_reworded and self._n_refined < len(self.stages):
            self._refiner.tune()
            if self.standard.is_plain:
                self._refiner.merge()
                self._refiner.smooth()
            self._n_refined = len(self.stages)

    @property
    def _refiner(self) -> Refiner:
        return Refiner(self.vetter, self.rng, self._is_open, self._adopt)

    def _is_open(self, uses: list[Use]) -> bool:
        """Complexities shift as terms come to share parts, so the moves could otherwise cycle."""
        return _identity(uses) not in self._visited and self.limit.holds(uses)

    def _vetted(
        self, active: ActiveSet, listed: list[Use], finished: _Finished
    ) -> dict[int, tuple[Use, float]]:
        """By its place in the model, each use that may be had, as finished and with its weight."""
        model = active.model
        vetted: dict[int, tuple[Use, float]] = {}
        for index, weight in list(zip(active.kept, active.weights, strict=True))[self.n_outputs :]:
            term, output = use = listed[index - self.n_outputs]
            if index < model.n_present:
                vetted[index] = use, weight
                continue
            if term not in finished:
                soft = self.proposer.without_needless_jump(use)
                safe = soft and self.vetter.finished(soft, weight**2 * model.hessian[index, index])
                twins = (t for t in finished.values() if t and safe and t.node == safe.node)
                finished[term] = next(twins, safe)
            others = (use for use, _ in vetted.values())
            if (new := finished[term]) and self.vetter.fits_among(Use(new, output), others):
                vetted[index] = Use(new, output), np.sign(new.values @ term.values) * weight
            else:
                self.proposer.doubt(term)
                model.optimism[index] = _PROHIBITIVE_NATS
        return vetted

    def _try(
        self, active: ActiveSet, candidates: list[Use], finished: _Finished, sample: Sample | None
    ) -> bool:
        """Adopt the active set if the true loss bears out the quadratic model."""
        present, model, listed = self.present, active.model, self.present.uses + candidates
        vetted = self._vetted(active, listed, finished)
        chosen = self.vetter.in_one_place(dict(vetted.values()))
        if not self._is_open(uses := list(chosen)):
            return False
        design = present.design_of(uses)
        weights = np.array([*active.weights[: self.n_outputs], *chosen.values()])
        fit = linear.solve(design, present.objective, weights, sample)
        penalty = active.removal_penalty(self.removal_penalty)
        extra = model.complexities[list(vetted)].sum() - model.complexities[: model.n_present].sum()
        if present.fit.loss - fit.loss <= 0.02 + penalty * extra * (0.5 if extra > 0 else 1):
            return False
        for index, (use, _) in vetted.items():
            is_new = index >= model.n_present and use in chosen
            if is_new and self.vetter.is_swayed(
                self.n_outputs + uses.index(use), design, fit, sample
            ):
                self.proposer.doubt(listed[index - self.n_outputs].term)
                model.optimism[index] = _PROHIBITIVE_NATS
                return False
        if design.constraints is not None:  # They may have held some weights at zero.
            is_kept = np.abs(fit.weights) > 1e-9
            is_kept[: self.n_outputs] = True
            uses = list(compress(uses, is_kept[self.n_outputs :]))
            design = present.design_of(uses)
            fit = linear.evaluate(design, present.objective, fit.weights[is_kept])
        self.removal_penalty = penalty
        self._adopt(uses, design, fit, sample)
        return True
