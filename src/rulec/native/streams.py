"""Runs a log through the C that a rule exports to."""

from collections.abc import Mapping

import numpy as np
from cffi import FFI

from rulec.arrays import Array, Floats
from rulec.codegen.export import Export
from rulec.codegen.interface import quantised
from rulec.codegen.templates import render
from rulec.native.elites import built

_RUN = "long run(const double *, const char *, long, double *);"
_FFI = FFI()


def passed_samples(code: Export, samples: Mapping[int, Array], n_rows: int) -> Floats:
    """Rows by the channels that are used, as a caller would pass them."""
    assert code.stream
    rows = np.empty((n_rows, len(code.stream.channels)))
    for own, column in zip(rows.T, code.stream.channels, strict=True):
        own[:] = samples[column]
        if code.integers:
            own[:] = quantised(own, code.stream.shift_of(column))
    return rows


def run_stream(
    code: Export, samples: Mapping[int, Array], is_first: Array, n_windows: int
) -> tuple[Array, Floats]:
    """Each window's answer, in the table's units; and the rule's inputs by windows. There may be
    other than `n_windows` of them only if the C is wrong."""
    assert code.stream
    signature, columns = code.rule.signature, list(code.stream.window.by_column)
    positions = [columns.index(column) for column in code.stream.channels]
    values = {"positions": positions, "has_classes": bool(signature.classes), "most": n_windows}
    library = built(code.whole + render("stream_run.c", **code.terms, **values), _RUN, ("-O1",))
    rows = passed_samples(code, samples, len(is_first))
    out = np.empty((n_windows, 1 + len(signature.features)))
    pointers = (_FFI.cast("void *", each.ctypes.data) for each in (rows, is_first))
    count = library.symbols.run(*pointers, len(rows), _FFI.cast("void *", out.ctypes.data))
    answers, *inputs = out[: count if count <= n_windows else 0].T
    answers = answers.astype(np.intp) if signature.classes else answers * code.output_unit
    return answers, np.array(inputs)
