"""All else that users wait for, start-up included, on a small input (the kitchen) and a large one (the lounge)."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rooms import Runs, command, room_folder, timed

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from scan_writers import scanned, write_scannet_scan


def _python(code: str, *arguments: object) -> float:
    return timed(sys.executable, "-c", f"import sys, neuralplane as n; {code}", *arguments)


def _for_room(room: str, run: Path, scratch: Path, scan_spacing_m: float, images: int) -> Iterator[tuple[str, float]]:
    capture = room_folder(room)
    yield "inspect", command("inspect", capture)
    yield "reconstruct, resumed", command("reconstruct", capture, "-o", shutil.copytree(run, scratch / "resumed"))
    yield "evaluate", command("evaluate", run / "planes.ply", capture / "reference/planes.ply")
    scan = write_scannet_scan(scratch, "scene0000_00", scanned(spacing=scan_spacing_m))
    yield "ground-truth", command("ground-truth", scan, "-o", scratch / "truth.ply")
    for kind in ("glb", "obj", "svg", "dxf", "json"):
        yield f"export .{kind}", command("export", run, "--to", scratch / f"room.{kind}")
    yield "export --granularity", command("export", run, "--to", scratch / "fine.json", "--granularity", "fine")
    yield "export --frames", command("export", run, "--frames", scratch / "frames")
    photos = sorted((capture / "color").iterdir())[:images]
    yield "planerecnet predict", command("planerecnet", "predict", *photos, "-o", scratch / "predicted")
    yield "PlaneMap.load().to_mesh()", _python("n.PlaneMap.load(sys.argv[1]).to_mesh()", run)
    yield "read_capture()", _python("n.read_capture(sys.argv[1])", capture)


def print_times(runs: Runs) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        small = dict(_for_room("kitchen", runs.of_room("kitchen"), scratch / "small", 0.05, 1))
        large = dict(_for_room("lounge", runs.of_room("lounge"), scratch / "large", 0.012, 40))
        print("| Seconds | Small | Large |\n|---|---|---|")
        for name, seconds in small.items():
            print(f"| {name} | {seconds:.1f} | {large[name]:.1f} |")
        print(f"| --help | {command('--help'):.2f} | |")
        print(f"| demo | {command('demo', '-o', scratch / 'demo'):.0f} | |", flush=True)
        os.environ["NUMBA_CACHE_DIR"] = str(scratch / "kernels")
        print(f"| demo, with nothing compiled | {command('demo', '-o', scratch / 'first'):.0f} | |", flush=True)
        del os.environ["NUMBA_CACHE_DIR"]
