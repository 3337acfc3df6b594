"""Time `--method classic` beside the author's GrammaticalRuler, at the paper's settings.

    python benchmarks/classic_speed.py DATASETS --peer PATH/TO/GrammaticalRuler

The peer has one thread and is charged only its CPU time, so its runs share the cores.
rulec runs alone afterwards and is charged wall time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from timeit import timeit

import numpy as np
import pandas as pd

from rulec import RuleClassifier, RuleRegressor

SETS = {"wine": "classification", "pima": "classification", "abalone": "regression"}
POPULATION, GENERATIONS = 500, 2000


def write_for_peer(path, rows):
    np.savetxt(path, rows, fmt="%.10g", header=f"{rows.shape[1] - 1}\n{len(rows)}", comments="")


def peer_seconds(binary, table, task, seed):
    frame = pd.read_csv(table)
    target = frame.pop(frame.columns[-1])
    if task == "classification":
        target = pd.factorize(target, sort=True)[0]
    rows = np.column_stack([pd.get_dummies(frame).to_numpy(float), target])
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train"), Path(folder, "test")
        write_for_peer(train, rows)
        write_for_peer(test, rows[:2])  # It scores the test file every generation.
        options = {"-p": train, "-t": test, "-c": POPULATION, "-n": GENERATIONS, "-r": seed}
        command = [binary, *(str(word) for option in options.items() for word in option)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the peer failed on {table.name} with seed {seed}")
    print(f"peer {table.stem} seed {seed}: {usage.ru_utime:.1f} s", file=sys.stderr)
    return usage.ru_utime


def rulec_seconds(table, task, seed):
    """Seconds for the fit in Python, and for the whole command."""
    frame = pd.read_csv(table)
    target, kind = (
        frame.pop(frame.columns[-1]),
        RuleRegressor if task == "regression" else RuleClassifier,
    )
    settings = {"population": POPULATION, "generations": GENERATIONS}
    model = kind(method="classic", random_state=seed, n_jobs=2, **settings)
    command = [sys.executable, "-m", "rulec", "fit", table, "--method=classic", f"--task={task}"]
    command += [f"--seed={seed}", "--threads=2", *(f"--{k}={v}" for k, v in settings.items())]
    whole = timeit(lambda: subprocess.run(command, capture_output=True, check=True), number=1)
    return timeit(lambda: model.fit(frame, target), number=1), whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    seeds = range(1, arguments.seeds + 1)
    jobs = {
        name: [(arguments.datasets / "paper" / f"{name}.csv", task, seed) for seed in seeds]
        for name, task in SETS.items()
    }
    with ThreadPoolExecutor(2) as pool:
        peer_runs = {
            name: [pool.submit(peer_seconds, arguments.peer, *job) for job in jobs[name]]
            for name in SETS
        }
    print("| Set | GrammaticalRuler | rulec fit | Ratio | rulec process | Ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    ratios = []
    for name in SETS:
        peer = median(run.result() for run in peer_runs[name])
        fit, process = np.median([rulec_seconds(*job) for job in jobs[name]], axis=0)
        ratios.append((peer / fit, peer / process))
        print(
            f"| {name} | {peer:.1f} s | {fit:.2f} s | {peer / fit:.0f} "
            f"| {process:.2f} s | {peer / process:.0f} |"
        )
    fit_ratio, process_ratio = map(geometric_mean, zip(*ratios, strict=True))
    print(f"| Geometric mean | | | {fit_ratio:.0f} | | {process_ratio:.0f} |")


if __name__ == "__main__":
    main()
