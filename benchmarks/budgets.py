"""Error for flash: budgeted fits beside an int8 network in the same bytes.

    python benchmarks/budgets.py DATASETS [--parts large match watch]

`large` fits DATASETS/large at three budgets, with the first of five folds as the test. Both errors
are those of the compiled C, and flash is linked for a Cortex-M4. The two take turns on the
machine. `match` finds the flash at which rulec does as well as the network does at 2,048 bytes.
`watch` fits a log for an ATmega328P, and counts its cycles in simavr.
"""

import time
from functools import cache
from statistics import geometric_mean

import numpy as np
from common import (
    FLOORS,
    argument_parser,
    every_column,
    large_peer_errors,
    large_sets,
    print_header,
    print_row,
    shuffled_folds,
)
from devices import cycles, inputs_for
from network import network

from rulec.codegen.forms import usage_of
from rulec.exporting.files import export_of
from rulec.fitting import dataset_for, fit
from rulec.native.elites import compile_exports
from rulec.native.footprint import footprint
from rulec.options import Options
from rulec.table.dataset import Selection, split_target
from rulec.table.read import read_table
from rulec.table.schema import encode, labelled_rows
from rulec.table.target import read_target

BUDGETS = (512, 1024, 2048)
MATCHING_BUDGETS = (256, 362, 512, 724, 1024, 1448, 2048)
WATCH = {"cpu": "avr", "max_bytes": 556, "max_cycles": 8316}


class Case:
    def __init__(self, data_set):
        self.name, self.task = data_set.name, data_set.task
        self.table, self.target = data_set.load()
        self.train, self.test = shuffled_folds(self.target, 5)[0]
        self.x = np.column_stack(every_column(self.table, self.target, self.train))
        self.y = self.target.values
        self.unit = 100 if self.target.classes else 1 / self.y[self.train].var()
        self.misses = []
        self.rulec, self.network = cache(self._rulec), cache(self._network)

    def error(self, answers):
        truth = self.y[self.test]
        losses = answers != truth if self.target.classes else (answers - truth) ** 2
        return max(self.unit * float(np.mean(losses)), FLOORS[self.task])

    def _rulec(self, budget):
        """Its error, flash and seconds, and its own estimate."""
        started, options = time.perf_counter(), Options(max_bytes=budget)
        target = self.target._replace(values=self.y[self.train])
        model = fit(dataset_for(self.table.rows(self.train), target, options), options)
        seconds, code = time.perf_counter() - started, export_of(model, "rule", "int32")
        error = self.error(compile_exports([code])[0](list(self.x[self.test].T)))
        estimate = max(self.unit * model.point.estimated_error, FLOORS[self.task])
        flash = footprint(code.whole, "rule_predict", "cortex-m4").flash
        usage = usage_of(code.integers)
        assert flash <= usage.bound("cortex-m4").bytes <= budget
        self.misses.append(usage.estimate("cortex-m4").bytes / flash - 1)
        return error, flash, seconds, estimate

    def _network(self, budget):
        rows = self.x[self.train], self.y[self.train], self.x[self.test]
        result = network(*rows, budget, len(self.target.classes))
        return result and (self.error(result.answers), result.flash, result.seconds)


def large(cases, arguments):
    recorded, summaries = large_peer_errors(arguments), []
    own = ["error", "bytes", "seconds"]
    print_header(
        "table", "budget", *own, "estimate", *(f"network's {each}" for each in own), "recorded"
    )
    for budget in BUDGETS:
        ratios = {"error": [], "recorded": [], "seconds": [], "estimate": []}
        for case in cases:
            (error, flash, seconds, estimate), peer = case.rulec(budget), case.network(budget)
            known = recorded.get((case.name, f"net-{budget}"))
            print_row(case.name, budget, error, flash, seconds, estimate, *(peer or "---"), known)
            ratios["estimate"].append(estimate / error)
            if known and peer:  # Where the recorded network does not fit, any that does is useless.
                ratios["error"].append(error / peer[0])
                ratios["recorded"].append(error / max(known, FLOORS[case.task]))
                ratios["seconds"].append(seconds / peer[2])
        quicker = f"{np.sum(np.array(ratios['seconds']) <= 1)} of {len(ratios['seconds'])}"
        summaries.append([budget, *map(geometric_mean, ratios.values()), quicker])
    over = ["error over the network's", "over the recorded network's", "time over the network's"]
    print_header("budget", *over, "estimate over error", "no slower")
    for summary in summaries:
        print_row(*summary)
    misses = [100 * miss for case in cases for miss in case.misses]
    print(f"\nThe cost model's bytes are off by {min(misses):+.1f}% to {max(misses):+.1f}%.")


def match(cases, _arguments):
    print_header("table", "network's error", "its bytes", "rulec's least bytes for no more")
    shares = []
    for case in cases:
        error, flash, _ = case.network(BUDGETS[-1])
        results = map(case.rulec, MATCHING_BUDGETS)
        least = next((own[1] for own in results if own[0] <= error), None)
        print_row(case.name, error, flash, least or "not reached")
        shares.append(least / flash if least else np.inf)
    print(f"\nMedian share of the network's flash: {np.median(shares):.2f}")


def watch(_cases, arguments):
    whole = read_table(arguments.datasets / "logs" / "watch-windows.csv")
    target, later = (
        read_target(whole),
        read_table(arguments.datasets / "logs" / "watch-windows-test.csv"),
    )
    data = dataset_for(
        split_target(whole, target), target, Options(), Selection(ignore=["subject"])
    )
    print_header("seed", "error %", "bytes", "most cycles", "seconds")
    for seed in range(arguments.seeds):
        started, model = time.perf_counter(), fit(data, Options(random_state=seed, **WATCH))
        seconds, code = time.perf_counter() - started, export_of(model, "rule", "int32")
        table, truth = labelled_rows(later, model.signature)
        columns = encode(table, model.signature, model.rule.used_columns)
        error = 100 * np.mean(compile_exports([code])[0](columns) != truth)
        rows = inputs_for(code, columns, slice(None, None, len(truth) // 50))
        most = max(cycles(code.whole, "int32_t", rows, "avr"))
        print_row(seed, error, footprint(code.whole, "rule_predict", "avr").flash, most, seconds)


def main():
    parts, parser = {"large": large, "match": match, "watch": watch}, argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    cases = list(map(Case, large_sets(arguments)))
    for part in arguments.parts:
        parts[part](cases, arguments)


if __name__ == "__main__":
    main()
