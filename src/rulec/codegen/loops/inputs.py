"""Reading a rule's columns into slots."""

import math
from collections.abc import Mapping

from rulec.codegen.interface import MOST, Interface, passable, scaled
from rulec.codegen.loops.affine import EXACTLY, Affine, exponent_above
from rulec.codegen.loops.builder import Builder
from rulec.codegen.loops.program import Read
from rulec.errors import UnfitError
from rulec.rule.digits import shortest_near
from rulec.rule.interval import UNBOUNDED, Interval
from rulec.rule.signature import Signature
from rulec.table.spread import Spread

_MOST_DOWN = 31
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

    def _reach(self, column: int) -> int:
        """The exponent of how far its range goes from the fill."""
        fill, quantiles = self.features[column].fill, self.spreads[column].quantiles
        ends = self.declared.get(column, (quantiles[0], quantiles[-1]))
        reach = max(abs(end - fill) for end in ends) or abs(fill) or 1
        return exponent_above(reach * (1 if column in self.declared else self.headroom))

    def settle_shift(self, column: int, exponent: int | None) -> None:
        """Unless it is given, a caller's scale is the one that the first read needs."""
        exponent = self._reach(column) if exponent is None else exponent
        is_whole, finest = self.spreads[column].is_whole, self.builder.bits - exponent
        most = max(map(abs, self.spreads[column].quantiles)) + math.ldexp(1, exponent)
        finest = min(0 if is_whole and most < MOST / 4 else finest, 30 - exponent_above(most))
        self.shifts.setdefault(column, finest)

    def range_of(self, column: int) -> Interval:
        """Where the rule only reads it through its own clamps, any value is in range."""
        reach, fill = math.ldexp(1, self._reach(column)), self.features[column].fill
        low, high = self._raw_ranges.get(column) or self.declared.get(
            column, (fill - reach, fill + reach)
        )
        least, most = passable(self.shifts[column])
        return max(low, least), min(high, most)

    def _gaps(self, column: int) -> tuple[int, ...]:
        feature = self.features[column]
        codes = () if feature.categories else feature.notation.gap_numbers
        whole = (scaled(code, self.shifts.get(column, 0)) for code in codes)
        return tuple(code for code in whole if abs(code) < MOST)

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
        low, high = (
            end
            if math.isinf(end)
            else shortest_near(seen + share * (end - seen), abs(end - seen) / 20)
            for seen, end in zip(
                (quantiles[0], quantiles[-1]), self.clear.get(column, UNBOUNDED), strict=True
            )
        )
        return low, high

    def value(self, column: int) -> Affine:
        builder = self.builder
        if self.features[column].categories:  # Missing is then the code -1.
            return Affine(-1, {builder.read(Read(column, 0, -1, 0)): 1})
        value = self._read(column, self._reach(column))
        low, high = self.declared.get(column) or self._clear_range(column)
        least, most = builder.bounds(value)
        self._raw_ranges[column] = max(low, least), min(high, most)
        return builder.at_most(builder.at_least(value, low), high)

    def exponent_of(self, column: int, ends: Interval) -> int | None:
        """Of a clamp that a read can do, if this is one."""
        (low, high), fill = ends, self.features[column].fill
        least, most = self.declared.get(column, UNBOUNDED)
        if self.features[column].categories or not low < high:
            return None
        exponent = round(math.log2(high / 2 - low / 2))
        reach, middle = math.ldexp(1, exponent), low / 2 + high / 2
        centre = round(fill) if self.spreads[column].is_whole else fill
        is_read = max(abs(high / 2 - low / 2 - reach), abs(middle - centre)) < 1e-9 * reach
        quantiles = self.spreads[column].quantiles
        return exponent if is_read and least <= quantiles[0] and quantiles[-1] <= most else None

    def clamped(self, column: int, exponent: int) -> Affine:
        """Less the clamp's middle."""
        return Affine(0, self._read(column, exponent).weights)

    def is_missing(self, column: int) -> Affine:
        """Shifted so far down, any other input is -1 or 0."""
        slot = self.builder.read(Read(column, _MOST_DOWN, -2, 0, self._gaps(column)))
        return self.builder.is_positive(Affine(0.5, {slot: -1}))
