"""Measures the prices of the cost model, and how well they foretell what exports cost.

    python benchmarks/prices.py DATASETS [--write]

The exports are of rules that the four methods fit to the paper's sets, and of random layers on the
same columns. Each set's errors come from prices fitted to the other sets. `--write` puts
them in prices.json. It needs both cross compilers, QEMU and simavr.
"""

import json
import math
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
from common import argument_parser, data_sets, print_header, print_row
from devices import cycles, inputs_for
from joblib import Parallel, delayed
from scipy.optimize import nnls

from rulec.budget import CPUS, Cost
from rulec.codegen import costs
from rulec.codegen.export import Style, export
from rulec.codegen.fixed.integers import to_integers
from rulec.codegen.forms import OF_LAYERS, usage_of
from rulec.codegen.interface import Interface
from rulec.codegen.loops.translation import Precision, Translator
from rulec.codegen.samples import Sampler
from rulec.errors import RulecError
from rulec.fitting import fit
from rulec.native.footprint import footprint
from rulec.options import Options
from rulec.rule.parser import parse_rule
from rulec.rule.text import TextWriter
from rulec.table.gaps import with_gap_codes
from rulec.table.preparation import build_dataset
from rulec.table.spread import spread_of

ROWS, FOLDS = 4, 10
LAYERED, WIDE_LAYERED = 20, 5
SHAPES = ["max({}, 0)", "max({}, 0)", "abs({})"]
WIDE_SHAPES = [*SHAPES, "tanh({})", "square({})", "sigmoid({})"]
MOST_WIDE_NODES = 200
RIDGE, SMALL, SPARE = 1e-4, 150, 8
REFITS, LIVE_SHARE = 5, 0.92
MARGINS = np.arange(1, 4, 0.01).round(2).tolist()


def layered_rule(data, spreads, plain, rng, shapes=SHAPES, most_units=35, most_inputs=100):
    """Random weights, in the form that a budgeted fit gives them."""
    signature, bits = data.signature, rng.choice([4, 4, 8])
    writer, lines = TextWriter(signature), []
    count = rng.integers(min(2, len(data.usable)), len(data.usable) + 1)
    count = min(max(count, len(data.usable) * rng.integers(2)), most_inputs)
    for column in sorted(rng.choice(data.usable, count, replace=False)):
        name, feature = writer.column_name(column), signature.features[column]
        if feature.categories:
            lines.append(f"4 * ({name} == {json.dumps(feature.categories[0])})")
        else:
            scale = 2.0 ** round(math.log2(np.nanstd(data.columns[column]) or 1))
            centre = round(feature.fill) if spreads[column].is_whole else feature.fill
            lines.append(f"clamp(({name} - {centre}) / {scale}, -4, 4)")
    names = [f"in{index}_" for index in range(len(lines))]
    text = "".join(f"{name} = {line};" for name, line in zip(names, lines, strict=True))

    def total():
        weights = rng.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), len(names) + 1)
        terms = "".join(f" + {w} * {name}" for w, name in zip(weights[1:], names, strict=True))
        return f"({weights[0]}{terms}) / {2**bits}"

    for depth in range(rng.choice([0, 0, 0, 1, 1, 1, 2, 2])):
        form = rng.choice(shapes)
        units = [f"unit{depth}_{index}" for index in range(rng.integers(2, most_units + 1))]
        text += "".join(f"{unit} = {form.format(total())};" for unit in units)
        names = units
    outputs = [f"score[{writer.class_name(k)}]" for k in range(data.n_classes)]
    outputs = outputs if data.n_classes > 2 else ["score" if data.n_classes else "value"]
    if plain.used_columns and (plain.score_names or not data.n_classes) and rng.random() < 0.3:
        text += "".join(f"out{k}_ = {total()};" for k in range(len(outputs)))
        steps = [
            line
            for step in plain.steps[: -1 if data.n_classes else None]
            for line in writer.statement(step)
        ]
        text += "\n".join(steps) + "".join(f"{o} += out{k}_;" for k, o in enumerate(outputs))
    else:
        text += "".join(f"{output} = {total()};" for output in outputs)
    if data.n_classes == 2:
        text += f"class = score > 0 ? {writer.class_name(1)} : {writer.class_name(0)};"
    elif data.n_classes:
        text += "class = argmax(score);"
    elif rng.random() < 0.7:
        text += f"value = clamp({'value' if shapes is SHAPES else 'exp(value)'}, -1.5, 2.5);"
    return parse_rule(text, signature)


def forms(data, rng):
    spreads = {column: spread_of(data.columns[column]) for column in data.usable}
    quick = {"ge": {"generations": 8}, "classic": {"generations": 30}, "gail": {}, "additive": {}}
    rules = []
    for method in [*["gail"] * bool(data.n_classes), "classic", "ge", "additive"]:
        front = fit(data, Options(method=method, n_jobs=1, **quick[method])).front
        count = min(len(front), 6 if method == "additive" else 2)
        rules += [front[index].rule for index in rng.choice(len(front), count, replace=False)]
    for rule in rules:
        with suppress(RulecError):
            wide = to_integers(rule, spreads)
            yield from [(rule, wide, spreads)] * (rule.size <= MOST_WIDE_NODES)
            kept = Interface(wide.input_shifts, {}, wide.output_shift)
            interface = kept if rng.random() < 0.5 else Interface()
            yield rule, Translator(rule, spreads)(Precision(14, 2), interface), spreads
    for _ in range(LAYERED):
        rule = layered_rule(data, spreads, front[rng.integers(min(len(front), 9))].rule, rng)
        precision = OF_LAYERS[rng.integers(len(OF_LAYERS))]
        with suppress(RulecError):
            yield rule, Translator(rule, spreads)(precision, Interface()), spreads
    for _ in range(WIDE_LAYERED):
        rule = layered_rule(data, spreads, front[0].rule, rng, WIDE_SHAPES, 6, 10)
        with suppress(RulecError):
            yield rule, to_integers(rule, spreads), spreads


def measured(data_set, seed):
    """Each export's usage, and its costs by processor."""
    rng, results = np.random.default_rng(seed), []
    table, target = data_set.load()
    if seed % 5 == 0:  # The paper's sets have no codes for gaps.
        table = with_gap_codes(table, [-200])
    for rule, integers, spreads in forms(build_dataset(table, target), rng):
        scores = bool(rule.score_names) and rng.random() < 0.25
        code = export(rule, "rule", Style("int32", scores=scores, integers=integers))
        columns = Sampler(rule, spreads).independent(ROWS).columns
        if (
            len(set(integers.predict(Sampler(rule, spreads).independent().columns)))
            == 1
            < rule.size
        ):
            continue  # A compiler may find that it is a constant.
        rows = inputs_for(code, columns, slice(None))
        own = {
            cpu: Cost(
                footprint(code.whole, "rule_predict", cpu).flash,
                max(cycles(code.whole, "int32_t", rows, cpu)),
            )
            for cpu in CPUS
        }
        results.append((seed, usage_of(integers, scores), own))
    return results


def fitted(counts, totals, may_be_negative):
    """The prices with the least squared error, where a large export's counts for less. Negative
    ones are safe only for the loops' code, whose every kind is among the exports."""
    scaled, targets = counts / (totals[:, None] + SMALL), totals / (totals + SMALL)
    ridge = np.diag(np.sqrt(RIDGE * (scaled**2).sum(axis=0) + 1e-7))
    system = np.vstack([scaled, ridge]), np.append(targets, np.zeros(len(ridge)))
    solve, is_live = np.linalg.lstsq if may_be_negative else nnls, np.ones(len(system[1]), bool)
    for _ in range(REFITS):  # Where a compiler found dead code, an export says nothing of prices.
        prices = solve(*(each[is_live] for each in system))[0]
        is_live[: len(totals)] = totals + SMALL > LIVE_SHARE * (counts @ prices + SMALL)
    return prices


def tightest_bound(totals, estimates):
    """A factor, and an amount to add."""
    bounds = [(m, math.ceil(max((totals - m * estimates).max(), 0)) + SPARE) for m in MARGINS]
    return min(bounds, key=lambda bound: bound[0] * np.median(totals) + bound[1])


def modelled(results, cpu, what):
    """The prices and the margin; and each export's cost, and its estimate by the other sets. The
    bound is the tightest that holds for every export, whether or not it was left out."""
    sets, usages, actual = zip(*results, strict=True)
    keys = sorted({key for usage in usages for key, n in getattr(usage, what).items() if n})
    counts = np.array([[getattr(usage, what)[key] for key in keys] for usage in usages], float)
    known = np.array([usage.data_bytes * (what == "bytes") for usage in usages])
    totals = np.array([getattr(own[cpu], what) for own in actual]) - known
    is_free = what == "bytes" and not usages[0].form.startswith(("wide", "stream"))

    def held_out(folds):
        estimates = np.empty(len(totals))
        for is_held in (np.equal(folds, each) for each in set(folds)):
            estimates[is_held] = counts[is_held] @ fitted(
                counts[~is_held], totals[~is_held], is_free
            )
        return estimates

    prices, estimates = fitted(counts, totals, is_free), held_out(sets)
    least = np.minimum(counts @ prices, held_out(np.arange(len(totals)) % FOLDS))
    is_tiny = np.array([usage.is_tiny for usage in usages])
    model = {
        "bounds": [tightest_bound(totals[rows], least[rows]) for rows in (~is_tiny, is_tiny)],
        "prices": dict(zip(keys, prices.round(2).tolist(), strict=True)),
    }
    return model, totals + known, estimates + known


def report(results):
    errors = ["median error %", "within 10%, %", "worst %"]
    print_header(
        "cpu", "form", "cost", "exports", *errors, "factor", "slack", "tiny ones'", "slack"
    )
    models = {}
    for cpu, form in product(CPUS, sorted({usage.form for _, usage, _ in results})):
        own = [each for each in results if each[1].form == form]
        for what in Cost._fields:
            model, actual, estimates = modelled(own, cpu, what)
            models.setdefault(cpu, {}).setdefault(form, {})[what] = model
            errors = 100 * np.abs(estimates / actual - 1)
            figures = np.median(errors), 100 * np.mean(errors <= 10), errors.max()
            print_row(cpu, form, what, len(own), *figures, *model["bounds"][0], *model["bounds"][1])
    return models


def write(models):
    """The prices of other forms stay."""
    path = Path(costs.__file__).with_name("prices.json")
    prices = {cpu: own | models[cpu] for cpu, own in json.loads(path.read_text()).items()}
    path.write_text(json.dumps(prices, indent=1) + "\n")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    jobs = (delayed(measured)(each, seed) for seed, each in enumerate(data_sets(arguments)))
    models = report([result for results in Parallel(-1)(jobs) for result in results])
    if arguments.write:
        write(models)


if __name__ == "__main__":
    main()
