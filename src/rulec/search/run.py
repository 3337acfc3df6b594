"""What a method is given, and what it returns."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from rulec.native.threads import Team
from rulec.options import Options
from rulec.rule.rule import Rule
from rulec.search.checkpoints import Checkpoints
from rulec.table.dataset import Dataset


@dataclass
class Monitor:
    """Carries progress out of a search, and the order to stop into it."""

    show: Callable[[float, str], None] = lambda _share, _status: None
    """Called with the share of the search that is done, and a few words."""
    warn: Callable[[str], None] = lambda _message: None
    deadline: float = inf
    is_interrupted: bool = False
    was_cut_short: bool = False
    history: list[float] = field(default_factory=list)
    """The search's own loss after each of its rounds, thinned to a bounded length."""
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    evaluations: int = 0
    """How many rules the ge method scored."""
    _rounds: int = 0
    _stride: int = 1

    def should_stop(self) -> bool:
        self.was_cut_short = self.is_interrupted or time.monotonic() > self.deadline
        return self.was_cut_short

    def record(self, loss: float) -> None:
        if self._rounds % self._stride == 0 and loss < inf:
            self.history.append(float(f"{loss:.4g}"))
            if len(self.history) == 200:
                self.history, self._stride = self.history[::2], 2 * self._stride
        self._rounds += 1


class Run(NamedTuple):
    data: Dataset
    options: Options
    seed: int
    threads: int
    monitor: Monitor
    start: Rule | None = None

    def team(self) -> Team:
        self.monitor.checkpoints.team = Team(self.threads)
        return self.monitor.checkpoints.team

    @contextmanager
    def pool(self) -> Iterator[ThreadPoolExecutor]:
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                yield pool
            except BaseException:
                self.monitor.is_interrupted = True  # Lets the pool's threads end.
                raise


class Candidate(NamedTuple):
    rule: Rule
    estimate: float | None = None
    """The error expected on new rows, where the method has held some out."""


class Outcome(NamedTuple):
    candidates: list[Candidate]
    chosen: int | None = None
    """None leaves the choice to the compiled rules' training error."""
