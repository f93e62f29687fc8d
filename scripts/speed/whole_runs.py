"""The whole command on each benchmark room, against classical.py."""

import os
import sys
from pathlib import Path

from rooms import ROOMS, SHARED, mean, measure, print_header, print_row, score, timed


def _compare(out: Path, variants: dict[str, list[str]], peer_options: list[str]) -> None:
    if any((out / name).exists() for name in variants):
        sys.exit(f"{out} holds earlier runs, whose stages would be reused; give an empty folder")
    out.mkdir(parents=True, exist_ok=True)
    rows: dict[str, list[dict[str, float]]] = {}

    def add(method: str, room: str, row: dict[str, float]) -> None:
        rows.setdefault(method, []).append(row)
        print_row(f"{room}, {method}", row)

    print_header()
    for room in ROOMS:
        planes = out / f"classical-{room}.ply"
        peer = timed(os.environ["PEER_PYTHON"], SHARED / "classical.py", SHARED / "rooms" / room, planes, *peer_options)
        add("classical.py", room, score(planes, room) | {"seconds": peer})
        for name, options in variants.items():
            row = measure(room, out / name / room, *options)
            add(name, room, row | {"of_peer": row["seconds"] / peer})
    for method, found in rows.items():
        print_row(f"mean, {method}", mean(found))


def colour_only(out: Path) -> None:
    _compare(out, {"fast": ["--preset", "fast"], "default": []}, [])


def with_depth(out: Path) -> None:
    _compare(out, {"fast-depth": ["--preset", "fast", "--use-depth"]}, ["--sensor-depth"])
