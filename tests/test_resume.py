"""A search that is killed goes on to the rule that it would have reached."""

import subprocess
import sys

import pytest
from helpers import QUICK, WINE, dataset, wine

from rulec import load
from rulec.cache import cache_folder
from rulec.fitting import fit
from rulec.options import Options
from rulec.search.run import Monitor


class Killed(Exception):
    pass


def fitted(settings, killed_after=None):
    """The model, and how many rounds were run for it."""
    rounds = []

    def show(*_):
        rounds.append(1)
        if len(rounds) == killed_after:
            raise Killed

    return fit(dataset(*wine()), Options(**settings), Monitor(show)), len(rounds)


@pytest.mark.parametrize(
    "settings",
    [
        *({"method": name, **QUICK[name]} for name in ("additive", "ge", "classic")),
        {"grammar": "decision-list", "population": 24, "generations": 12, "patience": 2},
        {"method": "gail", "published": True},
    ],
    ids=["additive", "formula", "classic", "decision-list", "gail"],
)
def test_resuming_gives_the_unbroken_rule_with_less_work(settings, monkeypatch):
    unbroken, rounds = fitted(settings)
    monkeypatch.setattr("rulec.search.checkpoints.INTERVAL_SECONDS", 0)
    for killed_after in (2, rounds - 1):
        with pytest.raises(Killed):
            fitted({**settings, "n_jobs": 1}, killed_after)
        resumed, rest = fitted({**settings, "resume": True})
        assert (resumed.front, resumed.chosen) == (unbroken.front, unbroken.chosen)
        assert rest <= rounds - killed_after + 1


def test_resuming_in_a_new_process_after_a_real_kill(rulec, tmp_path):
    script = """
import os, rulec.cli.main, rulec.search.checkpoints as checkpoints
from rulec.search.run import Monitor
checkpoints.INTERVAL_SECONDS = 0
Monitor.record = lambda *_, seen=[]: seen.append(1) or len(seen) < 3 or os.kill(os.getpid(), 9)
rulec.cli.main.main()"""
    arguments = ["fit", WINE, "--seed=7", "--population=32", "--generations=1", "-o"]
    assert subprocess.run([sys.executable, "-c", script, *arguments, "never.json"]).returncode == -9
    assert (cache_folder() / "checkpoints").stat().st_mode & 0o777 == 0o700
    assert "no checkpoint" not in rulec(*arguments, "resumed.json", "--resume").stderr
    assert "no checkpoint" in rulec(*arguments, "anew.json", "--resume").stderr
    assert load("resumed.json").front_ == load("anew.json").front_
