"""What every capture format is read into. Pixels are read only on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuralplane.base.records import CameraPath, GivenPath


@dataclass(frozen=True)
class Frame:
    """One upright image and its camera. The readers return the image as a pinhole camera with `intrinsics` saw it."""

    name: str
    width: int
    height: int
    intrinsics: np.ndarray  # (3, 3)
    world_from_camera: np.ndarray  # (4, 4), finite and rigid, in the capture's own frame and unit
    read_colour: Callable[[], np.ndarray]  # (height, width, 3) RGB bytes; raises NeuralPlaneError if broken
    read_valid: Callable[[], np.ndarray] | None = None  # (height, width) bool; False where masked or outside the lens
    read_depth: Callable[[], np.ndarray] | None = None  # float32 z, 0 if unknown; any size, same view


@dataclass(frozen=True)
class Dropped:
    name: str
    reason: str


@dataclass(frozen=True)
class Capture:
    frames: tuple[Frame, ...]  # in time order
    format: str
    fingerprint: str  # changes when the cameras or the colour images do; not when the capture is moved or copied
    metric: bool  # whether the poses are known to be in metres
    source: Path | None = None
    dropped: tuple[Dropped, ...] = ()
    notes: tuple[str, ...] = ()  # choices that the reader made and the user should hear of
    is_video: bool = False  # then the frames are quick to read only in order
    depth_fingerprint: Callable[[], str] = str  # changes when the depth does; opens the depth files, so call it late
    recovered: bool = False  # whether the poses were found from these images; their unit is then roughly a metre
    numbers: tuple[int, ...] = ()  # each frame's place in the recording, if frames were passed over
    depth_scale: float = 0  # the stored values of depth that were taken for a metre, or for the poses' unit
    metres_per_unit: float = 0  # of recovered poses, if depth maps have measured it

    @property
    def depth_in_metres(self) -> bool:
        """Whatever the unit of the poses. Otherwise depth is in that unit."""
        return self.metric or self.recovered

    def given_path(self) -> GivenPath:
        poses, times = np.array([x.world_from_camera for x in self.frames]), self.numbers or range(len(self.frames))
        return GivenPath(poses, np.array(times), np.array(not self.recovered))

    def camera_path(self) -> CameraPath:
        rows = ((x.name, (x.width, x.height), x.intrinsics, x.world_from_camera) for x in self.frames)
        return CameraPath(*map(np.array, zip(*rows, strict=True)))
