"""Scenes on a Dask cluster, one to a worker."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.benchmark.scene import Job, Result, failure, run_scene

CONNECT_TIMEOUT_S = 30  # a scheduler started just before may still be loading
POLL_S = 0.5
_WORKER_IS_BUSY = threading.Lock()


def run_on_cluster(jobs: Sequence[Job], address: str, report: Callable[[str], None]) -> Iterator[Result]:
    """Results in the order of finishing. Dask runs a scene again if its worker dies."""
    try:
        from distributed import Client
    except ImportError as error:
        raise NeuralPlaneError("a scheduler needs Dask; install it with: pip install 'neuralplane[cluster]'") from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NeuralPlaneError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler` and give its tcp://HOST:PORT"
        ) from error
    with client:
        try:
            yield from _dispatch(client, deque(jobs), report)
        except (OSError, CancelledError) as error:
            raise NeuralPlaneError(
                f"lost the Dask scheduler at {address}; start it again and repeat the command, which resumes"
            ) from error


def _dispatch(client: Any, waiting: deque[Job], report: Callable[[str], None]) -> Iterator[Result]:
    """Hand over only as many scenes as there are workers, so that none queues on a worker while another is idle."""
    running: dict[Any, Job] = {}
    known_workers = None
    while waiting or running:
        workers = len(client.nthreads())
        if workers != known_workers:
            report(f"workers: {workers}" if workers else "waiting for a worker; start one with `dask worker`")
            known_workers = workers
        while waiting and len(running) < workers:
            job = waiting.popleft()
            running[client.submit(_run_alone, job, pure=False)] = job
        time.sleep(POLL_S)
        for future in [future for future in running if future.done()]:
            yield _result(future, running.pop(future))


def _run_alone(job: Job) -> Result:
    with _WORKER_IS_BUSY:  # a worker with several threads would otherwise share its GPU and its seeds between scenes
        return run_scene(job)


def _result(future: Any, job: Job) -> Result:
    from distributed import KilledWorker

    error = future.exception()
    if error is None:
        return future.result()
    if isinstance(error, KilledWorker):
        return failure(job, "its worker died on every attempt; give the workers more memory, or run the scene alone")
    return failure(job, f"a worker could not run it ({error!r}); install the same neuralplane on every machine")
