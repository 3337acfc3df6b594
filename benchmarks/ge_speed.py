"""`--method ge` beside GRAPE (the grape-bds package), on one grammar, data set and budget.

    python benchmarks/ge_speed.py DATASETS

rulec runs first; GRAPE then gets as many evaluations as rulec used. Each has one thread.
Errors are on a fifth of the rows, held out: percent wrong, or MSE over the variance.
"""

import contextlib
import io
import random
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from common import argument_parser, data_sets, print_header, print_row, shuffled_folds
from joblib import Parallel, delayed

from rulec.fitting import fit
from rulec.options import Options
from rulec.search.run import Monitor
from rulec.table.dataset import build_dataset
from rulec.table.target import error

POPULATION = 300
GRAMMAR = """\
<e> ::= add(<e>,<e>) | sub(<e>,<e>) | mul(<e>,<e>) | pdiv(<e>,<e>) | <f>(<e>) | <x> | <x> | <n>
<f> ::= psqrt | plog
<n> ::= <d><d>.<d>
<d> ::= 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9
<x> ::= """


class BudgetSpent(Exception):
    pass


def run_grape(path, x, y, is_class, train, test, budget, seed):
    import grape
    from deap import base, creator, tools

    def errors(phenotype, rows):
        with np.errstate(all="ignore"):
            values = eval(phenotype, vars(grape.functions) | {"x": rows[0]}) + np.zeros(
                len(rows[1])
            )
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
        if (spent := spent + 1) > budget:
            raise BudgetSpent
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
        creator.Rule, POPULATION, grammar, 3, 8, 255, "lazy", "list"
    )
    with contextlib.suppress(BudgetSpent), contextlib.redirect_stdout(io.StringIO()):
        grape.ge_eaSimpleWithElitism(
            population, toolbox, cxpb=0.8, mutpb=0.01, ngen=10**6, elite_size=1,
            bnf_grammar=grammar,
            codon_size=255, max_tree_depth=35, codon_consumption="lazy", report_items=[],
            stats=tools.Statistics(), halloffame=tools.HallOfFame(1), verbose=False,
        )  # fmt: skip
    return errors(best[1], (x[:, test], y[test]))


def race(data_set, seed, generations):
    table, target = data_set.load()
    train, test = shuffled_folds(target, 5, seed)[0]
    is_class, y = bool(target.classes), target.values
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "race.bnf")
        path.write_text(GRAMMAR + " | ".join(f"x[{i}]" for i in range(len(table.names))) + "\n")
        data = build_dataset(table.rows(train), target._replace(values=y[train]))
        settings = {"grammar": path, "population": POPULATION, "n_jobs": 1, "random_state": seed}
        fit(data, Options(generations=1, **settings))  # Builds the kernel, which is then cached.
        started, monitor = time.perf_counter(), Monitor()
        model = fit(
            data, Options(generations=generations, patience=generations, **settings), monitor
        )
        middle = time.perf_counter()
        theirs = run_grape(
            str(path), np.array(table.columns), y, is_class, train, test, monitor.evaluations, seed
        )
        ended = time.perf_counter()
    ours = error(model.predict(table.rows(test)), y[test], is_class)
    return (
        monitor.evaluations,
        middle - started,
        ended - middle,
        *map(data_set.measure, (ours, theirs)),
    )


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--generations", type=int, default=20)
    parser.set_defaults(only=["pima", "wdbc", "concrete"])
    arguments = parser.parse_args()
    print_header("Set", "evaluations", "rulec s", "GRAPE s", "rulec error", "GRAPE error", "ratio")
    ratios = []
    for data_set in data_sets(arguments):
        jobs = (
            delayed(race)(data_set, seed, arguments.generations) for seed in range(arguments.seeds)
        )
        evaluations, *figures = np.mean(Parallel(-1)(jobs), axis=0)
        ratios.append(figures[1] / figures[0])
        print_row(data_set.name, int(evaluations), *figures, ratios[-1])
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.0f}")


if __name__ == "__main__":
    main()
