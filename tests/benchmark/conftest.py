import os
import time
from pathlib import Path

import numpy as np
import pytest
from scan_writers import ROOM, X, Y, Z, rectangles, scanned, write_planes, write_scannet_scan

from neuralplane.base.capture import Capture, Frame
from neuralplane.base.config import load_config
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.benchmark import Settings
from neuralplane.quality import sampling
from neuralplane.synthetic import write_scannet


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_COUNT", 10_000)


@pytest.fixture
def settings():
    return Settings(load_config())


@pytest.fixture
def scenes():
    return ["scene0000_00", "scene0001_00", "scene0002_00"]


@pytest.fixture
def root(tmp_path, scenes):
    """A download of three scans of one room, whose cameras look at the wall at x = 4."""
    intrinsics = np.array([[80, 0, 79.5], [0, 80, 59.5], [0, 0, 1]])
    image = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    poses = [np.vstack([np.column_stack([-Y, -Z, X, (0.5, y, 1)]), [0, 0, 0, 1]]) for y in (1, 1.5, 2)]
    frames = tuple(Frame(str(i), 160, 120, intrinsics, pose, lambda: image) for i, pose in enumerate(poses))
    for seed, scene in enumerate(scenes):
        folder = write_scannet_scan(tmp_path / "scannet", scene, scanned(spacing=0.1, patch=1, seed=seed))
        write_scannet(Capture(frames, "test", "", metric=True), folder)
    return tmp_path / "scannet"


@pytest.fixture
def reconstruct():
    """Stands in for the pipeline. A closure travels to a cluster's workers whole.

    Its map is the room, moved by an amount that depends on the scene and the seed, and a plane behind the far wall.
    It notes each call in `calls.txt`, and obeys a file `mishap` in its folder.
    """
    shapes = [
        *(shape for label, shapes in ROOM for shape in shapes if label != "curtains"),
        ((4.45, 0, 0), 3 * Y, 2 * Z),
    ]

    def reconstruct(capture, config, out, device, seed, overwrite, progress):
        out.mkdir(parents=True, exist_ok=True)
        with (out / "calls.txt").open("a") as calls:
            print(os.getpid(), file=calls)
        mishap = (out / "mishap").read_text() if (out / "mishap").exists() else None
        if mishap == "error":
            raise NeuralPlaneError("=no usable pose;\ncheck the poses")
        if mishap == "bug":
            raise KeyError("oops")
        if mishap == "interrupt":
            raise KeyboardInterrupt
        if mishap == "crash":
            os._exit(1)
        if mishap == "hang once":
            (out / "mishap").unlink()
            time.sleep(120)
        shift = np.random.default_rng([seed, *Path(capture).name.encode()]).uniform(-0.04, 0.04, 3)
        write_planes(out / "planes.ply", rectangles([(corner + shift, *edges) for corner, *edges in shapes]))

    return reconstruct


@pytest.fixture
def arrange():
    def arrange(out, scene, mishap):
        (out / "scenes" / scene).mkdir(parents=True, exist_ok=True)
        (out / "scenes" / scene / "mishap").write_text(mishap)

    return arrange


@pytest.fixture
def calls():
    """The process of each reconstruction of a scene."""

    def calls(out, scene):
        log = out / "scenes" / scene / "calls.txt"
        return [int(line) for line in log.read_text().split()] if log.exists() else []

    return calls
