"""`--method ge` beside GRAPE (the grape-bds package), on its grammars and its budget.

    python benchmarks/ge_speed.py DATASETS GRAMMARS [--splits 10]

GRAPE runs first; rulec then gets as many evaluations as GRAPE used. Each has one thread. Errors are
on a fifth of the rows, held out: percent wrong, or MSE over the variance. GRAMMARS is the
folder of that name in GRAPE's repository. Each table's columns take the place of a grammar's own.
"""

import contextlib
import io
import random
import re
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from common import argument_parser, data_sets, print_header, print_row, shuffled_folds
from joblib import Parallel, delayed

from rulec import RuleClassifier, RuleRegressor
from rulec.table.target import error

POPULATION, GENERATIONS = 500, 50
"""GRAPE's other settings, below, are those of its examples."""
GRAMMARS = {True: "spambase.bnf", False: "Vladislavleva4.bnf"}
"""For classes, and for values."""
VLADISLAVLEVA = "Vladislavleva-4"


def grammar_text(folder, is_class, n_columns):
    text = (folder / GRAMMARS[is_class]).read_text()
    columns = "|".join(f"x[{n}]" for n in range(n_columns))
    return re.sub(r"x\[0\](\s*\|\s*x\[\d+\])+", columns, text)


def vladislavleva(seed):
    """1,024 rows to fit, and 5,000 from a wider range to test, as its paper has them."""
    rng = np.random.default_rng(seed)
    x = np.vstack([rng.uniform(0.05, 6.05, (1024, 5)), rng.uniform(-0.25, 6.35, (5000, 5))])
    return x, 10 / (5 + ((x - 3) ** 2).sum(axis=1)), np.arange(1024), np.arange(1024, len(x))


def split_of(data_set, seed):
    if data_set is None:
        return vladislavleva(seed)
    table, target = data_set.load()
    x = np.loadtxt(data_set.path, delimiter=",", skiprows=1, usecols=range(len(table.names)))
    return x, target.values, *shuffled_folds(target, 5, seed)[0]


def run_grape(path, x, y, is_class, train, test, generations, seed):
    import grape
    from deap import base, creator, tools

    names = vars(grape.functions) | {"neg": np.negative, "exp": np.exp}  # Its examples use these.

    def errors(phenotype, rows):
        with np.errstate(all="ignore"):
            values = eval(phenotype, names | {"x": rows[0]}) + np.zeros(len(rows[1]))
        return (
            error(values > 0 if is_class else values, rows[1], is_class)
            if np.isfinite(values).all()
            else np.nan
        )

    best, spent, training = [np.inf, None], 0, (x[:, train].copy(), y[train])

    def evaluate(individual, _):
        nonlocal spent
        if individual.invalid:
            return (np.nan,)
        spent += 1
        if (loss := errors(individual.phenotype, training)) < best[0]:
            best[:] = loss, individual.phenotype
        return (loss,)

    if not hasattr(creator, "Rule"):
        creator.create("Loss", base.Fitness, weights=(-1.0,))
        creator.create("Rule", grape.Individual, fitness=creator.Loss)
    toolbox, grammar = base.Toolbox(), grape.Grammar(path)
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", tools.selTournament, tournsize=7)
    toolbox.register("mate", grape.crossover_onepoint)
    toolbox.register("mutate", grape.mutation_int_flip_per_codon)
    random.seed(seed)
    np.random.seed(seed)
    population = grape.sensible_initialisation(
        creator.Rule, POPULATION, grammar, 3, 13, 255, "lazy", "list"
    )
    with contextlib.redirect_stdout(io.StringIO()):
        grape.ge_eaSimpleWithElitism(
            population, toolbox, cxpb=0.8, mutpb=0.01, ngen=generations, elite_size=1,
            bnf_grammar=grammar,
            codon_size=255, max_tree_depth=35, codon_consumption="lazy", report_items=[],
            stats=tools.Statistics(), halloffame=tools.HallOfFame(1), verbose=False,
        )  # fmt: skip
    return errors(best[1], (x[:, test], y[test])), spent


def race(data_set, seed, generations, grammars):
    warnings.simplefilter("ignore")
    x, y, train, test = split_of(data_set, seed)
    is_class = bool(data_set) and data_set.task == "classification"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "race.bnf")
        path.write_text(grammar_text(grammars, is_class, x.shape[1]))
        estimator = RuleClassifier if is_class else RuleRegressor
        ours = partial(estimator, grammar=path, n_jobs=1, random_state=seed)
        ours(generations=1).fit(x[train], y[train])  # Builds the kernel, which is then cached.
        started = time.perf_counter()
        theirs, spent = run_grape(str(path), x.T, y, is_class, train, test, generations, seed)
        middle = time.perf_counter()
        model = ours(evaluations=spent).fit(x[train], y[train])
        ended = time.perf_counter()
    errors = np.array([error(model.predict(x[test]), y[test], is_class), theirs])
    return spent, ended - middle, middle - started, *errors * (100 if is_class else 1 / y.var())


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("grammars", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--generations", type=int, default=GENERATIONS)
    parser.set_defaults(only=["pima", "wdbc", "concrete", VLADISLAVLEVA])
    arguments = parser.parse_args()
    sets = {each.name: each for each in data_sets(arguments)}
    errors = [f"{who} {what}" for what in ("mean", "median") for who in ("rulec", "GRAPE")]
    print_header("Set", "evaluations", "rulec s", "GRAPE s", *errors)
    ratios = []
    for name in arguments.only:
        jobs = (
            delayed(race)(sets.get(name), seed, arguments.generations, arguments.grammars)
            for seed in range(arguments.splits)
        )
        rows = np.array(Parallel(-1)(jobs))
        evaluations, *figures = np.nanmean(rows, axis=0)  # A rule without a value is forgiven.
        ratios.append(figures[1] / figures[0])
        print_row(name, int(evaluations), *figures, *np.nanmedian(rows[:, -2:], axis=0))
    print(f"\nrulec is {geometric_mean(ratios):.0f} times as fast, as a geometric mean.")


if __name__ == "__main__":
    main()
