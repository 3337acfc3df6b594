"""One growing sum of terms: each step evolves candidates, then adds, removes and replaces."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.native.kernel import Library
from rulec.rule.node import Node, replaced
from rulec.search.additive import linear
from rulec.search.additive.breeder import Breeder, Effort
from rulec.search.additive.costs import (
    WEIGHT_NODES,
    Limit,
    Use,
    complexity,
    own_size,
    parts_of,
    total_size,
)
from rulec.search.additive.linear import Design, Fit, Sample
from rulec.search.additive.moves import SWAP_NATS, ActiveSet, QuadraticModel
from rulec.search.additive.screen import Screen
from rulec.search.additive.terms import Term, TermBuilder
from rulec.search.additive.thresholds import best_cut, cuts_in
from rulec.search.stats.objective import EXACT, Objective
from rulec.table.dataset import Dataset

_FIRST_RIDGE = 0.3
_REUSE_NATS = 3.0  # The description of a term that another class already has.
_PROHIBITIVE_NATS = 1e30
_KEPT_CELLS = 1 << 22


class Stage(NamedTuple):
    """The sum as it stood after a step."""

    uses: list[Use]
    weights: Floats
    nodes: int
    """Of the terms and their weights, with what is shared counted once."""
    error: float
    """The mean training loss."""
    squared_error: float
    ridge: float
    noise: float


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
    ) -> None:
        self.objective, self.limit, self.rng = objective, limit, rng
        self.n_outputs, self.n_rows = objective.targets.shape
        self.builder = TermBuilder(data, library.tables, linear.column_type(objective))
        self.breeder = Breeder(library, self.builder.evaluate, objective, effort, rng)
        self.stages: list[Stage] = []
        self.ridge, self.penalty, self.removal_penalty = _FIRST_RIDGE, 0.0, math.inf
        hints = (
            self.builder.term(node, self.breeder.stock[:1], _REUSE_NATS) for node in effort.hints
        )
        self._hints = [term for term in hints if term and self.builder.is_safe(term)]
        self._intercepts = Design.of_intercepts(objective)
        self._failures = 0
        self._visited: set[frozenset[tuple[Node, int]]] = set()
        self._shapes: dict[Term, int] = {}
        self._pinned_until: dict[Use, int] = {}
        design = self._design([])
        self._adopt([], design, linear.solve(design, objective, np.zeros(self.n_outputs), None))

    @property
    def is_spent(self) -> bool:
        return self._failures >= 2 + (self.n_rows > 1000) or not len(self.breeder.stock)

    @property
    def _is_exact(self) -> bool:
        return self.objective.is_regression and self.objective.noise <= EXACT

    def retire(self) -> None:
        """Let go of all that a next step would need. The stages remain."""
        del self.breeder, self.builder, self.design, self.fit, self.uses
        del self._shapes, self._pinned_until

    def take_over(self, stages: list[Stage]) -> None:
        """Carry on from the last of another path's stages, and keep the rest as history."""
        last = stages[-1]
        terms = {old: self.builder.term(old.node, old.codons, old.nats) for old, _ in last.uses}
        uses = [Use(new, output) for old, output in last.uses if (new := terms[old])]
        if not uses or len(uses) < len(last.uses):
            return
        self.ridge, self.objective.noise = last.ridge, last.noise
        design = self._design(uses)
        fit = linear.evaluate(design, self.objective, last.weights)
        sample = linear.draw_sample(fit, self.objective, self.rng)
        self._adopt(uses, design, linear.solve(design, self.objective, fit.weights, sample), sample)
        shift = max(self.stages[-1].error - last.error, 0)
        self.stages[1:1] = [stage._replace(error=stage.error + shift) for stage in stages[1:-1]]

    def _design(self, uses: list[Use]) -> Design:
        columns, outputs = [use.term.values for use in uses], [use.output for use in uses]
        return self._intercepts.widened(columns, outputs, self.ridge)

    def _adopt(
        self, uses: list[Use], design: Design, fit: Fit, sample: Sample | None = None
    ) -> None:
        """Also re-estimates the noise of a regression, or how large a classifier's weights run."""
        objective, own = self.objective, fit.weights[self.n_outputs :]
        squared, evidence = objective.mean_squared_error(fit.scores), objective.weights.sum()
        if objective.is_regression:
            error, before = squared, objective.noise
            noise = squared * evidence / max(evidence - len(uses) - 1, 1)
            objective.noise = max(noise, objective.least_noise)
            if objective.noise < 0.7 * before:
                fit = linear.solve(design, objective, fit.weights, sample)
            else:
                fit = linear.evaluate(design, objective, fit.weights)
        else:
            error = (fit.loss - float(design.ridge @ fit.weights**2) / 2) / evidence
            ridge = max((len(own) + 2) / float(own @ own + 2 / _FIRST_RIDGE), 0.01)
            if abs(math.log(ridge / self.ridge)) > 0.15:
                design.ridge[self.n_outputs :] = self.ridge = ridge
                fit = linear.solve(design, objective, fit.weights, sample)
        self._visited.add(_identity(uses))
        self.uses, self.design, self.parts = uses, design, parts_of(uses)
        self.fit = fit._replace(slopes=objective.cautious(fit.slopes))
        bare = [Use(term.bare, output) for term, output in uses]
        self.stages.append(
            Stage(bare, fit.weights, total_size(uses), error, squared, self.ridge, objective.noise)
        )
        self.builder.evaluate.keep(list(self.parts)[-(_KEPT_CELLS // self.n_rows) :])
        terms = [*(use.term for use in uses), *self._hints]
        self.breeder.offer_blocks(
            list(dict.fromkeys([*(term.node for term in terms), *self.parts]))
        )

    def step(self) -> None:
        sample = linear.draw_sample(self.fit, self.objective, self.rng)
        self.breeder.focus(sample)
        screen = Screen(self.design, self.fit, sample, self.breeder.rows.padded, self.ridge)
        room = self.limit.room(self.stages[-1].nodes)
        most_added = 1 + len(self.uses) // 4 + self.n_outputs // 3
        candidates = self._candidates(screen, sample, room, 16 + 2 * most_added)
        model, before = self._quadratic_model(candidates, sample), len(self.stages)
        least_penalty = 0.0
        if self._is_exact:
            least_penalty = self.penalty = self.removal_penalty = (
                3.0  # All that is left is to get simpler.
            )
        pinned = np.zeros(len(model.pull), bool)
        own = slice(self.n_outputs, model.n_present)
        pinned[own] = [self._pinned_until.get(use, 0) > before for use in self.uses]
        for count, pins in ((most_added, pinned), (most_added, pinned | True), (1, pinned | True)):
            active = ActiveSet(model, room, pins)
            active.select(count, self.removal_penalty, least_penalty=least_penalty)
            self.penalty = active.penalty
            if self._try(active, candidates, sample):
                break
            # The quadratic model underrates a term that nearly separates a class.
            dropped = (u for i, u in enumerate(self.uses, own.start) if i not in active.kept)
            self._pinned_until |= dict.fromkeys(dropped, before + 4)
        # At the size limit, good terms can only come in by pushing several others out.
        for overshoot in (5, 10, 20) if len(self.stages) == before and room < 20 else ():
            active = ActiveSet(model, room, pinned & False)
            active.select(overshoot // 4, 0, overshoot)
            active.shrink_to_fit()
            active.select(2, 0)
            if self._try(active, candidates, sample):
                break
        if self.objective.is_regression and len(self.stages) > before:
            self._retune_cuts()
        self._failures = 0 if len(self.stages) > before else self._failures + 1

    def _retune_cuts(self) -> None:
        """Those of the newest terms. Variation alone would have to move each term's separately."""
        older = {use.term for use in self.stages[-2].uses}
        for cut in cuts_in([use for use in self.uses if use.term.bare not in older]):
            objective, weights = self.objective, self.fit.weights
            errors, precision = (
                (self.fit.scores - objective.targets)[0],
                self.fit.slopes.diagonal[0],
            )
            if moved := best_cut(cut, self.uses, weights[1:], errors, precision, self.builder):
                old = {replaced(use.term.node, cut, moved): use.term for use in self.uses}
                terms = (
                    term if node == term.node else self.builder.term(node, term.codons, term.nats)
                    for node, term in old.items()
                )
                uses = [Use(term, 0) for term in terms if term]
                design = self._design(uses)
                fit = linear.solve(design, objective, np.zeros(len(uses) + 1), None)
                if fit.loss < self.fit.loss and self.limit.holds(uses):
                    self._adopt(uses, design, fit)

    def _candidates(
        self, screen: Screen, sample: Sample | None, room: int, wanted: int
    ) -> list[Use]:
        present = list(dict.fromkeys(use.term for use in self.uses))
        largest = max((own_size(term.node, ()) + WEIGHT_NODES for term in present), default=0)
        codons = [term.codons for term in present]
        pool, n_elites = self.breeder.evolve(screen, codons, self.penalty, room + largest)
        rows = [row for row in range(n_elites) if pool.gain_ratios[row] > 0][:wanted]
        if self.uses:
            complexities, optimism, _ = self._costs(self.uses, are_present=True)
            net_gains = pool.net_gains + self.penalty * complexities + optimism
            best = np.argsort(-net_gains.max(axis=0), kind="stable")[:wanted]
            rows += [
                int(net_gains[:, use].argmax())
                for use in best
                if net_gains[:, use].max() > SWAP_NATS
            ]
        pool = pool.rows(np.array(list(dict.fromkeys(rows)), np.intp))
        simpler = [
            new for term in present if self._is_exact for new in self.builder.reductions(term)
        ]
        self._shapes = dict.fromkeys([*self._hints, *simpler[:100]], 0)
        for row, node in enumerate(self.breeder.expressions(pool.codons)):
            if term := node and self.builder.term(node, pool.codons[row], float(pool.nats[row])):
                self._shapes[term] = pool.shapes[row]
        if self.n_outputs == 1:
            return [Use(term, 0) for term in self._shapes]
        return self._best_outputs(list(self._shapes), present, screen, sample, 2 * wanted)

    def _best_outputs(
        self,
        new: list[Term],
        present: list[Term],
        screen: Screen,
        sample: Sample | None,
        count: int,
    ) -> list[Use]:
        """Each new term on its best class, and `count` more pairings of a term and a class."""
        terms, rows = new + present, self.breeder.rows
        values = np.zeros((len(terms), rows.padded), np.float32)
        for row, term in zip(values, terms, strict=True):
            row[: rows.count] = term.values[sample.rows] if sample else term.values
        added, swapped = screen.gains(*screen.products(values))
        np.maximum.at(added.T, screen.outputs, swapped.T)
        added[np.arange(len(new)), added[: len(new)].argmax(axis=1)] = np.inf
        ranked = np.argsort(-added.ravel(), kind="stable")[: count + len(new)]
        candidates = (Use(terms[i // self.n_outputs], int(i % self.n_outputs)) for i in ranked)
        return [
            use for use in candidates if use not in self.uses and self.limit.allows(self.uses, use)
        ]

    def _costs(self, uses: list[Use], are_present: bool) -> tuple[Floats, Floats, Array]:
        """The complexity, optimism and nodes of each use, beside all the present ones."""
        shared = {part for part, count in self.parts.items() if count > are_present}
        counts = Counter(use.term for use in self.uses)
        nodes = np.array([own_size(use.term.node, shared) for use in uses], np.intp)
        nats = np.array([use.term.nats for use in uses])
        nats[[counts[use.term] > are_present and use.term.nats > _REUSE_NATS for use in uses]] = (
            _REUSE_NATS
        )
        return complexity(nats, nodes), self.breeder.optimism(nats), nodes + WEIGHT_NODES

    def _quadratic_model(self, candidates: list[Use], sample: Sample | None) -> QuadraticModel:
        design, free = self._design(self.uses + candidates), np.zeros(self.n_outputs)
        weights = np.append(self.fit.weights, np.zeros(len(candidates)))
        hessian = design.hessian(self.fit.slopes, None if self.objective.is_regression else sample)
        pull = hessian @ weights - design.gradient(self.fit.slopes, weights)
        costs = zip(self._costs(self.uses, True), self._costs(candidates, False), strict=True)
        complexities, optimism, nodes = (np.concatenate([free, *pair]) for pair in costs)
        return QuadraticModel(
            hessian, pull, complexities, optimism, nodes, self.n_outputs, len(self.fit.weights)
        )

    def _try(self, active: ActiveSet, candidates: list[Use], sample: Sample | None) -> bool:
        """Adopt the active if the true loss bears out the quadratic model."""
        model, listed = active.model, self.uses + candidates
        finished = {use.term: use.term for use in self.uses}
        by_node = {term.node: term for term in finished}
        chosen: dict[Use, float] = {}
        extra = -model.complexities[: model.n_present].sum()
        for index, weight in list(zip(active.kept, active.weights, strict=True))[self.n_outputs :]:
            term, output = listed[index - self.n_outputs]
            if term not in finished:
                stake = weight**2 * model.hessian[index, index] + 1e-9
                tolerance = min(math.sqrt((0.05 + 2e-4 * self.fit.loss) / stake), 0.05)
                if not (safe := self.builder.finished(term, tolerance)):
                    self.breeder.refused.append(self._shapes[term])
                    model.optimism[index] = _PROHIBITIVE_NATS
                    continue
                finished[term] = by_node.setdefault(safe.node, safe)
            use = Use(finished[term], output)
            chosen[use] = chosen.get(use, 0) + weight
            extra += model.complexities[index]
        # Charges shift as terms come to share parts, so without this the moves could cycle.
        if _identity(uses := list(chosen)) in self._visited or not self.limit.holds(uses):
            return False
        design = self._design(uses)
        weights = np.array([*active.weights[: self.n_outputs], *chosen.values()])
        fit, removal_penalty = (
            linear.solve(design, self.objective, weights, sample),
            active.removal_penalty(self.removal_penalty),
        )
        if self.fit.loss - fit.loss <= 0.02 + removal_penalty * extra * (0.5 if extra > 0 else 1):
            return False
        self.removal_penalty = removal_penalty
        self._adopt(uses, design, fit, sample)
        return True
