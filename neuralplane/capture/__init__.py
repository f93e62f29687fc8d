"""Files in, a `Capture` out. docs/captures.md describes the formats."""

from dataclasses import replace
from pathlib import Path

from neuralplane.base.capture import Capture
from neuralplane.capture.arrays import capture_from_arrays
from neuralplane.capture.formats import describe
from neuralplane.capture.survey import survey

__all__ = ["capture_from_arrays", "capture_identity", "read_capture"]


def read_capture(path: str | Path, work_dir: Path | None = None) -> Capture:
    """Read a capture in any known format, without writing to it.

    A video or photos without poses get them from structure from motion, which takes minutes. The cameras are saved
    in `work_dir/colmap`, where a later call for the same input finds them.
    """
    surveyed = survey(describe(Path(path)))
    fingerprint = surveyed.fingerprint()
    if surveyed.description.posed:
        return surveyed.capture(fingerprint)

    from neuralplane.capture.sfm.recovery import recover_cameras

    description = recover_cameras(surveyed, fingerprint, work_dir)
    # That the cameras were recovered from reduced, upright copies is nothing for the user to check.
    return replace(survey(description).capture(fingerprint), notes=tuple(description.notes))


def capture_identity(path: str | Path) -> str:
    """The fingerprint that `read_capture` gives, without structure from motion."""
    return survey(describe(Path(path))).fingerprint()
