"""A benchmark room rewritten as a capture of another kind, and its map brought back into the room's frame."""

from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pycolmap
import trimesh
from rooms import Row, Runs, room_folder, score
from scipy.spatial import KDTree

from neuralplane import Capture, PlaneMap, read_capture
from neuralplane.base.geometry import resize_intrinsics, transform
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.base.records import CameraPath
from neuralplane.pipeline.saved import load_reconstruction

VIDEO = "room.mp4"
USUAL = {"video": 18.0, "colmap": 100.0}  # the CRF, and the factor of scale


def write_video(capture: Capture, folder: Path, crf: float) -> None:
    with av.open(folder / VIDEO, "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"crf": str(crf), "preset": "veryfast"})
        stream.cctx.width, stream.cctx.height = capture.frames[0].width, capture.frames[0].height
        for frame in capture.frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.read_colour(), format="rgb24")))
        container.mux(stream.encode())


def write_colmap(capture: Capture, folder: Path, factor: float) -> None:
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


def write_large(capture: Capture, folder: Path) -> None:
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


def similarity_between(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.vstack([pycolmap.estimate_sim3d(points, targets).matrix(), [0, 0, 0, 1]])


def fitted_to_cameras(room: Capture, path: CameraPath, by_number: bool) -> tuple[np.ndarray, float]:
    """The similarity that fits the path's camera centres to the room's, and their median distance after it."""
    named = {frame.name: frame for frame in room.frames}
    twins = [room.frames[int(Path(x).stem.removeprefix("frame_"))] if by_number else named[x] for x in path.names]
    found, true = path.world_from_camera[:, :3, 3], np.array([frame.world_from_camera[:3, 3] for frame in twins])
    similarity = similarity_between(found, true)
    return similarity, float(np.median(np.linalg.norm(transform(similarity, found) - true, axis=1)))


def fitted_to_surfaces(mesh: LabelledMesh, room: str, similarity: np.ndarray) -> np.ndarray:
    """The similarity refined by closest points. Cameras that all lie at one height say little about tilt."""
    surfaces = (
        trimesh.Trimesh(mesh.vertices, mesh.faces),
        trimesh.load_mesh(room_folder(room) / "reference/planes.ply"),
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


def measure(room: str, kind: str, number: float | None, runs: Runs) -> Row:
    """The scores of the map aligned by its surfaces, and its F-score when aligned by its cameras alone."""
    numbers = [USUAL[kind] if number is None else number] if kind in USUAL else []
    name, original = "-".join([room, kind, *(f"{x:g}" for x in numbers)]), read_capture(room_folder(room))
    write = {"video": write_video, "large": write_large, "colmap": write_colmap}[kind]
    source, out = runs.input(name, lambda folder: write(original, folder, *numbers)), runs.folder / name
    row, plane_map = runs.reconstruct(name, source / VIDEO if kind == "video" else source), PlaneMap.load(out)
    mesh, back = plane_map.to_mesh(), np.eye(4)
    if kind != "large":
        back, gap_m = fitted_to_cameras(original, load_reconstruction(out).reconstruction.path, kind == "video")
        row = row | {"camera_cm": 100 * gap_m, "scale": plane_map.metres_per_unit / np.cbrt(np.linalg.det(back))}

    def scored(similarity: np.ndarray) -> Row:
        (out / "aligned.ply").write_bytes(replace(mesh, vertices=transform(similarity, mesh.vertices)).to_ply())
        return score(out / "aligned.ply", room_folder(room))

    return row | {"f_by_cameras": scored(back)["fscore"]} | scored(fitted_to_surfaces(mesh, room, back))
