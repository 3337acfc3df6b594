"""Threads for work that releases the GIL.

Inside `with Team(n)`, the functions here share their work among n threads. Anywhere else, and
within work that is already being shared, they run on the calling thread, so threads never nest.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from itertools import count, pairwise
from queue import SimpleQueue
from threading import Thread
from typing import Self

type _Outcomes = SimpleQueue[BaseException | None]
_MOST_SLICES = 64


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs`, where None and -1 mean every core this process may use, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    from joblib.parallel import cpu_count, get_active_backend

    # The other cores are busy with the other folds of whoever called from a joblib worker.
    cores: int = 1 if get_active_backend()[0].nesting_level else cpu_count()
    with suppress(KeyError, ValueError):  # joblib sets this to a worker process's share.
        cores = min(cpu_count(), int(os.environ["OMP_NUM_THREADS"]))
    return max(1, cores + 1 + (n_jobs or -1))


class Team:
    """The calling thread and its helpers. An executor's futures cost more than a small job."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._inbox: SimpleQueue[tuple[Context, Callable[[], None], _Outcomes] | None]
        self._inbox, self._n_helpers = SimpleQueue(), 0

    def __enter__(self) -> Self:
        self._token = _team.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _team.reset(self._token)
        for _helper in range(self._n_helpers):
            self._inbox.put(None)

    def _serve(self) -> None:
        while order := self._inbox.get():
            context, work, outcomes = order
            try:
                context.run(work)
            except BaseException as error:
                outcomes.put(error)
            else:
                outcomes.put(None)
            del order, context, work  # They may hold large arrays.

    def call_helpers(self, work: Callable[[], None], wanted: int) -> _Outcomes:
        for _ in range(self._n_helpers, wanted):
            Thread(target=self._serve, daemon=True).start()
            self._n_helpers += 1
        outcomes: _Outcomes = SimpleQueue()
        for _ in range(wanted):
            self._inbox.put((copy_context(), work, outcomes))
        return outcomes


_team: ContextVar[Team | None] = ContextVar("team", default=None)


def team_size() -> int:
    return team.size if (team := _team.get()) else 1


def together(
    work: Callable[[], None], at_most: int, meanwhile: Callable[[], None] = lambda: None
) -> None:
    """Up to `at_most` threads each call `work`. The calling one first does `meanwhile`."""
    team, helpers = _team.get(), min(team_size(), at_most) - 1
    if team is None or helpers < 1:
        meanwhile()
        work()
        return
    token = _team.set(None)
    outcomes = team.call_helpers(work, helpers)
    try:
        meanwhile()
        work()
    finally:
        _team.reset(token)
        errors = [outcomes.get() for _ in range(helpers)]
    for error in filter(None, errors):
        raise error


def shared_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 2 or team_size() == 1:
        return list(map(function, items))
    results: dict[int, R] = {}
    indices = count()

    def work() -> None:
        while (index := next(indices)) < len(items):
            results[index] = function(items[index])

    together(work, len(items))
    return [results[index] for index in range(len(items))]


def slices(total: int, least: int) -> list[slice]:
    """Equal runs of `least` or more, a power of two of them. They do not depend on the number of
    threads, so neither does the rounding of a sum over them."""
    parts = min(1 << max(total // max(least, 1), 1).bit_length() - 1, _MOST_SLICES)
    return [slice(*ends) for ends in pairwise(total * part // parts for part in range(parts + 1))]
