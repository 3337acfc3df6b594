"""A search's candidates as a model, each with the error that its compiled C makes."""

from collections.abc import Sequence

import numpy as np

from rulec.arrays import Array
from rulec.assessment import Assessment
from rulec.codegen.agreement import Predictor
from rulec.metrics import measure
from rulec.model import Details, Model, Point
from rulec.native.compiler import tuned_flags
from rulec.native.elites import compile_rules
from rulec.rule.rule import Rule
from rulec.search.stats.front import front_of
from rulec.search.stats.predictions import from_rule, with_shares
from rulec.search.stats.sampling import capped
from rulec.table.dataset import Dataset
from rulec.table.spread import spread_of
from rulec.threads import shared_map, team_size

_MEASURED_ROWS = 40_000  # Of the training rows, where none are held out. Enough for three digits.
_LEAST_OPTIMISED_ROWS = 100_000  # On fewer, the optimiser costs more time than it saves.


def scored_model(
    assessment: Assessment,
    data: Dataset,
    predictors: Sequence[Predictor] = (),
    measures: bool = True,
) -> Model:
    """Each rule's answers come from its compiled export, unless `predictors` are given.
    `measures` says whether the chosen one gets its metrics."""
    predictors = predictors or _compiled(assessment.rules, len(data))

    def scored(index: int) -> tuple[Point, Details, float]:
        rule, answers = assessment.rules[index], predictors[index](data.columns)
        estimate = assessment.estimates[index] if assessment.estimates else None
        counts = np.bincount(answers, minlength=data.n_classes) if data.n_classes else ()
        unnamed = tuple(index for index, count in enumerate(counts) if not count)
        error = data.error(answers)
        # By its plain error, a detector of a rare class would lose to one that never sounds.
        rank = _balanced_error(answers, data) if assessment.is_detector else error
        return (
            Point(
                with_shares(rule, data, answers),
                rule.size,
                error,
                estimate.error if estimate else None,
            ),
            Details((estimate.low, estimate.high) if estimate else None, unnamed),
            rank,
        )

    # From the largest rule down, so that the threads finish together.
    points, details, ranks = zip(
        *shared_map(scored, range(len(predictors))[::-1])[::-1], strict=True
    )
    best = min(range(len(points)), key=lambda index: (ranks[index], points[index].n_nodes))
    chosen = best if assessment.chosen is None else assessment.chosen
    if measures:
        rows = assessment.held_out or from_rule(points[chosen].rule, capped(data, _MEASURED_ROWS))
        own = details[chosen]._replace(metrics=measure(rows, data.signature.class_names))
        details = (*details[:chosen], own, *details[chosen + 1 :])
    kept = _front(points, ranks, chosen, data)
    is_weighted = bool(
        data.weights.sum() != data.n_rows or (data.weights != data.weights.round()).any()
    )
    used = sorted({column for index in kept for column in points[index].rule.used_columns})
    spreads = dict(zip(used, shared_map(spread_of, [data.columns[c] for c in used]), strict=True))
    return Model(
        tuple(points[index] for index in kept),
        tuple(details[index] for index in kept),
        kept.index(chosen),
        {},
        data.n_rows,
        data.baseline,
        spreads,
        is_weighted,
    ).private()


def _balanced_error(answers: Array, data: Dataset) -> float:
    wrong = np.bincount(data.target, data.weights * (answers != data.target))
    return float(np.mean(wrong / data.class_weights))


def _front(
    points: Sequence[Point], errors: Sequence[float], chosen: int, data: Dataset
) -> list[int]:
    """The chosen point and those that no smaller one matches, smallest first."""
    # An overfitted rule must not carry a column of names into a model that seems to have none.
    unread = {c for c, item in enumerate(data.signature.features) if item.categories}
    unread -= set(points[chosen].rule.used_columns)
    size = points[chosen].n_nodes
    rivals = [
        index
        for index, point in enumerate(points)
        if index == chosen
        or point.n_nodes < size
        or (point.n_nodes > size and unread.isdisjoint(point.rule.used_columns))
    ]
    sizes = np.array([points[index].n_nodes for index in rivals])
    kept = {chosen, *(rivals[row] for row in front_of(sizes, np.take(errors, rivals)))}
    return sorted(kept, key=lambda index: points[index].n_nodes)


def _compiled(rules: Sequence[Rule], n_rows: int) -> list[Predictor]:
    """The compiler runs once for each thread, each time on its share of the rules."""
    is_optimised = n_rows >= _LEAST_OPTIMISED_ROWS
    flags = [*tuned_flags(), "-O1", "-fno-tree-vectorize"] if is_optimised else ["-O0"]
    count = min(team_size(), len(rules))
    built = shared_map(lambda first: compile_rules(rules[first::count], flags), range(count))
    return [built[i % count][i // count] for i in range(len(rules))]
