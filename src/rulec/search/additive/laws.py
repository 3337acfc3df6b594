"""Whether held-out rows show that richer terms are a table's law."""

import numpy as np

from rulec.search.additive.standard import LAW_NODES
from rulec.search.stats.loss import EXACT, LAW, NEARLY_EXACT
from rulec.search.stats.selection import Curve

_DECISIVE = 0.4  # Of the plain rule's error, once that has been charged for any greater size.
_NO_WORSE = 1.02
_PROMISING = 0.8  # The same on one fold, for the others to be worth searching.
_NEAR_LAW = 0.05  # Of the variance. Plain terms that leave less may well be tracing a law.
_EARLIER_SIZE, _LEAST_FALL = 0.5, 0.8  # Of the best size, and of the error there.
_LEAST_SIGMAS = 3.0


def _unexplained(curve: Curve) -> float:
    return curve.mean_at(curve.chosen) / (curve.mean_at(0) or 1)


def is_exact(curve: Curve) -> bool:
    return _unexplained(curve) <= 10 * EXACT


def is_near_law(curve: Curve) -> bool:
    return curve.loss.has_noise and _unexplained(curve) < _NEAR_LAW


def is_tracing_a_law(curve: Curve) -> bool:
    """Whether what the terms leave is slight, and their own misfit. Noise would not go on falling
    with the last of the nodes."""
    best = curve.cheapest()
    is_falling = curve.mean_at(best) < _LEAST_FALL * curve.mean_at(_EARLIER_SIZE * best)
    return is_near_law(curve) and (is_falling or _unexplained(curve) < NEARLY_EXACT)


def _ratio(plain: Curve, rich: Curve) -> float:
    """Below one where the rich rule is better. Being half the size counts as halving the error,
    but only for a rule that is no worse."""
    floor = EXACT * plain.mean_at(0) + 1e-300
    own, other = (c.units.mean(c.losses(c.chosen)) + floor for c in (rich, plain))
    ratio = float(np.divide(*rich.loss.as_variance(np.array([own, other]))))
    if not rich.chosen:
        return np.inf
    return ratio * rich.chosen / max(plain.chosen, 1) if ratio <= _NO_WORSE else ratio


def is_promising(plain: Curve, rich: Curve) -> bool:
    """Both curves are of the same held-out rows."""
    return _ratio(plain, rich) <= _PROMISING


def is_decisive(plain: Curve, rich: Curve) -> bool:
    """Among noise, it must also be nearer on clearly more rows, so that a few cannot decide."""
    if (law := rich.of_law()) and is_exact(law):
        return True
    if rich.chosen > LAW_NODES:
        return False
    if rich.loss.has_noise and _unexplained(rich) < LAW and _ratio(plain, rich) <= _DECISIVE:
        return True
    wins = np.sign(plain.losses(plain.chosen) - rich.losses(rich.chosen))
    is_sure = rich.units.mean(wins) > _LEAST_SIGMAS * rich.units.standard_error(wins)[0]
    return bool(is_sure) and _ratio(plain, rich) <= _DECISIVE
