"""The range of each input over which an integer export gives the rule's answers."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from rulec.codegen.fixed.scales import input_limit, input_shift, whole_value
from rulec.rule.interval import UNBOUNDED, Interval, combined
from rulec.rule.node import Node, apply, const, feature, is_truth, named, rewrite
from rulec.rule.rule import Rule, Step
from rulec.table.spread import Spread

type Ranges = dict[int, Interval]
_MARGINS = (0.03, 0.1, 0.3, 1)  # Beyond the training values, in their ranges.
_BISECTIONS = 5  # Nearer to a pole than this leaves, values grow too large for their bits.


def fullest(spread: Spread) -> Interval:
    limit = input_limit(input_shift(spread))
    return -limit, limit


def _widened(rule: Rule, column: int, spread: Spread, margin: float) -> Interval:
    """To short numbers, and within what the input's scale can hold."""
    (least, most), fill = fullest(spread), rule.signature.features[column].fill
    low, high = min(spread.quantiles[0], fill), max(spread.quantiles[-1], fill)
    if margin == math.inf:
        return least, most
    room = min(margin * ((high - low) or abs(high) or 1), most)
    low, high = (
        min(_short(low - room, room, spread), low),
        max(_short(high + room, room, spread), high),
    )
    return max(low, least), min(high, most)


def _short(end: float, room: float, spread: Spread) -> float:
    """Rounded by much less than `room`, and whole if the column is."""
    digits = 1 - math.floor(math.log10(room)) if room else 400
    return round(end, min(digits, 0) if spread.is_whole else digits) + 0.0


def _poles(rule: Rule, ranges: Ranges) -> int:
    """How many operations may have no finite value, though their operands have one."""
    known: dict[Node, Interval] = {feature(column): ends for column, ends in ranges.items()}
    count = 0

    def bounds(node: Node) -> Interval:
        nonlocal count
        if not node.args:
            return (0, 1) if is_truth(node) else known.get(node, (node.value, node.value))
        operands = tuple(map(bounds, node.args))
        count += (ends := combined(node.op, operands)) == UNBOUNDED and UNBOUNDED not in operands
        return ends

    for step in rule.steps:
        known[named(step.name)] = bounds(whole_value(step))
    return count


def widest_ranges(rule: Rule, spreads: Mapping[int, Spread]) -> Ranges:
    """All that each input's scale holds, but short of any pole that the training values are clear
    of. The rule has no functions left in it."""
    full = {column: fullest(spreads[column]) for column in rule.filled_columns}
    ranges = {column: _widened(rule, column, spreads[column], 0) for column in full}
    if not _poles(rule, full):
        return full
    unavoidable = _poles(rule, ranges)

    def widen(column: int, side: int, end: float) -> bool:
        low, high = ranges[column]
        ends = (low, max(high, end)) if side else (min(low, end), high)
        is_clear = ends == (low, high) or _poles(rule, ranges | {column: ends}) <= unavoidable
        ranges[column] = ends if is_clear else ranges[column]
        return is_clear

    def approach(column: int, side: int, wall: float) -> None:
        for _ in range(_BISECTIONS):
            near = ranges[column][side]
            middle = _short(near / 2 + wall / 2, abs(wall - near) / 2, spreads[column])
            wall = wall if widen(column, side, middle) else middle

    # The ends that a pole holds back take turns, so that none uses up the room of another.
    bound = [(c, side) for c in full for side in (0, 1) if not widen(c, side, full[c][side])]
    for margin in (*_MARGINS, math.inf):
        for column, side in list(bound):
            end = _widened(rule, column, spreads[column], margin)[side]
            if not widen(column, side, end):
                approach(column, side, end)
                bound.remove((column, side))
    return ranges


def narrowed(
    rule: Rule, spreads: Mapping[int, Spread], ranges: Ranges, columns: Collection[int]
) -> Ranges:
    """With those columns' ranges a step nearer to their training values, where any is left."""
    result = dict(ranges)
    for column in columns:
        (low, high), spread = ranges[column], spreads[column]
        steps = (_widened(rule, column, spread, margin) for margin in (*reversed(_MARGINS), 0))
        inside = ((max(low, a), min(high, b)) for a, b in steps)
        result[column] = next((ends for ends in inside if ends != (low, high)), (low, high))
    return result


def clamped(rule: Rule, spreads: Mapping[int, Spread], ranges: Ranges) -> Rule:
    """With each input held to its range, where that is less than its scale holds it to."""
    steps = {
        feature(column): Step(
            f"{rule.signature.features[column].name} in range",
            apply("clamp", feature(column), *map(const, ends)),
        )
        for column, ends in ranges.items()
        if ends != fullest(spreads[column])
    }
    held = (
        rule.mapped(lambda root: rewrite(root, lambda n: named(steps[n].name) if n in steps else n))
        if steps
        else rule
    )
    return replace(rule, steps=(*steps.values(), *held.steps))
