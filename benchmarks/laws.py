"""How many physical laws `--method ge` recovers, beside Operon.

    python benchmarks/laws.py DATASETS [--noise 0.01] [--peer] [--seconds 20] [--threads 2]

Each law of laws.csv gives 1,000 rows to fit and 2,000 to test. It is recovered by a rule of at most
60 nodes whose error is under 1e-4 of the target's deviation. With noise, as a share of that
deviation, the rule must be the law itself, times or plus a constant.
"""

import csv
import time
import warnings

import numpy as np
import pandas as pd
from common import argument_parser, print_header, print_row
from joblib import Parallel, cpu_count, delayed

from rulec import RuleRegressor

FIT_ROWS, TEST_ROWS, MOST_NODES, MOST_ERROR = 1000, 2000, 60, 1e-4


def sample(law, rng, count):
    ranges = (item.split(":") for item in law["ranges"].split())
    table = pd.DataFrame({name: rng.uniform(float(a), float(b), count) for name, a, b in ranges})
    return table, eval(law["formula"], vars(np) | dict(table.items())).to_numpy()


def by_rulec(X, y, seconds, threads, seed):
    model = RuleRegressor(method="ge", time_limit=seconds, n_jobs=threads, random_state=seed)
    return model.fit(X, y).predict, model.n_nodes_, str(model.rule_).partition(";")[0]


def by_operon(X, y, seconds, threads, seed):
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,square,sqrt,exp,log,sin,cos,tanh,asin,constant,variable",
        max_length=28,  # It counts a weighted variable as one node, which prints as three.
        optimizer_iterations=10,
        generations=10**6,
        max_evaluations=10**12,
        epsilon=1e-10,
        max_time=int(seconds),
        n_threads=threads,
        random_state=seed,
    ).fit(np.array(X, order="F"), np.array(y))
    text = model.get_model_string(model.model_, 4)
    return lambda rows: model.predict(np.array(rows, order="F")), model.model_.Length, text


def trial(law, arguments):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([arguments.seed, *law["name"].encode()])
    (X, y), (rows, truth) = sample(law, rng, FIT_ROWS), sample(law, rng, TEST_ROWS)
    noisy, started = y + rng.normal(0, arguments.noise * y.std(), len(y)), time.perf_counter()
    learn = by_operon if arguments.peer else by_rulec
    predict, nodes, text = learn(X, noisy, arguments.seconds, arguments.threads, arguments.seed)
    seconds, values = time.perf_counter() - started, predict(rows)
    error = float(np.sqrt(np.mean((values - truth) ** 2)) / truth.std())
    is_found = error < MOST_ERROR and nodes <= MOST_NODES
    if arguments.noise:
        scale = values @ truth / (truth @ truth)
        gap = min((values - truth).std(), (values - scale * truth).std())
        is_found = gap < 1e-6 * truth.std() and error < arguments.noise
    return law["name"], bool(is_found), error, seconds, nodes, " ".join(text.split())[:120]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--noise", type=float, default=0)
    parser.add_argument("--peer", action="store_true", help="run Operon in place of rulec")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with (arguments.datasets / "laws.csv").open(encoding="utf-8") as file:
        laws = [
            row for row in csv.DictReader(file) if row["name"] in (arguments.only or [row["name"]])
        ]
    print_header("law", "recovered", "error", "s", "nodes", "rule")
    parallel, results = (
        Parallel(max(cpu_count() // arguments.threads, 1), return_as="generator"),
        [],
    )
    for result in parallel(delayed(trial)(law, arguments) for law in laws):
        print_row(*result)
        results.append(result)
    seconds = np.median([result[3] for result in results])
    print(
        f"\n{sum(result[1] for result in results)} of {len(laws)}, in a median of {seconds:.1f} s"
    )


if __name__ == "__main__":
    main()
