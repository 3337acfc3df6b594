"""A search's candidates as a model, each with the error that its compiled C makes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rulec.arrays import Array, Columns
from rulec.model import LEAST_COMPILED_ROWS, Model, Point
from rulec.native.compiler import tuned_flags
from rulec.native.elites import compile_rules, vectorised
from rulec.rule.rule import Rule
from rulec.search.run import Outcome
from rulec.table.dataset import Dataset
from rulec.table.spread import spread_of
from rulec.threads import shared_map, team_size

Predictor = Callable[[Columns], Array]
_LEAST_OPTIMISED_ROWS = 100_000  # On fewer, the optimiser costs more time than it saves.


def scored_model(outcome: Outcome, data: Dataset, predictors: Sequence[Predictor] = ()) -> Model:
    """Each candidate's answers come from its compiled export, unless `predictors` are given."""
    predictors = predictors or _compiled(outcome, len(data))

    def scored(index: int) -> Point:
        (rule, estimate), answers = outcome.candidates[index], predictors[index](data.columns)
        return Point(_with_shares(rule, answers, data), rule.size, data.error(answers), estimate)

    # From the largest rule down, so that the threads finish together.
    points = shared_map(scored, range(len(predictors))[::-1])[::-1]
    best = min(points, key=lambda point: (point.training_error, point.n_nodes))
    chosen = best if outcome.chosen is None else points[outcome.chosen]
    # An overfitted rule must not carry a column of names into a model that seems to have none.
    unread = {c for c, item in enumerate(data.signature.features) if item.categories}
    unread -= set(chosen.rule.used_columns)
    points = [
        p for p in points if p.n_nodes <= chosen.n_nodes or unread.isdisjoint(p.rule.used_columns)
    ]
    front: list[Point] = []
    for point in sorted(points, key=lambda p: (p.n_nodes, p is not chosen, p.training_error)):
        is_larger = not front or point.n_nodes > front[-1].n_nodes
        is_better = all(point.training_error < other.training_error for other in front)
        if point is chosen or (is_larger and is_better):
            front.append(point)
    is_weighted = bool(
        data.weights.sum() != data.n_rows or (data.weights != data.weights.round()).any()
    )
    index = next(index for index, point in enumerate(front) if point is chosen)
    used = sorted({column for point in front for column in point.rule.used_columns})
    spreads = dict(zip(used, shared_map(spread_of, [data.columns[c] for c in used]), strict=True))
    return Model(
        tuple(front), index, {}, data.n_rows, data.baseline, spreads, is_weighted
    ).private()


def _compiled(outcome: Outcome, n_rows: int) -> list[Predictor]:
    """The compiler runs once for each thread, each time on its share of the rules."""
    rules = [candidate.rule for candidate in outcome.candidates]
    is_optimised = n_rows >= _LEAST_OPTIMISED_ROWS
    flags = [*tuned_flags(), "-O1", "-fno-tree-vectorize"] if is_optimised else ["-O0"]
    count = min(team_size(), len(rules))
    built = shared_map(lambda first: compile_rules(rules[first::count], flags), range(count))
    predictors: list[Predictor] = [built[i % count][i // count] for i in range(len(rules))]
    if n_rows >= LEAST_COMPILED_ROWS and (chosen := outcome.chosen) is not None:
        # Built on first use, beside the scoring of the others, and then kept for `predict`.
        predictors[chosen] = lambda columns: vectorised(rules[chosen])(columns)
    return predictors


def _with_shares(rule: Rule, predictions: Array, data: Dataset) -> Rule:
    """A rule without log odds takes its probabilities from how often each answer was right."""
    if not data.n_classes or rule.score_names:
        return rule
    count = data.n_classes
    weights = data.weights / data.weights.mean()
    pairs = np.bincount(predictions * count + data.target, weights, count**2)
    counts = pairs.reshape(count, count) + 1 / count
    np.fill_diagonal(counts, counts.max(axis=1) + 1 / count)  # The answer stays the likeliest.
    shares = counts / counts.sum(axis=1, keepdims=True)
    return replace(rule, shares=tuple(map(tuple, shares.tolist())))
