"""What features cost in flash, RAM and cycles, against what the rule may spend."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats
from rulec.budget import Budget, Cost
from rulec.codegen.agreement import Judge
from rulec.codegen.costs import price_list
from rulec.codegen.forms import Forms
from rulec.codegen.stream.layout import stack_bytes
from rulec.codegen.stream.usage import FORM, Item, items_of
from rulec.rule.node import feature, size
from rulec.rule.signature import Feature
from rulec.search.run import Run
from rulec.search.windows.assemble import weighted_sums
from rulec.search.windows.examples import Examples
from rulec.search.windows.terms import Term
from rulec.table.spread import SHARES, Spread

_SMALL_DEVICE = np.array([2048.0, 512, 1000])
_SMALL_CPUS = "cortex-m0", "avr"
"""Bytes of flash on the first, bytes of RAM, and cycles a sample on the second. Without a budget,
only a feature that is decisive takes a rule past them."""
_SAFE_SHARES = np.array([0.96, 0.98, 0.98])  # Of those, since the estimates are a few percent out.
_USUAL_HOP = 64  # Without a budget, answering more often than this is not held against the rule.
_SHARE_PRICE = 0.08  # The share of the loss that a feature must save, for all of one resource.
_NODE_PRICE = 4e-4
_CROWDED = 0.6  # Of the cycles. Past this, they begin to decide which features a rule can have.
_SIZED_COUNTS = 1, 4, 16, 64


class Spending(NamedTuple):
    items: frozenset[Item]
    used: Floats
    """Flash, RAM and cycles, with the sum itself one feature larger."""
    step: Floats
    """What that one feature adds to the sum."""


class Allowance:
    def __init__(self, run: Run, examples: Examples) -> None:
        self.run, self.examples, window = run, examples, examples.window
        budget = run.budget if run.budget and run.budget.is_limited else None
        self.is_strict, self.cpus = bool(budget), (budget.cpu,) * 2 if budget else _SMALL_CPUS
        self.units, self.most = _SMALL_DEVICE, _SMALL_DEVICE * _SAFE_SHARES
        self.window = replace(window, hop=max(window.hop, window.length // 2, _USUAL_HOP))
        if budget:
            self.window, self.most = window, np.insert(np.array(budget.most, float), 1, np.inf)
            scale = max(float((self.most / _SMALL_DEVICE)[np.isfinite(self.most)].min()), 1)
            self.units = np.where(np.isfinite(self.most), self.most, scale * _SMALL_DEVICE)
        self._flash, self._cycles = (
            price_list(cpu, FORM, what, self.is_strict)
            for cpu, what in zip(self.cpus, Cost._fields, strict=True)
        )
        self._sums = np.array(list(map(self._sum_cost, _SIZED_COUNTS)))
        self._items: dict[Term, frozenset[Item]] = {}

    def _sum_cost(self, count: int) -> tuple[float, float, float]:
        """Of a sum of so many features, with no weight of zero."""
        data, rng = self.examples.data, np.random.default_rng(0)
        signature = replace(data.signature, features=(Feature("level"),) * count, window=None)
        n_outputs = data.n_classes if data.n_classes > 2 else 1
        weights = rng.integers(1, 100 if data.n_classes else 10_000, (n_outputs, count + 1))
        rule = weighted_sums(signature, list(map(feature, range(count))), weights, 1)
        spreads = dict.fromkeys(range(count), Spread(tuple(1024 * SHARES - 512), True))
        forms = Forms(Judge(rule, 0, 1), spreads, Budget(self.cpus[0]), bool(self.run.detector))
        form = forms.unchecked()[0]
        cost = forms.bound if self.is_strict else forms.estimate
        flash, cycles = (cost(form, cpu)[n] for n, cpu in enumerate(self.cpus))
        return flash, stack_bytes(count), cycles / self.window.hop

    def _of_sum(self, count: int) -> Floats:
        return np.array([np.interp(count, _SIZED_COUNTS, each) for each in self._sums.T])

    def _of_items(self, items: Collection[Item]) -> tuple[float, float, float]:
        flash, cycles = self._flash, self._cycles
        return (
            sum(flash.of(item.kind) + item.data_bytes for item in items),
            sum(item.ram for item in items),
            sum(cycles.of(item.kind) * item.rate for item in items),
        )

    def items(self, term: Term) -> frozenset[Item]:
        if term not in self._items:
            roots = [measure.whole for measure in self.examples.recipe(term.feature).measures]
            self._items[term] = items_of(roots, self.window)
        return self._items[term]

    def spending(self, terms: Sequence[Term]) -> Spending:
        items = items_of([], self.window).union(*map(self.items, terms))
        larger, slack = self._of_sum(len(terms) + 1), (self._flash.slack, 0, self._cycles.slack)
        step = larger - self._of_sum(len(terms))
        return Spending(items, larger + self._of_items(items) + slack, step)

    def is_short_of_cycles(self, terms: Sequence[Term]) -> bool:
        return bool(self.spending(terms).used[-1] > _CROWDED * self.most[-1])

    def price(self, term: Term, spending: Spending) -> tuple[float, bool]:
        """The share of the loss that adding it must save, and whether it then fits. The price grows
        slowly, so that a costly filter can still be had where nothing else will do."""
        extra = self._of_items(self.items(term) - spending.items)
        shares = np.log1p((spending.step + extra) / self.units)
        price = _SHARE_PRICE * float(shares.sum()) + _NODE_PRICE * size(term.feature)
        return price, bool((spending.used + extra <= self.most).all())
