"""Exports beside emlearn and m2cgen: error, flash, instructions, and agreement with Python.

    python benchmarks/firmware.py DATASETS

Each set is fitted on the first of five folds' training rows. The peers export one forest of ten
trees. Flash is linked for a Cortex-M4 with -Os, and instructions are counted under QEMU, as the
mean of eight predictions; an ATmega328P's cycles likewise, in simavr. Agreement is over all of a
set's rows. It needs the emlearn and m2cgen packages, and both cross compilers and emulators.
"""

from statistics import mean, median

import emlearn
import m2cgen
import numpy as np
from common import argument_parser, data_sets, every_column, print_header, print_row, shuffled_folds
from devices import cycles, inputs_for, instructions
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier

from rulec.exporting.files import export_of
from rulec.native.elites import compile_exports
from rulec.native.footprint import footprint
from rulec.options import Options
from rulec.rule.evaluate import predict
from rulec.table.dataset import Selection
from rulec.validation import run_fold

TYPES = ("double", "float", "int32")
ROWS = 8


def cost(source, real, rows, *flags):
    flash = footprint(source, "rule_predict", "cortex-m4", *flags).flash
    return flash, mean(instructions(source, real, rows[:ROWS], *flags))


def cost_on_avr(source, real, rows):
    flash = footprint(source, "rule_predict", "avr").flash
    return flash, mean(cycles(source, real, rows[:ROWS], "avr"))


def peers(x, y, train, test):
    """The forest's error, then each peer's flash and instructions."""
    forest = RandomForestClassifier(10, random_state=0).fit(x[train], y[train])
    count = len(forest.classes_)
    inline = emlearn.convert(forest, method="inline", dtype="float").save(name="forest")
    inline += f"\nint rule_predict(const float *x) {{ return forest_predict(x, {x.shape[1]}); }}\n"
    scores = m2cgen.export_to_c(forest) + f"""
int rule_predict(double *x) {{
    double p[{count}]; int best = 0;
    score(x, p);
    for (int k = 1; k < {count}; k++) if (p[k] > p[best]) best = k;
    return best;
}}"""  # fmt: skip
    error = 100 * np.mean(forest.predict(x[test]) != y[test])
    return (
        error,
        *cost(inline, "float", x[test], f"-I{emlearn.includedir}"),
        *cost(scores, "double", x[test]),
    )


def measure(data_set):
    np.seterr(all="ignore")  # Importing emlearn makes NumPy raise.
    table, target = data_set.load()
    train, test = shuffled_folds(target, 5)[0]
    model, y = (
        run_fold(table, target, Selection(), Options(n_jobs=1), train, test).model,
        target.values,
    )
    columns = every_column(table, target, train)
    exports = [export_of(model, f"r_{kind}", kind) for kind in TYPES]
    expected, answers = predict(model.rule, columns), [e(columns) for e in compile_exports(exports)]
    if not target.classes:
        return [100 * (model.error(own, y) / model.error(expected, y) - 1) for own in answers]
    row = [100 * np.mean(own == expected) for own in answers] + [
        100 * np.mean(expected[test] != y[test])
    ]
    on_avr = []
    for code in (export_of(model, "rule", kind) for kind in TYPES[1:]):
        own = code.whole, code.terms["real"], inputs_for(code, columns, test)
        row += cost(*own)
        on_avr += cost_on_avr(*own)
    return [*row, *peers(np.nan_to_num(np.column_stack(columns)), y, train, test), *on_avr]


def main():
    arguments = argument_parser(__doc__).parse_args()
    costs = [
        f"{who} {what}" for who in (*TYPES[1:], "emlearn", "m2cgen") for what in ("bytes", "instr.")
    ]
    headers = {
        "classification": [
            *(f"{t} agrees %" for t in TYPES),
            "error",
            *costs[:4],
            "forest error",
            *costs[4:],
            *(f"AVR {kind} {what}" for kind in TYPES[1:] for what in ("bytes", "cycles")),
        ],
        "regression": [f"{kind} adds % to MSE" for kind in TYPES],
    }
    for task, header in headers.items():
        sets = [each for each in data_sets(arguments) if each.task == task]
        rows = Parallel(-1)(map(delayed(measure), sets))
        print_header(task, *header)
        for data_set, row in zip(sets, rows, strict=True):
            print_row(data_set.name, *row)
        for summary in (mean, median, min, max) if rows else ():
            print_row(summary.__name__, *map(summary, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
