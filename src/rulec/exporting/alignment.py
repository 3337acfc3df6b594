"""A rule renumbered to the positions and codes of an earlier model's export."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.rule.node import Node, rewrite
from rulec.rule.rule import Rule, score_name, scored_class
from rulec.rule.signature import Feature

_NUMBER = re.compile(
    r"(?m)^(?:#define| +) ?(\w+_(?:SHIFT|FEATURE_|CLASS_|CATEGORY_)\w*) =? ?\(?(-?\d+)"
)


def _cannot_hold(reason: str) -> RulecError:
    return RulecError(f"the earlier export cannot hold: {reason}")


def check_header_kept(path: Path, header: str, checksum: str) -> None:
    """The earlier model's own header, if that is what would be replaced, knows what shipped. It
    differs if it was exported with other options, or by a rulec that wrote no checksum."""
    before = path.read_text("utf-8", "replace") if path.is_file() else ""
    if f'"{checksum}"' in before or "_MODEL_CHECKSUM" not in before:
        old, new = (dict(_NUMBER.findall(text)) for text in (before, header))
        if moved := [name for name in old if new.get(name, old[name]) != old[name]]:
            raise _cannot_hold(
                f"{path} has {moved[0]} {old[moved[0]]}, where its model gives {new[moved[0]]}. "
                "Repeat the options that it was exported with, or update the firmware and delete it"
            )


def _merged(old: Feature, new: Feature, rule: Rule, column: int) -> Feature:
    """Of a column that both rules read."""
    if bool(old.categories) != bool(new.categories):
        was, now = ("numbers", "categories")[:: -1 if old.categories else 1]
        raise _cannot_hold(f"{new.name} held {was}, and now holds {now}")
    if old.notation.unit != new.notation.unit and old.notation.unit and new.notation.unit:
        raise _cannot_hold(f"{new.name} was in {old.notation.unit}, and is in {new.notation.unit}")
    if old.time and new.time and old.time.year != new.time.year:
        raise _cannot_hold(f"{new.name} counted from {old.time.year}, not from {new.time.year}")
    lost = [name for name in old.categories if name not in new.categories]
    if lost and Node("missing", column=column) in rule.nodes():
        raise _cannot_hold(f"{lost[0]!r} of {new.name} had a code, and must now pass as missing")
    categories = tuple(dict.fromkeys([*old.categories, *new.categories]))
    return replace(new, categories=categories, notation=new.notation.with_gaps(old.notation))


class Alignment:
    """Whatever is new comes after all that was there."""

    def __init__(self, rule: Rule, old: Rule) -> None:
        self.own, before = rule.signature, old.signature
        if self.own.task != before.task:
            raise _cannot_hold(f"it was a {before.task}, and this is a {self.own.task}")
        if lost := [name for name in before.class_names if name not in self.own.class_names]:
            raise _cannot_hold(f"it has a code for the class {lost[0]!r}, which this model lacks")
        kept = old.signature.restricted(old.used_columns).features
        features = {feature.name: feature for feature in kept}
        for column in rule.used_columns:
            new = self.own.features[column]
            is_read = new.name in (before.features[c].name for c in old.used_columns)
            features[new.name] = _merged(features[new.name], new, rule, column) if is_read else new
        names = list(features)
        self.positions = {c: names.index(self.own.features[c].name) for c in rule.used_columns}
        classes = list(dict.fromkeys([*before.class_names, *self.own.class_names]))
        self.classes = [classes.index(name) for name in self.own.class_names]
        order = np.argsort(self.classes).tolist()
        self.signature = replace(
            self.own,
            features=tuple(features.values()),
            classes=tuple(self.own.classes[index] for index in order),
        )
        self.rule = replace(
            rule,
            signature=self.signature,
            steps=tuple(
                step.mapped(lambda root: rewrite(root, self._moved))._replace(
                    name=self._renamed(step.name)
                )
                for step in rule.steps
            ),
            shares=tuple(tuple(rule.shares[a][b] for b in order) for a in order if rule.shares),
        )
        if rule.score_names and not self.rule.score_names:
            raise _cannot_hold("its two classes are in the other order, which turns the score")
        self.new_inputs = [p for p in self.positions.values() if p not in old.used_columns]

    def _codes(self, column: int) -> list[int]:
        merged = self.signature.features[self.positions[column]].categories
        return [merged.index(name) for name in self.own.features[column].categories]

    def _renamed(self, name: str) -> str:
        index = scored_class(name)
        return name if index is None else score_name(self.classes[index])

    def _moved(self, node: Node) -> Node:
        if node.op == "category":
            node = node._replace(value=float(self._codes(node.column)[int(node.value)]))
        if node.op in ("feature", "missing", "category"):
            return node._replace(column=self.positions[node.column])
        if node.op == "label":
            return node._replace(value=float(self.classes[int(node.value)]))
        return node._replace(name=self._renamed(node.name)) if node.op == "name" else node

    def columns(self, own: Sequence[Floats]) -> list[Floats]:
        """A table's, as the renumbered rule reads them."""
        moved: list[Floats] = [np.broadcast_to(0.0, len(own[0]))] * len(self.signature.features)
        for column, position in self.positions.items():
            moved[position] = values = own[column]
            if codes := self._codes(column):
                moved[position] = np.take(
                    [*codes, np.nan], np.nan_to_num(values, nan=-1).astype(int)
                )
        return moved
