"""The peer of benchmarks/budgets.py: a network with one rectified layer and int8 weights."""

import ctypes
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor
from threadpoolctl import threadpool_limits

from rulec.native.footprint import footprint

PENALTIES = (0.001, 0.01, 0.1, 1, 10)
ITERATIONS = 500
SLACK = 1.05
INPUT_BITS = 8

SOURCE = """#include <stdint.h>
static const int16_t means[] = {means}, gains[] = {gains};
static const int8_t first[] = {first}, second[] = {second};
static const int16_t first_biases[] = {first_biases}, second_biases[] = {second_biases};
int32_t predict(const int32_t *x)
{{
    int32_t inputs[{n_inputs}], units[{n_units}], top = INT32_MIN, best = 0;
    for (int i = 0; i < {n_inputs}; i++) inputs[i] = (x[i] - means[i]) * gains[i] >> 12;
    for (int j = 0; j < {n_units}; j++) {{
        int32_t sum = first_biases[j] * {first_unit};
        for (int i = 0; i < {n_inputs}; i++) sum += first[j * {n_inputs} + i] * inputs[i];
        units[j] = sum > 0 ? sum >> 7 : 0;
    }}
    for (int k = 0; k < {n_outputs}; k++) {{
        int32_t sum = second_biases[k] * {second_unit};
        for (int j = 0; j < {n_units}; j++) sum += second[k * {n_units} + j] * units[j];
        if (sum > top) {{ top = sum; best = k; }}
    }}
    return {answer};
}}
"""


class Result(NamedTuple):
    answers: np.ndarray
    flash: int
    seconds: float


def _source(means, gains, first, first_biases, second, second_biases, is_classifier):
    """The weights are outputs by inputs."""
    values = {"n_inputs": first.shape[1], "n_units": len(first), "n_outputs": len(second)}
    tables = {"means": means, "gains": gains, "first": first, "second": second}
    for name, biases in (("first", first_biases), ("second", second_biases)):
        values[f"{name}_unit"] = unit = 2 ** max(int(np.log2(np.abs(biases).max() + 1)) - 13, 0)
        tables[f"{name}_biases"] = biases / unit
    for name, table in tables.items():
        values[name] = "{" + ",".join(str(round(number)) for number in table.ravel()) + "}"
    answer = ("best" if len(second) > 1 else "top > 0") if is_classifier else "top"
    return SOURCE.format(**values, answer=answer)


def _flash(n_inputs, n_units, n_outputs, is_classifier):
    rng = np.random.default_rng(0)
    shapes = [n_inputs, n_inputs, (n_units, n_inputs), n_units, (n_outputs, n_units), n_outputs]
    source = _source(*(rng.integers(-99, 99, shape) for shape in shapes), is_classifier)
    return footprint(source, "predict", "cortex-m4").flash


def widest(budget, n_inputs, n_outputs, is_classifier):
    """0 if no unit fits."""
    width = budget // (n_inputs + n_outputs + 2)
    while width and (flash := _flash(n_inputs, width, n_outputs, is_classifier)) > budget:
        if flash <= SLACK * budget and width < 4:
            break
        width -= max((flash - budget) // (n_inputs + n_outputs + 2), 1) if width > 4 else 1
    return width


def _trained(x, y, width, is_classifier):
    def fitted(rows, penalty):
        kind = MLPClassifier if is_classifier else MLPRegressor
        model = kind(hidden_layer_sizes=(width,), alpha=penalty, max_iter=ITERATIONS)
        return model.set_params(solver="lbfgs", random_state=0).fit(x[rows], y[rows])

    held, rest = slice(len(x) // 5), slice(len(x) // 5, None)
    # It is two to four times as quick on one thread as on two.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        best = max(PENALTIES, key=lambda penalty: fitted(rest, penalty).score(x[held], y[held]))
        return fitted(slice(None), best)


def network(x, y, test_x, budget, n_classes):
    """Its answers on `test_x`, from its compiled C; or None where no network fits the budget."""
    is_classifier, n_outputs = bool(n_classes), n_classes if n_classes > 2 else 1
    if not (width := widest(budget, x.shape[1], n_outputs, is_classifier)):
        return None
    mean, deviation = x.mean(axis=0), x.std(axis=0) + (x.std(axis=0) == 0)
    level, unit = (0, 1) if is_classifier else (y.mean(), y.std())
    started = time.perf_counter()
    target = y.astype(int) if is_classifier else (y - level) / unit
    model = _trained((x - mean) / deviation, target, width, is_classifier)
    seconds = time.perf_counter() - started
    (first, second), (first_biases, second_biases) = model.coefs_, model.intercepts_
    # Each unit gets the whole range of int8, and the next layer makes up for it.
    own = 127 / (np.abs(first).max(axis=0) + 1e-9)
    second = second / (own * 2.0 ** (INPUT_BITS - 7))[:, None]
    scale = 127 / np.abs(second).max()
    scales = 2.0 ** np.floor(np.log2(np.minimum(3e4 / (np.abs(mean) + 1e-9), 4096 / deviation)))
    source = _source(
        mean * scales,
        np.minimum(2.0 ** (12 + INPUT_BITS) / (deviation * scales), 32767),
        (first * own).T,
        first_biases * own * 2**INPUT_BITS,
        second.T * scale,
        second_biases * scale,
        is_classifier,
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.c").write_text(source)
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", "net.c"], cwd=folder, check=True)
        predict = ctypes.CDLL(str(Path(folder, "a.out"))).predict
    rows = np.ascontiguousarray((test_x * scales).round(), np.int32)
    answers = np.array([predict(row.ctypes.data_as(ctypes.c_void_p)) for row in rows])
    answers = answers if is_classifier else level + unit * answers / scale
    return Result(answers, footprint(source, "predict", "cortex-m4").flash, seconds)
