"""Rules that a user gives: to start a search from, or to be a model as they are."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rulec import storage
from rulec.assessment import Assessment
from rulec.directions import by_name, directions_of
from rulec.errors import RulecError
from rulec.files import PathLike, decode, read_bytes
from rulec.limits import MAX_MODEL_BYTES
from rulec.model import Model
from rulec.rule.evaluate import predict
from rulec.rule.monotone import is_proved
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule
from rulec.scoring import scored_model
from rulec.search.constants import refitted
from rulec.search.plan import N_FOLDS, Plan
from rulec.search.stats.choice import loss_for
from rulec.search.stats.predictions import shares_of
from rulec.search.stats.splits import RandomFolds
from rulec.search.stats.trial import training_error
from rulec.table.dataset import Dataset
from rulec.table.window_data import measured


def adopt(rule: Rule, data: Dataset, refit: bool = False, monotonic_cst: Any = None) -> Model:
    """A model of a rule that was written, not searched for. This needs no compiler."""
    if rule.signature.window:
        data = measured(data, rule.signature)
        rule = replace(rule, signature=data.signature)
    if unread := [c for c in rule.used_columns if not np.isfinite(data.columns[c]).any()]:
        name = data.signature.features[unread[0]].name
        reason = data.left_out.get(name, "only the parts of a date are numbers")
        raise RulecError(f"the rule reads {name!r}, which is left out: {reason}")
    rows, loss = Plan(data, "compile", RandomFolds(N_FOLDS)).data, loss_for(data)
    if rule.threshold:  # Its score may be a detector's log odds, or on any scale at all.
        counted = replace(rule, shares=shares_of(rule, rows))
        rule = min(rule, counted, key=lambda each: training_error(each, rows, loss))
    if refit:
        rule = refitted(rule, rows, loss)
    directions = directions_of(monotonic_cst, data.signature)
    for column, direction in directions.items():
        if not is_proved(rule, column, direction):
            name, verb = data.signature.features[column].name, "falls" if direction > 0 else "rises"
            raise RulecError(f"it cannot be proved that the rule never {verb} as {name} rises")
    model = scored_model(Assessment([rule]), data, [partial(predict, rule)])
    proved = {"monotonic_cst": by_name(directions, data.signature)} if directions else {}
    return replace(model, settings={"method": "compile", **proved})


def written_rule(path: PathLike, data: Dataset) -> Rule:
    """The rule in a text file or in a saved model, in terms of this data's columns."""
    content = read_bytes(path, MAX_MODEL_BYTES)
    if storage.FORMAT.encode() in content[:100]:
        return parse_rule(str(storage.load(path).rule), data.signature, str(path))
    return parse_rule(decode(content, path), data.signature, str(path))


def starting_rule(start: Rule | PathLike | None, data: Dataset) -> Rule | None:
    is_text = isinstance(start, str) and ("\n" in start or "=" in start)
    if isinstance(start, Rule) or (is_text and not os.access(str(start), os.F_OK)):
        return parse_rule(str(start), data.signature)
    return None if start is None else written_rule(start, data)
