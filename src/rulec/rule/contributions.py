"""Each column's share in a rule's score: its Shapley value, against a typical row.

The typical row has each column's fill: about its median, or its commonest category. A term in one
column is all that column's, and the columns of a product or of a condition share it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations

import numpy as np

from rulec.arrays import Columns, Floats
from rulec.rule.evaluate import Evaluator, answers_and_outputs
from rulec.rule.node import Node, columns_in
from rulec.rule.rule import Rule
from rulec.rule.summands import summands

_MOST_EXACT = 6  # Columns. Beyond this, a few orders stand for all; the shares still add up.
_SAMPLED_ORDERS = 8


def scores_of(rule: Rule, columns: Columns) -> Floats:
    """By rows: the value, the second class's log odds, or each of more classes' scores."""
    outputs = answers_and_outputs(rule, columns)[1]
    return outputs[1:] - outputs[0] if len(outputs) == 2 else outputs


def _orders(players: Sequence[int]) -> list[Sequence[int]]:
    if len(players) <= _MOST_EXACT:
        return list(permutations(players))
    rng = np.random.RandomState(0)  # The legacy stream is the same in every NumPy.
    drawn = [rng.permutation(players).tolist() for _ in range(_SAMPLED_ORDERS // 2)]
    return [*drawn, *(order[::-1] for order in drawn)]


def _shapley(
    score: Callable[[Columns], Floats], players: Sequence[int], columns: Columns, typical: Columns
) -> dict[int, Floats]:
    @cache
    def worth(present: frozenset[int]) -> Floats:
        return score([(columns if c in present else typical)[c] for c in range(len(columns))])

    orders = _orders(players)
    counts: dict[tuple[int, frozenset[int]], int] = {}
    for order in orders:
        for place, player in enumerate(order):
            key = player, frozenset(order[:place])
            counts[key] = counts.get(key, 0) + 1
    shares: dict[int, Floats] = {}
    for (player, before), count in counts.items():
        gain = (worth(before | {player}) - worth(before)) * (count / len(orders))
        shares[player] = shares.get(player, 0) + gain
    return shares


def _typical(rule: Rule, count: int) -> list[Floats]:
    return [np.broadcast_to(feature.fill, count) for feature in rule.signature.features]


def _by_terms(rule: Rule, columns: Columns, shape: tuple[int, ...]) -> Floats:
    """NaN if the rule is not a sum of terms."""
    sums, typical = summands(rule), _typical(rule, len(columns[0]))
    shares = np.zeros(shape) if sums else np.full(shape, np.nan)
    places = {column: place for place, column in enumerate(rule.used_columns)}

    def term_score(node: Node) -> Callable[[Columns], Floats]:
        return lambda mixed: Evaluator(rule.signature, mixed, rule.functions)(node)

    for own, terms in zip(shares, sums.values(), strict=False):
        for node in (term.whole for term in terms):
            for column, share in _shapley(
                term_score(node), columns_in([node]), columns, typical
            ).items():
                own[places[column]] += share
    return shares


def contributions(rule: Rule, columns: Columns) -> tuple[Floats, Floats]:
    """Scores by used columns by rows, and each score on the typical row. Together they add up to
    `scores_of`. A clamp or a link after a sum scales all of a row's shares alike."""
    scores, base = scores_of(rule, columns), scores_of(rule, _typical(rule, 1))
    with np.errstate(all="ignore"):
        shares = _by_terms(rule, columns, (len(scores), len(rule.used_columns), scores.shape[1]))
        wanted, found = scores - base, shares.sum(axis=1)
        is_right = np.abs(wanted - found) <= 1e-12 * (np.abs(base) + np.abs(shares).sum(axis=1))
        shares *= np.where(is_right, 1, wanted / found)[:, None]
        if len(rows := np.flatnonzero(~np.isfinite(shares).all(axis=(0, 1)))):
            some, typical = [column[rows] for column in columns], _typical(rule, len(rows))
            whole = _shapley(lambda mixed: scores_of(rule, mixed), rule.used_columns, some, typical)
            shares[:, :, rows] = np.stack([whole[c] for c in rule.used_columns], axis=1)
    return shares + 0.0, base[:, 0]
