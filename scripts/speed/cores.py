"""What more cores earn: each stage of the kitchen on one core, and on all. It needs Linux."""

import json
import os
import tempfile
from pathlib import Path

from rooms import Runs, room_folder


def _stage_seconds(cores: set[int]) -> dict[str, float]:
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)  # the command inherits it
    with tempfile.TemporaryDirectory() as out:
        whole = Runs(Path(out)).reconstruct("kitchen", room_folder("kitchen"))["seconds"]
        os.sched_setaffinity(0, own)
        return json.loads(Path(out, "kitchen/run.json").read_bytes())["seconds"] | {"whole command": whole}


def print_gains() -> None:
    cores = os.sched_getaffinity(0)
    one, many = _stage_seconds({min(cores)}), _stage_seconds(cores)
    print(f"| Seconds | 1 core | {len(cores)} cores | Ratio |\n|---|---|---|---|")
    for stage, seconds in one.items():
        print(f"| {stage} | {seconds:.1f} | {many[stage]:.1f} | {seconds / max(many[stage], 0.01):.1f} |", flush=True)
