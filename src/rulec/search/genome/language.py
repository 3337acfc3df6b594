"""A grammar made ready for one data set."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from rulec.arrays import Floats
from rulec.grammar.binding import BoundGrammar, bind
from rulec.grammar.bnf import Grammar, load_grammar
from rulec.grammar.sentences import checked
from rulec.grammar.tables import Tables, build_tables
from rulec.native.kernel import Library
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, apply, feature, is_category, label, missing
from rulec.rule.scope import Scope
from rulec.rule.signature import Window
from rulec.search.run import Run
from rulec.table.dataset import Dataset


def numeric_inputs(data: Dataset) -> list[Node]:
    return [feature(c) for c in data.usable if not data.signature.features[c].categories]


def positive_inputs(data: Dataset) -> list[Node]:
    return [node for node in numeric_inputs(data) if (data.columns[node.column] > 0).all()]


def category_inputs(data: Dataset) -> list[Node]:
    """A test for each category, and for each column with gaps. Two categories need only one."""
    tests = []
    for column in data.usable:
        count = len(data.signature.features[column].categories)
        has_gaps = not np.isfinite(data.columns[column]).all()
        tests += [is_category(column, code) for code in range(count == 2 and not has_gaps, count)]
        tests += [missing(column)] * has_gaps
    return tests


def _channel_symbols(window: Window) -> dict[str, list[Node]]:
    """A vector is three neighbouring channels, or the two that a log has."""
    channels = [feature(channel.column) for channel in window.channels]
    vectors = [apply("magnitude", *channels[n : n + 3]) for n in range(0, len(channels) - 2, 3)]
    vectors += [apply("hypot", *channels)] * (len(channels) == 2)
    return {"numeric": channels, "vector": vectors, "positive": [], "category": [], "class": []}


def bind_to_data(
    name: str | Path,
    data: Dataset,
    symbols: Mapping[str, Sequence[Node]] | None = None,
    banned: Sequence[str] = (),
) -> BoundGrammar:
    """`symbols` adds to or replaces the built-in symbols."""
    builtins = {
        "numeric": numeric_inputs(data),
        "positive": positive_inputs(data),
        "category": category_inputs(data),
        "class": [label(index) for index in range(data.n_classes)],
        "difference": [],
        "block": [],
        "block_test": [],
        **(_channel_symbols(data.signature.window) if data.signature.window else {}),
        **(symbols or {}),
    }
    builtins["feature"] = [*builtins["numeric"], *builtins["category"]]

    def count(range_name: str) -> int | None:
        match range_name:
            case "dataset_n_vars":
                return len(data.signature.source.columns)
            case "dataset_n_is":
                return len(np.unique(np.concatenate([np.unique(c) for c in data.columns])))
            case "dataset_n_os":
                return len(np.unique(data.target))
        return None

    grammar = load_grammar(name)

    def bound(reading: Grammar) -> BoundGrammar:
        return bind(reading, Scope(data.signature), builtins, count, banned)

    return bound(grammar) if grammar.is_shipped else checked(grammar, bound)


def tables_for(
    run: Run, symbols: Mapping[str, Sequence[Node]] | None = None, banned: Sequence[str] = ()
) -> Tables:
    assert run.options.grammar is not None
    bound = bind_to_data(run.options.grammar, run.data, symbols, (*banned, *run.banned))
    for warning in bound.warnings:
        run.monitor.warn(warning)
    return build_tables(bound)


def library_for(run: Run, tables: Tables, with_slopes: bool = False) -> Library:
    """The compiled kernel. Building it, the first time, is not charged to the time limit."""
    started = time.monotonic()
    library = Library(tables, with_slopes, run.loss.expression)
    library.load()
    run.monitor.deadline += time.monotonic() - started
    return library


def input_values(
    inputs: Sequence[Node], data: Dataset, class_numbers: Sequence[float] = ()
) -> Iterator[Floats]:
    for node in inputs:
        if node.op == "label" and class_numbers:
            yield np.full(len(data), class_numbers[int(node.value)])
        else:
            yield Evaluator(data.signature, data.columns)(node)
