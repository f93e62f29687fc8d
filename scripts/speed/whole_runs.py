"""The whole command on each benchmark room, against classical.py."""

import os
import sys
from pathlib import Path

from rooms import UNCALIBRATED, Row, Runs, room_folder, room_names, score, shared, timed
from table import mean, print_table

PEER = "classical.py"


def _compare(out: Path, variants: dict[str, list[str]], peer_options: list[str]) -> None:
    python = os.environ.get("PEER_PYTHON") or sys.exit("set PEER_PYTHON to a Python that has Open3D")
    out.mkdir(parents=True, exist_ok=True)
    found: dict[str, dict[str, Row]] = {method: {} for method in (PEER, *variants)}
    for room in room_names():
        planes = out / f"classical-{room}.ply"
        peer = timed(python, shared() / PEER, room_folder(room), planes, *peer_options)
        found[PEER][room] = score(planes, room_folder(room), room in UNCALIBRATED) | {"seconds": peer}
        for name, options in variants.items():
            row = Runs(out / name, options, fresh=True).measure(room)
            found[name][room] = row | {"of_peer": row["seconds"] / peer}
    rows = {f"{room}, {method}": own[room] for room in room_names() for method, own in found.items()}
    print_table(rows | {f"mean, {method}": mean(list(own.values())) for method, own in found.items()})


def colour_only(out: Path) -> None:
    _compare(out, {"fast": ["--preset", "fast"], "default": []}, [])


def with_depth(out: Path) -> None:
    _compare(out, {"fast-depth": ["--preset", "fast", "--use-depth"]}, ["--sensor-depth"])
