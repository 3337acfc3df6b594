"""The terms that a step may add to a sum, and what each would cost."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.rule.node import is_truth, size, walk
from rulec.search.additive import linear
from rulec.search.additive.breeder import Breeder, Effort, Pool
from rulec.search.additive.constraints import forbidden_gains
from rulec.search.additive.costs import (
    WEIGHT_NODES,
    Limit,
    Use,
    complexity,
    own_size,
    size_in_table,
    table_key,
)
from rulec.search.additive.entries import new_entries
from rulec.search.additive.jumps import softened
from rulec.search.additive.linear import Sample
from rulec.search.additive.moves import SWAP_NATS, QuadraticModel
from rulec.search.additive.pieces import is_cut, piece_of
from rulec.search.additive.present import PresentSum
from rulec.search.additive.refusals import Refusals
from rulec.search.additive.screen import Screen
from rulec.search.additive.stock import Stock
from rulec.search.additive.terms import Term, TermBuilder

_REUSE_NATS = 3.0  # The description of a term that another class has, or of one more category.
_KNOT_NATS = 5.0  # About that of a column alone.
_KNOT_LUCK = 8.0  # More nats of optimism: a knot's place is fitted too, though it takes few nodes.
_KEPT_CELLS = 1 << 21
_MOST_REDUCTIONS = 100
_JUMP_DOUBT, _LEAST_JUMP_TRUST = 0.8, 0.4  # Four needless jumps in a row reach the least.
_MOST_DENIED = 0.9  # Of its gain. A term that a constraint leaves less is of the wrong shape.


class Proposer:
    def __init__(
        self,
        builder: TermBuilder,
        present: PresentSum,
        stock: Stock,
        effort: Effort,
        limit: Limit,
        rng: Generator,
    ) -> None:
        self.present, self.limit, self.builder, self.rng = present, limit, builder, rng
        self.breeder = Breeder(stock, self.builder.evaluate, present.objective, effort, rng)
        hints = (self.builder.term(n, stock.terms[:1], _REUSE_NATS) for n in effort.hints)
        safe = (builder.provable(term) for term in hints if term and builder.is_safe(term))
        self._hints = [
            replace(t, is_given=True)
            for t in safe
            if t and builder.standard.is_smooth_enough(t.node)
        ]
        self._shapes: dict[Term, int] = {}
        self._allowed: set[int] = set()
        self.refusals = Refusals()

    def offer_parts(self) -> None:
        """The present terms and their parts become building blocks for new ones."""
        present = self.present
        self.builder.evaluate.keep(list(present.parts)[-(_KEPT_CELLS // present.design.n_rows) :])
        terms = [*(use.term for use in present.uses), *self._hints]
        blocks = list(dict.fromkeys([*(t.node for t in terms), *present.parts]))
        if self.builder.standard.is_plain:
            blocks = [
                b
                for b in blocks
                if is_truth(b) or ((piece := piece_of(b, self.builder.inputs)) and not piece.guard)
            ]
        self.breeder.offer_blocks(blocks)

    def doubt(self, term: Term) -> None:
        """It was chosen, and could not be had."""
        self.refusals.doubt(self._shapes.get(term, 0), self.present.error)

    def propose(self, sample: Sample | None, penalty: float, room: int, wanted: int) -> list[Use]:
        """About `wanted` of the best additions, and as many replacements."""
        present, breeder = self.present, self.breeder
        breeder.focus(sample)
        breeder.refused = self.refusals.shapes(present.error)
        screen = Screen(present.design, present.fit, sample, breeder.rows.padded, present.ridge)
        terms = list(dict.fromkeys(use.term for use in present.uses))
        largest = max((size(term.node) + WEIGHT_NODES for term in terms), default=0)
        pool, n_elites = breeder.evolve(screen, [t.codons for t in terms], penalty, room + largest)
        rows = [row for row in range(n_elites) if pool.gain_ratios[row] > 0]
        rows = rows if self.builder.standard.directions else rows[:wanted]  # Most will be denied.
        if terms:
            complexities, optimism, _ = self._costs(present.uses, are_present=True)
            gains = pool.swap_gains + penalty * complexities + optimism
            best = np.argsort(-gains.max(axis=0), kind="stable")[:wanted]
            rows += [int(gains[:, use].argmax()) for use in best if gains[:, use].max() > SWAP_NATS]
        simpler = [new for t in terms if present.is_exact for new in self.builder.reductions(t)]
        self._shapes = dict.fromkeys([*self._hints, *simpler[:_MOST_REDUCTIONS]], 0)
        self._admit(pool.rows(np.array(list(dict.fromkeys(rows)), np.intp)))
        self._screen, self._rows = screen, sample.rows if sample else slice(None)
        tabled = present.uses * self.builder.standard.is_plain
        entries = new_entries(
            tabled, self.builder, self._rows, self._screened, self.rng, wanted // 2
        )
        if present.design.n_outputs == 1:
            return [Use(term, 0) for term in self._shapes] + entries
        return self._best_outputs(list(self._shapes), terms, 2 * wanted) + entries

    def _admit(self, pool: Pool) -> None:
        """Those of a form that the standard allows become candidates."""
        builder = self.builder
        for row, node in enumerate(self.breeder.expressions(pool.codons)):
            shape = pool.reports["shape"][row]
            if not node or not (
                term := builder.term(node, pool.codons[row], float(pool.reports["nats"][row]))
            ):
                continue
            is_allowed = shape in self._allowed or builder.standard.allows(node, builder.inputs)
            if is_allowed and (provable := builder.provable(term)):
                self._allowed.add(shape)
                self._shapes[provable] = shape
            else:
                self.refusals.ban(shape, is_news=is_allowed)

    def without_needless_jump(self, use: Use) -> Term | None:
        """Richer terms must earn their place as a whole, on held-out rows."""
        if use.term.is_given or not self.builder.standard.is_plain:
            return use.term
        term = softened(
            use.term,
            self.present,
            self.builder,
            lambda values: self._screened(values[:, self._rows])[:, use.output],
        )
        breeder = self.breeder
        if term is None:
            breeder.jump_trust = max(breeder.jump_trust * _JUMP_DOUBT, _LEAST_JUMP_TRUST)
            self.refusals.suspend(self._shapes.get(use.term, 0), self.present.error)
        elif any(map(is_cut, walk(term.node))):
            breeder.jump_trust = min(breeder.jump_trust / _JUMP_DOUBT**2, 1)
        return term

    def _screened(self, columns: Array) -> Array:
        """Columns on the step's sample, by outputs: the loss that each would save, as an addition
        or a replacement."""
        rows, screen = self.breeder.rows, self._screen
        shares = rows.weights[: rows.count].astype(columns.dtype)
        values = np.zeros((len(columns), rows.padded), np.float32)
        with np.errstate(all="ignore"):
            own = columns - (columns @ shares)[:, None]
            scales = 1 / np.sqrt(np.square(own) @ shares)
            np.multiply(own, scales[:, None], out=values[:, : rows.count], casting="same_kind")
        values[~((scales > 0) & (scales < np.inf))] = 0
        added, swapped = screen.gains(*screen.products(values))
        np.maximum.at(added.T, screen.outputs, swapped.T)
        return added

    def _best_outputs(self, new: list[Term], old: list[Term], count: int) -> list[Use]:
        """Each new term on its best class, and `count` more pairings of a term and a class."""
        if not (terms := new + old):
            return []
        uses = self.present.uses
        added = self._screened(np.array([term.values[self._rows] for term in terms]))
        added[np.arange(len(new)), added[: len(new)].argmax(axis=1)] = np.inf
        ranked = np.argsort(-added.ravel(), kind="stable")[: count + len(new)]
        pairs = (Use(terms[i // added.shape[1]], int(i % added.shape[1])) for i in ranked)
        return [use for use in pairs if use not in uses and self.limit.allows(uses, use)]

    def _costs(self, uses: list[Use], are_present: bool) -> tuple[Floats, Floats, Array]:
        """The complexity, optimism and nodes of each use, beside all the present ones."""
        present, is_plain = self.present, self.builder.standard.is_plain
        shared = {part for part, count in present.parts.items() if count > are_present}
        counts = Counter(use.term for use in present.uses)
        nodes = np.array(
            [size(u.term.node) if is_plain else own_size(u.term.node, shared) for u in uses],
            np.intp,
        )
        is_known = np.array([counts[use.term] > are_present for use in uses], bool)
        is_knot = np.zeros(len(uses), bool)
        tables: dict[Hashable, list[Use]] = {}
        for use in present.uses:
            tables.setdefault(table_key(use), []).append(use)
        sizes = {key: size_in_table(group) for key, group in tables.items() if group[0].term.piece}
        for index, (use, key) in enumerate(zip(uses, map(table_key, uses), strict=True)):
            if others := [other for other in tables.get(key, ()) if other != use]:
                if are_present:
                    added = sizes[key] - size_in_table(others)
                else:
                    added = size_in_table([*others, use]) - sizes[key]
                nodes[index], is_known[index] = max(added, 2) - WEIGHT_NODES, True
                is_knot[index] = bool(use.term.piece and not use.term.piece.is_category)
        nats = np.array([use.term.nats for use in uses])
        nats = np.where(is_known, np.minimum(nats, _REUSE_NATS), nats)
        nats[is_knot] = _KNOT_NATS
        optimism = self.breeder.optimism(nats) + _KNOT_LUCK * self.breeder.effort.optimism * is_knot
        return complexity(nats, nodes), optimism, nodes + WEIGHT_NODES

    def quadratic_model(self, candidates: list[Use], sample: Sample | None) -> QuadraticModel:
        present, fit = self.present, self.present.fit
        design = present.design_of(present.uses + candidates)
        weights = np.append(fit.weights, np.zeros(len(candidates)))
        hessian = design.hessian(fit.slopes, linear.curvature_sample(present.objective, sample))
        pull = hessian @ weights - design.gradient(fit.slopes, weights)
        costs = zip(self._costs(present.uses, True), self._costs(candidates, False), strict=True)
        free = np.zeros(design.n_outputs)
        complexities, optimism, nodes = (np.concatenate([free, *pair]) for pair in costs)
        model = QuadraticModel(
            hessian, pull, complexities, optimism, nodes, design.n_outputs, len(fit.weights)
        )
        if design.constraints is not None:
            gains, denied = forbidden_gains(model, present.uses, candidates)
            optimism[model.n_present :] += denied
            for index in np.flatnonzero(denied > np.maximum(_MOST_DENIED * gains, SWAP_NATS)):
                self.refusals.ban(self._shapes.get(candidates[index].term, 0))
        return model
