"""What held-out rows say about a search's candidates: their errors, and a detector's thresholds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rulec.errors import RulecError
from rulec.metrics import Predictions
from rulec.rule.rule import Rule
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.stats.detector import Detector
from rulec.search.stats.estimates import Estimate
from rulec.search.stats.holdout import validation_split
from rulec.search.stats.sampling import capped, copies_are_independent, emphasised
from rulec.search.stats.selection import Curve
from rulec.search.stats.trial import Trial
from rulec.table.dataset import Dataset
from rulec.table.preparation import dataset_like
from rulec.table.table import Table

_THRESHOLD_ROWS = 200_000  # Enough to tell a rate of false alarms of one in ten thousand.


class Assessment(NamedTuple):
    rules: list[Rule]
    chosen: int | None = None
    """None leaves the choice to the compiled rules' training error."""
    estimates: list[Estimate] | None = None
    held_out: Predictions | None = None
    """Of the folds' rules that stand in for the chosen one."""
    is_detector: bool = False


def validation_rows(table: Table, data: Dataset, tell: Callable[[str], None]) -> Dataset:
    """The table in the data's terms, without the rows that would flatter a rule."""
    rows, is_copy = dataset_like(data, table)
    if not is_copy.any() or copies_are_independent(data):
        return rows
    if is_copy.all():
        raise RulecError(f"every row of {table.source} is also a training row")
    tell(f"Validation rows dropped as copies of training rows: {rows.counts[is_copy].sum():,.0f}.")
    return rows.rows(~is_copy)


def validated(outcome: Outcome, run: Run, rows: Dataset) -> Outcome:
    """With the choice and the curve that the user's own validation rows give."""
    if (emphasis := run.plan.emphasis) is not None:
        rows = emphasised(rows, emphasis)
    split = validation_split(run.plan.data, rows, not run.plan.splitter.are_rows_independent)
    rules = [candidate.rule for candidate in outcome.candidates]
    trial = Trial.of_rules(rules, split, run.loss)
    curve = Curve([trial], (outcome.curve and outcome.curve.penalty) or run.plan.sentence_penalty)
    candidates = [Candidate(rule, rule.size) for rule in rules]
    return Outcome(candidates, int(trial.best_within(np.array(curve.chosen))), curve)


def assessed(outcome: Outcome, run: Run) -> Assessment:
    """The chosen rule's estimate holds out each row from the choice of size too. The other rules'
    are raised by as much as that costs, lest one of them be picked for the same luck."""
    rules, curve, chosen = [c.rule for c in outcome.candidates], outcome.curve, outcome.chosen
    if curve is None or chosen is None:
        return Assessment(rules, chosen)
    units, held_out = curve.units, curve.predictions_at(curve.cross_fitted())
    if run.detector:
        return _with_thresholds(outcome, curve, held_out, run, run.detector)
    luck = max(units.mean(held_out.errors()) - units.mean(curve.errors(curve.chosen)), 0)
    most = 1 if held_out.has_classes else np.inf
    estimates = [
        units.estimate(curve.errors(size)).raised(luck * bool(rule.used_columns), most)
        for rule, size in outcome.candidates
    ]
    estimates[chosen] = units.estimate(held_out.errors())
    return Assessment(rules, chosen, estimates, held_out._replace(weights=units.weights))


def _with_thresholds(
    outcome: Outcome, curve: Curve, held_out: Predictions, run: Run, detector: Detector
) -> Assessment:
    units, rows = curve.units, capped(run.data, _THRESHOLD_ROWS)
    if (emphasis := run.plan.emphasis) is not None:
        units = units._replace(weights=units.weights / emphasis[held_out.truth])
    rules, estimates = [], []
    for index, (rule, size) in enumerate(outcome.candidates):
        own = held_out if index == outcome.chosen else curve.predictions(size)
        own, threshold = detector.held_out(own._replace(weights=units.weights))
        rules.append(detector.applied(rule, rows, threshold))
        estimates.append(units.estimate(own.errors()))
        held_out = own if index == outcome.chosen else held_out
    return Assessment(rules, outcome.chosen, estimates, held_out, is_detector=True)
