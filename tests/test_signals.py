"""What a window feature means, and that NumPy, the kernel and the C all say the same."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers import STRICT

from rulec import RulecError
from rulec.codegen.export import Style, export
from rulec.codegen.stream.program import Stream
from rulec.native.signals import SignalKernel
from rulec.native.streams import run_stream
from rulec.rule.node import apply, const, feature
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule, Step
from rulec.rule.signature import Channel, Feature, Signature, Window
from rulec.rule.window_operators import WINDOW_OPERATORS
from rulec.rule.windows import with_measures
from rulec.signals.channels import fitted_channel, in_steps, is_sound
from rulec.signals.evaluate import feature_values, values_of, wholes_of
from rulec.signals.integers import TOTALS, in_order
from rulec.signals.lowering import Lowerer
from rulec.table.windows import ages, held, window_ends

CHANNELS = (
    Channel(0, 0, -2000, 2000),
    Channel(1, 9, -30_000, 30_000),
    Channel(2, 0, 90_000, 110_000, 100_000, 2),
)


def signature_for(length, hop, stride=1):
    columns = (Feature("x"), Feature("y", fill=1.5), Feature("p", fill=100_000))
    window = Window(length, hop, columns, CHANNELS, stride=stride)
    return Signature((Feature("none"),), "v", window=window)


def samples_for(rng, count):
    values = rng.integers(-1000, 1000, count), rng.normal(0, 9, count), rng.normal(1e5, 2e3, count)
    return dict(enumerate(np.array(values, float)))


MEANINGS = {
    "mean(x)": lambda x, y, p: x.mean(),
    "mean(abs(x - lag(x, 8)))": lambda x, y, p: np.abs(x[8:] - x[:-8]).mean(),
    "deviation(p)": lambda x, y, p: p.std(),
    "deviation(x + 30 * y)": lambda x, y, p: (x + 30 * y).std(),
    "least(p - 3 * y)": lambda x, y, p: (p - 3 * y).min(),
    "greatest(smooth(x, 4))": lambda x, y, p: np.convolve(x, [0.25] * 4, "valid").max(),
    "greatest(smooth(y, 7))": lambda x, y, p: np.convolve(y, [1 / 7] * 7, "valid").max(),
    "crossings(x - 100)": lambda x, y, p: np.diff(x > 100).sum(),
    "mean(magnitude(x, y, x))": lambda x, y, p: np.sqrt(2 * x * x + y * y).mean(),
    "mean(hypot(x, 300))": lambda x, y, p: np.hypot(x, 300).mean(),
    "mean(x * lag(y, 1))": lambda x, y, p: (x[1:] * y[:-1]).mean(),
    "mean(x >= 5 && !(x > 500))": lambda x, y, p: ((x >= 5) & (x <= 500)).mean(),
    "mean(x < 0 ? y : p / 1000)": lambda x, y, p: np.where(x < 0, y, p / 1000).mean(),
    "mean(clamp(y, -1, 2.5))": lambda x, y, p: y.clip(-1, 2.5).mean(),
    "scaled(mean(abs(y)), 5, 9)": lambda x, y, p: np.clip((np.abs(y).mean() - 7) / 2, -1, 1),
    "scaled(sqrt(mean(abs(x))), 21, 23)": lambda x, y, p: np.clip(abs(x).mean() ** 0.5 - 22, -1, 1),
}


@pytest.mark.parametrize("text", MEANINGS)
def test_a_feature_is_what_it_says(text):
    rule = parse_rule(f"value = {text}", signature_for(100, 30))
    samples, starts = samples_for(np.random.default_rng(0), 1000), np.arange(0, 900, 30)
    expected = [MEANINGS[text](*(own[s : s + 100] for own in samples.values())) for s in starts]
    (values,) = feature_values(rule.signature, [0], samples, starts)
    np.testing.assert_allclose(values, expected, rtol=0, atol=0.03 * np.std(expected))


def test_a_stride_counts_back_from_the_last_sample():
    text = "value = mean(x - lag(x, 6))\n// reductions take one sample in 4"
    rule, samples = (
        parse_rule(text, signature_for(30, 8)),
        samples_for(np.random.default_rng(0), 30),
    )
    expected = (samples[0][6:] - samples[0][:-6])[::-4].mean()
    assert feature_values(rule.signature, [0], samples, np.array([0])) == [expected]
    assert parse_rule(str(rule), signature_for(30, 8)).signature.window.stride == 4


def test_energy_is_a_tones_mean_square_inside_the_band_alone():
    rule = parse_rule("value = energy(x, 0.2, 0.26)", signature_for(256, 256))
    tones = [300 + 1000 * np.sin(2 * np.pi * f * np.arange(256)) for f in (0.23, 0.1, 0.4)]
    (values,) = feature_values(rule.signature, [0], {0: np.hstack(tones)}, np.arange(3) * 256)
    assert values[0] == pytest.approx(1000**2 / 2, rel=0.03)
    assert values[1:].max() < 1e-3 * values[0]


def random_signal(rng, depth):
    if not depth or rng.random() < 0.15:
        return feature(int(rng.integers(3)))
    a, b = (random_signal(rng, depth - 1) for _ in range(2))
    b = const(rng.choice([0, 1, -3, 0.3, 700, 1e5])) if rng.random() < 0.25 else b
    op = str(rng.choice(SIGNAL_OPERATORS))
    operands = {
        "lag": (a, const(rng.integers(1, 10))),
        "smooth": (a, const(rng.integers(1, 9))),
        "band": (a, const(0.1), const(0.35)),
        **dict.fromkeys(("abs", "neg", "sqrt", "square", "sign", "not"), (a,)),
        **dict.fromkeys(("magnitude", "if", "clamp"), (a, b, feature(0))),
    }
    return apply(op, *operands.get(op, (a, b)[:: rng.choice([1, -1])]))


SIGNAL_OPERATORS = [name for name, row in WINDOW_OPERATORS.items() if not row.is_reduction]
SIGNAL_OPERATORS += "add sub mul min max gt le eq and or lag smooth abs neg sqrt square".split()  # noqa: SIM905
SIGNAL_OPERATORS += ["sign", "not", "if", "clamp"]


def random_stream(rng, length, hop, stride):
    signature, measures = signature_for(length, hop, stride), []
    while len(measures) < 24:
        op = str(rng.choice(["mean", "deviation", "least", "greatest", "crossings", "energy"]))
        node = apply(op, random_signal(rng, 3), *[const(0), const(0.2)] * (op == "energy"))
        if rng.random() < 0.4:
            inner = apply("sqrt", node) if rng.random() < 0.5 else node
            node = apply("scaled", inner, const(0.1), const(rng.choice([0.7, 300, 1e7])))
        try:
            Lowerer(signature.window).measure(node)
        except RulecError:
            continue
        measures += [node] * (node not in measures)
    steps = (Step("value", feature(n), adds=n > 0) for n in range(len(measures)))
    return Stream(Rule(with_measures(signature, measures), tuple(steps)))


SHAPES = [(32, 16, 1), (40, 12, 4), (24, 1, 1), (20, 50, 5), (33, 33, 3), (300, 7, 1)]


@pytest.mark.parametrize(("length", "hop", "stride"), SHAPES)
def test_numpy_the_kernel_and_the_c_agree_exactly(length, hop, stride, tmp_path):
    rng = np.random.default_rng(length)
    stream, samples = random_stream(rng, length, hop, stride), samples_for(rng, 3000)
    for values in samples.values():
        values[rng.random(3000) < 0.03] = np.nan
        values[1000:1400] = rng.choice([-1e9, 1e9], 400)
        values[1400:1900] = rng.choice([-1e9, 1e9])
    is_first, window = np.isin(np.arange(3000), [0, 777, 2222]), stream.window
    starts = window_ends(ages(is_first), window) - length
    filled = {column: held(values, is_first) for column, values in samples.items()}
    expected = wholes_of(stream.roots, window, filled, starts)
    assert all(
        w.low <= own.min() and own.max() <= w.high
        for w, own in zip(stream.roots, expected, strict=True)
    )

    rows = starts[:, None] + np.arange(length)
    steps = {c: in_steps(v[rows], CHANNELS[c], window.columns[c].fill) for c, v in filled.items()}
    programs = [[w for w in in_order([root]) if w.op in TOTALS] for root in stream.roots]
    for root, known, own in zip(
        stream.roots, SignalKernel(steps).totals(programs), expected, strict=True
    ):
        assert (values_of([root], known=known)[0] == own).all()

    code = export(stream.rule, "s", Style(stream=stream))
    assert (run_stream(code, samples, is_first, len(starts))[1] == expected).all()
    (tmp_path / "s.c").write_text(code.whole + ON_THE_RAILS)
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["cc", "-std=c99", *STRICT, *checks, "s.c", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})


ON_THE_RAILS = """
static void run(s_state *state, long count) {
    for (long n = 0; n < count; n++) {
        const long t = n % (S_HOP * 700L);
        const double ramp = (double)(t * 37 % 9973) * 20;
        const double sample[] = {t & 1 ? 1e30 : -1e30, t / 500 & 1 ? 1e30 : -1e30, ramp};
        (void)s_push(state, sample);
    }
}
int main(void) {
    static s_state young, old;
    s_reset(&young), s_reset(&old);
    run(&young, S_HOP * 700L), run(&old, S_HOP * 700L * 5);
    return young.value != old.value;
}
"""


@pytest.mark.parametrize("scale", [1e-9, 1, 3e4, 1e9])
@pytest.mark.parametrize("level", [0, 5, 1e6])
def test_a_channel_keeps_its_detail_at_any_scale_and_past_a_wild_sample(scale, level):
    values = scale * (level + np.random.default_rng(0).normal(size=(200, 64)))
    channel = fitted_channel(0, "x", values, (values.min(), values.max() + 1e6 * scale))
    assert is_sound(channel)
    assert np.corrcoef(in_steps(values, channel, 0).ravel(), values.ravel())[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("value = x", "through a reduction"),
        ("m = mean(x); value = mean(abs(x - m))", "known only when the window ends"),
        ("value = mean(lag(x, 32))", "32 samples back"),
        ("value = mean(lag(x, 1.5))", "whole number of samples"),
        ("value = mean(lag(x, y))", "written number"),
        ("value = mean(sin(x))", "cannot hold sin"),
        ("value = mean(x / y)", "divided by a number"),
        ("value = energy(x, 100, 200)", "cycles a sample"),
        ("value = scaled(mean(x), 2, 1)", "low end"),
        ("value = mean(x * 1e300 * 1e300)", "too large"),
        ("a = x + y;" + "a = a + a;" * 40 + "value = mean(a)", "at most 200 nodes"),
    ],
)
def test_what_cannot_stream_is_refused(text, message):
    with pytest.raises(RulecError, match=message):
        assert Stream(parse_rule(text, signature_for(32, 16))).measures


def test_named_signals_and_functions_are_written_in():
    text = "def jerk(s) = s - lag(s, 1); m = hypot(x, y); k = 4;"
    text += "value = mean(abs(jerk(m))) + least(lag(m, k))"
    rule = parse_rule(text, signature_for(32, 16))
    written = "mean(abs(hypot(x, y) - lag(hypot(x, y), 1))) + least(lag(hypot(x, y), 4))"
    assert str(rule).startswith(f"value = {written};")
    assert rule.size == 18


def test_a_table_keeps_the_names_of_window_operators_for_itself():
    table = Signature((Feature("energy"), Feature("lag")), "v")
    rule = parse_rule("def mean(a, b) = (a + b) / 2; value = mean(energy, lag)", table)
    assert "value = mean(energy, lag);" in str(rule)
    with pytest.raises(RulecError, match="needs --window"):
        parse_rule("value = deviation(energy)", replace(table, target="w"))
