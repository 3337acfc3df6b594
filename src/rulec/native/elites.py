"""Runs rules as the C that they export to."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from cffi import FFI

from rulec.arrays import Array, Columns
from rulec.codegen.export import export
from rulec.codegen.templates import render
from rulec.native.compiler import cache_folder, compile_library
from rulec.rule.rule import Rule


def compiled_predictions(rules: Sequence[Rule], columns: Columns) -> Iterator[Array]:
    """Each rule's answers, from one translation unit that holds all their exports."""
    sources = []
    for index, rule in enumerate(rules):
        name = f"elite{index}"
        header, source = export(rule, name)
        sources.append(source.replace(f'#include "{name}.h"', header, 1))
        sources.append(render("elite.c", prefix=name, macro=name.upper(), used=rule.used_columns))
    runners = ", ".join(f"elite{index}_run" for index in range(len(rules)))
    declaration = f"void (*elites[{len(rules)}])(const double *const *, long, double *)"
    ffi = FFI()
    ffi.cdef(f"extern {declaration};")
    # The optimiser changes no answer, and on a small table it costs more time than it saves.
    flags = ["-std=c99", "-ffp-contract=off", "-O1" if len(columns[0]) > 100_000 else "-O0"]
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        path = Path(folder, "elites.so")
        compile_library("\n".join([*sources, f"{declaration} = {{{runners}}};"]), flags, path)
        library = ffi.dlopen(str(path))
    try:
        for rule, run in zip(rules, library.elites, strict=True):  # type: ignore[attr-defined]
            used = [np.ascontiguousarray(columns[column]) for column in rule.used_columns]
            answers = np.empty(len(columns[0]))
            pointers = [ffi.from_buffer("double[]", column.data) for column in used]
            run(pointers, len(answers), ffi.from_buffer("double[]", answers.data))
            yield answers.astype(np.intp) if rule.signature.classes else answers
    finally:
        ffi.dlclose(library)
