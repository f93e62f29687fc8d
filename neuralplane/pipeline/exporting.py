"""A finished run, written in other formats. Nothing is written until every target has been checked."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically
from neuralplane.base.labels import UNLABELLED
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.export.floor_plan import floor_plan
from neuralplane.export.frames import frame_files, write_frames
from neuralplane.export.known_length import in_metres, with_ceiling_height, with_distance
from neuralplane.export.svg import floor_plan_svg
from neuralplane.export.textures import Texture, plane_textures
from neuralplane.fitting.extract import draw_map
from neuralplane.fitting.granularity import REGROUPINGS
from neuralplane.pipeline.saved import SavedRun, load_reconstruction
from neuralplane.pipeline.store import RESULTS
from neuralplane.plane_map.model import PlaneMap

SUFFIXES = ".glb", ".obj", ".svg", ".dxf", ".ply", ".json"
MAX_TEXELS = 16 * 10**6


class Exported(NamedTuple):
    plane_map: PlaneMap  # as it was regrouped and scaled, in the capture's own frame and unit
    files: list[Path]
    notes: list[str]  # what the user should hear of


def _check_targets(files: Iterable[Path], out: Path, overwrite: bool) -> None:
    own = [out / name for name in RESULTS]
    for given in files:
        file = Path(os.path.realpath(given))  # a path through a folder that is yet to be made can lead to an old file
        if os.path.exists(file) and any(x.exists() and x.samefile(file) for x in own):
            raise NeuralPlaneError(
                f"{given} is one of the run's own files, which export never replaces; choose another name"
            )
        if os.path.isdir(file):
            raise NeuralPlaneError(f"{given} is a folder; choose another name")
        if os.path.exists(file) and not overwrite:
            raise NeuralPlaneError(f"{given} exists; choose another name, or pass --overwrite")


def _check_request(out: Path, targets: list[Path], frames: Path | None, granularity: str) -> None:
    if not targets and frames is None:
        raise NeuralPlaneError("there is nothing to write; give a file with --to, or a folder with --frames")
    for target in targets:
        if target.suffix.lower() not in SUFFIXES:
            raise NeuralPlaneError(f"cannot tell the format of {target}; end its name in one of {' '.join(SUFFIXES)}")
    if frames and frames.exists() and not frames.is_dir():
        raise NeuralPlaneError(f"{frames} is a file; give a folder for the frames")
    if granularity not in ("default", *REGROUPINGS):
        raise NeuralPlaneError(f"there is no granularity '{granularity}'; choose coarse, default or fine")
    if not (out / "planes.json").is_file():
        raise NeuralPlaneError(f"{out} holds no planes.json; give the folder that neuralplane reconstruct wrote")


def _scaled(plane_map: PlaneMap, ceiling_height: float | None, distance: tuple[int, int, float] | None) -> PlaneMap:
    if ceiling_height is not None and distance is not None:
        raise NeuralPlaneError("one length sets the scale; give the ceiling's height or a distance, not both")
    if ceiling_height is not None:
        return with_ceiling_height(plane_map, ceiling_height)
    return plane_map if distance is None else with_distance(plane_map, *distance)


def _regrouped(plane_map: PlaneMap, saved: SavedRun, granularity: str) -> PlaneMap:
    regrouped = draw_map(saved.reconstruction, REGROUPINGS[granularity](saved.map_config), saved.seed)
    return replace(plane_map, planes=regrouped.planes)


def _knows_no_insets(run: Reconstruction) -> bool:
    return bool((run.parts.labels < 0).all() and (run.shows == UNLABELLED).all())


def _contents(plane_map: PlaneMap, target: Path, textures: Callable[[], dict[int, Texture]]) -> dict[Path, bytes]:
    """trimesh and ezdxf are slow to import, so each waits for a format that needs it."""
    suffix = target.suffix.lower()
    if suffix in (".glb", ".obj"):
        from neuralplane.export.models import glb_file, obj_files

        return (
            {target: glb_file(plane_map, textures())} if suffix == ".glb" else obj_files(plane_map, textures(), target)
        )
    if suffix == ".dxf":
        from neuralplane.export.dxf import floor_plan_dxf

        return {target: floor_plan_dxf(floor_plan(plane_map))}
    if suffix == ".svg":
        return {target: floor_plan_svg(floor_plan(plane_map)).encode()}
    placed = in_metres(plane_map) if plane_map.scale_source == "corrected" else plane_map
    return {target: placed.to_json() if suffix == ".json" else placed.to_mesh().to_ply()}


def _notes(own: PlaneMap, exported: PlaneMap) -> list[str]:
    notes = [] if exported.planes else ["the map has no planes"]
    if exported.planes and not any(plane.kind == "floor" for plane in exported.planes):
        notes.append("the map has no floor, so heights count from its lowest point")
    if exported.scale_source == "estimated":
        notes.append("the scale is an estimate; correct it with --ceiling-height or --distance")
    if exported.scale_source == "corrected":
        change = exported.metres_per_unit / own.metres_per_unit - 1
        notes.append(f"the known length changes the {own.scale_source} scale by {change:+.1%}")
    return notes


def export_run(
    out: str | Path,
    to: str | Path | Sequence[str | Path] = (),
    *,
    frames: str | Path | None = None,
    granularity: str = "default",
    ceiling_height: float | None = None,
    distance: tuple[int, int, float] | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write the run in the folder `out` to one file or several, by extension, and its `frames` to a folder.

    `granularity` is coarse, default or fine. `ceiling_height`, or `distance` as (id, id, length) between two parallel
    planes of the run's planes.json, is a known length in metres that sets the scale. The run itself is never changed.
    """
    run, folder = Path(out), None if frames is None else Path(frames)
    targets = [Path(to)] if isinstance(to, str | Path) else [Path(target) for target in to]
    _check_request(run, targets, folder, granularity)
    _check_targets(targets, run, overwrite)
    saved, own = cache(lambda: load_reconstruction(run)), PlaneMap.load(run)
    plane_map = _scaled(own, ceiling_height, distance)
    per_frame = frame_files(saved().reconstruction.path, folder) if folder else []
    _check_targets(per_frame, run, overwrite)
    if granularity != "default":
        plane_map = _regrouped(plane_map, saved(), granularity)
    notes = _notes(own, plane_map)
    if granularity == "fine" and _knows_no_insets(saved().reconstruction):
        notes.append("this run made no masks, so a door or picture that is flush with its wall stays part of it")

    textures = cache(lambda: plane_textures(plane_map, saved().reconstruction, MAX_TEXELS))
    contents = {file: data for target in targets for file, data in _contents(plane_map, target, textures).items()}
    _check_targets(contents, run, overwrite)
    for file, data in contents.items():
        write_atomically(file, data)
    if folder:
        write_frames(plane_map, saved().reconstruction.refined_path(), saved().reconstruction.warps(), folder)
    return Exported(plane_map, [*contents, *per_frame], notes)
