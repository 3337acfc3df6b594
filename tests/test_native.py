"""The kernel cache, other compilers, and an installed copy."""

import gc
import os
import subprocess
import sys
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import ROOT, WINE, wine

from rulec import RulecError, RuleClassifier
from rulec.cache import cache_folder
from rulec.native.compiler import cached_library

SOURCE = "int answer(void) { return 42; }"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RULEC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_cache_is_private_concurrent_and_mends_itself(cache):
    with ThreadPoolExecutor(4) as pool:
        built = list(pool.map(cached_library, [SOURCE] * 4))
    assert {path.parent for path in built} == {cache}
    assert cache.stat().st_mode & 0o777 == 0o700
    content, stamp = built[0].read_bytes(), built[0].stat().st_mtime_ns
    assert cached_library(SOURCE).stat().st_mtime_ns == stamp
    built[0].write_bytes(content[:100])
    assert cached_library(SOURCE).read_bytes() == content
    assert cached_library(SOURCE + " int other;") not in built


def test_a_folder_that_others_can_write_is_not_used(cache):
    cache.mkdir()
    cache.chmod(0o777)
    assert cache_folder() != cache


def test_a_compiler_without_vector_flags_still_works(cache, tmp_path, monkeypatch):
    plain = tmp_path / "plain-cc"
    plain.write_text('#!/bin/sh\ncase "$*" in *-march*|*-fopenmp*) exit 1;; esac\nexec cc "$@"\n')
    plain.chmod(0o755)
    monkeypatch.setenv("CC", str(plain))
    assert RuleClassifier(method="classic", generations=30).fit(*wine()).score(*wine()) > 0.6
    monkeypatch.setenv("CC", "false")
    with pytest.raises(RulecError, match=r"the C compiler .*false failed"):
        RuleClassifier().fit(*wine())


@pytest.mark.slow
def test_the_kernel_is_clean_under_sanitizers(cache):
    """Random genomes, long and short, through every task, on grammars that strain each limit."""
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    if not os.path.isabs(runtime):  # noqa: PTH117
        pytest.skip("the address sanitizer is not installed")
    script = """
import numpy as np
from helpers import dataset, kernel_for
from rulec.native.kernel import Genomes, blank_trace

rng = np.random.default_rng(0)
data = dataset(rng.normal(size=(530, 3)), rng.normal(size=530))
shared = "<const> | <const> * <e> | exp(<e>) | x1 > <const> ? <e> : <e> | c[0] * c[0] | <e> + <e>"
for extra in ("<feature> | <d>.<d>", "<e> * (<e>) | ((((((((<e>)))))))) | <e> + <e> + <e>"):
    kernel = kernel_for(f"<e> ::= {shared} | {extra}\\n<d> ::= 7 | <d><d>", data, slopes=True)
    kernel.remember_scores()
    for kernel.passes, length in [(0, 2), (0, 4096), (0, 300), (3, 5), (2, 4096)]:
        codons = rng.integers(65536, size=(40, length), dtype=np.uint16)
        stored = None if kernel.passes else np.full(codons.shape, np.nan, "f4")
        for task in ("score", "values", "normal_equations", "decode", "map"):
            getattr(kernel, task)(Genomes(codons, stored))
        kernel.standardised(Genomes(codons, stored), blank_trace(codons))
"""
    settings = {"CC": "cc -fsanitize=address,undefined -fno-sanitize-recover=all"}
    settings |= {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT / "tests", env=os.environ | settings, check=True
    )


def test_memory_does_not_grow_with_generations():
    def peak(generations):
        tracemalloc.start()
        RuleClassifier(method="classic", population=50, generations=generations, n_jobs=1).fit(
            *wine()
        )
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(5)
    assert peak(2000) < peak(50) + 300_000


def test_compiled_elites_are_unloaded():
    def mappings():
        RuleClassifier(method="gail").fit(*wine())
        gc.collect()
        return Path("/proc/self/maps").read_text().count("elites.so")

    assert mappings() == mappings()


def test_a_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = "import rulec.cli.main as m, rulec.files as f; print(f.shipped('templates')); m.main()"
    output = subprocess.check_output(
        [
            sys.executable,
            "-c",
            script,
            "fit",
            WINE,
            "--method=classic",
            "--generations=5",
            "--export=m",
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert output.startswith(str(tmp_path / "site/rulec/templates"))
    assert (tmp_path / "m.c").exists()


def test_a_cut_short_compiled_template_is_made_again(cache):
    script = "from rulec.codegen.templates import render; print(render('fixed.c', stem='mul',"
    command = [sys.executable, "-c", script + " macro='M', bits=16))"]
    expected = subprocess.check_output(command)
    (saved,) = cache.glob("*.template")
    for share in (0.5, 0.01):
        content = saved.read_bytes()
        saved.write_bytes(content[: int(share * len(content))])
        assert subprocess.check_output(command) == expected
