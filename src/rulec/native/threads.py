"""How many threads to use, and a team that shares one job with little delay."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Self


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs`, where None and -1 mean every core this process may use, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    # joblib sets this in its workers, so that parallel folds share the cores.
    with suppress(KeyError, ValueError):
        cores = min(cores, int(os.environ["OMP_NUM_THREADS"]))
    return max(1, cores + 1 + (n_jobs or -1))


class Team:
    """The calling thread and its helpers. An executor's futures cost more than a small job."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._done: SimpleQueue[None] = SimpleQueue()
        self._inboxes: list[SimpleQueue[Callable[[int], None] | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for inbox in self._inboxes:
            inbox.put(None)

    def _serve(self, member: int) -> None:
        while work := self._inboxes[member - 1].get():
            try:
                work(member)
            finally:
                self._done.put(None)

    def run(self, work: Callable[[int], None], meanwhile: Callable[[], None] | None = None) -> None:
        """Every member calls `work` with its number; the caller first does `meanwhile`."""
        while len(self._inboxes) < self.size - 1:
            self._inboxes.append(SimpleQueue())
            Thread(target=self._serve, args=(len(self._inboxes),), daemon=True).start()
        for inbox in self._inboxes:
            inbox.put(work)
        if meanwhile:
            meanwhile()
        work(0)
        for _ in self._inboxes:
            self._done.get()
