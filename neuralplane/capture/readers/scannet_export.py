"""A folder as ScanNet's Python exporter writes it: `color/`, `pose/`, `intrinsic/` and perhaps `depth/`."""

from functools import partial
from pathlib import Path

from neuralplane.base.capture import Dropped
from neuralplane.capture.description import Description, Shot
from neuralplane.capture.images import depth_file, open_picture
from neuralplane.capture.lens import Lens
from neuralplane.capture.listing import IMAGE_SUFFIXES, by_frame, frame_key, list_files
from neuralplane.capture.text import read_intrinsics, read_pose_file


def find(path: Path) -> Path | None:
    return path if all((path / name).is_dir() for name in ("color", "pose", "intrinsic")) else None


def describe(folder: Path) -> Description:
    lens = Lens.from_matrix(read_intrinsics(folder / "intrinsic" / "intrinsic_color.txt"), None)
    images = list_files(folder / "color", IMAGE_SUFFIXES)
    poses = by_frame(list_files(folder / "pose", [".txt"]))
    depths = by_frame(list_files(folder / "depth", [".png"]))
    shots = [
        Shot(
            image.name,
            partial(open_picture, image),
            lens,
            partial(read_pose_file, poses.get(frame_key(image))),
            depth=depth_file(depths.get(frame_key(image)), 0.001),
        )
        for image in images
    ]
    dropped = [Dropped(poses[key].name, "it is a pose without an image") for key in poses.keys() - by_frame(images)]
    return Description("ScanNet export", folder, shots, True, dropped, usual_sizes=[(1296, 968), (640, 480)])
