"""What an int32 export costs on a processor, without compiling it.

A cost is a sum of prices. benchmarks/prices.py measures them, and writes prices.json.
"""

import json
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from rulec.budget import Cost

UNROLLED_READS = 2  # A compiler makes what it will of so short a loop.


class Usage(NamedTuple):
    """What an export holds and does, by the names of the prices."""

    form: str
    is_tiny: bool
    """Whether it has so few inputs that it is harder to foretell, and has its own margin."""
    data_bytes: int
    """Which need no price."""
    bytes: Counter[str]
    cycles: Counter[str]

    def _cost(self, cpu: str, is_bound: bool) -> Cost:
        totals = []
        for name in Cost._fields:
            model = _prices()[cpu][self.form][name]
            total = sum(model["prices"].get(key, 0) * n for key, n in getattr(self, name).items())
            margin, slack = model["bounds"][self.is_tiny] if is_bound else (1, 0)
            totals.append(total * margin + slack)
        return Cost(round(totals[0]) + self.data_bytes, round(totals[1]))

    def estimate(self, cpu: str) -> Cost:
        return self._cost(cpu, False)

    def bound(self, cpu: str) -> Cost:
        """With a margin for the most that the prices were seen to fall short."""
        return self._cost(cpu, True)


@cache
def _prices() -> Any:
    return json.loads(files(__package__).joinpath("prices.json").read_text("utf-8"))


class PriceList(NamedTuple):
    """For a search that adds up prices as it goes."""

    prices: dict[str, float]
    slack: float

    def of(self, name: str) -> float:
        return self.prices.get(name, 0)


def price_list(cpu: str, form: str, what: str, is_bound: bool) -> PriceList:
    model = _prices()[cpu][form][what]
    margin, slack = model["bounds"][False] if is_bound else (1, 0)
    return PriceList({name: margin * price for name, price in model["prices"].items()}, slack)
