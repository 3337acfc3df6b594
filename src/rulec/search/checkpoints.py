"""A long search's state, saved now and then so that it can go on after a kill.

Checkpoints are pickles, so they live only in the private cache, beside code that is trusted too.
"""

import pickle
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from math import inf
from pathlib import Path

from rulec.cache import cache_folder

INTERVAL_SECONDS = 15.0
_KEPT_SECONDS = 14 * 24 * 3600


class Checkpoints:
    """Each phase of a search keeps its state under its own name."""

    def __init__(self, key: Callable[[], str] | None = None, resumes: bool = False) -> None:
        """`key` identifies the data, the settings and the code. Without one, nothing is saved."""
        self._key, self._resumes = key, resumes
        self._started = time.monotonic() if key else inf
        self._saved: dict[str, float] = {}

    @cached_property
    def _folder(self) -> Path:
        assert self._key
        return cache_folder() / "checkpoints" / self._key()

    def exist(self) -> bool:
        return any(self._folder.glob("*.pickle"))

    def restored[T](self, name: str, fresh: Callable[[], T]) -> T:
        if self._resumes:
            errors = (OSError, EOFError, pickle.UnpicklingError)
            with suppress(*errors), (self._folder / f"{name}.pickle").open("rb") as file:
                state: T = pickle.load(file)
                return state
        return fresh()

    def offer(self, name: str, state: object, is_last: bool = False) -> None:
        """Save the state if the time has come. A long search also saves each phase's last."""
        since = self._started if is_last else self._saved.get(name, self._started)
        if time.monotonic() - since < INTERVAL_SECONDS:
            return
        with suppress(OSError):  # A full disk is no reason to lose the search itself.
            self._folder.parent.mkdir(mode=0o700, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                pickle.dump(state, file)
            Path(file.name).replace(self._folder / f"{name}.pickle")
        self._saved[name] = time.monotonic()

    def discard(self) -> None:
        """Remove this search's checkpoints, and any that were abandoned long ago."""
        if self._saved or self._resumes:
            shutil.rmtree(self._folder, ignore_errors=True)
        for folder in cache_folder().glob("checkpoints/*"):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                    shutil.rmtree(folder)
