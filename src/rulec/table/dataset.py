"""A table and its target as the rows that a search learns from."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError, listed
from rulec.limits import MAX_CLASSES
from rulec.rule.signature import Signature
from rulec.table.columns import IDENTIFIER, Typed, type_column, unread
from rulec.table.table import Table
from rulec.table.target import Target, error
from rulec.threads import shared_map, slices

_MEDIAN_ROWS = 50_000


@dataclass(frozen=True)
class Dataset:
    """Distinct rows in an order that is random but depends on their content alone, so that
    neither the file's order nor repeating a row in place of weighting it changes the rule."""

    signature: Signature
    columns: list[Floats]
    target: Array
    counts: Floats
    """How many times each row was given, times its sample weight."""
    weights: Floats
    """The counts, times any class weight."""
    usable: list[int]
    left_out: dict[str, str]
    n_rows: int
    n_unlabelled: int = 0

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_classes(self) -> int:
        return len(self.signature.classes)

    def rows(self, rows: Array | slice) -> "Dataset":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return replace(
            self,
            columns=[column[rows] for column in self.columns],
            target=self.target[rows],
            counts=self.counts[rows],
            weights=self.weights[rows],
        )

    @cached_property
    def class_weights(self) -> Floats:
        return np.bincount(self.target, self.weights, self.n_classes).astype(np.float64)

    def error(self, predictions: Array) -> float:
        return error(predictions, self.target, bool(self.n_classes), self.weights)

    @cached_property
    def baseline(self) -> float:
        """The error of always answering the majority class or the mean."""
        guess = self.class_weights.argmax() if self.n_classes else self.signature.fallback
        return self.error(np.full(len(self), guess))


@dataclass(frozen=True)
class Selection:
    """The user's say on columns, by name."""

    features: Collection[str] = ()
    ignore: Collection[str] = ()
    categorical: Collection[str] = ()


def build_dataset(
    table: Table,
    target: Target,
    selection: Selection = Selection(),
    sample_weight: Floats | None = None,
    class_weight: str | dict[object, float] | None = None,
) -> Dataset:
    """`table` holds the features alone."""
    counts = table.weights if sample_weight is None else sample_weight
    counts = np.ones(len(table)) if counts is None else counts
    is_labelled = np.isfinite(target.values)
    if not (kept := is_labelled & (counts > 0)).any():
        raise RulecError(f"no row of {table.source} has a target and a weight above zero")
    if not table.names:
        raise RulecError(f"{table.source} has no column beside the target")
    if not kept.all():
        table, counts = table.rows(kept), counts[kept]
    signature, values = _answers(target, target.values[kept])
    typed = _typed_columns(table, selection)
    order, counts = _distinct_rows([t.values for t in typed if not t.left_out], values, counts)
    values = values[order]
    typed = shared_map(lambda item: _summarised(item, order), typed)
    if all(item.left_out for item in typed):
        reasons = listed(f"{item.feature.name} ({item.left_out})" for item in typed)
        only = ", and only 1 sample" * (len(table) == 1)
        raise RulecError(f"{table.source} has no usable column{only}. Left out: {reasons}")
    features = tuple(item.feature for item in typed)
    signature = replace(
        signature, features=features, has_names=table.has_header, target_notation=target.notation
    )
    if not signature.classes:
        signature = replace(signature, fallback=_short_mean(values, counts))
    return Dataset(
        signature,
        [item.values for item in typed],
        values,
        counts,
        counts * _class_factors(class_weight, signature, values, counts),
        usable=[index for index, item in enumerate(typed) if not item.left_out],
        left_out={item.feature.name: item.left_out for item in typed if item.left_out},
        n_rows=len(table),
        n_unlabelled=int((~is_labelled).sum()),
    )


def _short_mean(values: Floats, counts: Floats) -> float:
    """To about a millionth of the range, since it is printed with the rule."""
    mean, span = float(np.average(values, weights=counts)), float(np.ptp(values))
    return round(mean, 6 - math.ceil(math.log10(span))) if span else float(values[0])


def _answers(target: Target, values: Floats) -> tuple[Signature, Array]:
    if not target.classes:
        if np.abs(values).max() > 1e150:
            raise RulecError(f"{target.name} exceeds 1e150, so its squared error would overflow")
        return Signature((), target.name), values
    codes = values.astype(np.intp)
    is_present = np.bincount(codes) > 0
    present, codes = np.flatnonzero(is_present), (is_present.cumsum() - 1)[codes]
    if len(present) < 2:
        only = target.classes[present[0]]
        raise RulecError(
            f"{target.name} has only one class, {only!r}, so there is nothing to learn"
        )
    if len(present) > MAX_CLASSES:
        raise RulecError(
            f"{target.name} has {len(present):,} classes and the limit is {MAX_CLASSES}; "
            "check the target and the task"
        )
    return Signature((), target.name, tuple(target.classes[code] for code in present)), codes


def _typed_columns(table: Table, selection: Selection) -> list[Typed]:
    chosen = {table.position(name) for name in selection.features}
    ignored = {table.position(name) for name in selection.ignore}
    categorical = {table.position(name) for name in selection.categorical}
    typed = []
    for column, name in enumerate(table.names):
        if column in ignored or (chosen and column not in chosen):
            typed.append(unread(name, len(table), "as asked"))
        elif name in table.left_out and column not in chosen | categorical:
            typed.append(unread(name, len(table), table.left_out[name]))
        else:
            item = type_column(table, column, column in categorical)
            is_wanted_key = column in chosen and item.left_out == IDENTIFIER
            typed.append(item._replace(left_out="") if is_wanted_key else item)
    return typed


def _distinct_rows(columns: list[Array], target: Array, counts: Floats) -> tuple[Array, Floats]:
    """One row for each set of equal rows, in the order of a hash of the features."""

    def hashed(rows: slice) -> Array:
        """A few rows at a time, since the columns may be strided."""
        keys = np.zeros(rows.stop - rows.start, np.uint64)
        for column in columns:
            values = np.add(column[rows], 0.0, dtype=np.float64)
            values[~np.isfinite(values)] = np.nan
            keys += values.view(np.uint64)
            keys ^= keys >> np.uint64(32)
            keys *= np.uint64(0x9E3779B97F4A7C15)
        return keys

    keys = np.concatenate(shared_map(hashed, slices(len(target), 1 << 15)))
    order = np.argsort(keys)
    keys = keys[order]
    if not (is_repeat := keys[1:] == keys[:-1]).any():
        return order, counts[order]
    order = order[np.lexsort((target[order], keys))]
    is_repeat &= target[order][1:] == target[order][:-1]
    starts = np.flatnonzero(np.append(True, ~is_repeat))
    return order[starts], np.add.reduceat(counts[order], starts)


def _summarised(item: Typed, order: Array) -> Typed:
    """The column's distinct rows, with its median as the fill."""
    values = np.ascontiguousarray(item.values, np.float64).take(order)
    is_known = np.isfinite(values)
    known = values if is_known.all() else values[is_known]
    if not len(known):
        return Typed(item.feature, values, item.left_out or "empty")
    is_constant = len(known) == len(values) and known.min() == known.max()
    sample = known[:_MEDIAN_ROWS]
    fill = float(np.partition(sample, len(sample) // 2)[len(sample) // 2])
    feature = item.feature if item.feature.categories else replace(item.feature, fill=fill)
    return Typed(feature, values, item.left_out or ("constant" if is_constant else ""))


def _class_factors(
    class_weight: str | dict[object, float] | None,
    signature: Signature,
    target: Array,
    counts: Floats,
) -> Floats | float:
    if class_weight is None:
        return 1.0
    if not signature.classes:
        raise RulecError("class weights apply to classification only")
    if class_weight == "balanced":
        totals = np.bincount(target, counts)
        factors: Floats = totals.mean() / totals
    elif isinstance(class_weight, dict) and all(0 < w < np.inf for w in class_weight.values()):
        unknown = [name for name in class_weight if name not in signature.classes]
        if unknown and not all(name in class_weight for name in signature.classes):
            raise RulecError(f"class_weight names {unknown[0]!r}, which is not a class")
        factors = np.array([class_weight.get(name, 1.0) for name in signature.classes], np.float64)
    else:
        raise RulecError('class_weight must be "balanced", or map classes to positive weights')
    by_row: Floats = factors[target]
    return by_row


def split_target(table: Table, target: Target) -> Table:
    """The table without its target column."""
    return table.without([table.position(target.name)])
