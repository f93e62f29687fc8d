"""The named cases: each makes its input if it must, runs it, and gives one row of scores."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import generated
import numpy as np
import rewritten
from rooms import Row, Runs, call, room_folder, room_names, score, shared
from table import mean, print_table

from neuralplane import PlaneMap
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.pipeline.saved import load_reconstruction

UPWARD_COS = 0.95  # looser than a plane's kind, so that a floor which drift has bent still counts
SAME_FLOOR_M = 0.5
NEIGHBOURING_STEPS = 5  # on each side


class Case(NamedTuple):
    family: str  # the cases of one family are averaged
    measure: Callable[[Runs], Row]


def spoilt(room: str, fault: str, seed: str, runs: Runs) -> Row:
    name, clean = f"{room}-{fault}-{seed}", room_folder(room)
    cost = runs.reconstruct(name, runs.input(name, lambda folder: call("spoil.py", clean, fault, folder, seed)))
    scores, unspoilt = (score(run / "planes.ply", clean, True) for run in (runs.folder / name, runs.of_room(room)))
    return cost | scores | {"f_lost": unspoilt["fscore"] - scores["fscore"]}


def _posed_share(run: Path, images: Path) -> Row:
    return {"posed": json.loads((run / "run.json").read_bytes())["frames"] / len(list(images.iterdir()))}


def _from_images(name: str, images: Path, depths: Path, runs: Runs) -> Row:
    """The images are copied away from the poses and depth maps beside them, which a reader might find."""
    alone = runs.input(name, lambda folder: [shutil.copyfile(path, folder / path.name) for path in images.iterdir()])
    cost, run = runs.reconstruct(name, alone), runs.folder / name
    return cost | json.loads(call("agree.py", run, depths)) | _posed_share(run, alone)


def casual(seed: str, posed: bool, runs: Runs) -> Row:
    name = f"casual-{seed}"
    room = runs.input(name, lambda folder: call("casual.py", seed, folder))
    if not posed:
        return _from_images(f"{name}-images", room / "color", room / "depth", runs)
    return runs.reconstruct(name, room) | score(runs.folder / name / "planes.ply", room)


def phone(seed: str, posed: bool, runs: Runs) -> Row:
    """Its tracker drifts, so the map is aligned."""
    name = f"phone-{seed}"
    room = runs.input(name, partial(generated.write_phone_room, int(seed)))
    if not posed:
        return _from_images(f"{name}-images", room / "color", room / "depth", runs)
    return runs.reconstruct(name, room) | score(runs.folder / name / "planes.ply", room, True)


def panoramas(seed: str, runs: Runs) -> Row:
    name = f"360-{seed}"
    room = runs.input(name, partial(generated.write_panoramas, int(seed)))
    return runs.reconstruct(name, room, "--metres-per-unit=1") | score(runs.folder / name / "planes.ply", room)


def corridor(runs: Runs) -> Row:
    return _from_images("corridor", shared() / "captures/corridor/rgb", shared() / "captures/corridor/depth", runs)


def floor_share(plane_map: PlaneMap, run: Reconstruction) -> float:
    """Of the upward planes that lie as far below their cameras as the largest does, the largest's share of the area."""
    centres = dict(zip(run.views.names.tolist(), run.keyframe_cameras().centres, strict=True))
    upward = [plane for plane in plane_map.planes if plane.normal @ plane_map.up > UPWARD_COS]
    if not upward:
        return 0.0
    areas = np.array([plane.area for plane in upward])
    below = np.array([np.median([plane.height_of(centres[name]) for name in plane.frames]) for plane in upward])
    floor = np.abs(below - below[areas.argmax()]) * plane_map.metres_per_unit < SAME_FLOOR_M
    return float(areas.max() / areas[floor].sum())


def largest_step(centres: np.ndarray, frame_numbers: np.ndarray) -> float:
    """The greatest ratio of a step of the camera to the median of the steps around it. A smooth path gives about 1."""
    steps = np.linalg.norm(np.diff(centres, axis=0), axis=1) / np.diff(frame_numbers)  # frames may have been dropped
    around = [
        np.median(np.r_[steps[max(k - NEIGHBOURING_STEPS, 0) : k], steps[k + 1 : k + 1 + NEIGHBOURING_STEPS]])
        for k in range(len(steps))
    ]
    # Where the camera stands still, any jitter would be many times its neighbours.
    return float((steps / np.maximum(around, np.median(steps) / 4)).max())


def office_floor(runs: Runs) -> Row:
    images, out = shared() / "captures/office-floor", runs.folder / "office-floor"
    cost, run = runs.reconstruct(out.name, images), load_reconstruction(out).reconstruction
    path = run.refined_path()
    step = largest_step(path.world_from_camera[:, :3, 3], np.array([int(Path(name).stem) for name in path.names]))
    shape = {"floor_share": floor_share(PlaneMap.load(out), run), "largest_step": step}
    return cost | shape | _posed_share(out, images)


def _of_room(room: str, rest: list[str]) -> Case | None:
    match rest:
        case []:
            return Case("rooms", lambda runs: runs.measure(room))
        case ["large"] | ["video" | "colmap"]:
            return Case(rest[0], partial(rewritten.measure, room, rest[0], None))
        case ["video" | "colmap" as kind, number] if re.fullmatch(r"\d*\.?\d+", number):
            return Case(kind, partial(rewritten.measure, room, kind, float(number)))
        case [fault, *seed] if len(seed) <= 1 and all(map(str.isdecimal, seed)):
            faults = runpy.run_path(str(shared() / "spoil.py"))["FAULTS"]
            if fault not in faults:
                sys.exit(f"'{fault}' is not video, colmap or large, nor one of the faults: {', '.join(faults)}")
            return Case("spoilt rooms", partial(spoilt, room, fault, seed[0] if seed else "0"))
    return None


def find_case(name: str) -> Case:
    match name.split(":"):
        case ["generated", scene] if generated.is_scene(scene):
            return Case("generated rooms", partial(generated.measure, scene))
        case ["casual", seed] if seed.isdecimal():
            return Case("casual rooms", partial(casual, seed, True))
        case ["casual", seed, "images"] if seed.isdecimal():
            return Case("casual rooms from images", partial(casual, seed, False))
        case ["phone", seed] if seed.isdecimal():
            return Case("phone videos", partial(phone, seed, True))
        case ["phone", seed, "images"] if seed.isdecimal():
            return Case("phone videos from images", partial(phone, seed, False))
        case ["360", seed] if seed.isdecimal():
            return Case("360° photos", partial(panoramas, seed))
        case ["corridor"]:
            return Case(name, corridor)
        case ["office-floor"]:
            return Case(name, office_floor)
        case [room, *rest] if room in room_names() and (case := _of_room(room, rest)):
            return case
    sys.exit(f"there is no case '{name}'; --help lists their forms, and the rooms are: {', '.join(room_names())}")


def main(runs: Runs, names: list[str]) -> None:
    """A case that fails leaves an empty row, and its family has no mean."""
    names = [each for name in names or ["rooms"] for each in (room_names() if name == "rooms" else [name])]
    cases, rows, families = {name: find_case(name) for name in names}, dict[str, Row](), dict[str, list[Row]]()
    for name, case in cases.items():
        try:
            row = rows[name] = case.measure(runs)
        except subprocess.CalledProcessError:  # the program has said why
            row = rows[f"{name} (failed)"] = {}
        families.setdefault(case.family, []).append(row)
    means = {f"mean of {family}": mean(own) for family, own in families.items() if len(own) > 1 and all(own)}
    print_table(rows | means)
    if not all(rows.values()):
        sys.exit(1)
