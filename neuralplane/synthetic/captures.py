"""A scene as a camera would record it, and the true planes of what that camera saw."""

import hashlib
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image

from neuralplane.base.capture import Capture, Frame
from neuralplane.base.files import write_atomically
from neuralplane.base.geometry import project
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.synthetic.camera import PINHOLE, Camera
from neuralplane.synthetic.faces import NON_PLANAR
from neuralplane.synthetic.optics import expose, lens_rays, velocities
from neuralplane.synthetic.passer_by import PasserBy
from neuralplane.synthetic.scene import Scene
from neuralplane.synthetic.sensor import develop
from neuralplane.synthetic.tracker import TrackedFrame, track, true_poses

_KEPT_FRAMES = 128
_RENDERING = Lock()  # Numba's fallback thread pool aborts the process if two threads enter it at once


def render_capture(
    scene: Scene,
    poses: np.ndarray,
    size: tuple[int, int] = (480, 360),
    fov_degrees: float = 70,
    *,
    camera: Camera = PINHOLE,
    passer_by: range | None = None,
) -> Capture:
    """What `camera` records from the true `poses`. Each frame is rendered when it is first read.

    Somebody walks across the view during the frames `passer_by`.
    """
    focal = size[0] / 2 / np.tan(np.radians(fov_degrees) / 2)
    intrinsics = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
    poses = np.array(poses, float)
    rays = lens_rays(intrinsics, size, camera.distortion)
    moving = camera.exposure_s or camera.readout_s
    motions = velocities(poses, camera.frame_rate_hz) if moving else np.zeros((len(poses), 2, 3))
    with _RENDERING:
        person = None if passer_by is None else PasserBy.crossing(scene, poses, passer_by, fov_degrees)

    def pinhole(number: int, intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        room = scene.render(intrinsics, poses[number], size)
        return person.before(room, number, intrinsics, poses[number]) if person else (room.colour, room.depth)

    @lru_cache(_KEPT_FRAMES)
    def record(number: int) -> tuple[np.ndarray, np.ndarray]:
        colour, depth = expose(partial(pinhole, number), intrinsics, rays, motions[number], camera)
        return develop(colour, number, camera), depth

    def read(number: int, layer: int) -> np.ndarray:
        with _RENDERING:
            return record(number)[layer].copy()

    reported = track(poses, camera)
    frames = []
    for i, pose in enumerate(reported):
        frame = Frame(str(i), *size, intrinsics, pose, partial(read, i, 0), read_depth=partial(read, i, 1))
        frames.append(frame if reported is poses else TrackedFrame(**vars(frame), true_pose=poses[i]))
    content = _content(scene) + poses.tobytes() + intrinsics.tobytes() + repr(scene.lights).encode()
    if scene.outdoors is not None:
        content += _content(scene.outdoors)
    if camera != PINHOLE or person:
        content += repr((camera, passer_by)).encode()
    return Capture(tuple(frames), "generated", hashlib.sha256(content).hexdigest(), metric=True)


def _content(scene: Scene) -> bytes:
    return b"".join(array.tobytes() for array in (scene.faces, scene.holes, scene.materials))


def write_scannet(capture: Capture, folder: Path) -> None:
    """Write a rendered capture, whose frames share one camera, as a ScanNet export. Drift adds `true_pose/`."""
    intrinsics = np.eye(4)
    intrinsics[:3, :3] = capture.frames[0].intrinsics
    for kind in ("color", "depth"):
        _write_matrix(folder / f"intrinsic/intrinsic_{kind}.txt", intrinsics)
        _write_matrix(folder / f"intrinsic/extrinsic_{kind}.txt", np.eye(4))
    for number, frame in enumerate(capture.frames):
        _write_image(folder / f"color/{number}.jpg", frame.read_colour(), "JPEG")
        if frame.read_depth:
            _write_image(folder / f"depth/{number}.png", (frame.read_depth() * 1000).round().astype(np.uint16), "PNG")
        _write_matrix(folder / f"pose/{number}.txt", frame.world_from_camera)
        if isinstance(frame, TrackedFrame):
            _write_matrix(folder / f"true_pose/{number}.txt", frame.true_pose)


def _write_matrix(path: Path, matrix: np.ndarray) -> None:
    np.savetxt(content := BytesIO(), matrix, "%.9f")
    write_atomically(path, content.getvalue())


def _write_image(path: Path, pixels: np.ndarray, kind: str) -> None:
    Image.fromarray(pixels).save(content := BytesIO(), kind, quality=95, compress_level=1)
    write_atomically(path, content.getvalue())


def true_mesh(scene: Scene, capture: Capture, spacing: float = 0.02) -> LabelledMesh:
    """The flat surfaces that any frame saw from its true pose, with a vertex about every `spacing` metres."""
    flat = np.flatnonzero(scene.faces["plane"] != NON_PLANAR)
    grids = [_grid(scene.faces[index], spacing) for index in flat]
    counts = np.array([len(points) for points, _ in grids])
    starts = np.cumsum(counts) - counts
    vertices, owners = np.vstack([points for points, _ in grids]), np.repeat(flat, counts)
    triangles = np.vstack([corners + start for (_, corners), start in zip(grids, starts, strict=True)])

    seen = np.zeros(len(vertices), bool)
    for frame, pose in zip(capture.frames, true_poses(capture), strict=True):
        eye = pose[:3, 3]
        facing = ((eye - scene.faces["origin"]) * scene.faces["normal"]).sum(1) > 0
        left = np.flatnonzero(facing[owners] & ~seen)
        pixels, depth = project(frame.intrinsics, pose, vertices[left])
        left = left[(depth > 0) & (pixels > -0.5).all(1) & (pixels < [frame.width - 0.5, frame.height - 0.5]).all(1)]
        seen[left] = scene.cast(eye, vertices[left] - eye)[0] == owners[left]

    triangles = triangles[seen[triangles].all(1)]
    used, triangles = np.unique(triangles, return_inverse=True)
    return LabelledMesh(vertices[used], triangles.reshape(-1, 3), scene.faces["plane"][owners[used]])


def _grid(face: np.void, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Points over a parallelogram, kept 0.1 mm inside its edges, and the triangles between them."""
    lengths = np.linalg.norm(face["edges"], axis=1)
    u, v = (np.linspace(1e-4 / length, 1 - 1e-4 / length, max(1, round(length / spacing)) + 1) for length in lengths)
    points = face["origin"] + u[:, None, None] * face["edges"][0] + v[:, None] * face["edges"][1]
    index = np.arange(len(u) * len(v)).reshape(len(u), len(v))
    corners = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, :-1], index[1:, 1:], index[:-1, 1:]
    return points.reshape(-1, 3), np.stack(corners, -1).reshape(-1, 3)
