"""From a table and its target to the rows that a search learns from."""

from dataclasses import replace

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError, listed
from rulec.limits import MAX_CLASSES
from rulec.rule.signature import Signature
from rulec.table.columns import IDENTIFIER, Typed, type_column, unread
from rulec.table.dataset import Dataset, Selection
from rulec.table.fills import short_mean, short_median
from rulec.table.groups import group_codes, group_notice, likely_groups
from rulec.table.outliers import wild_rows
from rulec.table.records import Records, distinct_rows
from rulec.table.schema import encode, labelled_rows, positions
from rulec.table.table import TIMES, Table
from rulec.table.target import Target
from rulec.table.times import is_part_name, is_shuffled, settled, time_features
from rulec.table.windows import Windows
from rulec.threads import shared_map

_MEDIAN_ROWS = 50_000
_MOST_SUSPECTS = 2


def build_dataset(
    table: Table,
    target: Target,
    selection: Selection = Selection(),
    sample_weight: Floats | None = None,
    class_weight: str | dict[object, float] | None = None,
    groups: Array | None = None,
    keeps_wild_targets: bool = False,
) -> Dataset:
    """`table` holds the features alone. `groups` stand in for a column of them."""
    counts = table.weights if sample_weight is None else sample_weight
    counts = np.ones(len(table)) if counts is None else counts
    is_labelled = np.isfinite(target.values)
    if not (kept := is_labelled & (counts > 0)).any():
        raise RulecError(f"no row of {table.source} has a target and a weight above zero")
    if not table.names:
        raise RulecError(f"{table.source} has no column beside the target")
    keeps_all = bool(target.classes) or keeps_wild_targets
    wild = np.flatnonzero(kept)[slice(0) if keeps_all else wild_rows(target.values[kept])]
    kept[wild] = False
    notices = [_wild_notice(table, target, row) for row in wild]
    if selection.group is not None:
        groups = group_codes(table.columns[table.position(selection.group)])
    suspects = likely_groups(table) if groups is None else {}
    notices += map(group_notice, list(suspects)[:_MOST_SUSPECTS])
    if not kept.all():
        table, counts = table.rows(kept), counts[kept]
    signature, values = _answers(target, target.values[kept])
    typed = _typed_columns(table, selection)
    typed, stamps = _with_time_parts(typed, table, selection, values if target.classes else None)
    parts = {item.feature.name: item.feature.time for item in typed if not item.left_out}
    dated = {table.names[time.column] for time in parts.values() if time}
    if dated:
        notices.append(
            f"Features made from dates: {', '.join(name for name in parts if parts[name])}."
        )
    order, ids = distinct_rows([t.values for t in typed if not t.left_out], values)
    records = Records(ids, counts, np.flatnonzero(kept).astype(np.int32), len(kept))
    if groups is not None:
        records = records._replace(groups=groups[kept], grouping=selection.group or "group")
    if stamps is not None and is_shuffled(stamps):
        records = records.reordered(stamps.argsort(kind="stable"))
    values, counts = values[order], np.bincount(ids, counts).astype(np.float64)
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
        signature = replace(signature, fallback=short_mean(values, counts))
    return Dataset(
        signature,
        [item.values for item in typed],
        values,
        counts,
        counts * _class_factors(class_weight, signature, values, counts),
        np.arange(len(values), dtype=np.int32),
        records,
        usable=[index for index, item in enumerate(typed) if not item.left_out],
        left_out={
            item.feature.name: item.left_out
            for item in typed
            if item.left_out and item.feature.name not in dated
        },
        n_unlabelled=int((~is_labelled).sum()),
        n_wild=len(wild),
        likely_groups=[name for name, may_be_setting in suspects.items() if not may_be_setting],
        notices=notices,
    )


def dataset_like(data: Dataset, table: Table) -> tuple[Dataset, Array]:
    """Another table's labelled rows in the data's terms, and whether the data has each too."""
    signature, grouping = data.signature, data.records.grouping
    table, truth = labelled_rows(table, signature)
    columns = encode(table, signature, data.usable)
    target = truth.astype(data.target.dtype)
    order, ids = distinct_rows([columns[c] for c in data.usable], target)
    counts = np.ones(len(table)) if table.weights is None else table.weights
    records = Records(ids, counts, np.arange(len(table)), len(table))
    if isinstance(table, Windows):
        records = records._replace(groups=table.groups)
    elif grouping in (found := positions(table.names, table.has_header, signature) or {}):
        records = records._replace(groups=group_codes(table.columns[found[grouping]]))
    columns, target = [column[order].astype(np.float64) for column in columns], target[order]
    counts = weights = np.bincount(ids, counts).astype(np.float64)
    if data.n_classes:
        weights = counts * (data.class_weights / np.bincount(data.target, data.counts))[target]
    both = [np.append(columns[c], data.columns[c]) for c in data.usable]
    shared = distinct_rows(both, np.append(target, data.target))[1]
    own = Dataset(
        signature,
        columns,
        target,
        counts,
        weights,
        np.arange(len(target)),
        records,
        data.usable,
        {},
        windows=table.rows(order) if isinstance(table, Windows) else None,
    )
    return own, np.isin(shared[: len(own)], shared[len(own) :])


def _wild_notice(table: Table, target: Target, row: int) -> str:
    return (
        f"Left {table.place(row)} out of the fit: its {target.name} is {target.values[row]:g}, "
        "far beyond all the others. --loss squared keeps it."
    )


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
    ignored = {table.position(n) for n in selection.ignore if not is_part_name(n, table.names)}
    categorical = {table.position(name) for name in selection.categorical}
    group = None if selection.group is None else table.position(selection.group)
    typed = []
    for column, name in enumerate(table.names):
        if column == group:
            typed.append(unread(name, len(table), "the groups"))
        elif column in ignored or (chosen and column not in chosen):
            typed.append(unread(name, len(table), "as asked"))
        elif table.left_out.get(name) == TIMES and column not in categorical:
            typed.append(unread(name, len(table), TIMES))
        elif name in table.left_out and column not in chosen | categorical:
            typed.append(unread(name, len(table), table.left_out[name]))
        else:
            item = type_column(table, column, column in categorical)
            is_wanted_key = column in chosen and item.left_out == IDENTIFIER
            typed.append(item._replace(left_out="") if is_wanted_key else item)
    return typed


def _with_time_parts(
    typed: list[Typed], table: Table, selection: Selection, classes: Array | None
) -> tuple[list[Typed], Floats | None]:
    """Followed by the parts of its dates; and each row's time, by the first date that has any."""
    typed, stamps = list(typed), None
    for column in [index for index, item in enumerate(typed) if item.left_out == TIMES]:
        if isinstance(found := settled(table, column), str):
            typed[column] = typed[column]._replace(left_out=found)
            continue
        parts = time_features(table, column, *found, classes)
        typed += [Typed(*part) for part in parts if part[0].name not in selection.ignore]
        if stamps is None and any(f.time and f.time.kind == "days" for f, _ in parts):
            stamps = found[1].stamps
    return typed, stamps


def _summarised(item: Typed, order: Array) -> Typed:
    """The column's distinct rows, with its fill."""
    values = np.ascontiguousarray(item.values, np.float64).take(order)
    is_known = np.isfinite(values)
    known = values if is_known.all() else values[is_known]
    if not len(known):
        return Typed(item.feature, values, item.left_out or "empty")
    is_constant = len(known) == len(values) and known.min() == known.max()
    sample = known[:_MEDIAN_ROWS]
    fill = (
        np.bincount(sample.astype(np.intp)).argmax()
        if item.feature.categories
        else short_median(sample)
    )
    feature = replace(item.feature, fill=float(fill))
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
