"""Files in, a `Capture` out."""

import hashlib
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from neuralplane.base.capture import Capture, Dropped, Frame


def _colour(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


def _depth(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path), np.float32) / 1000


def read_capture(path: str | Path, work_dir: Path | None = None) -> Capture:
    path = Path(path)
    intrinsics = np.loadtxt(path / "intrinsic/intrinsic_color.txt")[:3, :3]
    frames, dropped, digest = [], [], hashlib.sha256(intrinsics.tobytes())
    for image in sorted(path.glob("color/*.jpg"), key=lambda file: int(file.stem)):
        pose = np.loadtxt(path / "pose" / f"{image.stem}.txt")
        if not np.isfinite(pose).all():
            dropped.append(Dropped(image.name, "its pose is not finite"))
            continue
        u, _, vt = np.linalg.svd(pose[:3, :3])
        pose[:3, :3] = u @ vt
        digest.update(pose.tobytes() + image.read_bytes())
        depth = partial(_depth, path / "depth" / f"{image.stem}.png")
        frames.append(Frame(image.name, *Image.open(image).size, intrinsics, pose, partial(_colour, image), None, depth))
    return Capture(tuple(frames), "ScanNet export", digest.hexdigest(), True, path, tuple(dropped))
