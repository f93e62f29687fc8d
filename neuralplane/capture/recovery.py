"""Recover the cameras once, keep them as a COLMAP project, and give them to the capture's own frames."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.progress import report
from neuralplane.capture.colmap_model import quiet_pycolmap, read_model
from neuralplane.capture.description import MIN_FRAMES, Description
from neuralplane.capture.panoramas import with_shared_centres
from neuralplane.capture.survey import Survey
from neuralplane.capture.thinning import Reduced, reduce_frames

RECIPE = 4  # raise it when a change here should replace saved cameras
RECORD = "input.json"
MIN_CONNECTED_SHARE = 0.1


def recover_cameras(unposed: Survey, fingerprint: str, work_dir: Path | None, networks: tuple[str, str]) -> Description:
    """The capture with poses, from `work_dir/colmap` if that was made from the same input.

    `networks` names the backbone and the device that it runs on.
    """
    if work_dir is None:
        with tempfile.TemporaryDirectory() as temporary:
            return recover_cameras(unposed, fingerprint, Path(temporary), networks)
    project, key = work_dir / "colmap", f"{RECIPE}-{fingerprint}"
    if project.exists() and not (project / RECORD).is_file():
        raise NeuralPlaneError(f"{project} was not written by neuralplane; move it or choose another output folder")
    if _record(project).get("key") != key:
        with _replacing(project) as (staged, scratch), quiet_pycolmap():
            record = {"key": key} | _build_project(unposed, staged, scratch, networks)
            (staged / RECORD).write_text(json.dumps(record, indent=1))
    return _posed(unposed, project)


def _record(project: Path) -> dict:
    try:
        return json.loads((project / RECORD).read_bytes())
    except OSError, ValueError:
        return {}


@contextmanager
def _replacing(project: Path) -> Iterator[tuple[Path, Path]]:
    """A folder that becomes `project` if the block finishes, and one for scratch files."""
    scratch = project.with_name(f".{project.name}.partial")
    staged = scratch / project.name
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        staged.mkdir(parents=True)
        yield staged, scratch
        if project.exists():
            project.rename(scratch / "earlier")
        staged.rename(project)
    except OSError as error:
        cause = " ".join(str(error).split())
        raise NeuralPlaneError(
            f"cannot write {project} ({cause}); free some space or choose a writable folder, then run again"
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _build_project(unposed: Survey, project: Path, scratch: Path, networks: tuple[str, str]) -> dict:
    source, is_video = unposed.description.source, unposed.description.is_video
    images, broken = reduce_frames(unposed.usable, is_video, scratch / "reduced")
    if len(images) < MIN_FRAMES:
        raise NeuralPlaneError(
            f"fewer than {MIN_FRAMES} frames of {source} can be decoded and used: {broken[0].reason}"
        )
    report(f"recovering cameras from {len(images)} frames")
    from neuralplane.capture.unposed import colmap_model, solve_frames  # slow to import, and a resumed run needs none

    views, found = solve_frames(images, *networks)
    if found.only_rotates:
        raise NeuralPlaneError(
            f"the camera in {source} only rotates, so nothing shows depth; film while walking through the room"
        )
    if (connected := found.placed.sum()) < max(MIN_FRAMES, MIN_CONNECTED_SHARE * len(images)):
        raise NeuralPlaneError(
            f"structure from motion connected only {connected} of {len(images)} frames of {source}; film again "
            "slowly, in good light, stepping sideways and keeping furniture in view, or record poses with an app"
        )
    colmap_model(views, found, images, [_name_in_project(image) for image in images]).write_binary(project)
    read_model(project)  # COLMAP can write a short file to a full disk
    (project / "images").mkdir()
    for image in compress(images, found.placed):
        image.file.rename(project / "images" / _name_in_project(image))
    return {
        "frames": {_name_in_project(image): image.name for image in images},
        "broken": {each.name: each.reason for each in broken},
    }


def _name_in_project(image: Reduced) -> str:
    return image.name if image.name.lower().endswith((".jpg", ".jpeg")) else f"{image.name}.jpg"


def _posed(unposed: Survey, project: Path) -> Description:
    record = _record(project)
    cameras = {record["frames"][image.name]: image for image in read_model(project)}
    shots = [usable.shot for usable in unposed.usable]
    posed = [
        replace(shot, lens=cameras[shot.name].lens, read_pose=cameras[shot.name].read_pose)
        for shot in shots
        if shot.name in cameras
    ]
    if any(shot.cut_from for shot in shots):
        posed = with_shared_centres(shots, {name: image.read_pose() for name, image in cameras.items()})
        if not posed:
            raise NeuralPlaneError("no two views of a 360° image agree on its place; take them closer together")
    tried, placed = list(record["frames"].values()), {shot.name for shot in posed}
    dropped = [Dropped(name, reason) for name, reason in record["broken"].items()]
    dropped += [Dropped(name, "structure from motion could not connect it") for name in tried if name not in placed]

    # Each frame that was tried stands for those up to the next one.
    places = {shot.name: place for place, shot in enumerate(shots)}
    ends = [0, *(places[name] for name in tried[1:]), len(shots)]
    covered = sum(end - start for name, start, end in zip(tried, ends, ends[1:], strict=False) if name in placed)
    whole = "the video" if unposed.description.is_video else "the photos"
    note = (
        f"structure from motion connected {len(posed)} of the {len(tried)} frames that it tried, "
        f"covering {100 * covered // len(shots)}% of {whole} ({posed[0].name} to {posed[-1].name})"
    )
    return replace(
        unposed.description, shots=posed, dropped=[*unposed.dropped, *dropped], notes=[*unposed.notes, note], posed=True
    )
