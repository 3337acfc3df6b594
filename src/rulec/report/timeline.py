"""A log's signals over time, above its true and predicted labels."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.signature import Signature
from rulec.table.windows import Windows, changes

WIDTH, HEIGHT = 1000, 56
_PANEL_WINDOWS, _MOST_PANELS = 500, 8  # So that a window has about two points of the width.
_MOST_CHANNELS = 12


class Trace(NamedTuple):
    name: str
    low: float
    high: float
    points: list[tuple[int, float]]
    """An outline of the least and the greatest sample at each place."""


class Panel(NamedTuple):
    first: int
    last: int
    """Rows of the log, from one."""
    traces: list[Trace]
    strips: dict[str, list[tuple[float, float, int]]]
    """Runs of one class: where each starts, its width, and the class."""
    lines: dict[str, list[tuple[int, float]]]
    """In place of the strips, a regression's values."""
    span: tuple[float, float]
    """Of those values."""


def _trace(name: str, values: Array, ends: Floats) -> Trace:
    firsts = np.linspace(0, len(values), min(WIDTH, len(values)), endpoint=False).astype(np.intp)
    places = (firsts * WIDTH // len(values)).tolist()
    lows, highs = (end.reduceat(values.astype(np.float64), firsts) for end in (np.fmin, np.fmax))
    heights = np.interp(np.append(highs, lows[::-1]), ends, (HEIGHT, 0)).round(1).tolist()
    points = [(x, y) for x, y in zip(places + places[::-1], heights, strict=True) if y == y]
    return Trace(name, float(ends[0]), float(ends[1]), points)


def _runs(classes: Array, lefts: Floats, rights: Floats) -> list[tuple[float, float, int]]:
    """Where there are more windows than points, a sample of them is drawn."""
    step = len(classes) // WIDTH + 1
    classes, lefts, rights = classes[::step], lefts[::step], rights[step - 1 :: step]
    rights = np.append(rights, [WIDTH] * (len(lefts) - len(rights)))
    is_first = changes(classes) | np.append(True, lefts[1:] > rights[:-1] + 1)
    lasts = np.append(is_first[1:], True)
    runs = lefts[is_first].round(1), (rights[lasts] - lefts[is_first]).round(1), classes[is_first]
    return [(left, width, int(own)) for left, width, own in np.column_stack(runs).tolist()]


def _line(values: Floats, places: Floats, span: tuple[float, float]) -> list[tuple[int, float]]:
    rows = slice(None, None, len(values) // WIDTH + 1)
    heights = np.interp(values[rows], span, (2 * HEIGHT, 0)).round(1).tolist()
    return list(zip(places[rows].astype(int).tolist(), heights, strict=True))


def panels(windows: Windows, answers: Array, signature: Signature) -> list[Panel]:
    window, samples = windows.log.window, list(windows.log.samples.items())[:_MOST_CHANNELS]
    ends = {c: np.array([np.fmin.reduce(v), np.fmax.reduce(v)], float) for c, v in samples}
    both = np.append(windows.truth, answers)
    span = float(both.min()), float(both.max())
    count, drawn = min(len(windows) // _PANEL_WINDOWS + 1, _MOST_PANELS), []
    for rows in np.array_split(np.arange(len(windows)), count):
        starts, labels = (
            windows.starts[rows],
            {"true": windows.truth[rows], "predicted": answers[rows]},
        )
        first, last = int(starts[0]), int(starts[-1]) + window.length
        traces = [_trace(window.columns[c].name, v[first:last], ends[c]) for c, v in samples]
        lefts, rights = (
            (starts + own - first) * WIDTH / (last - first) for own in (0, window.length)
        )
        if signature.classes:
            strips = {name: _runs(own, lefts, rights) for name, own in labels.items()}
            drawn.append(Panel(first + 1, last, traces, strips, {}, span))
        else:
            lines = {name: _line(own, (lefts + rights) / 2, span) for name, own in labels.items()}
            drawn.append(Panel(first + 1, last, traces, {}, lines, span))
    return drawn
