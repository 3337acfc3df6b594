"""Finds the C compiler, and builds libraries into a private per-user cache."""

import atexit
import hashlib
import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cffi import FFI
from platformdirs import user_cache_path

from rulec.errors import RulecError

_TUNED = ("-O2", "-ftree-vectorize", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math")
_FLAG_SETS = ((*_TUNED, "-march=native"), _TUNED, ("-O2",))


def find_compiler() -> tuple[str, ...]:
    """$CC unless it is a cross compiler, else the first of cc, gcc and clang on the path, else the
    ziglang package's."""
    if chosen := os.environ.get("CC", "").strip():
        try:
            command = tuple(shlex.split(chosen))
        except ValueError:
            command = ("",)
        if not shutil.which(command[0]):
            raise RulecError(f"CC is set to {chosen!r}, which is not a C compiler on this machine")
        if not _is_cross_compiler(command):
            return command
    for name in ("cc", "gcc", "clang"):
        if path := shutil.which(name):
            return (path,)
    if find_spec("ziglang"):
        return (sys.executable, "-m", "ziglang", "cc")
    found = f"{chosen} builds for another" if chosen else "none was found"
    raise RulecError(
        f"fitting needs a C compiler for this machine, and {found}; "
        "install gcc, clang or the Python package ziglang, or set CC"
    )


@cache
def _is_cross_compiler(compiler: tuple[str, ...]) -> bool:
    """Whether it compiles C, but builds no library that this process can load. A firmware build
    leaves such a compiler in CC."""
    source = "int rulec_probe(void) { return 0; }"
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        output = Path(folder, "probe.so")
        with suppress(RulecError):
            _compile(compiler, source, (), output)
            load_library(FFI(), output)
            return False
        return not _run([*compiler, "-c", "-x", "c", "-", "-o", str(output)], source).returncode


def load_library(loader: FFI, path: Path) -> Any:
    try:
        return loader.dlopen(str(path))
    except OSError as error:
        hint = "set RULEC_CACHE_DIR to a folder that allows execution"
        raise RulecError(f"cannot load the compiled C ({error}); {hint}") from None


def _run(command: Sequence[str], source: str = "") -> subprocess.CompletedProcess[str]:
    try:
        # In its own session, so that Ctrl-C ends the search without killing the build.
        return subprocess.run(
            command, input=source, capture_output=True, encoding="utf-8", errors="replace",
            start_new_session=True,
        )  # fmt: skip
    except OSError as error:
        raise RulecError(f"cannot run the C compiler {command[0]}: {error.strerror}") from None


def compile_library(source: str, flags: Sequence[str], library: Path) -> None:
    _compile(find_compiler(), source, flags, library)


def _compile(compiler: Sequence[str], source: str, flags: Sequence[str], library: Path) -> None:
    command = [*compiler, *flags, "-shared", "-fPIC", "-x", "c", "-", "-o", str(library), "-lm"]
    result = _run(command, source)
    if result.returncode or not library.exists():
        lines = result.stderr.splitlines() or ["it gave no reason"]
        reason = next((line for line in lines if "error" in line), lines[0])
        raise RulecError(f"the C compiler {compiler[0]} failed: {reason}")


@cache
def _target(compiler: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """The best flags that the compiler takes, and its macros, which name it and the processor."""
    for flags in _FLAG_SETS:
        result = _run([*compiler, *flags, "-dM", "-E", "-x", "c", "-"])
        if not result.returncode:
            break
    return flags, result.stdout


def tuned_flags() -> tuple[str, ...]:
    return _target(find_compiler())[0]


def cache_folder() -> Path:
    """A folder that only this user can write to, since what it holds is loaded and run."""
    folder = Path(os.environ.get("RULEC_CACHE_DIR") or user_cache_path("rulec")).absolute()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if status.st_uid == os.getuid() and not is_shared and os.access(folder, os.W_OK):
            return folder
    return _folder_for_this_process()


@cache
def _folder_for_this_process() -> Path:
    folder = tempfile.mkdtemp(prefix="rulec-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def cached_library(source: str) -> Path:
    """The source built for this processor. A file is named after its own digest and renamed into
    place whole, so concurrent builds are harmless and a damaged one is noticed and rebuilt."""
    compiler = find_compiler()
    flags, macros = _target(compiler)
    key = _digest(repr((source, compiler, flags, macros)).encode())
    folder = cache_folder()
    for library in folder.glob(f"{key}-*.so"):
        with suppress(OSError):
            if library.stem == f"{key}-{_digest(library.read_bytes())}":
                return library
            library.unlink()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "kernel.so")
        compile_library(source, flags, draft)
        return draft.replace(folder / f"{key}-{_digest(draft.read_bytes())}.so")
