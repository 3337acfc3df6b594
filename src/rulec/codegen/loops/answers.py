"""A program's last sums, and how they become its answer."""

import math
from collections.abc import Sequence

from rulec.codegen.interface import MOST, scaled
from rulec.codegen.loops.affine import MOST_NUMBER, Affine, exponent_above
from rulec.codegen.loops.builder import Builder, Sum
from rulec.codegen.loops.layers import PlannedLayer, planned_layer, weight_bits
from rulec.codegen.loops.program import LINEAR, SCORE, Answer, Operation
from rulec.errors import UnfitError
from rulec.rule.interval import Interval

_WEIGHTS_WORTH_THE_CODE = 24


class Answers:
    def __init__(self, builder: Builder, output_shift: int | None) -> None:
        self.builder, self.output_shift, self.ends_in_layer = builder, output_shift, False

    def _layer(self, sums: Sequence[Affine]) -> PlannedLayer | None:
        """Nothing reads its slots, so it borrows the last layer's activation. It must not widen the
        other layers' weights, nor bring its code for a few weights that operations could add."""
        steps = [step for step, _ in self.builder.code]
        earlier = [step for step in steps if isinstance(step, PlannedLayer)]
        activation = earlier[-1].activation if earlier else LINEAR
        if not (layer := planned_layer(sums, activation, self.builder.slots, 15)):
            return None
        if earlier:
            widest = max(weight_bits(each.weights) for each in earlier)
            pays = weight_bits(layer.weights) <= max(widest, 8 * (len(earlier) == len(steps)))
        else:
            pays = not steps or layer.weights.size > _WEIGHTS_WORTH_THE_CODE
        if not pays:
            return None
        self.builder.add_layer(layer)
        self.ends_in_layer = True
        return layer

    def _sum(self, value: Affine) -> Sum:
        """Its offset is left to the answer, where it has all 32 bits."""
        if layer := self._layer([Affine(0, value.weights)]):
            return Sum({}, layer.sum_shift, value.offset, *layer.sum_bounds[0].tolist())
        self.builder.add_up(total := self.builder.rounded(value, self.builder.finest_shift(value)))
        return total

    def _scaled(self, total: Sum, ends: tuple[int, int]) -> Answer:
        if self.output_shift is None:
            most = math.ldexp(max(map(abs, ends)), -total.shift) + abs(total.offset)
            shift = 30 - exponent_above(most)
            self.output_shift = min(total.shift, shift) if any(ends) else shift
        change = (self.output_shift - total.shift) * any(ends)
        offset = scaled(total.offset, self.output_shift)
        if abs(change) > 30 or math.ldexp(max(map(abs, ends)), change) + abs(offset) >= MOST:
            raise UnfitError("its output does not fit 32 bits at its scale")
        return Answer(change, offset)

    def value(self, value: Affine, limits: Interval | None) -> Answer:
        total = self._sum(value)
        ends = total.low, total.high
        if limits:
            low, high = (scaled(limit - total.offset, total.shift) for limit in limits)
            if low > total.high or high < total.low:
                raise UnfitError("its value is always at one of its limits")
            if low > total.low or high < total.high:
                ends = max(low, total.low), min(high, total.high)
                return self._scaled(total, ends)._replace(limits=ends)
        return self._scaled(total, ends)

    def one_of_two(
        self, value: Affine, cut: float, or_equal: bool, outcomes: tuple[int, ...]
    ) -> Answer:
        """The threshold on the sum says just what the scaled cut says of the output."""
        total = self._sum(value)
        answer = self._scaled(total, (total.low, total.high))
        assert self.output_shift is not None
        level = scaled(cut, self.output_shift) - or_equal - answer.offset
        threshold = level >> answer.shift if answer.shift >= 0 else (level + 1 << -answer.shift) - 1
        threshold = min(max(threshold, total.low - 1), total.high)
        return answer._replace(threshold=threshold, outcomes=outcomes)

    def highest(self, scores: Sequence[Affine]) -> Answer:
        builder = self.builder
        if layer := self._layer(scores):
            ends = int(layer.sum_bounds.min()), int(layer.sum_bounds.max())
            return self._scaled(Sum({}, layer.sum_shift, 0, *ends), ends)
        largest = max(abs(score.offset) for score in scores) / (0.98 * MOST_NUMBER * builder.one)
        shifts = [builder.finest_shift(s, abs(s.offset)) for s in scores if s.weights]
        shift, most = min([*shifts, *[-exponent_above(largest)] * bool(largest)], default=0), 0
        for score in scores:
            builder.add_up(total := builder.rounded(score, shift))
            bias = round(math.ldexp(total.offset, shift - builder.bits))
            builder.emit(Operation(SCORE, 0, bias))
            most = max(most, max(-total.low, total.high) + abs(bias) * builder.one)
            if most > MOST or abs(bias) > MOST_NUMBER:
                raise UnfitError("a score needs more than 32 bits")
        return self._scaled(Sum({}, shift, 0, -most, most), (-most, most))
