"""Exports on other compilers, under sanitizers, and on emulated microcontrollers."""

import ctypes
import itertools
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    NUMERIC,
    ROOT,
    STRICT,
    WINE,
    awkward_columns,
    dataset,
    mixed,
    need,
    random_tree,
    run_on_avr,
)

from rulec import RulecError, storage
from rulec.codegen.export import Style, export
from rulec.codegen.fixed.integers import to_integers
from rulec.exporting.files import write_export
from rulec.native.elites import compile_exports
from rulec.native.footprint import cross_command
from rulec.rule.evaluate import predict
from rulec.rule.node import apply, const, feature
from rulec.rule.operators import OPERATORS
from rulec.rule.parser import parse_rule
from rulec.rule.rule import Rule, Step
from rulec.table.spread import spread_of
from rulec.written import adopt

FIRMWARE, TYPES = ROOT / "examples/firmware", ["double", "float", "int32"]
COMPILERS = {
    "gcc": ["gcc", "-std=c99"],
    "clang": ["clang", "-std=c99"],
    "g++": ["g++", "-x", "c++"],
    "gcc, fast": ["gcc", "-ffast-math"],
    "arm": ["arm-none-eabi-gcc", "-std=c99", "-mcpu=cortex-m0", "-mthumb"],
    "avr": ["avr-gcc", "-std=c99", "-mmcu=atmega328p"],
}
DATA = dataset(np.random.default_rng(0).uniform(0.5, 3, (300, 3)) - [2, 0, 0], np.arange(300) / 7)
SPREADS = {column: spread_of(values) for column, values in enumerate(DATA.columns)}


def value_rule(tree):
    return Rule(DATA.signature, (Step("value", tree),))


def operator_tree(operator):
    """The operator on columns for which it is defined; the first column has both signs."""
    is_partial = operator.name in ("sqrt", "pow", "log", "log2", "log10")
    operands = [feature((index + is_partial) % 3) for index in range(operator.arity)]
    if operator.name == "tan":
        operands = [apply("mul", const(0.9), feature(0))]
    kinds = zip(operator.takes, operands, strict=True)
    return apply(operator.name, *(apply("gt", o, const(0.9)) if k == "t" else o for k, o in kinds))


@pytest.fixture(scope="module")
def models():
    """One of each method, one with every operator, and one with categories, gaps and tables."""
    found = {path.stem: storage.load(path) for path in (ROOT / "tests/models").glob("*.json")}
    found["log"] = storage.load(ROOT / "tests/models/more/version5.json")
    trees = list(map(operator_tree, OPERATORS.values()))
    steps = (Step("value", tree, adds=index > 0) for index, tree in enumerate(trees))
    found["operators"] = adopt(Rule(DATA.signature, tuple(steps)), DATA)
    data = dataset(*mixed())
    text = 'score["big"] = size - 5; score["small"] = 0; score["lost"] = 9 * missing(x3) - 4;'
    text += 'score["big"] += curve(size, 1: 0, 4: 1, 4: 2, 9: 0.5) + steps(x3, 0.5: 1);'
    text += 'score["small"] += lookup(colour, "green": 1.25, "dark blue": 0.75);'
    text += 'if (colour == "red") score["big"] += 6; class = argmax(score);'
    found["categories"] = adopt(parse_rule(text, data.signature), data)
    return found


@pytest.fixture(scope="module")
def exported(models, tmp_path_factory):
    """Every model in every type, each with its self-test."""
    folder = tmp_path_factory.mktemp("exports")
    for (name, model), kind in itertools.product(models.items(), TYPES):
        has_classes = bool(model.signature.classes)
        write_export(model, folder / f"{name}_{kind}", kind, has_classes, self_test=True)
        if name in ("categories", "operators", "log"):
            write_export(model, folder / f"h_{name}_{kind}", kind, has_classes, header_only=True)
    includes = (f'#include "{path.name}"\n' for path in folder.glob("h_*.h"))
    (folder / "headers.c").write_text("".join(includes))
    return folder


def test_integer_functions_are_accurate():
    rules = [value_rule(operator_tree(operator)) for operator in OPERATORS.values()]
    ranges = {column: (values.min(), values.max()) for column, values in enumerate(DATA.columns)}
    styles = (Style("int32", integers=to_integers(rule, SPREADS, ranges)) for rule in rules)
    exports = list(map(export, rules, (f"r{i}" for i in range(len(rules))), styles, strict=False))
    for rule, answers in zip(
        rules, (e(DATA.columns) for e in compile_exports(exports)), strict=True
    ):
        np.testing.assert_allclose(
            answers, predict(rule, DATA.columns), 2e-4, 1e-4, err_msg=str(rule)
        )


def test_whole_columns_pass_unscaled_and_compare_exactly(tmp_path):
    counts = np.arange(4096.0)
    data = dataset({"adc": counts}, np.where(counts > 2047, "high", "low"))
    model = adopt(
        parse_rule('class = adc >= 2048 && adc < 4094.5 ? "high" : "low"', data.signature), data
    )
    code = export(model.rule, "m", Style("int32", spreads=model.spreads))
    assert "#define M_SHIFT_ADC 0 " in code.header
    assert (compile_exports([code])[0]([counts]) == predict(model.rule, [counts])).all()
    assert not re.search(r"float|double|math\.h", code.source)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_export_builds_clean(compiler, exported, tmp_path):
    need(COMPILERS[compiler][0])
    # avr-libc declares its functions for double alone, which is float there.
    flags = [flag for flag in STRICT if compiler != "avr" or flag != "-Wdouble-promotion"]
    command = [*COMPILERS[compiler], *flags, "-O1" if compiler == "gcc" else "-O0", "-c"]
    subprocess.run([*command, *exported.glob("*.c")], cwd=tmp_path, check=True)


@pytest.mark.parametrize("kind", TYPES)
def test_random_rules_on_extreme_inputs_under_sanitizers(kind, tmp_path):
    rng, exports = np.random.default_rng(1), []
    for index, name in enumerate([*OPERATORS] * 3):
        try:
            rule = value_rule(random_tree(rng, 3, name))
            exports.append(export(rule, f"r{index}", Style(kind, spreads=SPREADS)))
        except RulecError:
            continue
    assert len(exports) > 80
    values = "INT32_MIN, -INT32_MAX, INT32_MAX, 1 << 28, -(1 << 28), 1 << 25"
    values = values if kind == "int32" else "NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 1e-40f"
    calls = "".join(
        f"    bad |= !isfinite((double){each.terms['prefix']}_predict(x));\n" for each in exports
    )
    real = exports[0].terms["real"]
    main = f"""#include <math.h>
static const {real} edges[] = {{0, 1, -1, {values}}};
int main(void) {{ int bad = 0; for (int i = 0; i < 729; i++) {{
    const {real} x[3] = {{edges[i % 9], edges[i / 9 % 9], edges[i / 81]}};
{calls}}} return bad; }}
"""
    (tmp_path / "all.c").write_text("".join(each.whole for each in exports) + main)
    flags = [
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        "-Wall",
        "-Wextra",
        "-Werror",
    ]
    subprocess.run(["cc", "-std=c99", *flags, "all.c", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})


def self_tests(exported, models, kind):
    """Sources, and a C expression that counts the failures of all their self-tests."""
    stems = [f"{name}_{kind}" for name in models]
    declarations = "".join(f"int {stem}_self_test(void);\n" for stem in stems)
    sources = [exported / f"{stem}{ending}" for stem in stems for ending in (".c", "_test.c")]
    return sources, declarations, " + ".join(f"{stem}_self_test()" for stem in stems)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    ("target", "board"), [("cortex-m0", "microbit"), ("cortex-m4", "mps2-an386")]
)
def test_emulated_cortex_m_gives_the_hosts_answers(kind, target, board, exported, models, tmp_path):
    need("arm-none-eabi-gcc", "qemu-system-arm")
    sources, declarations, failures = self_tests(exported, models, kind)
    (tmp_path / "main.c").write_text(f"{declarations}int main(void) {{ return {failures}; }}\n")
    libraries = ["-nostdlib", "-lgcc"] if kind == "int32" else ["-nostartfiles", "-lm"]
    link = [
        "-std=gnu11" if target == "cortex-m4" else "-ffast-math",
        "-T",
        FIRMWARE / "memory.ld",
        FIRMWARE / "startup.c",
        "main.c",
        *sources,
    ]
    subprocess.run([*cross_command(target), *link, *libraries], cwd=tmp_path, check=True)
    emulator = ["qemu-system-arm", "-M", board, "-nographic", "-semihosting", "-kernel", "a.out"]
    subprocess.run(emulator, cwd=tmp_path, check=True, timeout=60, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("kind", TYPES)
def test_emulated_avr_gives_the_hosts_answers(kind, exported, models, tmp_path):
    sources, declarations, failures = self_tests(exported, models, kind)
    assert run_on_avr(declarations, failures, sources, tmp_path)


def test_the_self_test_notices_a_wrong_rule(models, tmp_path):
    source, _, test = write_export(models["additive"], tmp_path / "m", "int32", self_test=True)
    source.write_text(source.read_text().replace("return (int)best;", "return -1;"))
    (tmp_path / "main.c").write_text(
        "int m_self_test(void);\nint main(void) { return m_self_test(); }"
    )
    subprocess.run(["cc", "main.c", source, test], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 12


@pytest.mark.parametrize("kind", ["float", "int32"])
def test_the_self_test_has_gaps_and_every_class(kind, tmp_path):
    values = np.arange(1000.0)
    chain = "".join(f'if (u < {500 + k}) class = "c{k:02}"; else ' for k in range(14))
    data = dataset({"u": values}, [f"c{k:02.0f}" for k in (values - 499).clip(0, 14)])
    model = adopt(parse_rule(f'{chain} class = "c14"', data.signature), data)
    source, _, test = write_export(model, tmp_path / "m", kind, self_test=True)
    assert set(re.findall(r"(?m)^ +\{(\d+),", test.read_text())) == set(map(str, range(15)))
    (tmp_path / "main.c").write_text(
        "int m_self_test(void);\nint main(void) { return m_self_test(); }"
    )
    right = source.read_text()
    for text, passes in ((right, True), (re.sub(r"\], 500(\.0f)?\b", "], 0", right), False)):
        source.write_text(text)
        subprocess.run(["cc", "-Ofast", "main.c", source, test], cwd=tmp_path, check=True)
        assert (subprocess.run([tmp_path / "a.out"]).returncode == 0) == passes


def test_the_self_test_takes_none_of_an_avrs_ram(exported, tmp_path):
    need("avr-gcc")
    for kind in TYPES:
        source = exported / f"additive_{kind}_test.c"
        subprocess.run(
            [*COMPILERS["avr"], "-Os", "-c", source, "-o", "t.o"], cwd=tmp_path, check=True
        )
        sections = subprocess.check_output(["avr-size", "-A", "t.o"], cwd=tmp_path, text=True)
        assert not re.search(r"(?m)^\.(rodata|data|bss)\S* +[1-9]", sections)


def test_a_double_that_needs_its_bits_does_not_compile_for_avr(tmp_path):
    need("avr-gcc")
    latitude = 41.2 + np.random.default_rng(0).random(99) / 1e4
    data = dataset({"latitude": latitude}, 1e4 * (latitude - 41.2))
    model = adopt(parse_rule("value = 1e4 * (latitude - 41.2)", data.signature), data)
    source, _ = write_export(model, tmp_path / "m")
    subprocess.run(["cc", *STRICT, "-fsyntax-only", source], check=True)
    for command, reason in [
        (COMPILERS["avr"], "needs a 64-bit double.*latitude"),
        (["gcc", "-fsingle-precision-constant"], "needs_double_constants"),
    ]:
        result = subprocess.run([*command, "-fsyntax-only", source], capture_output=True, text=True)
        assert result.returncode
        assert re.search(reason, result.stderr)


FAST_BUILDS = {
    "gcc -Ofast": ["gcc", "-Ofast"],
    "gcc fusing": ["gcc", "-O2", "-std=gnu11"],
    "g++ finite": ["g++", "-x", "c++", "-O2", "-ffinite-math-only"],
    "clang fast": ["clang", "-O3", "-ffast-math"],
    "clang fusing": ["clang", "-O2", "-ffp-contract=fast"],
}


@pytest.mark.parametrize("build", FAST_BUILDS)
def test_vendors_flags_change_no_answer(build, tmp_path):
    """On rules whose last bit, and whose NaNs, decide the answer."""
    need(FAST_BUILDS[build][0])
    rng = np.random.default_rng(2)
    texts = [
        "0.1 * u + v > 0.3 + w",
        "(u + 1e17) - 1e17 + v / 3 >= w / 3",
        "missing(u) + (log(v) != 1)",
    ]
    rules = [parse_rule(f"value = {text}", NUMERIC) for text in texts]
    rules += (Rule(NUMERIC, (Step("value", random_tree(rng, 2, name)),)) for name in OPERATORS)
    columns = [
        np.append(c, rng.integers(-9, 9, 900) / 10 ** rng.integers(2, size=900))
        for c in awkward_columns(rng)
    ]
    exports = [export(rule, f"r{i}", Style(header_only=True)) for i, rule in enumerate(rules)]
    calls = "".join(f"out[{i}] = r{i}_predict(x); " for i in range(len(rules)))
    source = "".join(each.whole for each in exports)
    source += '#ifdef __cplusplus\nextern "C"\n#endif\n'
    source += f"void all(const double *x, double *out) {{ {calls}}}\n"
    (tmp_path / "all.c").write_text(source)
    command = [*FAST_BUILDS[build], "-march=native", *STRICT, "-fPIC", "-c", "all.c"]
    subprocess.run(command, cwd=tmp_path, check=True)
    # Linked apart, since -ffast-math would change how this process treats tiny numbers.
    subprocess.run(["cc", "-shared", "all.o", "-o", "all.so", "-lm"], cwd=tmp_path, check=True)
    answers, library = (
        np.empty((len(columns[0]), len(rules))),
        ctypes.CDLL(str(tmp_path / "all.so")),
    )
    for row, out in zip(np.transpose(columns).copy(), answers, strict=True):
        library.all(*(each.ctypes.data_as(ctypes.c_void_p) for each in (row, out)))
    for rule, own in zip(rules, answers.T, strict=True):
        np.testing.assert_allclose(own, predict(rule, columns), 1e-9, 1e-12, err_msg=str(rule))


@pytest.mark.parametrize("compiler", ["arm-none-eabi-gcc", "avr-gcc -mmcu=atmega328p"])
def test_a_cross_compiler_in_cc_is_passed_over(compiler, rulec, monkeypatch):
    need(compiler.split()[0])
    monkeypatch.setenv("CC", compiler)
    assert "Built and run" in rulec("export", ROOT / "tests/models/gail.json", "-o", "m").stderr


def test_export_reports_agreement_and_size(rulec):
    need("arm-none-eabi-gcc", "avr-gcc")
    model = ROOT / "tests/models/gail.json"
    result = rulec(
        "export", model, "-o", "m", "--type=int32", "--data", WINE, "--size=avr", "--size=cortex-m4"
    )
    assert "178 rows given: it gives Python's class on 100.00%" in result.stderr
    avr, arm = (int(size.replace(",", "")) for size in re.findall(r"([\d,]+) bytes", result.stdout))
    assert 50 < arm < avr < 4000


def test_the_make_project_runs(tmp_path):
    need("make", "arm-none-eabi-gcc", "qemu-system-arm")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    command = ["make", "-C", tmp_path / "firmware", "run", f"RULEC={sys.executable} -m rulec"]
    environment = os.environ | {"CC": "gcc"}
    output = subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL, env=environment)
    assert "The self-test passed." in output.splitlines()


@pytest.mark.parametrize(("sketch", "model"), [("wine", "additive"), ("motor", "log")])
def test_the_sketch_builds(sketch, model, models, tmp_path):
    need("avr-g++")
    if not (core := Path("/usr/share/arduino/hardware/arduino/avr")).is_dir():
        pytest.skip("arduino-core-avr is not installed")
    kind = "int32" if model == "log" else "float"
    write_export(models[model], tmp_path / sketch, kind, header_only=True)
    folders = [
        f"-I{folder}" for folder in (".", core / "cores/arduino", core / "variants/standard")
    ]
    flags = [
        "-std=gnu++11",
        "-mmcu=atmega328p",
        "-DF_CPU=16000000L",
        "-Os",
        "-include",
        "Arduino.h",
    ]
    source = ROOT / f"examples/arduino/{sketch}/{sketch}.ino"
    subprocess.run(
        ["avr-g++", *flags, *folders, "-x", "c++", "-c", source], cwd=tmp_path, check=True
    )
    assert (tmp_path / f"{sketch}.o").exists()


@pytest.mark.skipif(not find_spec("ziglang"), reason="the compiler extra is not installed")
@pytest.mark.slow
def test_fitting_with_no_system_compiler(rulec, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path / "zig"))
    assert "argmax(score)" in rulec("fit", WINE, "--export", "wine").stdout
