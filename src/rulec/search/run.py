"""What a method is given, and what it returns."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from rulec.budget import Budget
from rulec.jobs import Locally, run_jobs
from rulec.limits import MAX_NODES
from rulec.options import Options
from rulec.rule.rule import Rule
from rulec.search.checkpoints import Checkpoints
from rulec.search.log import Generation
from rulec.search.plan import Plan
from rulec.search.stats.detector import Detector
from rulec.search.stats.loss import Loss
from rulec.search.stats.selection import Curve
from rulec.table.dataset import Dataset


@dataclass
class Monitor:
    """Carries progress out of a search, and the order to stop into it."""

    show: Callable[[float, str], None] = lambda _share, _status: None
    """Called with the share of the search that is done, and a few words."""
    warn: Callable[[str], None] = lambda _message: None
    tell: Callable[[str], None] = lambda _message: None
    """Called with a notice of something that was decided for the user."""
    report: Callable[[str], None] = lambda _message: None
    """Called with a fact that was asked for, and that the model does not keep."""
    deadline: float = inf
    is_interrupted: bool = False
    was_cut_short: bool = False
    history: list[float] = field(default_factory=list)
    """The search's own loss after each of its rounds, thinned to a bounded length."""
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    evaluations: int = 0
    """How many rules the ge method scored."""
    log: list[Generation] = field(default_factory=list)
    """Kept only for --log."""
    superior: Monitor | None = None
    _rounds: int = 0
    _stride: int = 1

    def __reduce__(self) -> tuple[object, ...]:
        """Only the order to stop travels to another process, whose monotonic clock differs."""
        return _detached, (self.deadline - time.monotonic() + time.time(), self.is_interrupted)

    def should_stop(self) -> bool:
        self.is_interrupted |= bool(self.superior and self.superior.is_interrupted)
        self.was_cut_short = self.is_interrupted or time.monotonic() > self.deadline
        return self.was_cut_short

    def subordinate(self, warns: bool) -> Monitor:
        """For one of several searches, which stops when this one is told to."""
        own = Monitor(deadline=self.deadline, superior=self)
        return replace(own, warn=self.warn) if warns else own

    def gather[T](
        self, jobs: Sequence[Callable[[], T]], prefer: Locally = "threads"
    ) -> Iterator[T]:
        """Run jobs that watch this monitor side by side."""
        try:
            yield from run_jobs(jobs, prefer)
        except BaseException:
            self.is_interrupted = True  # Ends the jobs that are still running.
            raise

    def record(self, loss: float) -> None:
        if self._rounds % self._stride == 0 and loss < inf:
            self.history.append(float(f"{loss:.4g}"))
            if len(self.history) == 200:
                self.history, self._stride = self.history[::2], 2 * self._stride
        self._rounds += 1


def _detached(deadline: float, is_interrupted: bool) -> Monitor:
    deadline += time.monotonic() - time.time()
    return Monitor(deadline=deadline, is_interrupted=is_interrupted)


class Run(NamedTuple):
    plan: Plan
    loss: Loss
    options: Options
    seed: int
    monitor: Monitor
    start: Rule | None = None
    detector: Detector | None = None
    directions: Mapping[int, int] = {}
    """For some columns, whether the answer must rise with them (1) or fall (-1)."""
    banned: Sequence[str] = ()
    """Functions that the rule must do without."""

    @property
    def data(self) -> Dataset:
        """Every row. The plan has those to search on."""
        return self.plan.whole

    @property
    def budget(self) -> Budget | None:
        return Budget.of(vars(self.options))

    @property
    def max_nodes(self) -> int:
        return min(self.options.max_nodes or MAX_NODES, MAX_NODES)

    @property
    def reserved_nodes(self) -> int:
        """For what the loss or the detector adds to a sum."""
        return self.detector.nodes(self.data.n_classes) if self.detector else self.loss.link_nodes


class Candidate(NamedTuple):
    rule: Rule
    size: int = 0
    """Where it stands on the outcome's curve."""


class Outcome(NamedTuple):
    candidates: list[Candidate]
    chosen: int | None = None
    """None leaves the choice to the compiled rules' training error."""
    curve: Curve | None = None
    """How such rules did on held-out rows, if the method holds any out."""
