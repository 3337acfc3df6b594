"""The filter that passes a band of frequencies."""

import math
from functools import lru_cache

import numpy as np

_MOST_TAP, _LONGEST, _SHORTEST = 127, 256, 8
_CYCLES = 2  # Of the band's width, which the filter spans. Fewer let in its neighbours.


def filter_span(width: float, window: int) -> int:
    """How many samples back it reads: a power of two, as a history is, within half the window."""
    most = min(1 << max(window // 2, 1).bit_length() - 1, _LONGEST)
    return min(max(1 << round(math.log2(_CYCLES / max(width, 1e-9))), _SHORTEST), most)


def width_for(span: int) -> float:
    return _CYCLES / span


@lru_cache(maxsize=4096)
def taps_for(low: float, high: float, window: int) -> tuple[tuple[int, ...], int]:
    """Whole taps and their exponent. They are a sinc under a Hann window, with a greatest gain of
    one, and they add up to zero, so that no band holds the signal's level."""
    span = filter_span(high - low, window)
    times, hann = np.arange(span + 1) - span / 2, np.hanning(span + 3)[1:-1]
    taps = hann * np.sinc((high - low) * times) * np.cos(np.pi * (high + low) * times)
    taps -= hann * (taps.sum() / hann.sum())
    taps /= np.abs(np.fft.rfft(taps, 16 * _LONGEST)).max() or 1
    exponent = math.frexp(float(np.abs(taps).max()) / (_MOST_TAP - 1))[1]
    # Rounding the running sum keeps the total at zero.
    whole = np.diff(np.ldexp(taps, -exponent).cumsum().round(), prepend=0)
    return tuple(whole.astype(int).tolist()), exponent
