"""Reconstruct the benchmark rooms with the whole command, and print their scores, times and memory.

usage: score_rooms.py OUT_DIR [--peer PYTHON] [options of neuralplane reconstruct]

PYTHON is an interpreter that has Open3D; with it, classical.py is run and scored after each room. Stages that
OUT_DIR already holds are reused, so take times from an empty one.
"""

import argparse
import json
import sys
from pathlib import Path

from rooms import ROOMS, SHARED, mean, print_header, print_row, score, timed


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("out", type=Path)
    parser.add_argument("--peer")
    arguments, options = parser.parse_known_args()
    rows: dict[str, list[dict[str, float]]] = {}

    def add(method: str, room: str, row: dict[str, float]) -> None:
        rows.setdefault(method, []).append(row)
        print_row(f"{method}, {room}", row)

    print_header()
    for room in ROOMS:
        capture, out = SHARED / "rooms" / room, arguments.out / room
        seconds = timed(sys.executable, "-m", "neuralplane", "reconstruct", capture, "-o", out, *options)
        peak = json.loads((out / "run.json").read_bytes())["peak_memory_mb"]
        add("neuralplane", room, score(out / "planes.ply", room) | {"seconds": seconds, "peak_mb": peak})
        if arguments.peer:
            mode = ["--sensor-depth"] * ("--use-depth" in options)
            seconds = timed(arguments.peer, SHARED / "classical.py", capture, out / "classical.ply", *mode)
            add("classical.py", room, score(out / "classical.ply", room) | {"seconds": seconds})
    for method, found in rows.items():
        print_row(f"{method}, mean", mean(found))


if __name__ == "__main__":
    main()
