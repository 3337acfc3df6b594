"""Reading a rule's columns into slots."""

import math
from collections.abc import Mapping

from rulec.codegen.interface import MOST, Interface, gap_codes, passable, scaled
from rulec.codegen.loops.affine import EXACTLY, Affine, exponent_above
from rulec.codegen.loops.builder import Builder
from rulec.codegen.loops.program import Read
from rulec.errors import UnfitError
from rulec.rule.digits import shortest_near
from rulec.rule.interval import UNBOUNDED, Interval
from rulec.rule.signature import Signature
from rulec.table.spread import Spread

_MOST_DOWN, _ROUNDING = 31, 1e-6
_WAYS_TO_A_POLE = 0.2, 0.7  # Of the room that a wide export would take: without headroom, and with.


class Inputs:
    """A read holds its column within a power of two of the fill. That is the column's range; or
    else it is a clamp that the rule itself has, which then costs nothing."""

    def __init__(
        self,
        builder: Builder,
        signature: Signature,
        spreads: Mapping[int, Spread],
        interface: Interface,
        clear_of_poles: Mapping[int, Interval],
        headroom: float,
    ) -> None:
        self.builder, self.features, self.spreads = builder, signature.features, spreads
        self.declared, self.clear, self.headroom = interface.ranges, clear_of_poles, headroom
        self.shifts = dict(interface.input_shifts)
        self._raw_ranges: dict[int, Interval] = {}
        self._clamps: dict[int, Interval] = {}

    def _reach(self, column: int) -> int:
        """The exponent of how far its range goes from the fill."""
        fill, quantiles = self.features[column].fill, self.spreads[column].quantiles
        ends = self.declared.get(column, (quantiles[0], quantiles[-1]))
        reach = max(abs(end - fill) for end in ends) or abs(fill) or 1
        if column in self.declared:
            return exponent_above(reach)
        low, high = self._clamps.get(column, (0, 0))
        return exponent_above(max(reach * self.headroom, (high - low) / 2.001))

    def settle_shift(self, column: int, exponent: int | None) -> None:
        """Unless it is given, a caller's scale is the one that the first read needs."""
        exponent = self._reach(column) if exponent is None else exponent
        is_whole, finest = self.spreads[column].is_whole, self.builder.bits - exponent
        most = max(map(abs, self.spreads[column].quantiles)) + math.ldexp(1, exponent)
        finest = min(0 if is_whole and most < MOST / 4 else finest, 30 - exponent_above(most))
        self.shifts.setdefault(column, finest)

    def range_of(self, column: int) -> Interval:
        """Where the rule only reads it through a clamp, that is within the range."""
        reach, fill = math.ldexp(1, self._reach(column)), self.features[column].fill
        ends = [
            *self.declared.get(column, (fill - reach, fill + reach)),
            *self._clamps.get(column, ()),
        ]
        low, high = self._raw_ranges.get(column, (min(ends), max(ends)))
        least, most = passable(self.shifts[column])
        return max(low, least), min(high, most)

    def _gaps(self, column: int) -> tuple[int, ...]:
        return gap_codes(self.features[column].gap_numbers, self.shifts.get(column, 0))

    def _read(self, column: int, exponent: int) -> Affine:
        self.settle_shift(column, exponent)
        shift, bits = self.shifts[column], self.builder.bits
        down, up = max(exponent + shift - bits, 0), max(bits - exponent - shift, 0)
        centre = scaled(self.features[column].fill, shift) >> down
        if up > bits or down > _MOST_DOWN or abs(centre) > MOST - (2 << bits):
            raise UnfitError(f"{self.features[column].name} does not fit 16 bits at its scale")
        half = 0 if self.spreads[column].is_whole and shift >= 0 else math.ldexp(0.5, up - down)
        blur = (1 - 1e-6 if down else half + EXACTLY[0], half + EXACTLY[1])
        slot = self.builder.read(Read(column, down, centre, up, self._gaps(column)), blur)
        return Affine(math.ldexp(centre, down - shift), {slot: math.ldexp(1, exponent - bits)})

    def _clear_range(self, column: int) -> Interval:
        """Near a pole values grow fast, so without headroom the range stays well away."""
        quantiles, share = self.spreads[column].quantiles, _WAYS_TO_A_POLE[self.headroom > 1]

        def nearer(end: float, seen: float) -> float:
            room = share * (end - seen)
            return end if math.isinf(end) else shortest_near(seen + room, abs(room) / 10)

        low, high = self.clear.get(column, UNBOUNDED)
        return nearer(low, quantiles[0]), nearer(high, quantiles[-1])

    def value(self, column: int) -> Affine:
        builder = self.builder
        if self.features[column].categories:  # Missing is then the code -1.
            return Affine(-1, {builder.read(Read(column, 0, -1, 0)): 1})
        value = self._read(column, self._reach(column))
        low, high = self.declared.get(column) or self._clear_range(column)
        least, most = builder.bounds(value)
        self._raw_ranges[column] = max(low, least), min(high, most)
        return builder.at_most(builder.at_least(value, low), high)

    def clamped(self, column: int, low: float, high: float) -> Affine | None:
        """Less the clamp's middle; or None, if no read can do that clamp."""
        feature, (least, most) = self.features[column], self.declared.get(column, UNBOUNDED)
        if feature.categories or not 0 < high - low < math.inf:
            return None
        exponent, spread = round(math.log2(high - low)) - 1, self.spreads[column]
        reach, centre = (
            math.ldexp(1, exponent),
            round(feature.fill) if spread.is_whole else feature.fill,
        )
        if max(abs(centre - reach - low), abs(centre + reach - high)) > _ROUNDING * reach:
            return None
        if least > max(low, spread.quantiles[0]) or most < min(high, spread.quantiles[-1]):
            return None  # A declared range that cuts into the training values must be kept.
        self._clamps[column] = low, high
        return Affine(0, self._read(column, exponent).weights)

    def is_missing(self, column: int) -> Affine:
        """Shifted so far down, any other input is -1 or 0."""
        slot = self.builder.read(Read(column, _MOST_DOWN, -2, 0, self._gaps(column)))
        return self.builder.is_positive(Affine(0.5, {slot: -1}))
