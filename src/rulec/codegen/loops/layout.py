"""A program as bytes. A field that is the same in every record takes none."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulec.codegen.interface import MISSING
from rulec.codegen.loops.layers import weight_bits
from rulec.codegen.loops.program import WITH_SHIFT, Layer, Operation, Program, Read

END, LAYER = "end", "layer"


class Field(NamedTuple):
    size: int
    """In bytes, high byte first."""
    is_signed: bool
    constant: int
    """Its value, if it has no bytes."""

    @classmethod
    def of(cls, values: Sequence[int], may_fold: bool = True) -> Field:
        low, high = min(values, default=0), max(values, default=0)
        if low == high and may_fold:
            return cls(0, low < 0, low)
        if low >= 0 and high < 256:
            return cls(1, False, 0)
        return cls(max(high, -low - 1).bit_length() // 8 + 1, True, 0)

    def bytes_of(self, value: int) -> list[int]:
        return list(value.to_bytes(self.size, signed=self.is_signed)) if self.size else []


class Record(NamedTuple):
    code: str
    """The name of its first byte, if it has one."""
    data: list[int]
    source: object
    """The read, the operation or the layer; or a unit's number."""

    @property
    def gives_value(self) -> bool:
        source = self.source
        return (
            source.gives_value if isinstance(source, Operation) else isinstance(source, Read | int)
        )


class Layout:
    def __init__(self, program: Program) -> None:
        self.program, reads, layers = program, program.reads, program.layers
        operations = program.operations
        self.names = list(dict.fromkeys(each.name for each in operations))
        self.codes = [*self.names, *[LAYER] * bool(layers and operations)]
        self.activations = list(dict.fromkeys(layer.activation for layer in layers))
        self.weight_bits = max((weight_bits(layer.weights) for layer in layers), default=0)
        self.has_code_loop = bool(operations or layers[1:])
        self.n_slots = program.n_slots if self.has_code_loop else len(reads)
        strides = {read.column - place for place, read in enumerate(reads)}
        self.are_in_order = len(strides) == 1
        shifts = {"down": [read.down for read in reads], "up": [read.up for read in reads]}
        self.used_shifts = [name for name, each in shifts.items() if any(each)]
        self.skips_a_byte = max(shifts["down"]) >= 8
        if all(len(set(each)) > 1 and max(each) < 16 for each in shifts.values()):
            shifts = {"shifts": [read.down << 4 | read.up for read in reads]}
        self.n_gaps = max((len(read.gaps) for read in reads), default=0)
        self._columns = {
            "column": [r.column - i * self.are_in_order for i, r in enumerate(reads)],
            "low": [read.centre - (1 << program.bits >> read.up) for read in reads],
            **shifts,
            **{
                f"gap{k}": [[*read.gaps[k:], MISSING][0] for read in reads]
                for k in range(self.n_gaps)
            },
        }
        self.read_fields = list(self._columns)
        self._headers = {
            "units": [len(layer.biases) for layer in layers],
            "activation": [self.activations.index(layer.activation) for layer in layers],
            "first": [layer.first for layer in layers],
            "count": [layer.weights.shape[1] for layer in layers],
            "bias_shift": [layer.bias_shift for layer in layers],
            "shift": [layer.shift for layer in layers],
        }
        self.fields = {
            **{name: Field.of(values) for name, values in (self._columns | self._headers).items()},
            "bias": Field.of([bias for layer in layers for bias in layer.biases.tolist()]),
            "source": Field.of([each.source for each in operations], may_fold=False),
            "number": Field.of([each.number for each in operations], may_fold=False),
        }
        if self.has_code_loop and not operations:  # Its count of units then also ends the loop.
            self.fields["units"] = Field(1, False, 0)

    def _fields(self, columns: dict[str, list[int]], row: int) -> list[int]:
        return [b for name, each in columns.items() for b in self.fields[name].bytes_of(each[row])]

    def _layer(self, layer: Layer, index: int) -> Iterator[Record]:
        yield Record(LAYER * (LAYER in self.codes), self._fields(self._headers, index), layer)
        weights = layer.weights
        if self.weight_bits == 4:
            nibbles = np.pad(weights, ((0, 0), (0, weights.shape[1] % 2))) & 15
            packed = nibbles[:, ::2] << 4 | nibbles[:, 1::2]
        else:
            packed = weights.astype(f">i{self.weight_bits // 8}").view(np.uint8)
        for unit, (bias, row) in enumerate(
            zip(layer.biases.tolist(), packed.tolist(), strict=True)
        ):
            yield Record("", [*self.fields["bias"].bytes_of(bias), *row], unit)

    def records(self) -> Iterator[Record]:
        for row, read in enumerate(self.program.reads):
            yield Record("", self._fields(self._columns, row), read)
        n_layers = 0
        for step in self.program.code:
            if isinstance(step, Operation):
                data = self.fields["source"].bytes_of(step.source)
                data += self.fields["number"].bytes_of(step.number)
                yield Record(step.name, data + [step.shift] * (step.name in WITH_SHIFT), step)
            else:
                yield from self._layer(step, n_layers)
                n_layers += 1
        yield from [Record(END, [], None)] * self.has_code_loop

    @property
    def size(self) -> int:
        return sum(bool(record.code) + len(record.data) for record in self.records())
