"""Rewrite a benchmark room as a capture of another kind, reconstruct that, and score it in the room's own frame.

usage: check_captures.py OUT_DIR ROOM KIND [options of neuralplane reconstruct]

KIND is `video:CRF` (no poses; H.264 at that quality), `colmap:FACTOR` (scaled by FACTOR, rotated and moved 1 km), or
`large` (5,000 frames at 1920 × 1440, made by enlarging and repeating the room's).
"""

import sys
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pycolmap
import trimesh
from rooms import SHARED, print_header, print_row, reconstruct, score
from scipy.spatial import KDTree

from neuralplane import Capture, PlaneMap, read_capture
from neuralplane.base.geometry import resize_intrinsics, transform
from neuralplane.base.labelled_mesh import LabelledMesh


def write_video(capture: Capture, folder: Path, crf: float) -> Path:
    with av.open(folder / "room.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"crf": str(crf), "preset": "veryfast"})
        stream.cctx.width, stream.cctx.height = capture.frames[0].width, capture.frames[0].height
        for frame in capture.frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.read_colour(), format="rgb24")))
        container.mux(stream.encode())
    return folder / "room.mp4"


def write_colmap(capture: Capture, folder: Path, factor: float) -> Path:
    first, model, moved = capture.frames[0], pycolmap.Reconstruction(), trimesh.transformations.euler_matrix(2, 1, 0.5)
    moved[:3, 3] = 600, -800, 0
    (fx, _, cx), (_, fy, cy), _ = first.intrinsics
    size, parameters = {"width": first.width, "height": first.height}, [fx, fy, cx + 0.5, cy + 0.5]
    model.add_camera_with_trivial_rig(pycolmap.Camera(camera_id=1, model="PINHOLE", params=parameters, **size))
    for number, frame in enumerate(capture.frames, 1):
        pose = np.linalg.inv(moved @ frame.world_from_camera)[:3] * [1, 1, 1, factor]
        image = pycolmap.Image(name=frame.name, camera_id=1, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pose))
    (folder / "sparse").mkdir()
    model.write(folder / "sparse")
    (folder / "images").symlink_to(capture.source / "color")
    return folder


def write_large(capture: Capture, folder: Path) -> Path:
    first, size, intrinsics = capture.frames[0], (1920, 1440), np.eye(4)
    for name in ("color", "pose", "intrinsic"):
        (folder / name).mkdir()
    intrinsics[:3, :3] = resize_intrinsics(first.intrinsics, (first.width, first.height), size)
    np.savetxt(folder / "intrinsic/intrinsic_color.txt", intrinsics)
    for frame, numbers in zip(capture.frames, np.array_split(range(5000), len(capture.frames)), strict=True):
        cv2.imwrite(
            str(original := folder / f"color/{numbers[0]}.jpg"), cv2.resize(frame.read_colour()[..., ::-1], size)
        )
        for number in numbers:
            np.savetxt(folder / f"pose/{number}.txt", frame.world_from_camera)
            if number != numbers[0]:
                (folder / f"color/{number}.jpg").hardlink_to(original)
    return folder


def similarity_between(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.vstack([pycolmap.estimate_sim3d(points, targets).matrix(), [0, 0, 0, 1]])


def room_from_capture(room: Capture, capture: Capture, by_number: bool) -> np.ndarray:
    """The similarity that fits the capture's camera centres to the room's."""
    named = {frame.name: frame for frame in room.frames}
    twins = [
        room.frames[int(Path(x.name).stem.removeprefix("frame_"))] if by_number else named[x.name]
        for x in capture.frames
    ]
    found, true = (np.array([x.world_from_camera[:3, 3] for x in frames]) for frames in (capture.frames, twins))
    similarity = similarity_between(found, true)
    error = np.linalg.norm(transform(similarity, found) - true, axis=1)
    print(f"median camera error: {100 * np.median(error):.1f} cm", file=sys.stderr)
    return similarity


def fitted_to_surfaces(mesh: LabelledMesh, room: str, similarity: np.ndarray) -> np.ndarray:
    """The similarity refined by closest points. Cameras that all lie at one height say little about tilt."""
    surfaces = (
        trimesh.Trimesh(mesh.vertices, mesh.faces),
        trimesh.load_mesh(SHARED / "rooms" / room / "reference/planes.ply"),
    )
    points, truth = (
        trimesh.sample.sample_surface(x, n, seed=0)[0] for x, n in zip(surfaces, (20_000, 200_000), strict=True)
    )
    tree = KDTree(truth)
    for _ in range(40):
        gaps, nearest = tree.query(transform(similarity, points), distance_upper_bound=0.15)
        near = np.isfinite(gaps)
        similarity = similarity_between(points[near], truth[nearest[near]])
    return similarity


def main(folder: Path, room: str, kind: str, options: list[str]) -> None:
    original, source, out = read_capture(SHARED / "rooms" / room), folder / "capture", folder / "run"
    source.mkdir(parents=True)
    name, *numbers = kind.split(":")
    path = {"video": write_video, "large": write_large, "colmap": write_colmap}[name](
        original, source, *map(float, numbers)
    )
    cost = reconstruct(path, out, *options)

    plane_map = PlaneMap.load(out)
    back = np.eye(4) if name == "large" else room_from_capture(original, read_capture(path, out), name == "video")
    mesh = plane_map.to_mesh()
    print_header()
    for by, similarity in ("cameras", back), ("surfaces", fitted_to_surfaces(mesh, room, back)):
        (folder / "aligned.ply").write_bytes(replace(mesh, vertices=transform(similarity, mesh.vertices)).to_ply())
        print_row(f"{room}, {kind}, aligned by {by}", score(folder / "aligned.ply", room) | cost)
    print(f"the scale is off by {plane_map.metres_per_unit / np.cbrt(np.linalg.det(back)) - 1:+.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])
