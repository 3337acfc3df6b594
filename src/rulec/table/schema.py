"""A new table in a fitted rule's terms. Nothing about a column is decided anew."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, partial

import numpy as np

from rulec.arrays import Floats
from rulec.errors import RulecError, listed, suggestion
from rulec.rule.signature import Feature, Notation, Signature
from rulec.signals.evaluate import feature_values
from rulec.table.categories import as_text, codes_of, level_codes
from rulec.table.numbers import as_numbers, numbers_of
from rulec.table.table import Table, positional_names
from rulec.table.times import moments_of
from rulec.table.windows import Windows

_MOST_EXAMPLES = 3


def folded(name: str) -> str:
    """The same for headings that differ in case, in width, or by a comment mark."""
    return unicodedata.normalize("NFKC", name).casefold().lstrip("# ") or name


def _by_name(names: Sequence[str], wanted: set[str]) -> dict[str, int]:
    def by_folded(names: set[str]) -> dict[str, str]:
        counts = Counter(map(folded, names))
        return {folded(name): name for name in names if counts[folded(name)] == 1}

    absent, spare = by_folded(wanted - set(names)), by_folded(set(names) - wanted)
    respelled = {spare[key]: absent[key] for key in absent.keys() & spare.keys()}
    found = {respelled.get(name, name): position for position, name in enumerate(names)}
    return {name: position for name, position in found.items() if name in wanted}


def positions(
    names: Sequence[str], has_header: bool, signature: Signature
) -> dict[str, int] | None:
    """Where the signature's columns are among these, the target included. None if they would
    have to be taken by position, and their count does not allow it."""
    features = [feature.name for feature in signature.columns]
    found = _by_name(names, {*features, signature.target}) if has_header else {}
    # An unnamed rule counts from x1, so headings that count from x0 are not its own.
    has_own_names = found.keys() - {signature.target} and "x0" not in map(folded, names)
    if has_header and (signature.has_names or has_own_names):
        return found
    if len(names) == len(features):
        return {name: position for position, name in enumerate(features)}
    if {*features, signature.target} == set(numbered := positional_names(len(names))):
        return {name: position for position, name in enumerate(numbered)}
    return None


def _positions_in(table: Table, signature: Signature, needed: Collection[int]) -> dict[str, int]:
    features, needed = signature.columns, sorted(set(map(signature.source_of, needed)))
    if (found := positions(table.names, table.has_header, signature)) is None:
        lack = "none of the rule's names" if table.has_header else "no header"
        raise RulecError(
            f"{table.source} has {lack} and {len(table.names)} columns; "
            f"the rule expects {len(features)}"
        )
    if absent := [features[index].name for index in needed if features[index].name not in found]:
        hint = suggestion(absent[0], set(table.names) - {item.name for item in features})
        raise RulecError(f"{table.source} lacks columns the rule uses: {', '.join(absent)}{hint}")
    return found


def _with_own_gaps(table: Table, position: int, fitted: Notation) -> Notation:
    return fitted.with_gaps(table.notations.get(table.names[position], fitted))


def encode(table: Table, signature: Signature, needed: Collection[int]) -> list[Floats]:
    """A table's columns in the signature's order. Those not needed are left missing."""
    columns: list[Floats] = [np.broadcast_to(math.nan, len(table))] * len(signature.features)
    if isinstance(table, Windows):
        values = feature_values(signature, list(needed), table.log.samples, table.starts)
        measured = dict(zip(needed, values, strict=True))
        return [measured.get(index, unread) for index, unread in enumerate(columns)]
    found = _positions_in(table, signature, needed)
    moments = cache(partial(moments_of, table))
    for index in needed:
        feature = signature.features[index]
        position = found[signature.features[signature.source_of(index)].name]
        if time := feature.time:
            columns[index] = moments(position, time.order).part(time.kind, time.year)
        elif feature.categories:
            notation = _with_own_gaps(table, position, feature.notation)
            columns[index] = codes_of(as_text(table, position), feature.categories, notation)
        else:
            columns[index] = numbers_of(table, position, feature.notation)
    return columns


def known_target(table: Table, signature: Signature) -> Floats:
    """A table's targets. A class the rule never saw is -1."""
    if isinstance(table, Windows):
        return table.truth
    if (position := _positions_in(table, signature, ()).get(signature.target)) is None:
        raise RulecError(f"{table.source} lacks the target column {signature.target!r}")
    if not signature.classes:
        return as_numbers(table, position, signature.target_notation)
    text, notation = as_text(table, position), signature.target_notation
    is_numbered = not any(isinstance(name, str) for name in signature.classes)
    notation = Notation(has_numbered_categories=is_numbered).with_gaps(notation)
    codes = level_codes(text, signature.class_names, _with_own_gaps(table, position, notation))
    truth: Floats = codes[text.codes]
    return truth


def labelled_rows(table: Table, signature: Signature) -> tuple[Table, Floats]:
    """The rows that have a target and a weight, and their targets."""
    truth = known_target(table, signature)
    is_known = np.isfinite(truth) & (table.weights is None or table.weights > 0)
    if not is_known.any():
        raise RulecError(f"no row of {table.source} has a target")
    return table if is_known.all() else table.rows(is_known), truth[is_known]


class Unmatched:
    """Counts the values that match none of their column's categories, over any number of tables."""

    def __init__(self, signature: Signature, needed: Collection[int]) -> None:
        self.signature, self.needed = signature, needed
        self.counts: Counter[Feature] = Counter()
        self.examples: dict[Feature, list[str]] = {}

    def count(self, table: Table) -> Unmatched:
        features = (self.signature.features[column] for column in self.needed)
        categorical = [feature for feature in features if feature.categories]
        found = _positions_in(table, self.signature, self.needed) if categorical else {}
        for feature in categorical:
            text = as_text(table, position := found[feature.name])
            notation = _with_own_gaps(table, position, feature.notation)
            if len(levels := np.flatnonzero(level_codes(text, feature.categories, notation) < 0)):
                self.counts[feature] += int(text.counts[levels].sum())
                new = (text.levels[level][:40] for level in levels[:_MOST_EXAMPLES])
                examples = dict.fromkeys([*self.examples.get(feature, ()), *new])
                self.examples[feature] = list(examples)[:_MOST_EXAMPLES]
        return self

    def notices(self) -> list[str]:
        return [
            f"Values of {feature.name} that match no category, and so count as missing: "
            f"{count:,}, such as {listed(map(repr, self.examples[feature]))}."
            for feature, count in self.counts.items()
        ]
