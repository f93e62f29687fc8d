"""What the measuring scripts share: the benchmark rooms, their scorer, and tables."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

SHARED = Path(
    os.environ.get("NEURALPLANE_SHARED") or sys.exit("set NEURALPLANE_SHARED to the folder that holds rooms/")
)
ROOMS = "kitchen", "lounge", "apartment"
FORMATS = {
    "chamfer": ".2f",
    "fscore": ".1f",
    "ri": ".3f",
    "voi": ".2f",
    "sc": ".3f",
    "unseen_share": ".2f",
    "seconds": ".0f",
    "of_peer": ".2f",
    "peak_mb": ".0f",
}


def score(planes: Path, room: str) -> dict[str, float]:
    scorer = [sys.executable, SHARED / "score.py", planes, SHARED / "rooms" / room]
    return json.loads(subprocess.run(scorer, check=True, capture_output=True).stdout)


def timed(*parts: object) -> float:
    start = time.perf_counter()
    subprocess.run([str(part) for part in parts], check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def command(*arguments: object) -> float:
    """The seconds that one neuralplane command takes, start-up included."""
    return timed(sys.executable, "-m", "neuralplane", *arguments)


def reconstruct(capture: Path, out: Path, *options: str) -> dict[str, float]:
    seconds = command("reconstruct", capture, "-o", out, *options)
    return {"seconds": seconds, "peak_mb": json.loads((out / "run.json").read_bytes())["peak_memory_mb"]}


def measure(room: str, out: Path, *options: str) -> dict[str, float]:
    return reconstruct(SHARED / "rooms" / room, out, *options) | score(out / "planes.ply", room)


def mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {key: sum(row[key] for row in rows) / len(rows) for key in rows[0]}


def print_header() -> None:
    print("| | " + " | ".join(FORMATS) + " |\n" + "|---" * (len(FORMATS) + 1) + "|")


def print_row(name: str, row: dict[str, float]) -> None:
    print(
        f"| {name} | " + " | ".join(format(row[key], how) if key in row else "" for key, how in FORMATS.items()) + " |",
        flush=True,
    )
