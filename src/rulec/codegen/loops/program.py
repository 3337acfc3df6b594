"""What the table of templates/loops.c.j2 can say, and what it means.

Values live in numbered slots, which are filled in order: first by the reads, and then by each
operation or unit that gives a value. No product needs more than 32 bits.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rulec.arrays import Array, Columns, Floats
from rulec.codegen.interface import MISSING, IntegerRule

LOG_WHOLE_BITS = 4
"""Of a logarithm's bits. Its operand is below 2**16."""
TIMES, STORE, SCORE, PICK = "times", "store", "score", "pick"
WITH_SHIFT = ROOT, INVERSE = "root", "inverse"
LINEAR, RECTIFIED, DISTANCE = "linear", "rectified", "distance"


class Read(NamedTuple):
    """An input less its centre, held within the slots' bits. A missing one is zero."""

    column: int
    down: int
    centre: int
    """After the input is shifted down, and before the difference is shifted up."""
    up: int
    gaps: tuple[int, ...] = ()


class Operation(NamedTuple):
    name: str
    source: int
    """A slot."""
    number: int
    """A constant; or for `product`, another slot."""
    shift: int = 0

    @property
    def gives_value(self) -> bool:
        return self.name not in (TIMES, SCORE, PICK)

    @property
    def reads_slot(self) -> bool:
        return self.name not in (STORE, SCORE)


class Layer(NamedTuple):
    """Weighted sums of the slots from `first` on."""

    activation: str
    first: int
    weights: Array
    """Units by slots."""
    biases: Array
    bias_shift: int
    shift: int


class Answer(NamedTuple):
    """How the last sum becomes an output: held within `limits`, shifted, and then offset."""

    shift: int = 0
    offset: int = 0
    limits: tuple[int, int] | None = None
    threshold: int | None = None
    """Of two outcomes, the second is the class where the sum itself is above this."""
    outcomes: tuple[int, ...] = ()
    """Without a threshold, the class that holds until one is picked."""


@dataclass(frozen=True)
class Program:
    reads: list[Read]
    code: list[Operation | Layer]
    answer: Answer
    bits: int
    """Of the reads, and of the operands of a product. A true test gives 2**bits."""
    has_wide_slots: bool
    """Whether any value needs more than 16 bits."""
    has_narrow_products: bool
    has_narrow_sums: bool
    """Whether each product in a layer fits 16 bits, and whether each sum does."""
    ends_in_layer: bool

    @property
    def operations(self) -> list[Operation]:
        return [each for each in self.code if isinstance(each, Operation)]

    @property
    def layers(self) -> list[Layer]:
        return [each for each in self.code if isinstance(each, Layer)]

    @property
    def has_narrow_biases(self) -> bool:
        sizes = (np.abs(layer.biases).max(initial=1) << layer.bias_shift for layer in self.layers)
        return all(size < 2**15 for size in sizes)

    @property
    def n_outputs(self) -> int:
        scores = sum(each.name == SCORE for each in self.operations)
        return len(self.layers[-1].biases) if self.ends_in_layer else max(scores, 1)

    @property
    def n_slots(self) -> int:
        given = sum(each.gives_value for each in self.operations)
        return len(self.reads) + given + sum(len(layer.biases) for layer in self.layers)


def _log2(a: Array, bits: int) -> Array:
    """Each squaring of the mantissa gives one more bit."""
    result = np.frexp(a)[1].astype(np.int64) - 1
    mantissa = a << (15 - result)
    for _ in range(bits - LOG_WHOLE_BITS):
        mantissa = mantissa * mantissa >> 15
        carry = mantissa >> 16
        result, mantissa = 2 * result + carry, mantissa >> carry
    return np.asarray(result)


MEANINGS: dict[str, Callable[[Any, Any, int, int], Any]] = {
    "max": lambda a, k, _shift, _bits: np.maximum(a, k),
    "min": lambda a, k, _shift, _bits: np.minimum(a, k),
    "above": lambda a, k, _shift, bits: (a > k) * (1 << bits),
    "at_most": lambda a, k, _shift, bits: (a <= k) * (1 << bits),
    "equal": lambda a, k, _shift, bits: (a == k) * (1 << bits),
    "product": lambda a, b, _shift, bits: a * b >> bits,
    ROOT: lambda a, k, shift, _bits: np.sqrt(np.maximum(a + k, 0) << shift).astype(np.int64),
    INVERSE: lambda a, k, shift, _bits: (1 << shift) // (a + k),
    "log": lambda a, k, _shift, bits: _log2(a + k, bits),
}
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    LINEAR: lambda a: a,
    RECTIFIED: lambda a: np.maximum(a, 0),
    DISTANCE: np.abs,
}


def _read(read: Read, passed: Array, bits: int) -> Array:
    limit = 1 << bits >> read.up
    values = ((passed >> read.down) - read.centre).clip(-limit, limit) << read.up
    return np.where(np.isin(passed, [MISSING, *read.gaps]), 0, values)


def _sums(program: Program, inputs: Mapping[int, Array], n_rows: int) -> tuple[Array, Array]:
    """The last sum, or each class's; and the class that was picked last."""
    bits, answer = program.bits, program.answer
    slots = [_read(read, inputs[read.column], bits) for read in program.reads]
    total = zero = np.zeros(n_rows, np.int64)
    picked, scores = zero + (answer.outcomes or [0])[0], []
    for step in program.code:
        if isinstance(step, Layer):
            operands = np.array(slots[step.first :][: step.weights.shape[1]], np.float64)
            sums = (step.weights @ operands).astype(np.int64)
            sums += step.biases[:, None] << step.bias_shift
            slots.extend(ACTIVATIONS[step.activation](sums) >> step.shift)
        elif step.name == TIMES:
            total = total + step.number * slots[step.source]
        elif step.name == STORE:
            slots.append((total >> bits) + step.number)
            total = zero
        elif step.name == SCORE:
            scores.append(total + (step.number << bits))
            total = zero
        elif step.name == PICK:
            picked = np.where(slots[step.source], step.number, picked)
        else:
            other = slots[step.number] if step.name == "product" else step.number
            slots.append(MEANINGS[step.name](slots[step.source], other, step.shift, bits))
    return sums if program.ends_in_layer else np.array(scores or [total]), picked


def _outputs(answer: Answer, sums: Array) -> Array:
    sums = sums.clip(*answer.limits) if answer.limits else sums
    return (sums << answer.shift if answer.shift >= 0 else sums >> -answer.shift) + answer.offset


def run(program: Program, inputs: Mapping[int, Array], n_rows: int) -> Array:
    """The C's answers, bit for bit."""
    answer, (sums, picked) = program.answer, _sums(program, inputs, n_rows)
    if answer.threshold is not None:
        return np.asarray(np.take(answer.outcomes, sums[0] > answer.threshold))
    if answer.outcomes:
        return picked
    return np.asarray(sums.argmax(axis=0) if len(sums) > 1 else _outputs(answer, sums[0]))


@dataclass(frozen=True)
class LoopRule(IntegerRule):
    program: Program

    def _inputs(self, columns: Columns) -> dict[int, Array]:
        return {
            column: self.quantised(column, np.asarray(columns[column], np.float64)).astype(np.int64)
            for column in {read.column for read in self.program.reads}
        }

    def predict(self, columns: Columns) -> Array:
        answers = run(self.program, self._inputs(columns), len(columns[0]))
        return answers if self.rule.signature.classes else answers * self.output_unit

    def scores(self, columns: Columns) -> Floats:
        """In the rule's units, by rows."""
        sums = _sums(self.program, self._inputs(columns), len(columns[0]))[0]
        return np.asarray(np.ldexp(_outputs(self.program.answer, sums), -self.output_shift))
