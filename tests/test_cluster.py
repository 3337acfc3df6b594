"""A real Dask cluster gives the rule that this machine gives, even as its workers die."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from helpers import QUICK, WINE, wine

from rulec import RuleClassifier

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two worker processes, with a kernel cache that this process does not share."""
    cache = {"RULEC_CACHE_DIR": str(tmp_path_factory.mktemp("workers") / "kernels")}
    settings = {"host": "127.0.0.1", "dashboard_address": None, "env": cache}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def jobs_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "additive", **QUICK["additive"]},
        {"method": "ge", "population": 24, "patience": 1},
        {"method": "classic", "restarts": 3, **QUICK["classic"]},
        {"method": "gail", "restarts": 2},
    ],
    ids=["folds", "islands", "classic restarts", "gail restarts"],
)
def test_a_fit_is_the_local_one(settings, client, tmp_path):
    before = jobs_done(client)
    remote = RuleClassifier(scheduler=client.scheduler.address, **settings).fit(*wine())
    assert jobs_done(client) >= before + 2
    assert remote.front_ == RuleClassifier(**settings).fit(*wine()).front_
    remote.save(tmp_path / "m.json")
    assert "127.0.0.1" not in (tmp_path / "m.json").read_text()
    (cache,) = set(client.run(lambda: os.environ["RULEC_CACHE_DIR"]).values())
    assert cache != os.environ["RULEC_CACHE_DIR"]
    assert settings["method"] == "gail" or any(Path(cache).glob("*.so"))


def kill_a_busy_worker(client):
    """Returns the number of the process that was in the middle of a job."""

    def number_if_busy(dask_worker):
        return dask_worker.state.executing_count and os.getpid()

    for _ in range(3000):
        if busy := max(client.run(number_if_busy).values()):
            os.kill(busy, signal.SIGKILL)
            return busy
        time.sleep(0.01)
    return None


@pytest.mark.parametrize("command", [["fit"], ["cv", "--folds=2", "--repeats=2"]], ids=str)
@pytest.mark.slow
def test_a_killed_worker_changes_nothing(command, client, rulec):
    def result(*extra):
        options = ["--population=32", "--generations=1", "--json", *extra]
        found = json.loads(rulec(*command, WINE, *options).stdout)
        return found.get("front") or [(f["error"], f["n_nodes"]) for f in found["folds"]]

    client.wait_for_workers(2)
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_a_busy_worker, client)
        remote = result("--scheduler", client.scheduler.address)
    assert killed.result()
    assert remote == result()


def test_an_error_in_a_job_comes_back_as_a_message(client, rulec):
    options = ["--method=classic", "--max-nodes=1", "--generations=2", "--restarts=2"]
    result = rulec("fit", WINE, *options, "--scheduler", client.scheduler.address, status=2)
    assert "no rule of at most 1 nodes" in result.stderr


def test_a_cluster_without_workers_is_named(rulec, monkeypatch):
    monkeypatch.setattr("rulec.jobs._PATIENCE_SECONDS", 3)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        result = rulec("cv", WINE, "--scheduler", cluster.scheduler_address, status=2)
    assert "has no workers" in result.stderr


def test_a_bad_address_is_named(rulec):
    assert "cannot reach" in rulec("fit", WINE, "--scheduler=nonsense://x", status=2).stderr
