"""What a search's rules would cost, and keeping those that fit its budget."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from rulec.budget import USUAL_CPU, Budget, Cost
from rulec.codegen.agreement import Judge
from rulec.codegen.forms import Forms, usage_of
from rulec.codegen.interface import IntegerRule
from rulec.errors import RulecError
from rulec.rule.evaluate import predict
from rulec.rule.node import const, walk
from rulec.rule.operators import OPERATORS
from rulec.rule.rule import Rule, Step, score_name
from rulec.search.genome.sentence import NoRuleError
from rulec.search.run import Outcome, Run
from rulec.table.spread import Spread, spread_of
from rulec.threads import shared_map

_LEAST_NODE_COST = Cost(2.5, 2)
_FEWEST_NODES = 6  # Of one test with two outcomes.
_SHIFT_OF_A_SCORE = const(1.37)  # Stands in for a detector's, which is found later.
_LIBRARY_FUNCTIONS = [
    name
    for operator in OPERATORS.values()
    if re.search(r"\b(?!fabs)\w+\(", operator.c)
    for name in (operator.name, *operator.aliases)
]
"""Each brings a helper that can be larger than all the rest of a small export."""
_BANS = _LIBRARY_FUNCTIONS, [*_LIBRARY_FUNCTIONS, "/", "div", *OPERATORS["div"].aliases]


def _uses_any(rule: Rule, operators: list[str]) -> bool:
    return any(node.op in operators for step in rule.steps for node in walk(step.value))


def _least_reading(outcome: Outcome) -> Rule | None:
    rules = (each.rule for each in outcome.candidates if each.rule.used_columns)
    return min(rules, key=lambda rule: rule.size, default=None)


class Pricer:
    def __init__(self, run: Run) -> None:
        self.run, self.budget = run, run.budget or Budget(USUAL_CPU)

    @cached_property
    def spreads(self) -> dict[int, Spread]:
        data = self.run.data
        columns = [data.columns[column] for column in data.usable]
        return dict(zip(data.usable, shared_map(spread_of, columns), strict=True))

    def run_of_plain_rules(self) -> Run:
        """With no more nodes than the budget could hold without layers."""
        run, most = self.run, np.divide(self.budget.most, _LEAST_NODE_COST).min()
        if most >= run.max_nodes:
            return run
        return run._replace(options=replace(run.options, max_nodes=max(int(most), 1)))

    def forms(self, rule: Rule) -> Forms:
        run, rows = self.run, self.run.plan.data
        if run.detector and rows.n_classes > 2:
            shift = Step(score_name(run.detector.positive), _SHIFT_OF_A_SCORE, adds=True)
            rule = replace(rule, steps=(*rule.steps[:-1], shift, rule.steps[-1]))
        error = 0 if rows.n_classes else rows.error(predict(rule, rows.columns))
        judge = Judge(rule, error, run.data.baseline)
        return Forms(judge, self.spreads, self.budget, bool(run.detector), bool(run.directions))

    def bound(self, form: IntegerRule) -> Cost:
        return usage_of(form, bool(self.run.detector)).bound(self.budget.cpu)

    def cost(self, rule: Rule) -> Cost:
        """A bound for the form that its export will take."""
        form = (forms := self.forms(rule)).agreeing()
        return forms.bound(form, self.budget.cpu) if form else Cost(math.inf, math.inf)

    def _n_nodes(self, rule: Rule) -> int:
        """Once a detector has shifted one of its scores."""
        run = self.run
        return rule.size + run.reserved_nodes * (bool(run.detector) and run.data.n_classes > 2)

    def fits(self, rule: Rule) -> bool:
        if rule.signature.window and rule.used_columns and self._n_nodes(rule) > self.run.max_nodes:
            return False
        return self.run.budget is None or self.budget.admits(self.cost(rule))

    def outcome_of(self, search: Callable[[Run], Outcome]) -> Outcome:
        """A method whose smallest rule is too large is run again: without library functions, then
        without division too, then with fewer nodes. Elites are no front, so there the best must
        not be lost either."""
        outcome = search(run := self.run_of_plain_rules())
        for banned in _BANS:
            best = outcome.candidates[0].rule if outcome.chosen is None else None
            needed = filter(None, (_least_reading(outcome), best))
            if any(_uses_any(rule, banned) and not self.fits(rule) for rule in needed):
                with suppress(RulecError):  # The grammar may have no sentence without them.
                    outcome = search(plainer := run._replace(banned=banned))
                    run = plainer
        while (least := _least_reading(outcome)) and not self.fits(least):
            fewer = max(least.size // 2, _FEWEST_NODES)
            if fewer >= min(least.size, run.max_nodes) or run.monitor.should_stop():
                break
            run = run._replace(options=replace(run.options, max_nodes=fewer))
            with suppress(NoRuleError):
                outcome = search(run)
        kept = self.affordable(outcome)
        if least and not _least_reading(kept):
            run.monitor.warn(f"no rule that reads a column was found to fit {self.budget}")
        return kept

    def affordable(self, outcome: Outcome) -> Outcome:
        """Without the rules past the budget. Cost is taken to rise with size."""
        order = sorted(outcome.candidates, key=lambda candidate: candidate.rule.size)
        chosen = None if outcome.chosen is None else outcome.candidates[outcome.chosen]
        first = order.index(chosen) + 1 if chosen and self.fits(chosen.rule) else 0
        last = len(order) if first or not chosen else order.index(chosen)
        count = bisect_left(order, True, first, last, key=lambda each: not self.fits(each.rule))
        if not (kept := order[:count]):
            if math.inf in self.cost(order[0].rule):
                raise RulecError("a budget is for an int32 export, which cannot hold this target")
            raise RulecError(f"no rule was found that fits {self.budget}")
        if chosen is None or chosen in kept:
            return Outcome(kept, chosen and kept.index(chosen), outcome.curve)
        return Outcome(kept, count - 1, outcome.curve and outcome.curve.within(kept[-1].size))
