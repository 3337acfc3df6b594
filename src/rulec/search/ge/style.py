"""How a population is bred, where the user has not said."""

from typing import NamedTuple


class Style(NamedTuple):
    population: int
    patience: int
    """Generations without progress before a restart."""
    rows: int
    """That an island sees. The last population sees at least twice as many."""
    steps: int = 0
    """Of descent, at most, for each child."""
    progress: float = 0.01
    """The share of its cost that the best rule must save, for that to count."""
    seeks_law: bool = False
    room: tuple[float, float] | None = None
    """The range of the limit on size after a restart, in multiples of the smallest sentence."""


BY_THRESHOLDS = Style(300, 10, 4096)
BY_CASES = Style(500, 40, 4096)
"""Lexicase gathers parts for a long time before the best rule shows it."""
BY_DESCENT = Style(120, 10, 512, steps=2)

LAW_GRAMMAR, POWER_GRAMMAR = "laws", "power-laws"
OF_GRAMMAR = {
    LAW_GRAMMAR: Style(400, 8, 128, steps=3, progress=0.05, seeks_law=True, room=(4, 12)),
    POWER_GRAMMAR: Style(80, 3, 128, steps=16, progress=0.2, seeks_law=True, room=(2.3, 4.5)),
}
"""A law shows on few rows, and a slow gain is only a series that approaches it."""
