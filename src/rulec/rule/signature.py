"""What a rule reads and what it answers."""

from dataclasses import dataclass

Label = str | int | float | bool


@dataclass(frozen=True)
class Feature:
    name: str
    categories: tuple[str, ...] = ()
    """The names behind the codes 0, 1, ...; empty for a numeric column."""
    fill: float = 0.0
    """What a missing or infinite number is read as: the training median."""


@dataclass(frozen=True)
class Signature:
    features: tuple[Feature, ...]
    target: str
    classes: tuple[Label, ...] = ()
    """Empty for regression."""
    fallback: float = 0.0
    """A regression's answer when its value is not finite: the training mean."""

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.classes]
