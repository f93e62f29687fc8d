"""How the pretrained 2D networks are run: at which precision, and on how many frames at once."""

from collections.abc import Callable, Iterable
from functools import cache

import torch

from neuralplane.base.parallel import core_count, parallel_map

MAX_AT_ONCE = 4  # each holds its own activations


@cache
def has_bfloat16(device: torch.device) -> bool:
    """In hardware. PyTorch also accepts it on processors that must emulate it, at many times the cost."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get("avx512bf16"))


def low_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def network_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None
) -> list[Result]:
    """Several calls at once, each on its share of the cores. That wastes less than spreading one call over them all."""
    threads, jobs = torch.get_num_threads(), list(items)
    workers = min(threads, core_count(), MAX_AT_ONCE, len(jobs) or 1)

    def call(item: Item) -> Result:
        torch.set_num_threads(threads // workers)
        with torch.inference_mode():
            return function(item)

    try:
        return parallel_map(call, jobs, label, workers)
    finally:
        torch.set_num_threads(threads)
