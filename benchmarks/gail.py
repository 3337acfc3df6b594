"""GAIL: the paper's Tables 2 to 5, the defaults beside them, RIPPER, and the time limits.

    python benchmarks/gail.py DATASETS [--parts tables defaults peers timing]

Accuracies are means over random splits of the paper's sizes. As in the paper, a row that no
published rule covers counts as wrong. `peers` needs the wittgenstein package.
"""

import time
import warnings
from statistics import mean, median

import numpy as np
import pandas as pd
from common import (
    DataSet,
    argument_parser,
    data_sets,
    peer_results,
    print_header,
    print_row,
    shuffled_folds,
)
from joblib import Parallel, delayed
from sklearn.datasets import make_classification

from rulec import RuleClassifier
from rulec.fitting import run_of
from rulec.options import Options, resolved
from rulec.rule.evaluate import predict, reaches_else
from rulec.rule.node import branches
from rulec.search.gail import search as gail
from rulec.search.run import Monitor
from rulec.table.dataset import Selection
from rulec.table.preparation import build_dataset
from rulec.table.schema import encode
from rulec.validation import pooled_error, run_fold

SIZES = {"iris": (80, 70), "cleveland": (148, 148)}
# The paper's figures. Table 2 is by Q, then mutation rate, population and thousands of iterations.
TABLE_2 = {
    4: [75.7, 75.7, 75.2, 80.5, 75.7, 75.7, 74.3, 80.5],
    6: [84.3, 72.4, 94.3, 94.3, 75.2, 82.4, 94.3, 94.3],
    8: [71.4, 73.4, 84.3, 84.3, 78.5, 79.5, 84.3, 84.3],
}
TABLE_3 = {3: 54.7, 4: 41.9, 5: 42.3, 6: 45.7, 7: 50.8, 8: 49.3}
TABLE_4 = {
    30: [61.1, 60.4, 56.8, 49.5],
    40: [57.4, 67.4, 61.2, 57.6],
    50: [67.0, 64.7, 67.8, 67.8],
    60: [68.2, 69.5, 71.1, 67.3],
}
TABLE_5 = {0: 54.5, 1: 64.2, 2: 78.4, 3: 81.8, 5: 80.2, 10: 71.8}
LARGEST = {"published": True, "levels": 3, "population": 60, "iterations": 50_000}


def complete_rows(folder, name):
    path = folder / "paper" / f"{name}.csv"
    table, target = DataSet(name, "classification", path, {}).load()
    rows = np.flatnonzero(pd.read_csv(path, na_values="?").notna().all(axis=1))
    return table.rows(rows), target._replace(values=target.values[rows])


def one_split(table, target, sizes, seed, options):
    order = np.random.default_rng(seed).permutation(len(table))
    train, test = order[: sizes[0]], order[sizes[0] : sum(sizes)]
    data = build_dataset(table.rows(train), target._replace(values=target.values[train]))
    run = run_of(data, resolved(Options(method="gail", random_state=seed, **options)), Monitor())
    outcome = gail.search(run)
    rule = outcome.candidates[outcome.chosen or 0].rule
    columns = encode(table.rows(test), rule.signature, rule.used_columns)
    is_right = predict(rule, columns) == target.values[test]
    if options.get("published"):
        is_right &= ~reaches_else(rule, columns)
    return 100 * is_right.mean(), len(branches(rule.steps[0].value)[0])


def accuracy(arguments, name, **options):
    """The mean accuracy and the mean number of rules."""
    table, target = complete_rows(arguments.datasets, name)
    jobs = (
        delayed(one_split)(table, target, SIZES[name], s, options) for s in range(arguments.splits)
    )
    return np.mean(Parallel(-1)(jobs), axis=0)


def tables(arguments):
    def row(name, paper, **options):
        result = accuracy(arguments, name, **{"published": True, **options})
        print_row(", ".join(f"{key} {value}" for key, value in options.items()), result[0], paper)

    print_header("Table 2, Iris", "rulec", "paper")
    grid = [(rate, size, its) for rate in (0.1, 0.2) for size in (10, 20) for its in (10, 20)]
    for levels, figures in TABLE_2.items():
        for (rate, size, its), paper in zip(grid, figures, strict=True):
            row(
                "iris",
                paper,
                levels=levels,
                mutation_rate=rate,
                population=size,
                iterations=1000 * its,
            )
    print_header("Table 3, Cleveland", "rulec", "paper")
    for levels, paper in TABLE_3.items():
        row("cleveland", paper, levels=levels, population=30, iterations=30_000)
    print_header("Table 4, Cleveland", "rulec", "paper")
    for size, figures in TABLE_4.items():
        for its, paper in zip((30, 40, 50, 60), figures, strict=True):
            row("cleveland", paper, levels=3, population=size, iterations=1000 * its)
    print_header("Table 5, Cleveland", "rulec", "paper")
    for gain, paper in TABLE_5.items():
        row("cleveland", paper, levels=3, population=60, iterations=50_000, gain=gain)


def defaults(arguments):
    print_header("Defaults", "accuracy", "rules")
    for name in SIZES:
        print_row(name, *accuracy(arguments, name))


def ripper_fold(frame, labels, train, test):
    from wittgenstein import RIPPER

    started, rare = time.perf_counter(), np.bincount(labels).argmin()
    with warnings.catch_warnings(action="ignore"):
        model = RIPPER(random_state=0)
        model.fit(frame.iloc[train], labels[train], pos_class=rare)
        seconds = time.perf_counter() - started
        return (np.array(model.predict(frame.iloc[test])) != (labels[test] == rare)).sum(), seconds


def peers(arguments):
    print_header("Set", "gail", "figs", "nodes", "seconds", "RIPPER", "seconds")
    known, rows = peer_results(arguments), []
    for data_set in (each for each in data_sets(arguments) if each.task == "classification"):
        table, target = data_set.load()
        pairs, options = shuffled_folds(target), Options(method="gail", n_jobs=1)
        folds = Parallel(-1)(
            delayed(run_fold)(table, target, Selection(), options, *p) for p in pairs
        )
        row = [100 * pooled_error(folds), known[data_set.name, "figs"][0]]
        row += [median(f.model.point.n_nodes for f in folds), median(f.seconds for f in folds)]
        if len(target.classes) == 2:
            frame, labels = pd.read_csv(data_set.path).iloc[:, :-1], target.values.astype(int)
            wrong, seconds = zip(
                *Parallel(-1)(delayed(ripper_fold)(frame, labels, *p) for p in pairs), strict=True
            )
            row += [100 * sum(wrong) / len(labels), median(seconds)]
        rows.append(row)
        print_row(data_set.name, *row)
    print_row("mean", *(mean(row[column] for row in rows) for column in range(4)))
    print_row("mean, two classes", *np.mean([row for row in rows if len(row) > 4], axis=0))


def timing(arguments):
    frame = pd.read_csv(arguments.datasets / "paper" / "cleveland.csv", na_values="?").dropna()
    cleveland = frame.iloc[:148, :-1], frame.iloc[:148, -1]
    large = make_classification(100_000, 20, n_informative=8, n_classes=3, random_state=0)
    print_header("Fit", "seconds, median of 3")
    for name, rows, options in [
        ("Cleveland, the paper's largest run", cleveland, LARGEST),
        ("100,000 rows, the same settings", large, LARGEST),
        ("100,000 rows, defaults", large, {}),
    ]:
        times = []
        for seed in range(3):
            started = time.perf_counter()
            RuleClassifier(method="gail", random_state=seed, **options).fit(*rows)
            times.append(time.perf_counter() - started)
        print_row(name, median(times))


def main():
    parts = {part.__name__: part for part in (tables, defaults, peers, timing)}
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--splits", type=int, default=30)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
