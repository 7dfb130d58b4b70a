"""A real Dask scheduler and two workers, on loopback."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

from core import InputError, LocalLab, open_study
from core.analysis import trails
from core.results.cluster import connect
from core.results.store import Store

from .browser import ROOT, free_port

DASK = str(Path(sys.executable).with_name("dask"))


@pytest.fixture
def cluster(tmp_path):
    port, settings = free_port(), os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    worker = [DASK, "worker", address, *local, "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
    lines = [[DASK, "scheduler", *local, "--port", str(port)], worker, worker]
    processes = [subprocess.Popen(line, env=settings, cwd=tmp_path, stderr=subprocess.DEVNULL) for line in lines]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_run_survives_a_killed_worker_and_equals_a_local_one(cluster, tiny_model, tmp_path):
    address, client, workers = cluster
    out = tmp_path / "out"
    flags = ["--model", tiny_model(), "--task", "colored-objects", "--n", "1000", "--stages-only", "--out", out]
    run = subprocess.Popen([sys.executable, "-m", "core", "precompute", *flags, "--scheduler", address], cwd=ROOT)
    while not (list(out.rglob("*.npz")) and all(client.processing().values())):
        assert run.poll() is None
        time.sleep(0.01)
    workers[0].kill()
    assert run.wait(300) == 0

    remote = open_study(tiny_model(), "colored-objects", 1000, lab=LocalLab(store=Store(None, out)).reader())
    local = open_study(tiny_model(), "colored-objects", 1000, lab=LocalLab(cache=False))
    for theirs, ours in zip(trails.sweeps(remote), trails.sweeps(local), strict=True):
        assert theirs.patch == ours.patch
        np.testing.assert_allclose(theirs.result["clean"], ours.result["clean"], atol=1e-4)
        np.testing.assert_allclose(theirs.changes, ours.changes, atol=0.02)


def test_a_bad_scheduler_address_is_named():
    with pytest.raises(InputError, match="No Dask scheduler"):
        connect("nonsense://127.0.0.1")
