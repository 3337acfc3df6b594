"""The best structure trained at length, as rules that are sure to fit the budget."""

import math

import numpy as np

from rulec.budget import Cost
from rulec.rule.rule import Rule
from rulec.search.units.evolution import overfits
from rulec.search.units.structure import Structure
from rulec.search.units.workshop import Trained, Workshop
from rulec.threads import shared_map

_OVERFIT_EFFORT = 2  # In a child's steps.
_SPARE_SHARE = 0.08
"""Of the budget, which a second point leaves free for the scales of `--like` and `--input`."""
_MOST_SHRINKINGS = 6

type Finished = tuple[Trained, Rule]


def _within_budget(
    workshop: Workshop, trained: Trained, rng: np.random.Generator
) -> Finished | None:
    """Its export may need a finer form than it was sized for, and then it is pruned further."""
    structure, pricer, reserve = trained.structure, workshop.pricer, np.zeros(2)
    for _ in range(_MOST_SHRINKINGS):
        rule = workshop.rule(trained)
        cost = pricer.cost(rule) if workshop.run.budget else Cost(0, 0)
        if pricer.budget.admits(cost) and rule.size <= workshop.sizer.max_nodes:
            return trained, rule
        if math.inf in cost:
            return None
        reserve += np.maximum(np.subtract(cost, pricer.budget.most), 0)
        widths = workshop.widths(structure, Cost(*reserve))
        while widths and np.all(np.greater_equal(widths, trained.network.widths)):
            reserve = 1.3 * reserve + 2
            widths = workshop.widths(structure, Cost(*reserve)) if reserve[0] < cost.bytes else None
        if not widths:
            return None
        trained = workshop.narrowed(structure, trained.exact, widths, workshop.steps, rng)
    return None


def _at_length(workshop: Workshop, best: Trained) -> Trained:
    """One that overfits has little to gain from more steps alone. A teacher's rows repay more
    than a child was given, so they get a second chance here."""
    run, structure = workshop.run, best.structure
    effort = run.plan.last_effort
    trials = [(structure, effort)]
    if overfits(best) and not structure.is_taught:
        trials = [(structure, min(effort, _OVERFIT_EFFORT))]
        if effort > _OVERFIT_EFFORT and workshop.lessons:
            trials.append(
                (structure._replace(is_taught=True, decay=min(structure.decay, 1)), effort)
            )

    @np.errstate(all="ignore")
    def train(trial: tuple[Structure, float]) -> Trained | None:
        rng = np.random.default_rng([run.seed, 4])
        return workshop.trained(trial[0], best.network.widths, rng, trial[1], is_kept=True)

    whole, *others = filter(None, shared_map(train, trials))
    whole = next((each for each in others if workshop.beats(each, whole)), whole)
    return best if run.monitor.should_stop() else whole


@np.errstate(all="ignore")
def finished(workshop: Workshop, best: Trained) -> list[Finished]:
    """Trained at length, on all the rows too; and before it, a somewhat smaller one."""
    run, rng = workshop.run, np.random.default_rng([workshop.run.seed, 5])
    if not run.monitor.should_stop():
        run.monitor.show(0.8, f"loss {best.held_error:.4g}")
        best = _at_length(workshop, best)
    structure = best.structure
    if not (largest := _within_budget(workshop, best, rng)):
        return []
    spare = Cost(*np.nan_to_num(np.multiply(_SPARE_SHARE, workshop.pricer.budget.most), posinf=0))
    widths, own = workshop.widths(structure, spare), largest[0]
    if (
        run.monitor.should_stop()
        or not widths
        or np.all(np.greater_equal(widths, own.network.widths))
    ):
        return [largest]
    smaller = workshop.narrowed(structure, own.exact, widths, workshop.steps // 2, rng)
    return [(smaller, workshop.rule(smaller)), largest]
