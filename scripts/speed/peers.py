"""What the comparisons of single stages share. The peers' interpreters import it too, so it needs only Python."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

Row = tuple[str, float, float, float]  # what, ours, the peer's, and how many times better ours is

# On one thread, CPU time is the same measure, and other work on the machine disturbs it less.
clock = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median of several runs."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times)


def ask_peer(variable: str, script: str, *arguments: object):
    """Call the script's function `peer` in the interpreter that the environment variable names."""
    python = os.environ.get(variable) or sys.exit(f"set {variable} to the peer's Python")
    code = f"import json, sys, {Path(script).stem} as s; print('\\n' + json.dumps(s.peer(*json.loads(sys.argv[1]))))"
    command = [Path(python).absolute(), "-c", code, json.dumps(arguments)]
    done = subprocess.run(command, cwd=Path(script).parent, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"the peer failed in {python}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])
