"""The private folder that holds compiled kernels, compiled templates and checkpoints."""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """A folder that only this user can write to, since what it holds is loaded and run."""
    folder = Path(os.environ.get("RULEC_CACHE_DIR") or _usual_folder()).absolute()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder) and os.access(folder, os.W_OK):
            return folder
    return _folder_for_this_process()


def _usual_folder() -> Path:
    return user_cache_path("rulec", appauthor=False)


def _is_private(folder: Path) -> bool:
    if sys.platform == "win32":  # A mode says nothing there, but a profile is its user's alone.
        return folder == _usual_folder() or folder.resolve().is_relative_to(Path.home().resolve())
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@cache
def _folder_for_this_process() -> Path:
    folder = tempfile.mkdtemp(prefix="rulec-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
