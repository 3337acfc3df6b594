"""The paper's data sets, and the folds and measures that every benchmark shares."""

import argparse
import csv
from pathlib import Path
from statistics import geometric_mean, mean
from timeit import timeit
from typing import NamedTuple

import numpy as np

from rulec.table.dataset import split_target
from rulec.table.preparation import build_dataset
from rulec.table.read import read_table
from rulec.table.schema import encode
from rulec.table.target import read_target
from rulec.validation import splits

FLOORS = {"classification": 0.5, "regression": 0.001}
"""Of the larger tables' errors."""


class DataSet(NamedTuple):
    name: str
    task: str
    path: Path
    facts: dict
    """Its row of index.csv."""

    def load(self):
        table = read_table(self.path)
        target = read_target(table, task=self.task)
        return split_target(table, target), target

    def peer_error(self, peers, peer):
        """From `peer_results`, as a share of wrong classes or a mean squared error."""
        return peers[self.name, peer][0] / (100 if self.task == "classification" else 1)

    def measure(self, error):
        """Percent wrong, or mean squared error over the variance with a floor of 0.001."""
        if self.task == "classification":
            return 100 * error
        return max(error / float(self.facts["target_variance"]), 0.001)


def shuffled_folds(target, folds=10, seed=0):
    """These folds take row order to mean nothing, so each one's training rows are shuffled."""
    rng = np.random.default_rng(seed)
    return [(rng.permutation(train), test) for train, test in splits(target, folds, seed)]


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("datasets", type=Path, help="the folder with paper/ and peers.csv")
    parser.add_argument("--only", nargs="+", help="these sets or this task alone")
    return parser


def data_sets(arguments):
    """The 42 sets of the paper's Tables 2 and 3."""
    with (arguments.datasets / "paper" / "index.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["paper_error"]]
    return [
        DataSet(row["name"], row["task"], arguments.datasets / "paper" / f"{row['name']}.csv", row)
        for row in rows
        if not arguments.only or {row["name"], row["task"]} & set(arguments.only)
    ]


def large_sets(arguments):
    folder = arguments.datasets / "large"
    with (folder / "index.csv").open(encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["name"])
    return [
        DataSet(row["name"], row["task"], folder / f"{row['name']}.csv", row)
        for row in rows
        if not arguments.only or row["name"] in arguments.only
    ]


def large_peer_errors(arguments):
    """By (table, peer), in percent wrong or as a share of the variance."""
    with (arguments.datasets / "large" / "peers.csv").open(encoding="utf-8") as file:
        return {(row["name"], row["peer"]): float(row["error"]) for row in csv.DictReader(file)}


def peer_results(arguments):
    """(error, nodes) by (set, peer), in the raw units of each set."""
    with (arguments.datasets / "peers.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {(r["name"], r["peer"]): (float(r["error"]), float(r["nodes"] or "nan")) for r in rows}


def average(task, measures):
    return (mean if task == "classification" else geometric_mean)(measures)


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def best_times(*functions, repeats=7):
    """The least seconds that each takes. They take turns, so that noise falls on all alike."""
    rounds = [[timeit(function, number=1) for function in functions] for _ in range(repeats)]
    return list(map(min, zip(*rounds, strict=True)))


def every_column(table, target, train):
    """Coded as a fit on those rows codes them. A model itself knows only the columns it uses."""
    data = build_dataset(table.rows(train), target._replace(values=target.values[train]))
    return encode(table, data.signature, range(len(table.names)))
