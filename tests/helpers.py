"""Data, random rules and a C harness for the tests."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulec.grammar.tables import build_tables
from rulec.native.kernel import Kernel, Library, Rows
from rulec.rule.node import apply, const, feature
from rulec.rule.operators import OPERATORS
from rulec.rule.piecewise import piecewise
from rulec.rule.signature import Feature, Signature
from rulec.search.genome.language import bind_to_data, input_values
from rulec.search.stats.regression import Squared
from rulec.table.frames import from_frame
from rulec.table.preparation import build_dataset
from rulec.table.target import read_target

ROOT = Path(__file__).parents[1]
WINE, CONCRETE = ROOT / "examples/wine.csv", ROOT / "examples/concrete.csv"
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-pedantic", "-Werror"]
NUMERIC = Signature(tuple(Feature(name, fill=0.25) for name in "uvw"), "y", fallback=-7.5)
QUICK = {
    "additive": {"population": 32, "generations": 1},
    "ge": {"population": 24, "generations": 6},
    "classic": {"population": 100, "generations": 40},
    "gail": {},
}


def need(*tools):
    if absent := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"{', '.join(absent)} is not installed")


def run_on_avr(declarations, failures, sources, folder):
    """Whether the C expression `failures` is zero on an emulated AVR."""
    need("avr-gcc", "simavr")
    (folder / "main.c").write_text(f"""#include <avr/io.h>
{declarations}int main(void) {{
    UCSR0B = 1 << TXEN0;
    for (const char *c = {failures} ? "failed\\n" : "passed\\n"; *c; UDR0 = *c++)
        while (!(UCSR0A & 1 << UDRE0)) {{}}
    SMCR = 1;
    __asm__("cli\\n\\tsleep");
}}
""")
    build = ["avr-gcc", "-std=c99", "-mmcu=atmega1284p", "-Os", "main.c", *sources, "-lm"]
    subprocess.run(build, cwd=folder, check=True)
    emulator = ["simavr", "-m", "atmega1284p", "-f", "16000000", "a.out"]
    result = subprocess.run(emulator, cwd=folder, capture_output=True, text=True, timeout=60)
    return "passed" in result.stdout + result.stderr


def wine():
    frame = pd.read_csv(WINE)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def mixed(rows=200, seed=0):
    """Numbers, categories and gaps, with a class that depends on each."""
    rng = np.random.default_rng(seed)
    size, colour = rng.normal(5, 2, rows).round(2), rng.choice(["red", "green", "dark blue"], rows)
    depth = np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows).round(3))
    label = np.where(
        np.isnan(depth), "lost", np.where((size > 5) | (colour == "red"), "big", "small")
    )
    return pd.DataFrame({"size": size, "colour": colour, "depth (m)": depth}), pd.Series(
        label, name="kind"
    )


def dataset(frame, target, task=None):
    table = from_frame(pd.DataFrame({"target": target}))
    return build_dataset(from_frame(pd.DataFrame(frame)), read_target(table, task=task))


def kernel_for(grammar, data, slopes=False, loss=None):
    tables = build_tables(bind_to_data(grammar, data))
    rows = Rows(input_values(tables.inputs, data), len(tables.inputs), data.weights)
    loss = loss or Squared(unit=data.target.std())
    rows.aim_at_values(data.target, loss.kernel_name, loss.kernel_parameters())
    return Kernel(Library(tables, slopes), rows)


def random_tree(rng, depth, root=None):
    if root is None and (depth == 0 or rng.random() < 0.15):
        if rng.random() < 0.6:
            return feature(int(rng.integers(3)))
        return const(rng.choice([0, 1, -1, 2, 0.1, round(rng.normal() * 3, 3)]))
    name = root or str(rng.choice(list(OPERATORS)))
    return apply(name, *(random_tree(rng, depth - 1) for _ in range(OPERATORS[name].arity)))


def random_table(rng):
    """A curve, perhaps with a jump, or steps; of a column or of a ratio."""
    knots = np.unique(rng.normal(0, 2, rng.integers(1, 8)).round(1))
    kind = str(rng.choice(["curve", "steps"]))
    knots = np.sort(np.append(knots, knots[:1] if kind == "curve" and rng.random() < 0.5 else []))
    values = rng.normal(0, 3, len(knots)).round(2)
    ratio = apply("div", feature(0), apply("max", feature(1), const(0.5)))
    operand = ratio if rng.random() < 0.3 else feature(int(rng.integers(3)))
    return piecewise(kind, operand, zip(knots, values, strict=True))


def awkward_columns(rng, rows=200):
    values = rng.normal(0, 2, (3, rows))
    special = [0, 1, -1, 2, 0.1, np.nan, np.inf, -np.inf, 1e300, -1e-300]
    values[:, : rows // 3] = rng.choice(special, (3, rows // 3))
    return list(values)


def run_exported(source, rows, function="predict", real=ctypes.c_double, returns=ctypes.c_int):
    """Build an exported .c file under strict warnings, and call it on each row."""
    library = source.with_name(f"{source.stem}-{len(list(source.parent.iterdir()))}.so")
    command = ["cc", "-std=c99", "-O2", *STRICT, "-shared", "-fPIC", source, "-o", library, "-lm"]
    subprocess.run(command, check=True)
    loaded = ctypes.CDLL(str(library))
    call = getattr(loaded, f"{source.stem}_{function}")
    call.restype = returns
    return np.array([call((real * len(row))(*row)) for row in rows]), loaded
