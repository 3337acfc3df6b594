"""The compiled kernel that works out window features for a search."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from cffi import FFI

from rulec.arrays import Array
from rulec.codegen.templates import render
from rulec.native.compiler import cached_library, load_library
from rulec.signals.integers import (
    CHANNEL,
    FILTER,
    LAG,
    NUMBER,
    POINTWISE,
    RUNNING,
    TOTALS,
    Whole,
    in_order,
    of_every_sample,
    span_of,
)

_LANES = 16
_POINTWISE = {op: row.c for op, row in POINTWISE.items() if row.c}
_OPCODES = {
    op: n for n, op in enumerate([CHANNEL, NUMBER, LAG, RUNNING, FILTER, *_POINTWISE, *TOTALS])
}
_FFI: Any = FFI()
_FFI.cdef(
    "void rulec_signals(void *, void *, int, void *, void *, long, int, void *, void *, void *);"
)


@cache
def _open(path: Path) -> Any:
    return load_library(_FFI, path)


def _aligned(count: int) -> Array:
    """To a cache line, which a row of lanes then fills."""
    spare = np.empty(count + _LANES, np.int32)
    return spare[-spare.ctypes.data % 64 // 4 :]


class SignalKernel:
    """On one set of windows. Several threads may call it at once."""

    def __init__(self, steps: Mapping[int, Array]) -> None:
        """For each channel, its windows by their samples."""
        source = render("signals.c", lanes=_LANES, ops=_OPCODES, pointwise=_POINTWISE)
        self._calls = _open(cached_library(source))
        self.count, self.length = next(iter(steps.values())).shape
        self._places, self._n_blocks = {c: n for n, c in enumerate(steps)}, -(-self.count // _LANES)
        self._samples = np.empty((len(steps), self._n_blocks, self.length, _LANES), np.int16)
        for own, values in zip(self._samples, steps.values(), strict=True):
            own[:] = np.resize(values, (self._n_blocks, _LANES, self.length)).swapaxes(1, 2)

    def _program(self, totals: Sequence[Whole], taps: list[int]) -> list[tuple[int, ...]]:
        places: dict[Whole, int] = {}
        code: list[tuple[int, ...]] = []
        wholes = in_order(totals)
        eager, stride = set(of_every_sample(wholes)), totals[0].numbers[1] if totals else 1
        for whole in wholes:
            op, number, count = whole.op, (*whole.numbers, 0)[0], 0
            operands = [places[arg] for arg in whole.args[: 1 if op == RUNNING else None]]
            first = max((code[operand][4] for operand in operands), default=0)
            if op == CHANNEL:
                number = self._places[number]
            elif op in (LAG, RUNNING):
                first += number - (op == RUNNING)
            elif op == FILTER:
                number, count = len(taps), len(whole.numbers)
                taps += whole.numbers
                first += count - 1
            elif op in TOTALS:
                first = self.length - span_of(whole)
            step = 1 if whole in eager or op == NUMBER else stride
            first += (self.length - 1 - first) % step
            places[whole] = len(code)
            code.append((_OPCODES[op], *(operands * 3 or [0] * 3)[:3], first, step, number, count))
        return code

    def totals(self, programs: Sequence[Sequence[Whole]]) -> list[dict[Whole, Array]]:
        """For each list of distinct totals, their values in every window."""
        taps = [0]
        codes = [self._program(totals, taps) for totals in programs]
        longest = max(map(len, codes), default=0)
        out = np.empty((sum(map(len, programs)), self._n_blocks * _LANES), np.int64)
        arrays = [
            np.array([each for code in codes for each in code], np.int32),
            np.cumsum(list(map(len, codes)), dtype=np.int32),
            np.array(taps, np.int32),
            self._samples,
            _aligned((longest + 1) * self.length * _LANES),
            np.zeros(longest + 1, np.uintp),
            out,
        ]
        code, ends, numbers, samples, *rest = map(_FFI.from_buffer, arrays)
        self._calls.rulec_signals(
            code, ends, len(codes), numbers, samples, self._n_blocks, self.length, *rest
        )
        rows = iter(out[:, : self.count])
        return [{total: next(rows) for total in totals} for totals in programs]
