"""Files in, a `Capture` out. docs/captures.md describes the formats."""

from dataclasses import dataclass, replace
from pathlib import Path

from neuralplane.base.capture import Capture
from neuralplane.base.config import NormalsConfig
from neuralplane.capture.arrays import capture_from_arrays
from neuralplane.capture.formats import describe
from neuralplane.capture.survey import Survey, survey

__all__ = ["capture_from_arrays", "find_capture", "read_capture"]


@dataclass(frozen=True)
class FoundCapture:
    """A capture whose files have been checked, before any structure from motion."""

    surveyed: Survey
    fingerprint: str  # the one that the capture will have

    def read(self, work_dir: Path | None, backbone: str = NormalsConfig.backbone, device: str = "cpu") -> Capture:
        if self.surveyed.description.posed:
            return self.surveyed.capture(self.fingerprint)

        from neuralplane.capture.recovery import recover_cameras

        description = recover_cameras(self.surveyed, self.fingerprint, work_dir, (backbone, device))
        capture = survey(description).capture(self.fingerprint)
        places = {each.shot.name: place for place, each in enumerate(self.surveyed.usable)}
        numbers = tuple(places[frame.name] for frame in capture.frames)
        # That the cameras were recovered from reduced, upright copies is nothing for the user to check.
        return replace(capture, notes=tuple(description.notes), recovered=True, numbers=numbers)


def find_capture(path: str | Path) -> FoundCapture:
    surveyed = survey(describe(Path(path)))
    return FoundCapture(surveyed, surveyed.fingerprint())


def read_capture(path: str | Path, work_dir: Path | None = None) -> Capture:
    """Read a capture in any known format, without writing to it.

    A video or photos without poses get them from structure from motion, which takes minutes. The cameras are saved
    in `work_dir/colmap`, where a later call for the same input finds them.
    """
    return find_capture(path).read(work_dir)
