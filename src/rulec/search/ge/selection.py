"""Lexicase selection, for all of a generation's parents at once."""

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array

_DEPTH = 48  # Cases that each parent is chosen by. Few candidates are still tied after so many.
_MOST_CASES = 256  # That one generation draws those from.


def lexicase(rng: Generator, passes: Array, count: int) -> Array:
    """`passes` is candidates by cases. Each parent takes the cases in its own order, and keeps
    the candidates that pass, unless none does. Of those left, the first wins."""
    n_candidates, n_cases = passes.shape
    if not n_cases:
        return np.zeros(count, np.intp)
    padded = np.zeros((n_cases + 1, -(-n_candidates // 64) * 64), bool)
    padded[:-1, :n_candidates], padded[-1, :n_candidates] = passes.T, True
    words = np.packbits(padded, axis=1, bitorder="little").view(np.uint64).T.copy()
    pools = words[:, -1:].repeat(count, axis=1)
    for cases in rng.integers(n_cases, size=(min(_DEPTH, 3 * n_cases), count)):
        passed = pools & words.take(cases, axis=1)
        pools &= passed | (np.bitwise_or.reduce(passed) == 0) * ~np.uint64(0)
    first = (pools != 0).argmax(axis=0)
    word = pools[first, np.arange(count)]
    winners: Array = 64 * first + np.bitwise_count(~word & (word - np.uint64(1)))
    return winners


def passes_of_misses(rng: Generator, misses: Array) -> Array:
    """From packed bits, on a sample of the rows that tell the candidates apart."""
    telling = np.bitwise_or.reduce(misses) & ~np.bitwise_and.reduce(misses)
    rows = np.flatnonzero(np.unpackbits(telling.view(np.uint8), bitorder="little"))
    rows = rng.permutation(rows)[:_MOST_CASES]
    passes: Array = misses.view(np.uint8)[:, rows // 8] & (1 << rows % 8).astype(np.uint8) == 0
    return passes


def passes_within_epsilon(errors: Array) -> Array:
    """A candidate passes within the case's median absolute deviation of the least error."""
    errors = np.nan_to_num(errors, nan=1e30).clip(max=1e30)
    epsilon = np.median(np.abs(errors - np.median(errors, axis=0)), axis=0)
    passes: Array = errors <= errors.min(axis=0) + epsilon
    return passes
