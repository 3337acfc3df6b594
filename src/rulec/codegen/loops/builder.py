"""Arithmetic on affine values, which adds to a program whatever is not a weighted sum.

Every slot's bounds hold for any input, and scales are chosen from them, so nothing saturates.
"""

import math
from collections.abc import Hashable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from rulec.codegen.interface import MOST
from rulec.codegen.loops.affine import EXACTLY, MOST_NUMBER, Affine, Slot, exponent_above
from rulec.codegen.loops.layers import PlannedLayer
from rulec.codegen.loops.program import (
    INVERSE,
    LOG_WHOLE_BITS,
    MEANINGS,
    PICK,
    ROOT,
    SCORE,
    STORE,
    TIMES,
    Answer,
    Layer,
    Operation,
    Program,
    Read,
)
from rulec.errors import UnfitError

_FLOORED = 1 - 1e-6, 1e-6
_MOST_SLOTS = 2**15


class Single(NamedTuple):
    """offset + unit * slot"""

    slot: int
    unit: float
    offset: float


class Sum(NamedTuple):
    """offset + (the sum of weight * slot) / 2**shift"""

    weights: dict[int, int]
    shift: int
    offset: float
    low: int
    high: int


class Builder:
    def __init__(self, bits: int) -> None:
        self.bits, self.one = bits, 1 << bits
        self.slots: list[Slot] = []
        self.reads: dict[Read, int] = {}
        self.code: list[tuple[Operation | PlannedLayer, Sequence[int]]] = []
        """Each with the slots that it fills."""
        self._known: dict[Hashable, int] = {}

    def _new(self, slot: Slot) -> int:
        self.slots.append(slot)
        return len(self.slots) - 1

    def read(self, read: Read, blur: tuple[float, float] = EXACTLY) -> int:
        if read not in self.reads:
            self.reads[read] = self._new(Slot(-self.one, self.one, blur))
        return self.reads[read]

    def emit(self, operation: Operation) -> None:
        self.code.append((operation, ()))

    def _result(self, operation: Operation, slot: Slot, key: Hashable = None) -> int:
        if (key := key or operation) not in self._known:
            self._known[key] = self._new(slot)
            self.code.append((operation, [self._known[key]]))
        return self._known[key]

    def add_layer(self, layer: PlannedLayer) -> list[Affine]:
        slots = [self._new(Slot(*ends, _FLOORED)) for ends in layer.result_bounds]
        self.code.append((layer, slots))
        return [Affine(0, {slot: math.ldexp(1, layer.shift - layer.sum_shift)}) for slot in slots]

    def bounds(self, value: Affine) -> tuple[float, float]:
        """A slot and its bends move together, so their sum's extremes lie at their knots."""
        groups: dict[int, list[tuple[float, Slot]]] = {}
        for index, weight in value.weights.items():
            groups.setdefault(self._base(index), []).append((weight, self.slots[index]))
        low = high = value.offset
        for group in groups.values():
            knots = {end for _, slot in group for end in slot[:2]}
            sums = [sum(w * min(max(k, slot.low), slot.high) for w, slot in group) for k in knots]
            low, high = low + min(sums), high + max(sums)
        return low, high

    def _base(self, index: int) -> int:
        base = self.slots[index].bend_of
        return index if base is None else base

    def finest_shift(self, value: Affine, spare: float = 0) -> int:
        """At which its weights have 16 bits, and its sum, with `spare` added, has 32."""
        sizes = [(abs(w), self.slots[s].reach) for s, w in value.weights.items()]
        largest = max((weight for weight, _ in sizes), default=0) / (MOST_NUMBER - 1)
        reach = (sum(weight * most for weight, most in sizes) + spare) / (0.98 * MOST)
        return -exponent_above(max(largest, reach))

    def rounded(self, value: Affine, shift: int) -> Sum:
        """Bends of one slot pass their rounding errors on, so that those do not pile up in the
        slope. The offset makes up for the errors on a typical row."""
        weights, offset = {}, value.offset
        carried: dict[int, float] = {}
        for index, weight in sorted(value.weights.items()):
            slot, exact = self.slots[index], math.ldexp(weight, shift)
            base = self._base(index)
            whole = round(exact + carried.get(base, 0))
            carried[base] = carried.get(base, 0) + exact - whole
            offset += math.ldexp(exact - whole, -shift) * slot.typical
            weights[index] = whole
        weights = {slot: weight for slot, weight in weights.items() if weight}
        low, high = self.bounds(Affine(0, weights))
        if sum(abs(weight) * self.slots[s].reach for s, weight in weights.items()) > MOST:
            raise UnfitError("a sum needs more than 32 bits")
        return Sum(weights, shift, offset, int(low), int(high))

    def add_up(self, total: Sum) -> None:
        for slot, weight in total.weights.items():
            self.emit(Operation(TIMES, slot, weight))

    def _stored(self, value: Affine, reach: float = 0) -> Single:
        """In a slot of its own, whose unit is large enough to count to `reach` in 16 bits."""
        low, high = self.bounds(value)
        unit = max((high - low) / 2 / self.one, reach / MOST_NUMBER)
        for shift in count(min(self.finest_shift(value), self.bits - exponent_above(unit)), -1):
            total = self.rounded(value, shift)
            least, most = total.low >> self.bits, total.high >> self.bits
            centre = (least + most) // 2 * (max(-least, most) > self.one)
            if max(centre - least, most - centre) <= self.one and abs(centre) <= MOST_NUMBER:
                break
        if (key := (STORE, centre, *total.weights.items())) not in self._known:
            self.add_up(total)
        slot = Slot(least - centre, most - centre, _FLOORED)
        index = self._result(Operation(STORE, 0, -centre), slot, key)
        unit = math.ldexp(1, self.bits - shift)
        return Single(index, unit, total.offset + centre * unit)

    def single(self, value: Affine) -> Single:
        if len(value.weights) == 1:
            ((slot, unit),) = value.weights.items()
            if self.slots[slot].reach <= self.one:
                return Single(slot, unit, value.offset)
        return self._stored(value)

    def at_least(self, value: Affine, floor: float) -> Affine:
        low, high = self.bounds(value)
        if not low < floor < high:
            return value if floor <= low else Affine(floor)
        index, unit, offset = self.single(value)
        slot, level = self.slots[index], (floor - offset) / unit
        knot = min(max(round(level), slot.low), slot.high)
        ends = (knot, slot.high) if unit > 0 else (slot.low, knot)
        bent = Slot(*ends, slot.blur, self._base(index))
        result = self._result(Operation("max" if unit > 0 else "min", index, knot), bent)
        return Affine(offset + unit * (level - knot), {result: unit})  # Exactly the floor, at it.

    def at_most(self, value: Affine, ceiling: float) -> Affine:
        return -self.at_least(-value, -ceiling)

    def _test(self, name: str, index: int, number: int) -> Affine:
        low, high = self.slots[index][:2]
        if not low <= number < high + (name == "equal"):
            return Affine(float(MEANINGS[name](low, number, 0, 0)))
        result = self._result(Operation(name, index, number), Slot(0, self.one))
        return Affine(0, {result: 1 / self.one})

    def _level(self, value: Affine) -> tuple[Single, int, int]:
        """The greatest integers that count as below the value's zero, and as not above it."""
        single = self.single(value)
        below, above = self.slots[single.slot].blur
        level = min(max(-single.offset / single.unit, -MOST), MOST)
        return single, math.ceil(level - below) - 1, math.floor(level + above)

    def is_positive(self, value: Affine, or_zero: bool = False) -> Affine:
        if not value.weights:
            return Affine(float(value.offset > 0 or (or_zero and not value.offset)))
        (index, unit, _), below, not_above = self._level(value)
        if unit > 0:
            return self._test("above", index, below if or_zero else not_above)
        return self._test("at_most", index, not_above if or_zero else below)

    def is_zero(self, value: Affine) -> Affine:
        if not value.weights:
            return Affine(float(not value.offset))
        (index, _, _), below, not_above = self._level(value)
        if not_above == below + 1:
            return self._test("equal", index, not_above)
        return self._test("above", index, below) - self._test("above", index, not_above)

    def product(self, left: Affine, right: Affine) -> Affine:
        if not left.weights or not right.weights:
            return left * right.offset if left.weights else right * left.offset
        a, b = sorted(map(self.single, (left, right)))
        ends = [x * y >> self.bits for x in self.slots[a.slot][:2] for y in self.slots[b.slot][:2]]
        is_exact = any(self.slots[each.slot] == Slot(0, self.one) for each in (a, b))
        blur = max(self.slots[a.slot].blur, self.slots[b.slot].blur) if is_exact else _FLOORED
        slot = self._result(Operation("product", a.slot, b.slot), Slot(min(ends), max(ends), blur))
        both = Affine(0, {slot: 1}) * (a.unit * b.unit * self.one) + a.offset * b.offset
        return (
            both + Affine(0, {a.slot: a.unit}) * b.offset + Affine(0, {b.slot: b.unit}) * a.offset
        )

    def function(self, name: str, value: Affine) -> Affine:
        """The root, the inverse or the binary logarithm of a value that is never negative."""
        if not value.weights:
            raise UnfitError("a constant is not finite")
        index, unit, offset = self.single(value)
        if unit < 0 or abs(offset) > unit * (MOST_NUMBER - 1):
            index, unit, offset = self._stored(value, self.bounds(value)[1] + abs(value.offset))
        number, slot = round(offset / unit), self.slots[index]
        low, high = slot.low + number, slot.high + number
        if low < (-1 if name == ROOT else 1) or high < 1 or abs(number) > MOST_NUMBER:
            raise UnfitError("it comes too near a pole for 16 bits")
        shift, offset = 0, 0
        if name == ROOT:
            shift = max(2 * self.bits - exponent_above(high), 0)
            unit = math.sqrt(math.ldexp(unit, -shift))
        elif name == INVERSE:
            shift = self.bits + low.bit_length() - 1
            unit = math.ldexp(1 / unit, -shift)
        else:
            offset, unit = math.log2(unit), math.ldexp(1, LOG_WHOLE_BITS - self.bits)
        ends = MEANINGS[name](np.array(slot[:2]), number, shift, self.bits).tolist()
        result = Slot(min(ends), max(ends), _FLOORED)
        return Affine(offset, {self._result(Operation(name, index, number, shift), result): unit})

    def program(self, answer: Answer, ends_in_layer: bool) -> Program:
        """The reads that layers use come last, so that they lie beside the layers' other slots."""
        has_answer = ends_in_layer or any(step[0] in (TIMES, SCORE, PICK) for step, _ in self.code)
        if not has_answer or not self.reads or len(self.slots) > _MOST_SLOTS:
            raise UnfitError("it has no values, or too many, for a table")
        layers = [step for step, _ in self.code if isinstance(step, PlannedLayer)]
        layered = {slot for layer in layers for slot in layer.slots}
        reads = sorted(self.reads, key=lambda read: (self.reads[read] in layered, read.column))
        order = [*map(self.reads.__getitem__, reads), *(s for _, own in self.code for s in own)]
        places = {slot: place for place, slot in enumerate(order)}

        def placed(step: Operation | PlannedLayer) -> Operation | Layer:
            if isinstance(step, PlannedLayer):
                return step.placed(places)
            if step.name == "product":
                step = step._replace(number=places[step.number])
            return step._replace(source=places[step.source]) if step.reads_slot else step

        is_wide = any(slot.reach > MOST_NUMBER for slot in self.slots)
        sizes = [
            np.abs(each.weights) * [self.slots[s].reach for s in each.slots] for each in layers
        ]
        sums = (
            own.sum(axis=1) + (np.abs(each.biases) << each.bias_shift)
            for own, each in zip(sizes, layers, strict=True)
        )
        products_fit, sums_fit = (
            bool(layers) and not is_wide and all(each.max() <= MOST_NUMBER for each in arrays)
            for arrays in (sizes, sums)
        )
        code = [placed(step) for step, _ in self.code]
        widths = self.bits, is_wide, products_fit, sums_fit
        return Program(reads, code, answer, *widths, ends_in_layer)
