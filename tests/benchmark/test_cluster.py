"""A real Dask scheduler and two worker processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.benchmark import cluster, run_benchmark
from neuralplane.quality import sampling

pytest.importorskip("distributed")
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def eventually(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def dask(tmp_path):
    """Starts Dask commands, and ends them after the test."""
    processes = []

    def dask(*arguments, **environment):
        environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        processes.append(subprocess.Popen(command, env=os.environ | environment, cwd=tmp_path))
        return processes[-1]

    yield dask
    for process in processes:
        process.kill()
        process.wait()


def start_scheduler(dask, tmp_path, **environment):
    file = tmp_path / "scheduler.json"
    process = dask("scheduler", "--port", "0", "--scheduler-file", str(file), **environment)
    eventually(lambda: file.exists() and file.read_text().endswith("}"))
    return process, json.loads(file.read_text())["address"]


def start_worker(dask, address):
    preload = f"import neuralplane.quality.sampling as sampling; sampling.SAMPLE_COUNT = {sampling.SAMPLE_COUNT}"
    return dask("worker", address, "--nthreads", "1", "--no-nanny", "--preload", preload)


@pytest.fixture
def launch(root, scenes, settings, reconstruct):
    """Runs a benchmark in the background."""
    pool = ThreadPoolExecutor(1)
    yield lambda out, address, report=None: pool.submit(
        run_benchmark, root, scenes, out, settings, address, reconstruct, report
    )
    pool.shutdown(wait=False)


def test_a_worker_killed_mid_scene_changes_nothing(tmp_path, dask, launch, scenes, arrange, calls):
    out, serial = tmp_path / "cluster", tmp_path / "serial"
    arrange(out, scenes[0], "hang once")
    _, address = start_scheduler(dask, tmp_path)
    workers = {worker.pid: worker for worker in (start_worker(dask, address), start_worker(dask, address))}
    running = launch(out, address)
    eventually(lambda: calls(out, scenes[1]) and not (out / "scenes" / scenes[0] / "mishap").exists())
    (killed,) = calls(out, scenes[0])
    workers.pop(killed).kill()

    assert not running.result(90).failed
    assert calls(out, scenes[0]) == [killed, *workers]
    launch(serial, None).result()
    for name in ("results.csv", "results.json"):
        assert (out / name).read_bytes() == (serial / name).read_bytes()


def test_a_scene_that_kills_its_worker_fails_alone(tmp_path, dask, launch, scenes, arrange):
    out, messages = tmp_path / "out", []
    arrange(out, scenes[0], "crash")
    _, address = start_scheduler(dask, tmp_path, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0")
    running = launch(out, address, messages.append)
    eventually(lambda: "waiting for a worker" in "".join(messages))
    start_worker(dask, address).wait(90)
    start_worker(dask, address)
    (failed,) = running.result(90).failed
    assert failed.scene == scenes[0]
    assert "worker died" in failed.error


def test_a_lost_scheduler_is_named(monkeypatch, tmp_path, dask, launch, scenes, arrange, calls):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 2)
    arrange(tmp_path, scenes[0], "hang once")
    scheduler, address = start_scheduler(dask, tmp_path)
    start_worker(dask, address)
    running = launch(tmp_path, address)
    eventually(lambda: calls(tmp_path, scenes[0]))
    scheduler.kill()
    with pytest.raises(NeuralPlaneError, match="lost the Dask scheduler"):
        running.result(90)


def test_an_absent_scheduler_is_named(monkeypatch, tmp_path, launch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.5)
    with socket.socket() as silent, pytest.raises(NeuralPlaneError, match="no Dask scheduler answers"):
        silent.bind(("127.0.0.1", 0))
        launch(tmp_path, f"tcp://127.0.0.1:{silent.getsockname()[1]}").result(30)
