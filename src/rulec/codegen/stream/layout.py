"""What a stream keeps between samples, and how wide each of its numbers is.

A total has one running value, which restarts whenever a window takes in its first sample. Each
older window that is still open has one more, which holds its total up to that restart.
"""

from collections.abc import Sequence
from functools import cached_property

from rulec.rule.signature import Window
from rulec.signals.integers import (
    CHANNEL,
    FILTER,
    LAG,
    NUMBER,
    RUNNING,
    SUM,
    TOTALS,
    Whole,
    in_order,
    of_every_sample,
    span_of,
)

_STACK_BYTES, _STACK_BYTES_PER_FEATURE = 136, 6  # As measured on a Cortex-M0.


def bits_for(most: int) -> int:
    """Of the type that it is worked out in."""
    return next(bits for bits in (16, 32, 64) if most < 1 << bits - 1)


def working_bits(whole: Whole) -> int:
    return bits_for(max(each.most for each in (whole, *whole.args)))


def stored_bytes(low: int, high: int) -> int:
    return 1 if low >= 0 and high < 256 else bits_for(max(-low, high)) // 8


def total_range(total: Whole, window: Window) -> tuple[int, int]:
    """Between windows that do not overlap, a sum runs on until the next begins."""
    count = max(total.numbers[0], window.hop // window.stride) if total.op == SUM else 1
    return min(total.args[0].low * count, 0), max(total.args[0].high * count, 0)


def n_open(total: Whole, window: Window) -> int:
    return -(-span_of(total) // window.hop)


def opening_phase(total: Whole, window: Window) -> int:
    return (window.length - span_of(total)) % window.hop


def history_length(reader: Whole) -> int:
    """That a lag or a filter needs: a power of two, so that one counter serves every history."""
    samples = reader.numbers[0] if reader.op == LAG else len(reader.numbers) - 1
    return 1 << (samples - 1).bit_length()


def stack_bytes(n_features: int) -> int:
    return _STACK_BYTES + _STACK_BYTES_PER_FEATURE * n_features


def split(roots: Sequence[Whole]) -> tuple[list[Whole], list[Whole]]:
    """What is worked out for each sample, totals included, and what for each window."""
    wholes = [whole for whole in in_order(roots) if whole.op != NUMBER]
    later: dict[Whole, None] = {}
    for whole in wholes:
        if any(arg.op in TOTALS or arg in later for arg in whole.args):
            later[whole] = None
    return [whole for whole in wholes if whole not in later], list(later)


class Layout:
    def __init__(self, roots: Sequence[Whole], window: Window) -> None:
        self.window = window
        self.per_sample, self.per_window = split(roots)
        self.channels = [whole for whole in self.per_sample if whole.op == CHANNEL]
        self.totals = [whole for whole in self.per_sample if whole.op in TOTALS]

    @cached_property
    def eager(self) -> list[Whole]:
        """Worked out for every sample, and not once in a stride."""
        return [whole for whole in of_every_sample(self.per_sample) if whole.op != NUMBER]

    @cached_property
    def handed_over(self) -> list[Whole]:
        """The eager ones that the state holds for the rest to read. A lag is read anew."""
        eager = set(self.eager)
        readers = (whole for whole in self.per_sample if whole not in eager and whole.op != LAG)
        read = {arg for whole in readers for arg in whole.args}
        has_field = (CHANNEL, RUNNING)
        return [w for w in self.eager if w.op in has_field or (w in read and w.op != LAG)]

    @cached_property
    def histories(self) -> dict[Whole, int]:
        lengths: dict[Whole, int] = {}
        for whole in self.per_sample:
            if whole.op in (LAG, FILTER):
                kept = whole.args[0]
                lengths[kept] = max(lengths.get(kept, 1), history_length(whole))
        return lengths


def kept_bytes(kept: Whole, readers: Sequence[Whole]) -> int:
    """Of one sample in its history. A filter reads 16 bits."""
    is_filtered = any(each.op == FILTER and each.args[0] is kept for each in readers)
    return 2 if is_filtered else stored_bytes(kept.low, kept.high)
