"""Per-view work on all cores. NumPy, OpenCV and the `nogil` kernels release the interpreter lock."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from neuralplane.base.progress import track


def core_count() -> int:
    return os.process_cpu_count() or 1


@lru_cache(maxsize=1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """The search of the loaded libraries takes longer than many a job, and only an import can add one."""
    return ThreadpoolController()


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None, workers: int | None = None
) -> list[Result]:
    jobs = list(items)
    pool = ThreadPoolExecutor(workers or core_count())
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
            return list(track(pool.map(function, jobs), label, len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)
