"""The terms that a step may add to a sum, and what each would cost."""

from collections import Counter

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.native.kernel import Library
from rulec.search.additive import linear
from rulec.search.additive.breeder import Breeder, Effort
from rulec.search.additive.costs import WEIGHT_NODES, Limit, Use, complexity, own_size
from rulec.search.additive.linear import Sample
from rulec.search.additive.moves import SWAP_NATS, QuadraticModel
from rulec.search.additive.present import PresentSum
from rulec.search.additive.screen import Screen
from rulec.search.additive.terms import Term, TermBuilder
from rulec.table.dataset import Dataset

_REUSE_NATS = 3.0  # The description of a term that another class already has.
_KEPT_CELLS = 1 << 22
_MOST_REDUCTIONS = 100


class Proposer:
    def __init__(
        self,
        data: Dataset,
        present: PresentSum,
        library: Library,
        effort: Effort,
        limit: Limit,
        rng: Generator,
    ) -> None:
        self.present, self.limit = present, limit
        self.builder = TermBuilder(data, library.tables, linear.column_type(present.objective))
        self.breeder = Breeder(library, self.builder.evaluate, present.objective, effort, rng)
        hints = (self.builder.term(n, self.breeder.stock[:1], _REUSE_NATS) for n in effort.hints)
        self._hints = [term for term in hints if term and self.builder.is_safe(term)]
        self._shapes: dict[Term, int] = {}

    def offer_parts(self) -> None:
        """The present terms and their parts become building blocks for new ones."""
        present = self.present
        self.builder.evaluate.keep(list(present.parts)[-(_KEPT_CELLS // present.design.n_rows) :])
        terms = [*(use.term for use in present.uses), *self._hints]
        self.breeder.offer_blocks(list(dict.fromkeys([*(t.node for t in terms), *present.parts])))

    def refuse(self, term: Term) -> None:
        self.breeder.refused.append(self._shapes[term])

    def propose(self, sample: Sample | None, penalty: float, room: int, wanted: int) -> list[Use]:
        """About `wanted` of the best additions, and as many replacements."""
        present, breeder = self.present, self.breeder
        breeder.focus(sample)
        screen = Screen(present.design, present.fit, sample, breeder.rows.padded, present.ridge)
        terms = list(dict.fromkeys(use.term for use in present.uses))
        largest = max((own_size(term.node, ()) + WEIGHT_NODES for term in terms), default=0)
        pool, n_elites = breeder.evolve(screen, [t.codons for t in terms], penalty, room + largest)
        rows = [row for row in range(n_elites) if pool.gain_ratios[row] > 0][:wanted]
        if terms:
            complexities, optimism, _ = self._costs(present.uses, are_present=True)
            gains = pool.swap_gains + penalty * complexities + optimism
            best = np.argsort(-gains.max(axis=0), kind="stable")[:wanted]
            rows += [int(gains[:, use].argmax()) for use in best if gains[:, use].max() > SWAP_NATS]
        pool = pool.rows(np.array(list(dict.fromkeys(rows)), np.intp))
        simpler = [new for t in terms if present.is_exact for new in self.builder.reductions(t)]
        self._shapes = dict.fromkeys([*self._hints, *simpler[:_MOST_REDUCTIONS]], 0)
        for row, node in enumerate(breeder.expressions(pool.codons)):
            if term := node and self.builder.term(node, pool.codons[row], float(pool.nats[row])):
                self._shapes[term] = pool.shapes[row]
        if present.design.n_outputs == 1:
            return [Use(term, 0) for term in self._shapes]
        return self._best_outputs(list(self._shapes), terms, screen, sample, 2 * wanted)

    def _best_outputs(
        self, new: list[Term], old: list[Term], screen: Screen, sample: Sample | None, count: int
    ) -> list[Use]:
        """Each new term on its best class, and `count` more pairings of a term and a class."""
        terms, rows, uses = new + old, self.breeder.rows, self.present.uses
        values = np.zeros((len(terms), rows.padded), np.float32)
        for row, term in zip(values, terms, strict=True):
            row[: rows.count] = term.values[sample.rows] if sample else term.values
        added, swapped = screen.gains(*screen.products(values))
        np.maximum.at(added.T, screen.outputs, swapped.T)
        added[np.arange(len(new)), added[: len(new)].argmax(axis=1)] = np.inf
        ranked = np.argsort(-added.ravel(), kind="stable")[: count + len(new)]
        pairs = (Use(terms[i // screen.n_outputs], int(i % screen.n_outputs)) for i in ranked)
        return [use for use in pairs if use not in uses and self.limit.allows(uses, use)]

    def _costs(self, uses: list[Use], are_present: bool) -> tuple[Floats, Floats, Array]:
        """The complexity, optimism and nodes of each use, beside all the present ones."""
        shared = {part for part, count in self.present.parts.items() if count > are_present}
        counts = Counter(use.term for use in self.present.uses)
        nodes = np.array([own_size(use.term.node, shared) for use in uses], np.intp)
        nats = np.array([use.term.nats for use in uses])
        nats[[counts[use.term] > are_present and use.term.nats > _REUSE_NATS for use in uses]] = (
            _REUSE_NATS
        )
        return complexity(nats, nodes), self.breeder.optimism(nats), nodes + WEIGHT_NODES

    def quadratic_model(self, candidates: list[Use], sample: Sample | None) -> QuadraticModel:
        present, fit = self.present, self.present.fit
        design = present.design_of(present.uses + candidates)
        weights = np.append(fit.weights, np.zeros(len(candidates)))
        hessian = design.hessian(fit.slopes, linear.curvature_sample(present.objective, sample))
        pull = hessian @ weights - design.gradient(fit.slopes, weights)
        costs = zip(self._costs(present.uses, True), self._costs(candidates, False), strict=True)
        free = np.zeros(design.n_outputs)
        complexities, optimism, nodes = (np.concatenate([free, *pair]) for pair in costs)
        return QuadraticModel(
            hessian, pull, complexities, optimism, nodes, design.n_outputs, len(fit.weights)
        )
