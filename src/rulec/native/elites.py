"""Runs rules as the C that they export to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from cffi import FFI

from rulec.arrays import Array, Columns
from rulec.codegen.export import Export, Style, export
from rulec.codegen.templates import render
from rulec.native.compiler import TemporaryLibrary, tuned_flags
from rulec.rule.rule import Rule
from rulec.threads import shared_map, slices

_RUNNERS = "void (*elites[])(const double *const *, const long *, long, double *)"
_UNFUSED = ("-ffp-contract=off", "-DRULEC_NEVER_FUSED")
_SLICE_ROWS = 1 << 14
_FFI = FFI()


@dataclass(frozen=True)
class Elite:
    """A compiled export."""

    code: Export
    library: TemporaryLibrary
    position: int

    def __call__(self, columns: Columns) -> Array:
        """Its answers, in the table's units."""
        code, run = self.code, self.library.symbols.elites[self.position]
        is_class = bool(code.rule.signature.classes)
        answers = np.empty(len(columns[0]), np.intp if is_class else np.float64)

        def answer(rows: slice) -> None:
            used = [
                code.as_input(column, np.require(columns[column][rows], np.float64, "A"))
                for column in code.rule.used_columns
            ]
            starts = [_FFI.cast("double *", values.ctypes.data) for values in used]
            out = np.empty(rows.stop - rows.start)
            steps = [values.strides[0] // 8 for values in used]
            run(starts, steps, len(out), _FFI.from_buffer("double[]", out.data))
            answers[rows] = out if code.output_unit == 1 else out * code.output_unit

        shared_map(answer, slices(len(answers), _SLICE_ROWS))
        return answers


def built(source: str, declarations: str, flags: Sequence[str]) -> TemporaryLibrary:
    return TemporaryLibrary(source, declarations, ["-std=c99", *flags, *_UNFUSED])


def compile_exports(exports: Sequence[Export], flags: Sequence[str] = ("-O0",)) -> list[Elite]:
    """As one translation unit. No optimisation in `flags` may change an answer."""
    sources = [
        each.whole + render("elite.c", **each.terms, index=index, used=each.rule.used_columns)
        for index, each in enumerate(exports)
    ]
    runners = ", ".join(f"run{n}" for n in range(len(exports)))
    sources.append(f"RULEC_PUBLIC {_RUNNERS} = {{{runners}}};")
    library = built("\n".join(sources), f"extern {_RUNNERS};", flags)
    return [Elite(each, library, position) for position, each in enumerate(exports)]


def compile_rules(rules: Sequence[Rule], flags: Sequence[str] = ("-O0",)) -> list[Elite]:
    # In one header, so that the rule can be inlined into the loop over rows.
    style = Style(header_only=True, is_guarded=False)
    rules = [replace(rule, signature=replace(rule.signature, window=None)) for rule in rules]
    return compile_exports([export(r, f"elite{n}", style) for n, r in enumerate(rules)], flags)


def vectorised(rule: Rule) -> Elite:
    """The rule built for speed on this processor. The last few are kept."""
    return _vectorised(replace(rule, shares=()))


@lru_cache(maxsize=8)
def _vectorised(rule: Rule) -> Elite:
    # -O3 takes longer, and pays only by unrolling the loop that picks among many classes.
    return compile_rules([rule], [*tuned_flags(), *["-O3"] * (len(rule.score_names) > 1)])[0]
