"""Which searches are run, on what share of the effort, and whose outcome is kept."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rulec.grammar.phrases import MOST_BASES
from rulec.search.ge.evolution import Evolution
from rulec.search.ge.schedule import Effort
from rulec.search.ge.style import LAW_GRAMMAR, POWER_GRAMMAR
from rulec.search.genome.language import numeric_inputs, positive_inputs
from rulec.search.genome.sentence import NoRuleError, no_rule_found
from rulec.search.origins import Origins
from rulec.search.run import Outcome, Run
from rulec.search.stats.loss import LAW
from rulec.search.stats.predictions import with_shares
from rulec.search.stats.trial import training_error

_USUAL_GRAMMAR = "formula"
_NEAR_A_LAW = 0.01  # Of the variance, left by the usual grammar.
_LAW_EVALUATIONS = 60_000  # For a law, where the user has set no effort.
_LAWS_SHARE = 0.5  # Of the effort, where no law is in sight.
_POWERS_SHARE = 0.45  # Of what goes to laws.


def search(run: Run) -> Outcome:
    """Unless a grammar is named, a regression that may be a law is searched as one too."""
    contest, grammar = _Contest(run), run.options.grammar or _USUAL_GRAMMAR
    may_be_law = not (run.options.grammar or run.data.n_classes or run.start)
    if contest.effort.is_counted or not (may_be_law and numeric_inputs(run.data)):
        contest.enter(grammar)
        return contest.winner()
    contest.enter(grammar, is_probe=True)
    if not contest.effort.is_given:
        if not contest.is_near_a_law:
            return contest.winner()
        contest.effort = Effort(evaluations=_LAW_EVALUATIONS)
    share = 1 if contest.is_near_a_law else _LAWS_SHARE
    if 0 < len(positive_inputs(run.data)) <= MOST_BASES:
        contest.enter(POWER_GRAMMAR, share * _POWERS_SHARE)
    contest.enter(LAW_GRAMMAR, 1 if contest.is_near_a_law else share)
    contest.enter(LAW_GRAMMAR if contest.is_near_a_law else grammar)
    return contest.winner()


class _Contest:
    def __init__(self, run: Run) -> None:
        self.run, self.outcomes = run, list[Outcome]()
        self.effort, self._limit = Effort.of(run.options, run.monitor), run.monitor.deadline
        self.origins = Origins.of(run.data, run.loss.may_move_target)
        self.n_searches, self.is_solved = 0, False

    @property
    def is_near_a_law(self) -> bool:
        return any(_error(self.run, outcome) < _NEAR_A_LAW for outcome in self.outcomes)

    def enter(self, grammar: str | Path, share: float = 1, is_probe: bool = False) -> None:
        """A table far from zero is also searched centred. Its own origins may matter too, as to a
        law in kelvins. A probe stops when it stalls."""
        monitor, options = self.run.monitor, replace(self.run.options, grammar=grammar)
        for origins in (self.origins, None) if self.origins else (None,):
            if self.is_solved or (
                self.outcomes and (monitor.should_stop() or self.effort.is_spent)
            ):
                return
            run = self.run._replace(options=options, seed=self.run.seed + self.n_searches // 2)
            evolution = Evolution(run, str(self.n_searches), origins)
            if origins and not evolution.tables.has_constants:
                continue
            if monitor.deadline > self._limit:  # Building a kernel is not charged to the limit.
                delay, self._limit = monitor.deadline - self._limit, monitor.deadline
                self.effort = self.effort._replace(deadline=self.effort.deadline + delay)
            effort = Effort() if is_probe else self.effort.share(share / (2 if origins else 1))
            with suppress(NoRuleError):
                self.outcomes.append(evolution.outcome(effort))
            self.effort = self.effort.less(evolution.evaluations, evolution.generations)
            self.n_searches += 1
            self.is_solved = evolution.is_solved

    def winner(self) -> Outcome:
        if not self.outcomes:
            raise no_rule_found(self.run.options.max_nodes)
        if len(self.outcomes) == 1:
            return self.outcomes[0]
        return min(self.outcomes, key=partial(_cost, self.run))


def _error(run: Run, outcome: Outcome) -> float:
    """Held out, unless the chosen rule has come out worse than the islands' did, or is a law."""
    assert outcome.chosen is not None
    (rule, size), data = outcome.candidates[outcome.chosen], run.plan.data
    error = training_error(with_shares(rule, data), data, run.loss)
    is_law = error < LAW and not data.n_classes and rule.size < len(data) / 4
    return error if is_law or not outcome.curve else max(outcome.curve.mean_at(size), error)


def _cost(run: Run, outcome: Outcome) -> float:
    assert outcome.chosen is not None
    error, size = _error(run, outcome), outcome.candidates[outcome.chosen].rule.size
    is_law = error < LAW and not run.data.n_classes
    penalty = run.plan.formula_penalty if is_law else run.plan.sentence_penalty
    return float(penalty.costs(np.array(error), np.array(size)))
