"""The compiled kernel, called a population at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from cffi import FFI

from rulec.arrays import Array, Floats
from rulec.codegen.kernel import (
    CACHE_ENTRIES,
    LOSSES,
    MAX_CODE,
    MAX_FITTED,
    QUANTILES,
    SAMPLE,
    TASKS,
    kernel_source,
)
from rulec.codegen.templates import render
from rulec.grammar.tables import LEAF_OPCODES, Tables
from rulec.limits import MAX_CODONS, MAX_NODES
from rulec.native.compiler import cached_library, load_library
from rulec.rule.node import Node, const
from rulec.rule.rule import Function
from rulec.threads import together

REPORT = np.dtype(
    [
        ("key", "u8"),
        ("shape", "u8"),
        ("loss", "f4"),
        ("nats", "f4"),
        ("used", "i2"),
        ("length", "i2"),
        ("size", "i4"),
    ]
)
"""For each genome: a hash of its program with and without the fitted values, its loss (infinite
when invalid), its description length, its codons, instructions and nodes."""
_INSTRUCTION = np.dtype(
    [("value", "f8"), ("hash", "u8"), ("op", "i2"), ("codon", "i2"), ("rest", "i2", 10)]
)
_FFI: Any = FFI()
_FFI.cdef(render("kernel.h"))
_ROW_FIELDS = ("inputs", "quantiles", "weights", "target", "low", "high", "bits")
_LEAST_SHARE = 20_000  # Codons and rows. Waking a thread for fewer costs more than it saves.


@dataclass
class Genomes:
    codons: Array
    """uint16, one row per individual."""
    constants: Array | None = None
    """float32, the fitted value at each <const>'s codon. The kernel starts any that is NaN."""

    def __len__(self) -> int:
        return len(self.codons)

    def __getitem__(self, rows: Any) -> Genomes:
        return Genomes(self.codons[rows], None if self.constants is None else self.constants[rows])

    def lengthened(self, length: int) -> Genomes:
        if not (more := length - self.codons.shape[1]):
            return self
        edges, stored = ((0, 0), (0, more)), self.constants
        stored = None if stored is None else np.pad(stored, edges, constant_values=np.nan)
        return Genomes(np.pad(self.codons, edges, "wrap"), stored)

    @staticmethod
    def joined(parts: Sequence[Genomes]) -> Genomes:
        length = max(part.codons.shape[1] for part in parts)
        parts = [part.lengthened(length) for part in parts]
        stored = [part.constants for part in parts if part.constants is not None]
        return Genomes(
            np.vstack([part.codons for part in parts]), np.vstack(stored) if stored else None
        )


class Rows:
    """Inputs and targets as the kernel reads them: float32, padded with rows of no weight."""

    def __init__(self, inputs: Iterable[Floats], n_inputs: int, weights: Floats) -> None:
        self.count = len(weights)
        self.padded = -(-self.count // SAMPLE) * SAMPLE
        self.inputs = np.zeros((n_inputs, self.padded), np.float32)
        self.quantiles = np.zeros((n_inputs, QUANTILES), np.float32)
        self.weights = self.pad(weights)
        self.weights[self.count :] = 0
        self.target = self.low = self.high = np.zeros(self.padded, np.float32)
        self.loss = "SQUARED"
        self.parameters: Sequence[float] = (1,)
        self.bits: Array | None = None
        """If misses are counted and every input is 0 or 1: the inputs, then the rows that a 0
        misses and those that a 1 does, 32 to a word."""
        for index, values in enumerate(inputs):
            self.set_input(index, values)

    def pad(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.resize(values.astype(np.float32, copy=False), self.padded)

    def set_input(self, index: int, values: Array) -> None:
        self.inputs[index] = self.pad(values)
        ordered = np.sort(self.inputs[index, : min(self.count, 8192)])
        self.quantiles[index] = ordered[
            np.arange(QUANTILES) * (len(ordered) - 1) // (QUANTILES - 1)
        ]

    @property
    def aims_at_values(self) -> bool:
        return self.loss not in ("MISSES", "LOGISTIC")

    def aim_at_values(
        self, target: Floats, loss: str = "SQUARED", parameters: Sequence[float] = (1,)
    ) -> None:
        self.target, self.loss, self.parameters = self.pad(target), loss, parameters

    def aim_at_intervals(self, target: Floats, low: Floats, high: Floats) -> None:
        """The loss counts the values outside (low, high]."""
        self.loss, self.target, self.low, self.high = "MISSES", *map(self.pad, (target, low, high))
        if all(((row == 0) | (row == 1)).all() for row in self.inputs):
            wrong = [((v <= self.low) | (v > self.high)) & (self.weights > 0) for v in (0, 1)]
            self.bits = np.packbits(np.vstack([self.inputs != 0, *wrong]), 1, "little")

    def aim_at_signs(self, signs: Floats) -> None:
        """The loss is the log loss of the values as log odds."""
        self.loss, self.target = "LOGISTIC", self.pad(signs)


@cache
def _open(path: Path) -> Any:
    return load_library(_FFI, path)


class Library:
    """The kernel for a grammar. Each machine that it is sent to builds its own, on first use."""

    def __init__(
        self, tables: Tables, with_slopes: bool = False, written_loss: Function | None = None
    ) -> None:
        self.tables, self._variant = tables, (with_slopes, written_loss)
        self._calls: Any = None

    def __reduce__(self) -> tuple[object, ...]:
        return Library, (self.tables, *self._variant)

    def load(self) -> Any:
        if self._calls is None:
            self._calls = _open(cached_library(kernel_source(self.tables, *self._variant)))
        return self._calls


def _point(job: Any, arrays: dict[str, Array | None]) -> None:
    for name, array in arrays.items():
        pointer = _FFI.NULL if array is None else _FFI.from_buffer(array)
        setattr(job, name, _FFI.cast("void *", pointer))


def blank_trace(codons: Array) -> Array:
    """For the mapper to give each codon its symbol and the end of its subtree. Both stay -1 for a
    codon that it does not use."""
    return np.full((len(codons), 2, codons.shape[1]), -1, np.int32)


class Kernel:
    """A library at work on one set of rows. Several threads may call it at once."""

    def __init__(self, library: Library, rows: Rows) -> None:
        self.library, self.tables, self.rows = library, library.tables, rows
        self.passes = 0
        """How often a genome may be read through. With 0, it is steered to end within one."""
        self.max_size = MAX_NODES
        self._scores: Array | None = None
        self._idle_scratch: list[Array] = []
        self._job = job = _FFI.new("Job *")
        self._productions = (tables := self.tables).productions.copy()
        _point(
            job,
            {"symbols": tables.symbols, "productions": self._productions, "tokens": tables.tokens},
        )
        _point(job, {name: getattr(rows, name) for name in _ROW_FIELDS})
        job.stride = job.rows = rows.padded
        job.cutoff = np.inf
        job.n_inputs, weights = len(rows.inputs), rows.weights[: rows.count]
        job.even_weight = weights[0] if (weights == weights[0]).all() else 0
        job.loss, job.parameters = list(LOSSES).index(rows.loss), list(rows.parameters)

    @classmethod
    def for_mapping(cls, library: Library) -> Kernel:
        """Without any rows."""
        return cls(library, Rows((), len(library.tables.inputs), np.ones(1)))

    def __reduce__(self) -> tuple[object, ...]:
        state = (self.passes, self.max_size, self._scores is not None)
        return Kernel, (self.library, self.rows), state

    def __setstate__(self, state: tuple[int, int, bool]) -> None:
        self.passes, self.max_size, remembers = state
        if remembers:
            self.remember_scores()

    def remember_scores(self) -> None:
        """Score each distinct program once, in a table of fixed size."""
        self._scores = np.zeros(2 * CACHE_ENTRIES, np.uint64)
        _point(self._job, {"cache": self._scores})

    def redirect(self, symbol: int, alternatives: Array, nats: float) -> None:
        """From now on, the symbol's alternatives stand for these of them, each at that cost."""
        first = int(self.tables.symbols["first"][symbol])
        own = self._productions[first : first + len(alternatives)]
        own[:] = self.tables.productions[first:].take(alternatives)
        own["nats"] = nats

    def _run(
        self,
        task: str,
        genomes: Genomes,
        budget: int = 0,
        meanwhile: Callable[[], None] = lambda: None,
        fields: Mapping[str, object] = {},
        **outputs: Array | None,
    ) -> Array:
        job, reports = _FFI.new("Job *", self._job[0]), np.empty(len(genomes), REPORT)
        for name, value in fields.items():
            setattr(job, name, value)
        job.count, job.length = genomes.codons.shape
        job.codons = min(budget or job.length * max(self.passes, 1), MAX_CODONS)
        job.task, job.steer, job.max_size = TASKS.index(task), not self.passes, self.max_size
        arrays = {"genomes": genomes.codons, "constants": genomes.constants, "reports": reports}
        _point(job, arrays := arrays | outputs)

        calls = self.library.load()

        def work(_kept_alive: object = arrays) -> None:  # A helper may outlive an interruption.
            try:
                scratch = self._idle_scratch.pop()
            except IndexError:
                scratch = np.zeros(calls.rulec_scratch_size(), np.uint8)
            calls.rulec_work(job, _FFI.from_buffer(scratch.data))
            self._idle_scratch.append(scratch)

        rows = job.rows if self.rows.bits is None else job.rows // SAMPLE
        per_genome = job.length if task in ("MAP", "DECODE") else job.length + rows
        together(work, 1 + len(genomes) * per_genome // _LEAST_SHARE, meanwhile)
        return reports

    def map(self, genomes: Genomes, budget: int = 0) -> tuple[Array, Array]:
        """Reports, and the trace."""
        trace = blank_trace(genomes.codons)
        return self._run("MAP", genomes, budget, trace=trace), trace

    def score(
        self, genomes: Genomes, meanwhile: Callable[[], None] = lambda: None, cutoff: float = np.inf
    ) -> Array:
        """A loss above the `cutoff` may be an estimate, from the rows that proved it to be so."""
        return self._run("SCORE", genomes, meanwhile=meanwhile, fields={"cutoff": cutoff})

    def misses(self, genomes: Genomes) -> tuple[Array, Array]:
        """Where the loss counts misses: reports, and a bit for each row that a program misses."""
        misses = np.zeros((len(genomes), self.rows.padded // SAMPLE), np.uint32)
        return self._run("SCORE", genomes, misses=misses), misses

    def values_on(self, genomes: Genomes, first: int, count: int) -> Array:
        """On a run of rows, which starts and ends at multiples of SAMPLE."""
        out = np.full((len(genomes), count), np.inf, np.float32)
        inputs = self.rows.inputs.reshape(-1)[first:]
        self._run("VALUES", genomes, fields={"rows": count}, out=out, inputs=inputs)
        return out

    def _every_value(
        self, task: str, genomes: Genomes, out: Array | None = None, trace: Array | None = None
    ) -> tuple[Array, Array]:
        out = np.empty((len(genomes), self.rows.padded), np.float32) if out is None else out
        reports = self._run(task, genomes, out=out, trace=trace)
        out[np.isinf(reports["loss"])] = 0
        return reports, out

    def values(self, genomes: Genomes, out: Array | None = None) -> tuple[Array, Array]:
        """Reports, and each valid program's value on every row, padding included."""
        return self._every_value("VALUES", genomes, out)

    def standardised(self, genomes: Genomes, trace: Array) -> tuple[Array, Array]:
        """The same to mean 0 and variance 1, filling in the `trace`. The loss is the largest share
        of the variance that one row holds."""
        return self._every_value("STANDARD", genomes, trace=trace)

    def normal_equations(
        self, genomes: Genomes, own_rows: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """Reports, Gauss-Newton matrices, gradients, and each unknown's codon or -1."""
        out = np.zeros((len(genomes), MAX_FITTED + 2, MAX_FITTED), np.float32)
        reports = self._run("NORMAL", genomes, out=out, own_rows=own_rows)
        return reports, out[:, :MAX_FITTED], out[:, -2], out[:, -1].astype(np.intp) - 1

    def decode(self, genomes: Genomes, inputs: list[Node] | None = None) -> list[Node | None]:
        """Each genome's expression. A fitted constant has its codon, plus one, as `slot`."""
        code = np.empty((len(genomes), MAX_CODE), _INSTRUCTION)
        lengths = self._run("DECODE", genomes, code=code)["length"]
        programs = (row[:length] for row, length in zip(code, lengths, strict=True))
        return [self._tree(program, inputs or self.tables.inputs) for program in programs]

    def _tree(self, code: Array, inputs: list[Node]) -> Node | None:
        stack: list[Node] = []
        for value, op, codon in code[["value", "op", "codon"]].tolist():
            if op >= len(LEAF_OPCODES):
                call = self.tables.calls[op - len(LEAF_OPCODES)]
                arity = self.tables.arities[op - len(LEAF_OPCODES)]
                node = call._replace(args=tuple(stack[-arity:]))
                is_literal = node.op == "neg" and stack[-1].op == "const" and not stack[-1].slot
                stack[-arity:] = [
                    const(-stack[-1].value) if is_literal and stack[-1].value else node
                ]
            elif LEAF_OPCODES[op] == "INPUT":
                stack.append(inputs[int(value)])
            elif LEAF_OPCODES[op] == "FITTED":
                # By its shortest decimal, so that a threshold at a data value stays at it.
                stack.append(const(float(str(np.float32(value))))._replace(slot=codon + 1))
            else:
                stack.append(const(value))
        return stack[0] if stack else None
