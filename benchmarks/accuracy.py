"""Error, size and time of the default method, or of a shipped grammar, beside the recorded peers.

    python benchmarks/accuracy.py DATASETS [--parts additive limited decision-list formula]
        [--plot FILE.svg]

Folds run side by side, each on one thread. `limited` holds each set to the nodes that cart used.
"""

from statistics import median

from common import (
    argument_parser,
    average,
    data_sets,
    peer_results,
    print_header,
    print_row,
    shuffled_folds,
)
from joblib import Parallel, delayed
from plot import draw, front_of

from rulec.options import Options
from rulec.table.dataset import Selection
from rulec.validation import pooled_error, run_fold

# Each part's tasks, and the peers to show.
PARTS = {
    "additive": {"classification": ("linear", "forest"), "regression": ("operon", "forest")},
    "limited": {"classification": ("cart",)},
    "decision-list": {"classification": ("cart",)},
    "formula": {"regression": ("operon",)},
}


def ten_folds(part, data_set, peers):
    table, target = data_set.load()
    folds = shuffled_folds(target)
    options = Options(
        max_nodes=int(peers[data_set.name, "cart"][1]) if part == "limited" else None,
        grammar=None if part in ("additive", "limited") else part,
        n_jobs=1,
    )
    return Parallel(-1)(
        delayed(run_fold)(table, target, Selection(), options, *rows) for rows in folds
    )


def report(part, task, arguments, fronts):
    peers, names, rows, slowest = peer_results(arguments), PARTS[part][task], [], 0
    print_header(
        f"{part}, {task}", "error", "estimated", *names, "nodes", f"{names[0]} nodes", "seconds"
    )
    for data_set in (each for each in data_sets(arguments) if each.task == task):
        folds = ten_folds(part, data_set, peers)
        if arguments.plot and part == "additive":
            fronts.append((data_set, front_of(data_set, folds)))
        points = [fold.model.point for fold in folds]
        errors = [pooled_error(folds), sum(point.estimated_error for point in points) / len(points)]
        errors += [data_set.peer_error(peers, name) for name in names]
        sizes = [median(point.n_nodes for point in points), peers[data_set.name, names[0]][1]]
        rows.append(
            [*map(data_set.measure, errors), *sizes, median(fold.seconds for fold in folds)]
        )
        slowest = max(slowest, *(fold.seconds for fold in folds))
        print_row(data_set.name, *rows[-1])
    if columns := list(zip(*rows, strict=True)):
        print_row(
            "mean error, median others",
            *(average(task, c) for c in columns[:-3]),
            *map(median, columns[-3:]),
        )
        print(f"\nWorst error {max(columns[0]):.4g}; slowest fit {slowest:.1f} s.")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["additive", "limited"])
    parser.add_argument("--plot", help="draw the additive part's error against size in this file")
    arguments, fronts = parser.parse_args(), []
    for part in arguments.parts:
        for task in PARTS[part]:
            report(part, task, arguments, fronts)
    if fronts:
        draw(fronts, peer_results(arguments), arguments.plot)


if __name__ == "__main__":
    main()
