"""How a table's rows should be held out: as the user says, or as the rows themselves suggest."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.search.stats.order import LEAST_AUTOCORRELATION, autocorrelation, block_numbers
from rulec.search.stats.sampling import strata
from rulec.search.stats.splits import RandomFolds, RecordFolds, Split, Splitter
from rulec.table.dataset import Dataset
from rulec.table.windows import Windows

LOG_NOTICE = (
    "Neighbouring rows are alike, as in a log, so they are held out in contiguous blocks. "
    "--order none holds out random rows."
)
TRUTH_TABLE_NOTICE = "This is a full truth table, so no rows are held out."
MOST_SPLITS = 100
_VALIDATION_BLOCKS = 8  # Fewer would make the interval very wide, and more would be alike.


def is_found_to_be_a_log(data: Dataset, order: str | None) -> bool:
    """Only where the user has left it open."""
    groups = data.records.groups
    # Groups of about one row, such as time stamps, keep no neighbours together.
    has_groups = groups is not None and len(np.unique(groups)) <= len(groups) / 2
    return (
        order in (None, "auto")
        and not has_groups
        and data.records.spans is None
        and autocorrelation(data) >= LEAST_AUTOCORRELATION
    )


def is_truth_table(data: Dataset) -> bool:
    """Whether its columns have two values each, and every combination has one of two answers."""
    if len(data.usable) < 2 or len(data) != 2 ** min(len(data.usable), 62):
        return False
    cells = np.zeros(len(data), np.int64)
    for values in (data.columns[column] for column in data.usable):
        if len(levels := np.unique(values)) != 2:
            return False
        cells = 2 * cells + (values == levels[0])
    return len(np.unique(cells)) == len(data) and len(np.unique(data.target)) == 2


def is_held_in_blocks(data: Dataset, order: str | None, is_found_log: bool) -> bool:
    return is_found_log or order == "time" or data.records.needs_blocks


def splitter_for(data: Dataset, is_ordered: bool, n_folds: int) -> Splitter:
    if is_ordered or data.records.groups is not None:
        return stated_folds(data, is_ordered, n_folds)
    return RandomFolds(n_folds)


def stated_folds(data: Dataset, is_ordered: bool, n_folds: int) -> RecordFolds:
    """By groups if there are any, and else by blocks."""
    if data.records.groups is not None:
        return _group_folds(data, is_ordered, n_folds)
    blocks = block_numbers(data, n_folds)
    return RecordFolds.of(
        data, _masks(blocks), blocks, f"contiguous blocks of {data.signature.rows}"
    )


def _masks(folds: Array) -> list[tuple[Array, Array]]:
    return [(folds != fold, folds == fold) for fold in np.unique(folds)]


def _group_folds(data: Dataset, is_ordered: bool, n_folds: int) -> RecordFolds:
    """Groups are dealt out in the order of their targets, or else cut where they first appear."""
    records = data.records
    assert records.groups is not None
    _, first, groups = np.unique(records.groups, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise RulecError(
            f"every row is in one group, so none can be held out by {records.grouping}"
        )
    if is_ordered:
        folds = first.argsort().argsort() * min(n_folds, len(first)) // len(first)
    else:
        means = np.bincount(groups, strata(data)[records.ids]) / np.bincount(groups)
        least_ids = np.full(len(first), len(data))  # Breaks ties without regard to names or order.
        np.minimum.at(least_ids, groups, records.ids)
        folds = np.lexsort((least_ids, means)).argsort() % n_folds
    clusters, how = (folds[groups], "contiguous blocks of ") if is_ordered else (groups, "")
    return RecordFolds.of(data, _masks(folds[groups]), clusters, how + records.grouping)


def _sides(pair: Any, n_rows: int) -> Array:
    sides = np.zeros((2, n_rows), bool)
    try:
        sides[0, pair[0]] = sides[1, pair[1]] = True
    except IndexError, TypeError:
        raise RulecError("cv must give pairs of arrays of row numbers, within X") from None
    return sides


def masks_of(data: Dataset, pairs: Iterable[Any]) -> list[tuple[Array, Array]]:
    """From pairs of the rows that train and the rows held out, as scikit-learn's splitters give."""
    records, masks = data.records, []
    for pair in pairs:
        sides = _sides(pair, records.n_given)
        if (sides[0] & sides[1]).any():
            raise RulecError("cv puts a row on both sides of a split")
        masks.append((sides[0, records.positions], sides[1, records.positions]))
    return masks


def of_windows(pairs: Iterable[Any], windows: Windows, n_samples: int) -> Iterator[list[Array]]:
    """From pairs of a log's samples, to those of the windows that lie wholly among them."""
    for pair in pairs:
        before = np.pad(_sides(pair, n_samples).cumsum(axis=1), ((0, 0), (1, 0)))
        inside = before[:, windows.starts + (length := windows.log.window.length)]
        yield list(inside - before[:, windows.starts] == length)


def given_folds(data: Dataset, pairs: Iterable[Any], description: str) -> RecordFolds:
    if len(masks := masks_of(data, islice(pairs, MOST_SPLITS + 1))) > MOST_SPLITS:
        raise RulecError(f"cv may give at most {MOST_SPLITS} splits: each is a search")
    folds = RecordFolds.of(data, masks, data.records.groups, description)
    if not any(train.any() and held.any() for train, held in folds.masks):
        raise RulecError("cv gives no split with rows on both sides")
    return folds


def validation_split(train: Dataset, held: Dataset, is_log: bool) -> Split:
    """Two tables as one split. The held rows cluster by their groups, or in a log by blocks."""
    records = held.records
    clusters = records.groups
    if clusters is None and is_log:
        clusters = np.arange(len(records.ids)) * _VALIDATION_BLOCKS // len(records.ids)
    own = None if clusters is None else clusters[records.first_copies()[held.ids]]
    return Split(train, held, np.ones(len(train), bool), np.zeros(len(train), bool), own)
