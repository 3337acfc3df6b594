"""Folds, restarts and islands as joblib's jobs, on this machine or on a Dask cluster.

A job is a function of no arguments that returns its result and can be pickled. It holds its own
data and random stream, so it gives the same result anywhere, and can run again if its worker dies.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Lock
from typing import Literal

import numpy as np
from joblib.parallel import Parallel, get_active_backend, parallel_config
from threadpoolctl import ThreadpoolController

from rulec.errors import RulecError
from rulec.threads import Team, team_size

type Locally = Literal["turns", "threads", "processes"]
_PATIENCE_SECONDS = 10


class _OneBlasThread:
    """A threaded BLAS would compete with rulec's threads, and its sums vary with their number.
    The limit is the whole process's, so it lasts until the last of its users leaves."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_thread_pools = cache(ThreadpoolController)
_one_blas_thread = _OneBlasThread()


@contextmanager
def working(threads: int, scheduler: str | None = None) -> Iterator[None]:
    """Inside, work is shared among `threads`, and jobs go to the cluster if one is named."""
    with Team(threads), _one_blas_thread, np.errstate(under="ignore"), ExitStack() as stack:
        if scheduler is not None:
            stack.enter_context(_cluster(scheduler))
        yield


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        import dask
        from distributed import CancelledError, Client, KilledWorker
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise RulecError("a scheduler needs Dask; install rulec with its `dask` extra") from None
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise RulecError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with (
        client,
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}),
        parallel_config("dask", client=client, wait_for_workers_timeout=_PATIENCE_SECONDS),
    ):
        try:
            yield
        except KilledWorker:
            raise RulecError("one job killed several workers; they may need more memory") from None
        except TimeoutError:
            raise RulecError(f"the Dask scheduler at {address} has no workers") from None
        except CancelledError, CommClosedError:
            raise RulecError(f"lost the connection to the Dask scheduler at {address}") from None


def run_jobs[T](jobs: Sequence[Callable[[], T]], prefer: Locally = "threads") -> Iterator[T]:
    """The results in order. Jobs on this machine share out the team's threads, or take "turns" with
    all of them. That is quicker for jobs that would only fight over the GIL."""
    is_on_cluster = hasattr(get_active_backend()[0], "client")
    workers = 1 if prefer == "turns" and not is_on_cluster else min(team_size(), len(jobs))
    if len(jobs) < 2 or (workers == 1 and not is_on_cluster):
        return (job() for job in jobs)
    threads = 1 if is_on_cluster else team_size() // workers
    parallel = Parallel(
        workers, prefer=None if is_on_cluster else prefer, batch_size=1, return_as="generator"
    )
    # The job is the function, not an argument: joblib scatters a large argument to one of Dask's
    # workers, and it would be lost with that worker.
    results: Iterator[T] = parallel((partial(_run_job, job, threads), (), {}) for job in jobs)
    return results


def _run_job[T](job: Callable[[], T], threads: int) -> T:
    with working(threads), parallel_config("threading"):
        return job()
