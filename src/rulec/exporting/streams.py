"""Holding a streaming export to Python's answers, and to the scales that it is asked for."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rulec.arrays import Array, Floats
from rulec.codegen.agreement import Judge
from rulec.codegen.export import Export
from rulec.codegen.interface import MOST, gap_codes, quantised
from rulec.codegen.samples import Sample
from rulec.codegen.stream.program import Stream
from rulec.codegen.templates import render
from rulec.errors import RulecError, UnfitError
from rulec.exporting.declared import declared_interface
from rulec.native.streams import run_stream
from rulec.rule.signature import Signature, Window
from rulec.signals.evaluate import wholes_of
from rulec.table.cutter import Cutter
from rulec.table.table import Table
from rulec.table.windows import Windows, ages, held, window_ends

_MADE_UP_WINDOWS, _MOST_MADE_UP_SAMPLES = 400, 1 << 19
_GAP_SHARE = 0.005
_TESTED_WINDOWS, _TRIED_WINDOWS = 8, 64
_NOISE = 1664525, 1013904223  # Numerical Recipes' generator, which the self-test also runs.

type Samples = dict[int, Array]


def with_scales(stream: Stream, inputs: Any, like: Signature | None) -> Stream:
    """As the user declares them, or else as an earlier model has them."""
    source, shifts = stream.whole_rule.signature.source, {}
    if like is not None:
        _check_alike(stream.whole_rule.signature, like)
        assert like.window
        pairs = zip(stream.window.channels, like.window.channels, strict=True)
        shifts = {new.column: old.shift for new, old in pairs if old.low < old.high}
    shifts |= declared_interface(inputs, source).input_shifts
    for column in set(stream.channels) & shifts.keys():
        channel = stream.window.by_column[column]
        finer, most = shifts[column] - channel.shift, max(-channel.low, channel.high)
        if math.ldexp(most, finer) > MOST or most + 2.0 ** (1 - finer) > MOST or finer > 30:
            name = source.features[column].name
            raise UnfitError(f"{name} does not fit 32 bits with a shift of {shifts[column]}")
    return replace(stream, shifts=shifts)


def _check_alike(new: Signature, old: Signature) -> None:
    def channels(signature: Signature) -> list[str]:
        window = signature.window
        return [window.columns[each.column].name for each in window.channels] if window else []

    if channels(new) != channels(old) or new.class_names != old.class_names:
        raise RulecError(
            "a log's rule can only be exported like one for the same channels and the same classes"
        )


def _rails(window: Window, column: int) -> tuple[float, float]:
    channel = window.by_column[column]
    return math.ldexp(channel.low, -channel.shift), math.ldexp(channel.high, -channel.shift)


def made_up_log(stream: Stream) -> tuple[Samples, Array]:
    """Tones and noise of every strength, with gaps, and some beyond the rails; and where it begins
    anew."""
    window, rng = stream.window, np.random.RandomState(0)  # Its stream is the same in every NumPy.
    count = min(_MADE_UP_WINDOWS * window.hop, _MOST_MADE_UP_SAMPLES) + 2 * window.length
    places, samples = np.arange(count), {}
    for column in stream.channels:
        (low, high), shape = _rails(window, column), count // window.length + 1
        level, size, pitch, tone = rng.random_sample((4, shape))[:, places // window.length]
        wave = tone * np.sin(np.pi * pitch**2 * places) + (1 - tone) * rng.uniform(-1, 1, count)
        values = (low + high) / 2 + (high - low) * ((level - 0.5) / 3 + 0.7 * 0.003**size * wave)
        shift = min(stream.shift_of(column), window.by_column[column].shift)
        samples[column] = np.ldexp(np.ldexp(values, shift).round(), -shift)
        is_coded = np.isin(
            quantised(samples[column], shift := stream.shift_of(column)),
            gap_codes(window.columns[column].gap_numbers, shift),
        )
        samples[column][is_coded | (rng.random_sample(count) < _GAP_SHARE)] = np.nan
    return samples, places % (count - window.length) == 0


def given_log(stream: Stream, table: Table) -> tuple[Samples, Array]:
    if isinstance(table, Windows):
        is_first = np.arange(len(table) * stream.window.length) % stream.window.length == 0
        return dict(table.log.samples), is_first
    log, is_first = Cutter(stream.whole_rule.signature, stream.channels).log(table)
    return dict(log.samples), is_first


def inputs_for(stream: Stream, samples: Samples, is_first: Array, description: str) -> Sample:
    """The inner rule's, in each of the log's windows."""
    window = stream.window
    if not (starts := window_ends(ages(is_first), window) - window.length).size:
        raise RulecError(f"no window of {window.length:,} samples fits in the log")
    filled = {column: held(values, is_first) for column, values in samples.items()}
    wholes = wholes_of(stream.roots, window, filled, starts).astype(np.float64)
    return Sample(list(wholes) or [np.zeros(len(starts))], description)


def checked_run(code: Export, judge: Judge, table: Table | None) -> str:
    """Builds the C and pushes a log through it. A sentence on how it did."""
    stream = code.stream
    assert stream
    samples, is_first = made_up_log(stream) if table is None else given_log(stream, table)
    description = "of a made-up log" if table is None else "of the given log"
    sample = inputs_for(stream, samples, is_first, description)
    count = len(sample.columns[0])
    answers, inputs = run_stream(code, samples, is_first, count)
    if len(answers) != count:
        raise UnfitError("its C does not answer once for each window")
    if table is None:  # Its samples can be passed exactly, and lie far from the training ones.
        expected = [code.as_input(index, column) for index, column in enumerate(sample.columns)]
        if not np.allclose(inputs, expected, rtol=1e-7, atol=0.5 * bool(code.integers)):
            raise UnfitError("its C does not work out Python's features")
        if code.integers:
            own = [code.integers.rounded(c, column) for c, column in enumerate(sample.columns)]
            sample = sample._replace(columns=own)
    trial = judge.trial(sample, is_made_up=table is None, is_wide=table is None)
    if fault := judge.fault(trial, answers):
        raise UnfitError(fault)
    return f"Built and run on {count:,} windows {description}: {judge.summary(trial, answers)}."


def _noise(count: int) -> Array:
    """From 0 to 255."""
    state, values = 1, np.empty(count, np.int64)
    for index in range(count):
        state = (state * _NOISE[0] + _NOISE[1]) % 2**32
        values[index] = state >> 24
    return values


def stream_test_source(code: Export, tolerance: float) -> str:
    """Its windows are noise of several levels and strengths, chosen for their answers to differ."""
    stream = code.stream
    assert stream
    window, rng, channels = stream.window, np.random.RandomState(0), stream.channels
    count = window.length + min(window.hop, window.length)
    noise = _noise(count * len(channels)).reshape(count, len(channels))
    shifts = np.array([stream.shift_of(column) for column in channels], int)
    low, high = np.ldexp(np.reshape([_rails(window, c) for c in channels], (-1, 2)).T, shifts)
    shares = rng.random_sample((2, _TRIED_WINDOWS, len(channels)))
    spans = np.ceil((high - low) * 0.01 ** shares[0] / 2).clip(2, 1 << 22).astype(np.int64)
    bases = np.round(low + (high - low - spans) * (0.2 + 0.6 * shares[1])).astype(np.int64)
    passed: Floats = (bases[:, None] + (spans[:, None] * noise >> 8)).astype(np.float64)
    samples = {c: np.ldexp(passed[..., n].ravel(), -shifts[n]) for n, c in enumerate(channels)}
    per_case = 1 + (window.hop <= window.length)
    is_first = np.arange(_TRIED_WINDOWS * count) % count == 0
    answers = run_stream(code, samples, is_first, _TRIED_WINDOWS * per_case)[0][
        per_case - 1 :: per_case
    ]
    first = np.unique(answers, return_index=True)[1]
    cases = [*first[:: len(first) // _TESTED_WINDOWS + 1], *range(_TESTED_WINDOWS)][
        :_TESTED_WINDOWS
    ]
    is_exact = bool(code.rule.signature.classes or code.integers)
    expected = (answers / code.output_unit).astype(np.int64) if is_exact else answers
    return render(
        "stream_test.c",
        **code.terms,
        count=count,
        noise=_NOISE,
        positions=[list(window.by_column).index(column) for column in channels],
        units=np.ldexp(1.0, -shifts).tolist(),
        cases=[(expected[n].item(), bases[n].tolist(), spans[n].tolist()) for n in cases],
        has_classes=bool(code.rule.signature.classes),
        tolerance=0 if is_exact else tolerance,
    )
