"""Files in, a `Capture` out. docs/captures.md describes the formats."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from neuralplane.base.capture import Capture
from neuralplane.base.config import Config
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.arrays import capture_from_arrays
from neuralplane.capture.formats import describe
from neuralplane.capture.poses import rigid_pose
from neuralplane.capture.survey import Survey, survey

__all__ = ["capture_from_arrays", "find_capture", "read_capture"]


@dataclass(frozen=True)
class FoundCapture:
    """A capture whose files have been checked, before any image is matched."""

    surveyed: Survey
    fingerprint: str  # the one that the capture will have
    config: Config

    def read(self, work_dir: Path | None, device: str = "cpu") -> Capture:
        description = self.surveyed.description
        if self.config.dense.use_depth and not any(each.shot.depth for each in self.surveyed.usable):
            raise NeuralPlaneError("this capture has no depth maps; leave out --use-depth")
        if not description.posed:
            return self._recovered(work_dir, device)
        capture = self.surveyed.capture(self.fingerprint)
        return capture if description.states_convention else self._as_meant(capture)

    def _as_meant(self, capture: Capture) -> Capture:
        from neuralplane.capture.claims import pose_reading

        if (reading := pose_reading(capture, self.config)) is None:
            return capture

        def meant(read: Callable[[], np.ndarray]) -> np.ndarray:
            return reading(rigid_pose(read()))

        told = self.surveyed.description
        shots = [replace(shot, read_pose=shot.read_pose and partial(meant, shot.read_pose)) for shot in told.shots]
        notes = [*told.notes, f"the poses were read as {reading.name}, which the images fit best"]
        return survey(replace(told, shots=shots, notes=notes)).capture(self.fingerprint)

    def _recovered(self, work_dir: Path | None, device: str) -> Capture:
        from neuralplane.capture.recovery import recover_cameras

        networks = self.config.normals.backbone, device
        description = recover_cameras(self.surveyed, self.fingerprint, work_dir, networks)
        capture = survey(description).capture(self.fingerprint)
        places = {each.shot.name: place for place, each in enumerate(self.surveyed.usable)}
        numbers = tuple(places[frame.name] for frame in capture.frames)
        # That the cameras were recovered from reduced, upright copies is nothing for the user to check.
        return replace(capture, notes=tuple(description.notes), recovered=True, numbers=numbers)


def find_capture(path: str | Path, config: Config | None = None) -> FoundCapture:
    config = config or Config()
    surveyed = survey(describe(Path(path), config.capture))
    return FoundCapture(surveyed, surveyed.fingerprint(), config)


def read_capture(path: str | Path, work_dir: Path | None = None, config: Config | None = None) -> Capture:
    """Read a capture in any known format, without writing to it. `config` may name poses and intrinsics for it.

    A video or photos without poses get them from structure from motion, which takes minutes. The cameras are saved
    in `work_dir/colmap`, where a later call for the same input finds them.
    """
    return find_capture(path, config).read(work_dir)
