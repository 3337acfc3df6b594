"""Finds the C compiler, and builds and loads libraries with it."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cffi import FFI

from rulec.cache import cache_folder
from rulec.errors import RulecError

_TUNED = ("-O2", "-ftree-vectorize", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math")
_ZIG = (sys.executable, "-m", "ziglang", "cc")
_IS_WINDOWS = sys.platform == "win32"
_SUFFIX = ".dll" if _IS_WINDOWS else ".so"
_LINKING = (
    ("-DRULEC_PUBLIC=__declspec(dllexport)",)
    if _IS_WINDOWS
    else ("-DRULEC_PUBLIC=", "-fPIC", "-lm")
)
_NEW_PROCESS_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


def find_compiler() -> tuple[str, ...]:
    """$CC unless it is a cross compiler, else the first of cc, gcc and clang on the path, else the
    ziglang package's."""
    if chosen := os.environ.get("CC", "").strip():
        program, *arguments = _words(chosen)
        if not (path := shutil.which(program)):
            raise RulecError(f"CC is set to {chosen!r}, which is not a C compiler on this machine")
        if not _is_cross_compiler(command := (str(Path(path).absolute()), *arguments)):
            return command
    for name in ("cc", "gcc", "clang"):
        if path := shutil.which(name):
            return (str(Path(path).absolute()),)
    if find_spec("ziglang"):
        return _ZIG
    found = f"{chosen} builds for another" if chosen else "none was found"
    raise RulecError(
        f"fitting needs a C compiler for this machine, and {found}; "
        "install gcc, clang or the Python package ziglang, or set CC"
    )


def _words(command: str) -> tuple[str, ...]:
    if shutil.which(command):  # A path may hold spaces.
        return (command,)
    try:
        return tuple(word.strip('"') for word in shlex.split(command, posix=not _IS_WINDOWS))
    except ValueError:
        return ("",)


def is_first_build_slow() -> bool:
    """zig builds its C library before the first program that needs it."""
    return find_compiler() == _ZIG and not any(cache_folder().glob(f"*{_SUFFIX}"))


@cache
def _is_cross_compiler(compiler: tuple[str, ...]) -> bool:
    """Whether it compiles C, but builds no library that this process can load. A firmware build
    leaves such a compiler in CC."""
    with suppress(RulecError):
        TemporaryLibrary("RULEC_PUBLIC int rulec_probe(void) { return 0; }", "", (), compiler)
        return False
    return _compiles(compiler, ())


def _compiles(compiler: Sequence[str], flags: Sequence[str]) -> bool:
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        command = [*compiler, *flags, "-c", "-x", "c", "-", "-o", "probe.o"]
        return not _run(command, "int rulec_probe;", Path(folder)).returncode


def load_library(loader: FFI, path: Path) -> Any:
    try:
        return loader.dlopen(str(path))
    except OSError as error:
        hint = "set RULEC_CACHE_DIR to a folder that allows execution"
        raise RulecError(f"cannot load the compiled C ({error}); {hint}") from None


class TemporaryLibrary:
    """Built for one use, and so not cached. Its symbols are valid for as long as it lives."""

    def __init__(
        self, source: str, declarations: str, flags: Sequence[str], compiler: Sequence[str] = ()
    ) -> None:
        loader, folder = FFI(), Path(tempfile.mkdtemp(dir=cache_folder()))
        loader.cdef(declarations)
        try:
            self.symbols = load_library(
                loader, _built(compiler or find_compiler(), source, flags, folder)
            )
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        # At exit, a helper thread may still be running it, so only a leftover file is worth that.
        weakref.finalize(self, _unload, loader, self.symbols, folder).atexit = folder.exists()


def _unload(loader: FFI, symbols: Any, folder: Path) -> None:
    loader.dlclose(symbols)
    shutil.rmtree(folder, ignore_errors=True)  # Windows keeps a file while it is loaded.


def _run(
    command: Sequence[str], source: str = "", folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    try:
        # In a group of its own, so that Ctrl-C ends the search without killing the build.
        return subprocess.run(
            command, input=source, cwd=folder, capture_output=True, encoding="utf-8",
            errors="replace", start_new_session=True, creationflags=_NEW_PROCESS_GROUP,
        )  # fmt: skip
    except OSError as error:
        raise RulecError(f"cannot run the C compiler {command[0]}: {error.strerror}") from None


def _built(compiler: Sequence[str], source: str, flags: Sequence[str], folder: Path) -> Path:
    """From within the folder, since MinGW cannot take a path outside its code page."""
    library = folder / f"rulec{_SUFFIX}"
    command = [*compiler, *flags, "-shared", "-x", "c", "-", "-o", library.name, *_LINKING]
    result = _run(command, source, folder)
    if result.returncode or not library.exists():
        lines = result.stderr.splitlines() or ["it gave no reason"]
        reason = next((line for line in lines if "error" in line), lines[0])
        raise RulecError(f"the C compiler {compiler[0]} failed: {reason}")
    return library


@cache
def _target(compiler: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """The best flags that the compiler takes, and its macros, which name it and the processor."""
    flags: tuple[str, ...]
    for flags in ((*_TUNED, "-march=native"), _TUNED, ("-O2",)):
        result = _run([*compiler, *flags, "-dM", "-E", "-x", "c", "-"])
        if not result.returncode:
            break
    is_gcc = "__clang__" not in result.stdout
    if is_gcc and re.search(r"__GNUC__ [45]\b", result.stdout):  # It refuses the clause simdlen.
        flags = tuple(flag for flag in flags if flag != "-fopenmp-simd")
    if is_gcc and "__MINGW64__" in result.stdout:
        # gcc spills wide vectors there to a stack that it has not aligned (its bug 54412).
        unaligned = "-Wa,-muse-unaligned-vector-move"
        flags += (unaligned if _compiles(compiler, [unaligned]) else "-mno-avx",)
    return flags, result.stdout


def tuned_flags() -> tuple[str, ...]:
    return _target(find_compiler())[0]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def cached_library(source: str) -> Path:
    """The source built for this processor. A file is named after its own digest and renamed into
    place whole, so concurrent builds are harmless and a damaged one is noticed and rebuilt."""
    compiler = find_compiler()
    flags, macros = _target(compiler)
    key = _digest(repr((source, compiler, flags, macros)).encode())
    folder = cache_folder()
    for library in folder.glob(f"{key}-*{_SUFFIX}"):
        with suppress(OSError):
            if library.stem == f"{key}-{_digest(library.read_bytes())}":
                return library
            library.unlink()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = _built(compiler, source, flags, Path(scratch))
        library = folder / f"{key}-{_digest(draft.read_bytes())}{_SUFFIX}"
        with suppress(PermissionError):  # On Windows, another process has loaded its twin.
            draft.replace(library)
        return library
