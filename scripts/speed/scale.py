"""How time, memory and score grow: ten generated rooms against one, and ten times the frames of that one."""

from pathlib import Path

from rooms import print_header, print_row, reconstruct

import neuralplane
from neuralplane import synthetic

SEED = 3
FRAMES_PER_ROOM = 100


def measure(folder: Path, rooms: int, frames: int, *options: str) -> dict[str, float]:
    scene = synthetic.generate_room(SEED, rooms=rooms)
    capture = synthetic.render_capture(scene, synthetic.walk(scene, frames))
    if not (folder / "capture").exists():
        synthetic.write_scannet(capture, folder / "capture")
    cost = reconstruct(folder / "capture", folder / "run", *options)
    found = neuralplane.PlaneMap.load(folder / "run").to_mesh()
    return cost | neuralplane.evaluate(found, synthetic.true_mesh(scene, capture)).metrics()


def print_growth(out: Path) -> None:
    print_header()
    for rooms, factor in ((1, 1), (1, 10), (10, 10)):
        frames = factor * FRAMES_PER_ROOM
        print_row(f"{rooms} rooms, {frames} frames", measure(out / f"scale/{rooms}-{frames}", rooms, frames))
