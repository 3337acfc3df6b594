"""What evolution chooses about a network, and its mutations."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numpy.random import Generator

from rulec.search.units.shapes import Shape

_DECAY_FACTOR = 6
_NOISES = (0, 0.12, 0.3)
_LIMITS = (4, 16)
_FEWER_INPUTS, _FEWER_UNITS = 0.6, 0.35


class Structure(NamedTuple):
    """The budget then settles how wide the layers are."""

    shapes: tuple[Shape, ...]
    """One for each layer of units."""
    bits: int = 4
    """Of a weight. Three take the room of four, but their sums may fit an AVR's 16 bits."""
    input_share: float = 1
    width_share: float = 1
    """Of the units that the budget allows."""
    limit: float = _LIMITS[0]
    """The deviations at which inputs are clamped."""
    decay: float = 1
    """Of the usual weight decay."""
    noise: float = 0
    """Added to the inputs in training, in deviations."""
    is_taught: bool = False
    plain: int = 0
    """Which of the plain rules stands beside it; 0 for none."""

    def crossed(self, parent: Structure, other: Structure) -> Structure:
        """With every gene in which the other differs from their parent, unless this one does."""
        genes = zip(self, parent, other, strict=True)
        own: list[Any] = [mine if mine != base else theirs for mine, base, theirs in genes]
        return Structure(*own)


class Symptoms(NamedTuple):
    """What a parent's fit says about the mutations that are worth their time."""

    overfits: bool
    is_plain_near: bool
    """Whether the plain rule does nearly as well."""
    has_long_tails: bool
    has_costly_inputs: bool
    """Whether they are many, and most weights are theirs."""


def _after(values: Sequence[float], value: float) -> float:
    return values[min(values.index(value) + 1, len(values) - 1)]


def mutations(
    parent: Structure, symptoms: Symptoms, shapes: Sequence[Shape], rng: Generator
) -> Iterator[Structure]:
    """Each changes one gene. The likelier to help come first."""
    own, change = parent.shapes, parent._replace
    if len(own) < 2:
        yield change(shapes=(*own, own[0] if own else shapes[0]))
    if symptoms.overfits:
        yield change(decay=parent.decay * _DECAY_FACTOR)
        yield change(is_taught=True)
    if own:
        yield change(shapes=own[:-1], bits=parent.bits if own[1:] else 8)
    if symptoms.is_plain_near:
        yield change(plain=parent.plain + 1)
    if symptoms.has_costly_inputs:
        yield change(input_share=parent.input_share * _FEWER_INPUTS)
    yield change(bits=4 if parent.bits == 8 else 8)
    if own and (others := [shape for shape in shapes if shape != own[0]]):
        yield change(shapes=(others[rng.integers(len(others))], *own[1:]))
    if symptoms.has_long_tails:
        yield change(limit=_after(_LIMITS, parent.limit))
    if symptoms.overfits:
        yield change(noise=_after(_NOISES, parent.noise))
        yield from [change(width_share=parent.width_share * _FEWER_UNITS)] * bool(own)
    yield change(decay=parent.decay / _DECAY_FACTOR)
