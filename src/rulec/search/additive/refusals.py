"""Shapes of terms that keep being refused, and would crowd out the rest.

A shape is a term with any constants. Zero stands for a term that evolution did not give.
"""

from collections import Counter

_CHANCES = 3  # For a shape that other constants might make acceptable.
_REVIVAL = 0.85  # Of the error. A true jump looks like a ramp until much of the rest is explained.


class Refusals:
    def __init__(self) -> None:
        self._errors: dict[int, float] = {}
        """For each refused shape, the error below which it may come back."""
        self._doubts: Counter[int] = Counter()
        self.count = 0
        """Of the refusals that leave a next step something new to find."""

    def ban(self, shape: int, is_news: bool = True) -> None:
        """It is no news if the grammar gives such shapes all the time."""
        self._errors |= {} if is_news else {shape: 0}
        self.suspend(shape, 0)

    def suspend(self, shape: int, error: float) -> None:
        """Until the sum's error is well below this."""
        self.count += bool(shape) and shape not in self._errors
        self._errors[shape] = _REVIVAL * error

    def doubt(self, shape: int, error: float) -> None:
        self._doubts[shape] += 1
        if self._doubts[shape] % _CHANCES == 0:
            self.suspend(shape, error)

    def shapes(self, error: float) -> list[int]:
        """Those that are still refused at this error."""
        self._errors = {shape: least for shape, least in self._errors.items() if error >= least}
        return [shape for shape in self._errors if shape]
