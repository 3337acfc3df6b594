"""When a population restarts, and when it stops."""

import time
from dataclasses import dataclass
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from rulec.native.kernel import Genomes
from rulec.options import Options
from rulec.search.ge.island import Island
from rulec.search.run import Monitor

_FINISHING_SHARE, _FINISHING_SECONDS = 0.05, (0.5, 5)  # For tidying and compiling the rules.
_LAST_STANDARD = 0.3  # The last population counts this much of the usual progress.
_REUNIONS = 0.4  # Of the restarts.
_SHRINKING_PATIENCES = 3  # That an exact rule is given to become smaller.


class Effort(NamedTuple):
    """What a search is to spend. It ends with whichever runs out first."""

    deadline: float = inf
    evaluations: float = inf
    generations: float = inf

    @classmethod
    def of(cls, options: Options, monitor: Monitor) -> Effort:
        now, seconds = time.monotonic(), inf if options.time_limit is None else options.time_limit
        seconds = min(seconds, monitor.deadline - now)
        seconds -= min(np.clip(_FINISHING_SHARE * seconds, *_FINISHING_SECONDS), seconds / 2)
        return cls(now + seconds, options.evaluations or inf, options.generations or inf)

    @property
    def is_counted(self) -> bool:
        return min(self.evaluations, self.generations) < inf

    @property
    def is_given(self) -> bool:
        return min(self) < inf

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self.deadline or min(self.evaluations, self.generations) <= 1

    def share(self, share: float) -> Effort:
        now = time.monotonic()
        counts = (count if count == inf else ceil(share * count) for count in self[1:])
        return Effort(now + share * (self.deadline - now), *counts)

    def less(self, evaluations: float, generations: float) -> Effort:
        left = self.evaluations - evaluations, self.generations - generations
        return Effort(self.deadline, *(max(count, 1) for count in left))


@dataclass
class Schedule:
    """An island that stalls starts afresh, and when that stalls too it may be reunited with its
    front. Unless it `persists`, it stops once a new start has brought nothing."""

    island: Island
    migrants: Genomes | None
    most_generations: float
    persists: bool
    is_last: bool
    generations: int = 0
    stalled: int = 0
    record: float = inf
    record_before_restart: float = inf
    exact_size: float = inf
    is_apart: bool = False
    """Whether the population has yet to meet the front that earlier ones left."""
    has_given_up: bool = False

    @property
    def patience(self) -> int:
        return self.island.breeding.style.patience

    @property
    def is_over(self) -> bool:
        is_spent = self.island.evaluations >= self.island.most_evaluations
        return self.has_given_up or is_spent or self.generations >= self.most_generations

    def advanced(self, generations: int, monitor: Monitor) -> Schedule:
        """The first generation is made however late it is."""
        for _ in range(generations):
            if self.is_over or (self.generations and monitor.should_stop()):
                break
            self._advance()
        return self

    def _advance(self) -> None:
        island, progress = self.island, self.island.breeding.style.progress
        if not self.generations:
            if island.breeding.style.seeks_law and not self.is_last:
                island.narrow()
                self.is_apart = True
            island.restart(self.migrants)
        elif self.stalled < self.patience or self.exact_size < inf:
            island.breed()
        else:
            self._renew()
        self.generations += 1
        self.stalled += 1
        if island.exact_size < self.exact_size:
            self.exact_size, self.stalled = island.exact_size, 0
        elif self.exact_size < inf:
            self.has_given_up = self.stalled >= _SHRINKING_PATIENCES * self.patience
        elif island.record < self.record - progress * (_LAST_STANDARD if self.is_last else 1):
            self.record, self.stalled = island.record, 0
        elif self.stalled >= self.patience and not self.persists:
            is_in_vain = self.record > self.record_before_restart - progress
            self.has_given_up = is_in_vain or island.descends

    def _renew(self) -> None:
        island = self.island
        self.record_before_restart, self.record = self.record, inf
        if not self.persists:
            island.restart(island.front.genomes if self.is_last else None)
        elif self.is_apart and island.rng.random() < _REUNIONS:
            island.reunite()
            island.breed()
            self.is_apart = False
        else:
            island.narrow()
            island.restart()
            self.is_apart = True
