"""Time and memory of every method and command at every size, with the peers in the same run.

    python benchmarks/speed.py [--parts middle large rare sizes threads kernel predict commands]
        [--seed N] [--datasets DATASETS]

The data is synthetic, but for `middle` with `--datasets`. The seed draws new functions as well
as new rows. Each fit has a process of its own, whose peak memory includes the table and the
imports. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np
import polars as pl
from common import best_times, data_sets, every_column, large_sets, print_header, print_row
from synthetic import PROBLEMS, RARE_PROBLEMS, problem

from rulec.options import METHODS
from rulec.threads import thread_count

MILLION, TEST_ROWS = 1_000_000, 20_000
WINE = Path(__file__).parents[1] / "examples/wine.csv"
SIZES = [  # Rows, columns and classes.
    (100, 4, 2),
    (1000, 20, 2),
    (10_000, 20, 2),
    (100_000, 20, 2),
    (MILLION, 20, 2),
    (10_000, 100, 2),
    (10_000, 1000, 2),
    (10_000, 20, 26),
]
_REPORT_PEAK = """
import atexit, re, sys
peak = lambda: int(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024 // 10**6
atexit.register(lambda: print(peak(), file=sys.stderr))
"""
_COMMAND = "from rulec.__main__ import run; run()"
_FIT = """
import json, time, numpy as np
from importlib import import_module
from sklearn.model_selection import cross_val_score
module, kind, folds, settings = json.loads(sys.argv[1])
model = getattr(import_module(module), kind)(**settings)
x, y = np.load("x.npy"), np.load("y.npy")
started = time.perf_counter()
model.fit(x, y)
if folds:
    cross_val_score(model, x, y, cv=folds)
seconds, megabytes = time.perf_counter() - started, peak()
answers, truth = model.predict(np.load("test_x.npy")), np.load("test_y.npy")
error = np.mean((answers - truth) ** 2 if "Regressor" in kind else answers != truth)
print(json.dumps([seconds, error, getattr(model, "n_nodes_", 0), megabytes]))
"""


class Process(NamedTuple):
    seconds: float
    megabytes: int
    output: bytes


class Fit(NamedTuple):
    seconds: float
    error: float
    nodes: int
    megabytes: int


def python(script, *arguments, **settings):
    started = time.perf_counter()
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **settings}
    result = subprocess.run(
        [sys.executable, "-c", _REPORT_PEAK + script, *map(str, arguments)], **settings
    )
    assert not result.returncode, result.stderr.decode()
    peak = int(result.stderr.split()[-1])
    return Process(time.perf_counter() - started, peak, result.stdout)


command = partial(python, _COMMAND)


def save(x, y, rows):
    parts = {"x": x[:rows], "y": y[:rows], "test_x": x[rows:], "test_y": y[rows:]}
    for stem, array in parts.items():
        np.save(stem, array)


def prepare(name, rows, columns, classes, seed, as_csv=False):
    """Writes a problem to the working folder, and returns its kind of estimator."""
    x, y = problem(name, rows + TEST_ROWS, columns, classes, seed)
    save(x, y, rows)
    if as_csv:
        labels = np.char.add("c", y[:rows].astype(str)) if classes else y[:rows]
        pl.DataFrame(x[:rows]).with_columns(y=labels).write_csv("table.csv", float_precision=6)
    return "Classifier" if classes else "Regressor"


def fit(module, kind, folds=0, **settings):
    return Fit(*json.loads(python(_FIT, json.dumps([module, kind, folds, settings])).output))


def rulec_fit(kind, **settings):
    return fit("rulec", f"Rule{kind}", **settings)


def lightgbm_fit(kind, folds=0):
    return fit("lightgbm", f"LGBM{kind}", folds, verbose=-1)


def middle(seed, datasets=None):
    """A default fit includes its estimate, so LightGBM is charged for five folds too."""

    def synthetic():
        for rows, name in zip((300, 1000, 5000, 20_000), PROBLEMS, strict=True):
            for classes in (0, 2):
                yield name, rows, prepare(name, rows, 20, classes, seed)

    def real():
        wanted = argparse.Namespace(datasets=datasets, only=None)
        for each in (*data_sets(wanted), *large_sets(wanted)):
            table, target = each.load()
            order = np.random.default_rng(seed).permutation(len(table))
            if (rows := len(order) * 4 // 5) >= 300:
                x = np.column_stack(every_column(table, target, order))
                save(x[order], target.values[order], rows)
                yield each.name, rows, "Classifier" if target.classes else "Regressor"

    for problems in (synthetic, real)[: 2 if datasets else 1]:
        print_header("Problem", "Rows", "Task", "Seconds", "LightGBM's", "Ratio")
        ratios = []
        for name, rows, kind in problems():
            ours, theirs = rulec_fit(kind).seconds, lightgbm_fit(kind, folds=5).seconds
            ratios.append(ours / theirs)
            print_row(name, rows, kind, ours, theirs, ratios[-1])
        print_row("Geometric mean", "", "", "", "", geometric_mean(ratios))


def rare(seed):
    """What a sample of a large table would miss. The answers are compared with the truth itself."""
    from rulec import RuleClassifier, RuleRegressor

    print_header("1,000,000 by 20", "Error from 40,000 rows", "From all")
    for name, draw in RARE_PROBLEMS.items():
        (x, y, _), (new, _, truth) = (
            draw(MILLION, np.random.default_rng([seed, n])) for n in (0, 1)
        )
        errors = []
        for rows in (40_000, MILLION):
            if y.dtype == bool:
                answers = RuleClassifier().fit(x[:rows], y[:rows]).predict_proba(new)[:, 1]
            else:
                answers = RuleRegressor().fit(x[:rows], y[:rows]).predict(new)
            errors.append(float(np.mean((answers - truth) ** 2) / truth.var()))
        print_row(name, *errors)


def large(seed):
    print_header(
        "1,000,000 by 20", "Classes", "Seconds", "LightGBM's", "Error", "LightGBM's", "Nodes", "MB"
    )
    for name in PROBLEMS:
        for classes in (0, 2):
            kind = prepare(name, MILLION, 20, classes, seed)
            ours, theirs = rulec_fit(kind), lightgbm_fit(kind)
            times, errors = (ours.seconds, theirs.seconds), (ours.error, theirs.error)
            print_row(name, classes, *times, *errors, ours.nodes, ours.megabytes)


def sizes(seed):
    print("\nSeconds and peak MB, through Python and then as a whole command on a CSV file.")
    print_header("Rows", "Columns", "Classes", *METHODS, "LightGBM", "Error", "LightGBM's")
    for rows, columns, classes in SIZES:
        kind = prepare("waves", rows, columns, classes, seed, as_csv=True)
        fits = [*(rulec_fit(kind, method=method) for method in METHODS), lightgbm_fit(kind)]
        commands = [command("fit", "table.csv", "--method", method) for method in METHODS]
        cells = [[f"{e.seconds:.1f} s, {e.megabytes}" for e in each] for each in (fits, commands)]
        print_row(f"{rows:,}", f"{columns:,}", classes, *cells[0], fits[0].error, fits[-1].error)
        print_row("", "", "command", *cells[1], "", "", "")


def threads(seed):
    counts = [1 << power for power in range(thread_count(None).bit_length())]
    print_header("200,000 by 20", "Classes", *(f"On {n}" for n in counts), "Times faster")
    for method, classes in [("additive", 0), *((method, 2) for method in METHODS)]:
        kind = prepare("waves", 200_000, 20, classes, seed)
        rounds = [[rulec_fit(kind, method=method, n_jobs=n).seconds for n in counts] for _ in "12"]
        seconds = list(map(min, *rounds, strict=True))
        print_row(method, classes, *seconds, seconds[0] / seconds[-1])


def kernel(_seed):
    from kernel import report

    report()


def predict(seed):
    from sklearn import tree

    import rulec

    print("\nMilliseconds for 1,000,000 rows, by models that learned from 50,000.")
    print_header("Classes", "Nodes", "First call", "Later", "Default tree", "Tree of as many nodes")
    for classes in (0, 2, 26):
        x, y = problem("waves", MILLION, 20, classes, seed)
        kind, known = "Classifier" if classes else "Regressor", (x[:50_000], y[:50_000])
        ours = getattr(rulec, f"Rule{kind}")().fit(*known)
        trees = [
            getattr(tree, f"DecisionTree{kind}")(max_leaf_nodes=leaves).fit(*known)
            for leaves in (None, ours.n_nodes_ // 5 + 1)
        ]
        first = best_times(partial(ours.predict, x), repeats=1)
        later = best_times(*(partial(model.predict, x) for model in (ours, *trees)))
        print_row(classes, ours.n_nodes_, *(round(1000 * each) for each in (*first, *later)))


def commands(seed):
    prepare("waves", MILLION, 20, 2, seed, as_csv=True)
    print_header("Command", "Seconds on wine", "On 1,000,000 by 20", "Peak MB there")
    with tempfile.TemporaryDirectory() as empty:
        cold = command("fit", WINE, "--export", "m", env=os.environ | {"RULEC_CACHE_DIR": empty})
    print_row("`fit DATA --export m`, the very first time", cold.seconds, "", "")
    tables = {"wine": WINE, "large": "table.csv"}
    for name, table in tables.items():
        command("fit", table, "-o", f"{name}.json")
        Path(f"{name}.txt").write_bytes(command("show", f"{name}.json").output)
    for line in (
        "--help",
        "show MODEL.json",
        "fit DATA --export m",
        "cv DATA --folds 4",
        "predict MODEL.json DATA",
        "score MODEL.json DATA",
        "export MODEL.json -o m",
        "compile MODEL.txt --data DATA",
        "report MODEL.json DATA -o m.html",
        "grammar formula --data DATA",
    ):
        on_wine, on_large = (
            [table if word == "DATA" else word.replace("MODEL", name) for word in line.split()]
            for name, table in tables.items()
        )
        seconds = median(command(*on_wine).seconds for _ in range(5))
        print_row(f"`{line}`", seconds, *command(*on_large)[:2])
    repeated = "head -1 table.csv; for copy in $(seq 10); do tail -n +2 table.csv; done"
    with subprocess.Popen(repeated, shell=True, stdout=subprocess.PIPE) as rows:
        stream = command("predict", "large.json", "-", stdin=rows.stdout, stdout=subprocess.DEVNULL)
    print_row("`predict`, with ten times the rows through a pipe", "", *stream[:2])


PARTS = {
    part.__name__: part for part in (middle, large, rare, sizes, threads, kernel, predict, commands)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--datasets", type=lambda name: Path(name).absolute())
    arguments = parser.parse_args()
    parts = PARTS | {"middle": partial(middle, datasets=arguments.datasets)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for method in METHODS:  # So that no timed fit builds a kernel.
            rulec_fit(prepare("waves", 100, 4, 2, 0), method=method, time_limit=1)
        for part in arguments.parts:
            parts[part](arguments.seed)


if __name__ == "__main__":
    main()
