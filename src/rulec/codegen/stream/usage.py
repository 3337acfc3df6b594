"""What a stream holds and does, by the names of the cost model's prices."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rulec.codegen.costs import Usage
from rulec.codegen.stream.layout import (
    history_length,
    kept_bytes,
    n_open,
    opening_phase,
    split,
    stored_bytes,
    total_range,
    working_bits,
)
from rulec.rule.signature import Window
from rulec.signals.integers import (
    CHANNEL,
    DEVIATION,
    FILTER,
    LAG,
    LEVEL,
    NUMBER,
    ROOT,
    RUNNING,
    SUM,
    TOTALS,
    Whole,
    of_every_sample,
)

FORM = "stream"
_FEW_FEATURES = 5  # With so few, the values stay in registers and the fields within short reach.
_KINDS = {"sub": "add", "neg": "add", "square": "mul", "max": "min", "if": "min"}
_KINDS |= {"eq": "gt", "ne": "gt"}


class Item(NamedTuple):
    """A piece of code or state. Features that need the same piece pay for it once."""

    owner: object
    kind: str
    rate: float = 0
    """How often it runs, for each sample."""
    ram: int = 0
    data_bytes: int = 0


def _history(reader: Whole) -> Iterator[Item]:
    kept, length = reader.args[0], history_length(reader)
    size = kept_bytes(kept, [reader])
    is_own = kept.op not in (CHANNEL, RUNNING)  # The state then holds its newest value too.
    yield Item(kept, "keep" + " own" * is_own, 1, size * (1 + is_own))
    for power in range(length.bit_length() - 1):
        yield Item((kept, power), "" if power else "ring", not power, size << power)


def _total(total: Whole, window: Window) -> Iterator[Item]:
    size, count = stored_bytes(*total_range(total, window)), n_open(total, window)
    kind, rate = "sum" if total.op == SUM else "extreme", 1 / window.stride
    yield Item(total, f"{kind} {size}", rate, size * count)
    yield Item(opening_phase(total, window), "phase", rate)
    yield Item(total, f"older {size}" * (count > 1), 1 / window.hop)
    yield Item(total, f"loop of older {size}" * (count > 2), (count - 2) / window.hop)


def _operation(whole: Whole, rate: float, place: str = "") -> Iterator[Item]:
    bits, kind = working_bits(whole), _KINDS.get(whole.op, whole.op)
    if kind == "mul" and (factor := whole.args[-1]).op == NUMBER and factor.low.bit_count() == 1:
        kind = "up"
    name = kind if kind in (ROOT, DEVIATION, LEVEL) else f"{kind} {bits}"
    yield Item(whole, name + place, rate)
    if kind in (ROOT, DEVIATION, LEVEL) or bits > 32:
        yield Item(None, f"any {name}")
    if kind in ("up", "down") and not place:
        n_bits = whole.numbers[0] if kind == "down" else whole.args[1].bits - 1
        yield Item(whole, f"bit shifted {bits}", rate * n_bits)


def _of_sample(whole: Whole, rate: float, window: Window) -> Iterator[Item]:
    size = stored_bytes(whole.low, whole.high)
    if whole.op == CHANNEL:
        channel = window.by_column[whole.numbers[0]]
        n_gaps = len(window.columns[channel.column].notation.gap_numbers)
        yield from (Item(whole, CHANNEL, 1, size), Item(whole, "origin" * bool(channel.origin), 1))
        yield from (Item((whole, gap), "gap", 1) for gap in range(n_gaps))
    elif whole.op == LAG:
        yield from (Item(whole, LAG, rate), *_history(whole))
    elif whole.op == RUNNING:
        yield Item(whole, f"{RUNNING} {max(size, 2)}", 1, size)
    elif whole.op == FILTER:
        count = len(whole.numbers)
        yield from (Item(whole, FILTER, rate * count, 0, count), Item(None, "any filter"))
        yield from _history(whole)
    else:
        yield from _total(whole, window) if whole.op in TOTALS else _operation(whole, rate)


def items_of(roots: Sequence[Whole], window: Window) -> frozenset[Item]:
    per_sample, per_window = split(roots)
    eager, lazy_rate = set(of_every_sample(per_sample)), 1 / window.stride
    items = [Item(None, "push", 1), Item(None, "take", lazy_rate)]
    items += (Item(root, "feature", 1 / window.hop) for root in roots)
    for whole in per_sample:
        items += _of_sample(whole, 1 if whole in eager else lazy_rate, window)
    for whole in per_window:
        items += _operation(whole, 1 / window.hop, " in a window")
    return frozenset(item for item in items if item.kind or item.ram)


def usage_of_items(items: Collection[Item]) -> Usage:
    """Its cycles are those of a sample, on average."""
    cycles: Counter[str] = Counter()
    for item in items:
        cycles[item.kind] += item.rate  # type: ignore[assignment]
    code = Counter(item.kind for item in items)
    return Usage(
        FORM, code["feature"] <= _FEW_FEATURES, sum(item.data_bytes for item in items), code, cycles
    )
