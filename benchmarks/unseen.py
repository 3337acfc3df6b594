"""The default method beside a random forest, on tables of your choice and one 80/20 split.

    python benchmarks/unseen.py TABLE [TABLE ...]

Errors are percent wrong, or mean squared error over the target's variance.
"""

import sys
from pathlib import Path

import numpy as np
from common import every_column, print_header, print_row, shuffled_folds
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from rulec.options import Options
from rulec.table.dataset import Selection, split_target
from rulec.table.read import read_table
from rulec.table.target import read_target
from rulec.validation import pooled_error, run_fold


def main():
    print_header("Table", "rows", "classes", "error", "estimated", "forest", "nodes", "seconds")
    for path in map(Path, sys.argv[1:]):
        whole = read_table(path)
        target = read_target(whole)
        table, (train, test) = split_target(whole, target), shuffled_folds(target, 5)[0]
        fold = run_fold(table, target, Selection(), Options(), train, test)
        model, y = fold.model, target.values
        x = np.column_stack(every_column(table, target, train))
        forest = (RandomForestClassifier if target.classes else RandomForestRegressor)(
            n_jobs=-1, random_state=0
        )
        rival = model.error(forest.fit(x[train], y[train]).predict(x[test]), y[test])
        errors = np.array([pooled_error([fold]), model.point.estimated_error, rival])
        errors *= 100 if target.classes else 1 / np.nanvar(y)
        print_row(
            path.stem, len(table), len(target.classes), *errors, model.point.n_nodes, fold.seconds
        )


if __name__ == "__main__":
    main()
