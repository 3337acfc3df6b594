"""Measures the cost model's prices for the features of a log, as prices.py does for rules.

    python benchmarks/stream_prices.py [--write]

The exports are sums of random terms of the shipped grammar, on made-up logs of several widths and
windows. A cost is the whole export's, less what the cost model gives for its sum.
"""

import argparse
from dataclasses import replace

import numpy as np
from devices import cycles_a_sample
from joblib import Parallel, delayed
from prices import report, write

from rulec.budget import CPUS, Cost
from rulec.codegen.agreement import Judge
from rulec.codegen.export import Style, export
from rulec.codegen.forms import Forms, usage_of
from rulec.codegen.stream.usage import items_of, usage_of_items
from rulec.fitting import dataset_for, run_of
from rulec.native.footprint import footprint
from rulec.options import Options, resolved
from rulec.rule.windows import Lifter, with_stride
from rulec.search.genome.subtrees import random_derivations
from rulec.search.run import Monitor
from rulec.search.windows.assemble import weighted_sums
from rulec.search.windows.examples import Examples
from rulec.search.windows.language import Language
from rulec.search.windows.terms import TermMaker
from rulec.table.dataset import Selection
from rulec.table.frames import from_array
from rulec.table.gaps import with_gap_codes
from rulec.table.logs import Cutting, cut_for_fit
from rulec.table.spread import spread_of
from rulec.table.target import Target
from rulec.table.window_data import measured

LOGS, EXPORTS = 32, 10
WINDOWS = [(128, 64), (64, 32), (64, 64), (100, 20), (256, 64), (128, 64), (48, 16), (128, 128)]
COUNTS = [1, 1, 2, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24]
HEAVY = "energy", "magnitude", "hypot"


def made_up_log(rng, length, seed):
    n_rows, n_channels = 60 * length, rng.choice([1, 2, 3, 3, 3, 6])
    strengths = (rng.choice([0.3, 0.02]) ** rng.random((60, n_channels))).repeat(length, axis=0)
    values = strengths * (
        rng.normal(size=(n_rows, n_channels)) + 3 * np.sin(np.arange(n_rows) / 9)[:, None]
    )
    values = values / np.abs(values).max() + (seed % 4 == 0)
    return (values * rng.choice([100, 1500, 1500, 15_000])).round()


def exports(seed):
    rng, (length, hop) = np.random.default_rng(seed), WINDOWS[seed % len(WINDOWS)]
    samples, n_classes = made_up_log(rng, length, seed), rng.integers(2, 6)
    table = with_gap_codes(from_array(samples), [-32_000] * (seed % 5 == 0))
    labels = (np.arange(len(samples)) // (3 * length) % n_classes).astype(float)
    target = Target("class", labels, tuple(range(n_classes)))
    options = resolved(Options(window=length, hop=hop))
    data = dataset_for(*cut_for_fit(table, target, Selection(), Cutting(length, hop)), options)
    stride = 4 if seed % 3 and not hop % 4 else 1
    data = replace(data, signature=with_stride(data.signature, stride))
    examples = Examples(data, 0, rng)
    language = Language(run_of(data, options, Monitor()), examples)
    codons = random_derivations(rng, language.kernel, (600, language.genome_length)).genomes.codons
    terms = TermMaker(language, examples).pool(codons).terms
    for count in rng.choice(COUNTS, EXPORTS):
        is_light = rng.random() < 0.75  # As a search's are, which pays for filters and roots.
        own = [t for t in terms if not is_light or not any(w in str(t.node) for w in HEAVY)]
        lift = Lifter()
        features = [lift(own[n].feature) for n in rng.choice(len(own), count, replace=False)]
        rows = measured(data, data.signature, list(lift.columns))
        weights = rng.integers(1, 30, (n_classes if n_classes > 2 else 1, count + 1))
        rule = weighted_sums(
            rows.signature, features, weights * rng.choice([-1, 1], weights.shape), 1
        )
        spreads = dict(enumerate(map(spread_of, rows.columns)))
        forms = Forms(Judge(rule, 0, 1), spreads, None)
        style = Style("int32", integers=forms.unchecked()[0], stream=forms.stream)
        yield export(forms.judge.rule, "s", style), samples[: length + 2 * hop]


def measured_exports(seed):
    results = []
    for code, rows in exports(seed):
        stream, own = code.stream, {}
        for cpu in CPUS:
            rule = usage_of(code.integers).estimate(cpu)
            own[cpu] = Cost(
                footprint(code.whole, code.entries, cpu).flash - rule.bytes,
                cycles_a_sample(code, rows, cpu) - rule.cycles / stream.window.hop,
            )
        results.append((seed, usage_of_items(items_of(stream.roots, stream.window)), own))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    jobs = map(delayed(measured_exports), range(LOGS))
    models = report([result for results in Parallel(-1)(jobs) for result in results])
    if arguments.write:
        write(models)


if __name__ == "__main__":
    main()
