import gc
import os

import pytest
from click.testing import CliRunner

from rulec.cli.main import main

gc.set_threshold(200_000)  # As the command does.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each subprocess would compile rulec anew.
if "PYTEST_XDIST_WORKER" in os.environ:  # The other cores are busy with other tests.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One kernel cache for all the test processes, away from the user's own."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["RULEC_CACHE_DIR"] = str(shared / "kernels")


@pytest.fixture
def rulec(tmp_path, monkeypatch):
    """Runs the CLI in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
