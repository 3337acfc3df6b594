"""Regenerate Tables 2 to 5 of Tsoulos (2022) beside the published figures.

    python benchmarks/classic_fidelity.py DATASETS

The 2000-generation columns are Tables 2 and 3. classic_published.csv holds the paper's figures.
"""

import csv
from pathlib import Path

import numpy as np
from common import argument_parser, data_sets, print_header, print_row
from joblib import Parallel, delayed

from rulec.assessment import assessed
from rulec.fitting import run_of
from rulec.options import Options, resolved
from rulec.scoring import scored_model
from rulec.search.classic import outcomes
from rulec.search.run import Monitor
from rulec.table.preparation import build_dataset
from rulec.table.target import error
from rulec.validation import splits


def fold_predictions(table, target, train, test, generations):
    """A shorter run is the start of a longer one, so one run serves every column."""
    data = build_dataset(table.rows(train), target._replace(values=target.values[train]))
    assert data.signature.classes == target.classes
    run = run_of(data, resolved(Options(method="classic")), Monitor())
    models = (scored_model(assessed(each, run), data) for each in outcomes(run, generations))
    return [model.predict(table.rows(test)) for model in models]


def errors(data_set, generations):
    """In percent, or as the mean squared error of the target on the paper's scale."""
    table, target = data_set.load()
    values, scale = target.values, data_set.facts["paper_target_scale"]
    if scale == "minmax":
        values = (values - values.min()) / np.ptp(values)
    elif scale.startswith("divided by "):
        values = values / float(scale.removeprefix("divided by "))
    target = target._replace(values=values)
    folds = list(splits(target, 10, 0))
    jobs = (delayed(fold_predictions)(table, target, *rows, generations) for rows in folds)
    predictions = np.hstack(Parallel(-1)(jobs))
    truth = np.concatenate([values[test] for _, test in folds])
    percent = 100 if target.classes else 1
    return [percent * error(column, truth, bool(target.classes)) for column in predictions]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--generations", type=int, nargs="+", default=[500, 1000, 2000])
    arguments = parser.parse_args()
    with Path(__file__).with_name("classic_published.csv").open(encoding="utf-8") as file:
        published = {row["name"]: row for row in csv.DictReader(file)}
    for task in ("classification", "regression"):
        print_header(
            task, *(f"{who}, {g}" for g in arguments.generations for who in ("rulec", "paper"))
        )
        rows = []
        for data_set in (each for each in data_sets(arguments) if each.task == task):
            theirs = [
                float(published[data_set.name].get(str(g), "nan")) for g in arguments.generations
            ]
            rows.append(np.column_stack([errors(data_set, arguments.generations), theirs]).ravel())
            print_row(data_set.name, *rows[-1])
        if rows:
            print_row("mean", *np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
