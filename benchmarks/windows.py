"""Features evolved from a raw log: their error beside MiniRocket, their cost, and their C.

    python benchmarks/windows.py DATASETS [--only watch devices scale vibration] [--seeds N]

It needs aeon, both cross compilers, QEMU and simavr.
"""

import runpy
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from common import argument_parser, print_header, print_row
from devices import cycles_a_sample, pushed
from joblib import Parallel, delayed
from sklearn.model_selection import GroupKFold
from speed import command

from rulec import RuleClassifier
from rulec.exporting.files import export_of
from rulec.native.footprint import footprint
from rulec.native.streams import run_stream

CHANNELS, LENGTH, HOP, KERNELS = ["ax", "ay", "az"], 128, 64, 2000
MOTOR = runpy.run_path(str(Path(__file__).parents[1] / "examples/simulate_motor.py"))


def timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def fitted(log, seed=0):
    model = RuleClassifier(window=LENGTH, hop=HOP, recording="recording", random_state=seed)
    return model.fit(log[["recording", *CHANNELS]], log["exercise"], groups=log["subject"])


def costs(model, log):
    """Flash and RAM on a Cortex-M0, stack included, and an ATmega's cycles a sample."""
    code, rows = export_of(model.model_, "s", "int32"), log[CHANNELS].to_numpy()[: 10 * LENGTH]
    run = pushed(code, rows, "cortex-m0")
    flash = footprint(code.whole, code.entries, "cortex-m0").flash
    return flash, run.state_bytes + run.stack_bytes, cycles_a_sample(code, rows, "avr")


def watch(log, n_seeds):
    from aeon.classification.convolution_based import MiniRocketClassifier

    def cases(rows, model):
        starts = model.window_starts(rows)
        samples = rows[CHANNELS].to_numpy(float)[starts[:, None] + np.arange(LENGTH)]
        return samples.swapaxes(1, 2).copy(), rows["exercise"].to_numpy(str)[starts]

    def rocket(X, y):
        return MiniRocketClassifier(KERNELS, n_jobs=2, random_state=0).fit(X, y)

    rocket(np.random.default_rng(0).normal(size=(20, 3, LENGTH)), np.arange(20) % 2)  # Compiles it.
    limits = "most flash", "most RAM", "most cycles"
    print_header("seed", "% wrong", "estimate", "features", *limits, "s", "MiniRocket's %", "s")
    for seed in range(n_seeds):
        rows = []
        for pair in GroupKFold(5).split(log, groups=log["subject"]):
            train, test = (log.iloc[side] for side in pair)
            model, seconds = timed(lambda train=train, seed=seed: fitted(train, seed))
            (X, y), own = cases(test, model), cases(train, model)
            peer, peer_seconds = timed(lambda own=own: rocket(*own))
            wrong = [100 * (each.predict(X) != y).sum() for each in (model, peer)]
            facts = 100 * model.model_.point.estimated_error, len(model.window_features_)
            rows.append([len(y), *wrong, *facts, seconds, peer_seconds, *costs(model, log)])
        total, mean, most = (f(rows, axis=0) for f in (np.sum, np.mean, np.max))
        errors = total[1:3] / total[0]
        print_row(seed, errors[0], *mean[3:5], *most[7:], mean[5], errors[1], mean[6])


def devices(log, _):
    model, seconds = timed(lambda: fitted(log))
    print(model.rule_, f"\n{seconds:.1f} s; flash, RAM and cycles: {costs(model, log)}")
    expected = model.classes_.searchsorted(model.predict(log))
    recordings = [rows[CHANNELS].to_numpy() for _, rows in log.groupby("recording", sort=False)]
    samples = {n + 1: log[name].to_numpy() for n, name in enumerate(CHANNELS)}
    is_first = log["recording"].diff().ne(0).to_numpy()
    print_header("type", "where", "windows", "unlike predict")
    for kind in ("int32", "float"):
        code = export_of(model.model_, "s", kind)
        answers = {"host": run_stream(code, samples, is_first, len(expected))[0]}
        for cpu in ("cortex-m0", "avr"):
            runs = Parallel(-1, "threading")(delayed(pushed)(code, r, cpu) for r in recordings)
            answers[cpu] = np.concatenate([run.answers for run in runs])
        for where, own in answers.items():
            print_row(kind, where, len(own), int((own != expected).sum()))


def scale(log, _):
    """Of the whole command. The larger log is noisy copies, as new recordings of new subjects."""
    rng = np.random.default_rng(0)
    print_header("samples", "s", "peak MB")
    for count in (1, 10):
        copies = [
            log.assign(recording=log["recording"] + 1000 * n, subject=log["subject"] + 100 * n)
            for n in range(count)
        ]
        rows = pd.concat(copies)
        rows[CHANNELS] += rng.integers(-2, 3, (len(rows), len(CHANNELS))) * (count > 1)
        with tempfile.TemporaryDirectory() as folder:
            rows.to_csv(path := Path(folder, "log.csv"), index=False)
            options = f"--window {LENGTH} --hop {HOP} --recording recording --group subject"
            process = command("fit", path, *options.split())
        print_row(len(rows), process.seconds, process.megabytes)


def vibration(_, n_seeds):
    """A worn bearing against a healthy one, on recordings that the fit has not seen."""

    def motors(rng):
        conditions = ["healthy", "worn"] * MOTOR["RECORDINGS"]
        own = (
            pd.DataFrame(MOTOR["recording"](c, rng), columns=list("xyz")).assign(
                take=n, condition=c
            )
            for n, c in enumerate(conditions)
        )
        rows = pd.concat(own, ignore_index=True)
        return rows.drop(columns="condition"), rows["condition"]

    print_header("seed", "% wrong", "features")
    for seed in range(max(n_seeds, 5)):
        rng = np.random.default_rng(100 + seed)
        model = RuleClassifier(window=256, recording="take").fit(*motors(rng))
        print_row(seed, 100 - 100 * model.score(*motors(rng)), "; ".join(model.window_features_))


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    log = pd.DataFrame(pl.read_parquet(arguments.datasets / "logs/watch.parquet").to_dict())
    for part in (watch, devices, scale, vibration):
        if part.__name__ in (arguments.only or [part.__name__]):
            part(log, arguments.seeds)


if __name__ == "__main__":
    main()
