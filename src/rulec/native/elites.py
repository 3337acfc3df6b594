"""Runs rules as the C that they export to."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from cffi import FFI

from rulec.arrays import Array, Columns
from rulec.codegen.export import Export, export
from rulec.codegen.templates import render
from rulec.native.compiler import cache_folder, compile_library
from rulec.rule.rule import Rule


def compiled_predictions(rules: Sequence[Rule], columns: Columns) -> Iterator[Array]:
    return run_exports([export(rule, f"elite{index}") for index, rule in enumerate(rules)], columns)


def run_exports(exports: Sequence[Export], columns: Columns) -> Iterator[Array]:
    """Each export's answers in the table's units, from one translation unit that holds them all."""
    sources = [
        each.whole + render("elite.c", **each.terms, index=index, used=each.rule.used_columns)
        for index, each in enumerate(exports)
    ]
    runners = ", ".join(f"run{index}" for index in range(len(exports)))
    declaration = f"void (*elites[{len(exports)}])(const double *const *, long, double *)"
    ffi = FFI()
    ffi.cdef(f"extern {declaration};")
    # The optimiser changes no answer, and on a small table it costs more time than it saves.
    flags = ["-std=c99", "-ffp-contract=off", "-O1" if len(columns[0]) > 100_000 else "-O0"]
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        path = Path(folder, "elites.so")
        compile_library("\n".join([*sources, f"{declaration} = {{{runners}}};"]), flags, path)
        library = ffi.dlopen(str(path))
    try:
        for each, run in zip(exports, library.elites, strict=True):  # type: ignore[attr-defined]
            used = [
                np.ascontiguousarray(each.as_input(c, columns[c])) for c in each.rule.used_columns
            ]
            answers = np.empty(len(columns[0]))
            pointers = [ffi.from_buffer("double[]", column.data) for column in used]
            run(pointers, len(answers), ffi.from_buffer("double[]", answers.data))
            yield (
                answers.astype(np.intp)
                if each.rule.signature.classes
                else answers * each.output_unit
            )
    finally:
        ffi.dlclose(library)
