"""Test error and estimate on rows that are not independent, with default settings.

    python benchmarks/logs.py DATASETS [--seeds 10]

DATASETS/logs holds NAME.csv to fit and NAME-test.csv, of later rows or other people. Each figure is
for the default seed, with the mean and the worst of all the seeds beside it. The `paper` part gives
the error and the estimate on the shuffled paper sets.
"""

import warnings

import numpy as np
import pandas as pd
from accuracy import report
from common import argument_parser, print_header, print_row
from joblib import Parallel, delayed

from rulec import RuleClassifier, RuleRegressor

LOGS = {"occupancy": RuleClassifier, "watch-windows": RuleClassifier, "co": RuleRegressor}


def read(folder, name):
    frame = pd.read_csv(folder / "logs" / f"{name}.csv").drop(columns="subject", errors="ignore")
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def fitted(kind, seed, x, y, groups=None, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The notices.
        return kind(random_state=seed, n_jobs=1, **options).fit(x, y, groups=groups)


def on_log(folder, name, seed, options):
    model, (x, y) = (
        fitted(LOGS[name], seed, *read(folder, name), **options),
        read(folder, f"{name}-test"),
    )
    is_class, estimate = LOGS[name] is RuleClassifier, model.model_.point.estimated_error
    error = np.mean(model.predict(x) != y if is_class else (model.predict(x) - y) ** 2)
    unit = 100 if is_class else 1
    return unit * error, unit * estimate, error / estimate, model.n_nodes_


def on_faults(folder, seed):
    model, (x, y) = (
        fitted(RuleClassifier, seed, *read(folder, "faults"), recall=0.9),
        read(folder, "faults-test"),
    )
    alarms = model.predict(x) == 1
    return 100 * alarms[y == 1].mean(), 100 * alarms[y == 0].mean(), model.n_nodes_


def on_random_labels(seed, is_grouped):
    """Forty subjects of fifty rows, each with its own level in six columns and a random label."""
    rng, subjects = np.random.default_rng(seed), np.arange(40).repeat(50)
    x = rng.normal(size=(40, 6))[subjects] + rng.normal(0, 0.1, (2000, 6))
    model = fitted(
        RuleClassifier, 0, x, rng.permutation(40)[subjects] % 2, subjects if is_grouped else None
    )
    return (100 * model.model_.point.estimated_error,)


def print_seeds(name, jobs, worst):
    """`worst` has min or max for each figure."""
    columns = zip(zip(*Parallel(-1)(jobs), strict=True), worst, strict=True)
    print_row(name, *(f"{c[0]:.3g} ({np.mean(c):.3g}, {pick(c):.3g})" for c, pick in columns))


def logs(arguments):
    folder, seeds = arguments.datasets, range(arguments.seeds)
    print_header("Log", "Test error", "Estimate", "Test over estimate", "Nodes")
    for options in ({}, {"order": "none"}):
        for name in LOGS:
            jobs = (delayed(on_log)(folder, name, seed, options) for seed in seeds)
            print_seeds(name + ", by random rows" * bool(options), jobs, (max, min, max, max))
    print_header("Detector", "Test recall", "Test false alarms", "Nodes")
    print_seeds(
        "faults, recall 0.9", (delayed(on_faults)(folder, s) for s in seeds), (min, max, max)
    )
    print_header("Random labels by subject", "Estimate")
    for name, is_grouped in (("With groups", True), ("From row order alone", False)):
        print_seeds(name, (delayed(on_random_labels)(s, is_grouped) for s in seeds), (min,))


def paper(arguments):
    for task in ("classification", "regression"):
        report("additive", task, arguments, [])


def main():
    parts = {part.__name__: part for part in (logs, paper)}
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=10)
    parser.set_defaults(plot=None)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
