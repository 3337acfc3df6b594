"""Limits on the flash and the cycles of an int32 export."""

from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

CPUS = ("cortex-m0", "cortex-m4", "avr")
USUAL_CPU = "cortex-m4"


class Cost(NamedTuple):
    bytes: float
    """Of flash, once linked."""
    cycles: float
    """Of one prediction, at its slowest."""

    def __str__(self) -> str:
        return f"{self.bytes:,.0f} bytes and {self.cycles:,.0f} cycles"


class Budget(NamedTuple):
    cpu: str
    most: Cost = Cost(inf, inf)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Budget | None:
        """From a fit's options, or from those that a model records."""
        cpu, limits = settings.get("cpu"), [settings.get(f"max_{name}") for name in Cost._fields]
        most = Cost(*(each if isinstance(each, int) else inf for each in limits))
        return cls(cpu, most) if cpu in CPUS else None

    @property
    def is_limited(self) -> bool:
        return min(self.most) < inf

    def admits(self, cost: Cost) -> bool:
        """An infinite cost is that of a rule with no int32 export."""
        return cost.bytes <= self.most.bytes and cost.cycles <= self.most.cycles and inf not in cost

    def __str__(self) -> str:
        limits = (f"{n:,} {name}" for name, n in self.most._asdict().items() if n < inf)
        return f"{' and '.join(limits)} on {self.cpu}"
