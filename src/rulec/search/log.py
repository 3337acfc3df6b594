"""A search's generations, as the table that --log writes."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array
from rulec.files import PathLike, check_replaceable, write_atomically

_MARK = "run,generation,evaluations,best_fitness"


class Generation(NamedTuple):
    evaluations: int
    """Made in this generation alone."""
    best_fitness: float
    mean_fitness: float
    best_size: float
    mean_size: float
    invalid_share: float
    distinct_rules: int

    @classmethod
    def of(cls, population: Array, newcomers: Array) -> Generation:
        """From the kernel's reports."""
        valid = population[np.isfinite(population["loss"])]
        invalid = float(np.isinf(newcomers["loss"]).sum() / max(len(newcomers), 1))
        if not len(valid):
            return cls(len(newcomers), np.nan, np.nan, np.nan, np.nan, invalid, 0)
        losses, sizes = valid["loss"].astype(float), valid["size"]
        best, distinct = np.lexsort((sizes, losses))[0], len(np.unique(valid["key"]))
        return cls(
            len(newcomers),
            losses[best],
            losses.mean(),
            sizes[best],
            sizes.mean(),
            invalid,
            distinct,
        )

    @classmethod
    def joined(cls, islands: Sequence[Generation]) -> Generation:
        best = min(islands, key=lambda each: np.nan_to_num(each.best_fitness, nan=np.inf))
        total, mean = cls(*np.sum(islands, axis=0)), cls(*np.mean(islands, axis=0))
        return mean._replace(
            evaluations=int(total.evaluations),
            best_fitness=best.best_fitness,
            best_size=best.best_size,
            distinct_rules=int(total.distinct_rules),
        )


class RunLog(NamedTuple):
    generations: Sequence[Generation]
    seed: int
    rule: str
    nodes: int
    training_error: float
    estimated_error: float | None


def check_log_path(path: PathLike) -> None:
    check_replaceable(path, _MARK)


def write_log(path: PathLike, folds: Sequence[Sequence[RunLog]]) -> None:
    """A run's outcome stands on its last row. Only several folds get a column of their own."""
    text, is_folded = io.StringIO(), len(folds) > 1
    writer = csv.writer(text, lineterminator="\n")
    header = ["run", "generation", *Generation._fields, *RunLog._fields[1:]]
    writer.writerow(["fold"] * is_folded + header)
    for fold, runs in enumerate(folds, 1):
        for number, run in enumerate(runs, 1):
            writer.writerows([*[fold] * is_folded, number, *row] for row in _rows(run))
    write_atomically(path, text.getvalue())


def _rows(run: RunLog) -> Iterable[list[object]]:
    statements = (line.strip() for line in run.rule.split("\n") if not line.startswith("//"))
    evaluations, last = 0, [" ".join(statements), *run[3:]]
    for number, (own, *figures) in enumerate(run.generations, 1):
        evaluations += own
        outcome = last if number == len(run.generations) else [None] * len(last)
        cells = ("" if np.isnan(each) else f"{each:.6g}" for each in figures)
        yield [number, evaluations, *cells, run.seed, *outcome]
