"""The default method beside interpret's EBM, and what a monotone fit costs.

    python benchmarks/readable.py DATASETS [--parts ebm monotone large] [--only SET ...]

`ebm` uses one 80/20 split of each of the paper's sets. The EBM has its defaults, but 2 bags for 14.
A rule's numbers are its constants and its fill values. An EBM's are its scores that are not zero,
its bins' edges and its intercepts.
`large` compares with the `rulec` rows of large/peers.csv, on their split.
"""

import time
import warnings
from statistics import geometric_mean, median

import numpy as np
import pandas as pd
from common import (
    FLOORS,
    argument_parser,
    average,
    data_sets,
    every_column,
    large_peer_errors,
    large_sets,
    print_header,
    print_row,
    shuffled_folds,
)

from rulec import RuleRegressor
from rulec.options import Options
from rulec.table.dataset import Selection
from rulec.validation import pooled_error, run_fold

# Each truth, with the directions of a, b and c. Two more columns are noise.
MONOTONE = {
    "log(a) - tanh(2 * (b - 3)) + sin(2 * c)": (1, -1, 0),
    "a * b / c": (1, 1, -1),
    "2 * (a > 3) + 5 * exp(-b) + c": (1, -1, 1),
    "minimum(a, b) + 0.3 * c": (1, 1, 1),
    "where(c > 3, 2 * a, 0.5 * a) + sqrt(b)": (1, 1, 0),
    "1 / (1 + exp(12 - 2 * a - 2 * b))": (1, 1, 0),
    "tanh(0.8 * a - 0.3 * b + 0.5 * c - 3)": (1, -1, 1),
    "(a - 3) ** 3 + 4 * (b > 2) * (c > 3)": (1, 1, 1),
    "sqrt(a * a + b * b) * log(1 + c)": (1, 1, 1),
}


def ebm_numbers(model):
    edges = sum(len(level) for levels in model.bins_ for level in levels)
    return sum(map(np.count_nonzero, model.term_scores_)) + edges + np.size(model.intercept_)


def rule_numbers(rule):
    return sum(node.op == "const" for node in rule.nodes()) + len(rule.filled_columns)


def beside_ebm(data_set):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    table, target = data_set.load()
    (train, test), y = shuffled_folds(target, 5)[0], target.values
    fold = run_fold(table, target, Selection(), Options(), train, test)
    x = np.column_stack(every_column(table, target, train))
    kind = ExplainableBoostingClassifier if target.classes else ExplainableBoostingRegressor
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        ebm = kind(n_jobs=-1, outer_bags=2).fit(
            x[train], y[train].astype(int) if target.classes else y[train]
        )
    seconds = time.perf_counter() - started
    errors = pooled_error([fold]), fold.model.error(ebm.predict(x[test]).astype(float), y[test])
    counts = rule_numbers(fold.model.rule), ebm_numbers(ebm)
    return [*map(data_set.measure, errors), *counts, fold.seconds, seconds]


def report_ebm(arguments):
    for task in FLOORS:
        print_header(task, "error", "EBM's", "numbers", "EBM's", "seconds", "EBM's")
        rows = []
        for data_set in (each for each in data_sets(arguments) if each.task == task):
            rows.append(beside_ebm(data_set))
            print_row(data_set.name, *rows[-1])
        if columns := list(zip(*rows, strict=True)):
            errors = (average(task, column) for column in columns[:2])
            print_row("mean error, median others", *errors, *map(median, columns[2:]))


def report_monotone(_arguments):
    print_header("Truth", "rows", "R², free", "R², monotone", "cost")
    for text, directions in MONOTONE.items():
        for n_rows in (500, 5000):
            rng = np.random.default_rng(n_rows)
            x = pd.DataFrame(rng.uniform(1, 5, (n_rows + 10_000, 5)), columns=[*"abcde"])
            y = eval(text, vars(np), dict(x.items()))
            y = y + 0.3 * np.std(y) * rng.normal(size=len(x))
            free, held = (
                RuleRegressor(monotonic_cst=each)
                .fit(x[:n_rows], y[:n_rows])
                .score(x[n_rows:], y[n_rows:])
                for each in (None, [*directions, 0, 0])
            )
            print_row(f"`{text}`", n_rows, free, held, free - held)


def report_large(arguments):
    before, ratios = large_peer_errors(arguments), []
    print_header("Table", "error", "release 0.1.0", "nodes", "seconds")
    for data_set in large_sets(arguments):
        name, task, (table, target) = data_set.name, data_set.task, data_set.load()
        fold = run_fold(table, target, Selection(), Options(), *shuffled_folds(target, 5)[0])
        error = pooled_error([fold]) * (100 if target.classes else 1 / np.var(target.values))
        ratios.append(max(error, FLOORS[task]) / max(before[name, "rulec"], FLOORS[task]))
        print_row(name, error, before[name, "rulec"], fold.model.point.n_nodes, fold.seconds)
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.3f}.")


PARTS = {"ebm": report_ebm, "monotone": report_monotone, "large": report_large}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
