"""The search kernel beside Operon's interpreter: the same expressions and rows, on one thread."""

from functools import partial

import numpy as np
import pyoperon
from common import best_times, print_header, print_row
from threadpoolctl import threadpool_limits

from rulec.grammar.tables import build_tables
from rulec.native.kernel import Genomes, Kernel, Library, Rows
from rulec.rule.node import walk
from rulec.rule.operators import OPERATORS
from rulec.search.genome.genetics import random_codons
from rulec.search.genome.language import bind_to_data, input_values
from rulec.table.frames import from_array
from rulec.table.preparation import build_dataset
from rulec.table.target import Target

# No part is constant, since the kernel would work such a part out once and Operon for every row.
ARITHMETIC = "(<e> + <e>) | (<e> - <e>) | (<e> * <e>) | (<c> * <e>) | <feature> | <feature>"
GRAMMARS = {
    "+ - *": ARITHMETIC,
    "+ - * /": f"{ARITHMETIC} | (<e> / <e>)",
    "with sin, cos, exp, log, sqrt": f"{ARITHMETIC} | (<e> / <e>) | <f>(<e>) | <f>(<e>)",
}
_SYMBOLS = "<c> ::= 0.5 | 1.5 | 2.5\n<f> ::= sin | cos | exp | log | sqrt"


def infix(node, names):
    if not node.args:
        return names[node.column] if node.op == "feature" else str(node.value)
    operands, symbol = [infix(arg, names) for arg in node.args], OPERATORS[node.op].symbol
    return f"({f' {symbol} '.join(operands)})" if symbol else f"{node.op}({operands[0]})"


def compare(alternatives, n_rows, count):
    """Each side's operations per second, for the values on every row and for their error."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0.5, 2, (n_rows, 10)), rng.normal(size=n_rows)
    data = build_dataset(from_array(x), Target("y", y))
    symbols = _SYMBOLS if "<f>" in alternatives else _SYMBOLS.split("\n")[0]
    tables = build_tables(bind_to_data(f"<e> ::= {alternatives}\n{symbols}", data))
    rows = Rows(input_values(tables.inputs, data), len(tables.inputs), data.weights / n_rows)
    rows.aim_at_values(data.target)
    kernel = Kernel(Library(tables), rows)
    genomes = Genomes(random_codons(rng, (40 * count, 64)))
    genomes = genomes[np.isin(kernel.map(genomes)[0]["size"], range(20, 51))][: 8 * count]
    # The kernel gives up on an expression at its first value that is not finite.
    genomes = genomes[np.isfinite(kernel.score(genomes)["loss"])][:count]
    trees = kernel.decode(genomes)

    matrix = np.array([*data.columns, data.target], "f4").T  # Operon only borrows it.
    table = pyoperon.Dataset(matrix)
    variables = sorted(table.Variables, key=lambda variable: variable.Index)
    names, hashes = [v.Name for v in variables], {v.Name: v.Hash for v in variables}
    programs = [pyoperon.InfixParser.Parse(infix(tree, names), hashes) for tree in trees]
    span, theirs = pyoperon.Range(0, n_rows), np.zeros(len(trees) * n_rows, "f4")
    ours = np.zeros((len(trees), rows.padded), "f4")
    problem, dispatch = pyoperon.Problem(table), pyoperon.DispatchTable()
    problem.TrainingRange, problem.Target = span, variables[-1]
    metric, generator = pyoperon.MSE(), pyoperon.RandomGenerator(0)
    judge = pyoperon.Evaluator(problem, dispatch, metric, False)
    individuals = [pyoperon.Individual() for _ in programs]
    for individual, program in zip(individuals, programs, strict=True):
        individual.Genotype = program
    seconds = best_times(
        partial(kernel.values, genomes, out=ours),
        partial(pyoperon.EvaluateTrees, programs, table, span, theirs, 1),
        partial(kernel.score, genomes),
        lambda: [judge(generator, each) for each in individuals],
    )
    agreement = np.isclose(ours[:, :n_rows].ravel(), theirs, 1e-3, 1e-3).mean()
    assert agreement > 0.99, agreement
    operations = n_rows * sum(bool(node.args) for tree in trees for node in walk(tree))
    return [operations / each / 1e9 for each in seconds]


def arithmetic_limit():
    """The additions and multiplications per nanosecond of a large float32 matrix product."""
    matrix = np.ones((1500, 1500), "f4")
    with threadpool_limits(1):
        return 2 * len(matrix) ** 3 / best_times(lambda: matrix @ matrix)[0] / 1e9


def report():
    print_header(
        "Operations per ns", "Rows", "Values", "Operon's", "Ratio", "Error", "Operon's", "Ratio"
    )
    for name, alternatives in GRAMMARS.items():
        for n_rows, count in ((1000, 1000), (100_000, 100)):
            values, their_values, error, their_error = compare(alternatives, n_rows, count)
            by_values = values, their_values, values / their_values
            print_row(name, f"{n_rows:,}", *by_values, error, their_error, error / their_error)
    print(f"\nA matrix product reaches {arithmetic_limit():.3g} operations per ns.")
