"""Per-view work on all cores. NumPy, OpenCV and the `nogil` kernels release the interpreter lock."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from neuralplane.base.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None, workers: int | None = None
) -> list[Result]:
    jobs = list(items)
    pool = ThreadPoolExecutor(workers or core_count())
    try:
        with threadpool_limits(1, user_api="blas"):
            return list(track(pool.map(function, jobs), label, len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)
