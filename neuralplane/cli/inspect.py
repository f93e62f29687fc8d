"""Show how a capture is read: its format, its cameras, and each frame that is dropped and why.

It reads the images' headers only, and neither loads a network nor runs structure from motion.

examples:
  neuralplane inspect scans/scene0084_00
  neuralplane inspect project/transforms.json --json
"""

import argparse
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuralplane.base.config import load_config
from neuralplane.cli.settings import add_cameras, camera_flags

if TYPE_CHECKING:
    from neuralplane.capture.survey import Survey, Usable

SUMMARY = "show how a capture is read, without reconstructing it"
LISTED_DROPS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("capture", type=Path, metavar="CAPTURE", help="a capture's folder or file")
    parser.add_argument("--json", action="store_true", help="print JSON, with the camera of every usable frame")
    add_cameras(parser)


def run(arguments: argparse.Namespace) -> None:
    from neuralplane.capture.formats import describe
    from neuralplane.capture.survey import survey

    facts = _facts(survey(describe(arguments.capture, load_config(overrides=camera_flags(arguments)).capture)))
    print(json.dumps(facts) if arguments.json else "\n".join(map(_printable, _lines(facts))))


def _facts(surveyed: Survey) -> dict[str, Any]:
    import numpy as np

    description = surveyed.description
    centres = np.array([each.frame.world_from_camera[:3, 3] for each in surveyed.usable if each.frame])
    return {
        "format": description.format,
        "source": str(description.source),
        "metric": description.metric,
        "path_extent": np.ptp(centres, axis=0).tolist() if description.posed else None,
        "path_length": np.linalg.norm(np.diff(centres, axis=0), axis=1).sum() if description.posed else None,
        "notes": list(surveyed.notes),
        "dropped": [asdict(each) for each in surveyed.dropped],
        "frames": [_frame_facts(each) for each in surveyed.usable],
    }


def _frame_facts(usable: Usable) -> dict[str, Any]:
    frame = usable.frame
    width, height = (frame.width, frame.height) if frame else usable.picture.upright_size
    return {
        "name": usable.shot.name,
        "width": width,
        "height": height,
        "intrinsics": frame.intrinsics.tolist() if frame else None,
        "world_from_camera": frame.world_from_camera.tolist() if frame else None,
    }


def _lines(facts: dict[str, Any]) -> list[str]:
    sizes = Counter(f"{frame['width']}x{frame['height']}" for frame in facts["frames"])
    shown = ", ".join(size for size, _ in sizes.most_common(3)) + (" and others" if len(sizes) > 3 else "")
    path = "no poses; reconstruct recovers them by structure from motion"
    if facts["path_extent"] is not None:
        unit = "m" if facts["metric"] else "units"
        box = " x ".join(f"{side:.3g}" for side in facts["path_extent"])
        path = f"{facts['path_length']:.4g} {unit} long, extent {box} {unit}"
    scale = (
        "metric" if facts["metric"] else "not known to be metric; reconstruct estimates it, or takes --metres-per-unit"
    )
    rows = [
        ("format", facts["format"]),
        ("source", facts["source"]),
        ("frames", f"{len(facts['frames'])} usable ({shown}), {len(facts['dropped'])} dropped"),
        ("path", path),
        ("scale", scale),
        *(("note", note) for note in facts["notes"]),
        *(("dropped", line) for line in _drops(facts["dropped"])),
    ]
    return [f"{label:<8} {text}" for label, text in rows]


def _drops(dropped: list[dict[str, str]]) -> list[str]:
    lines = [f"{each['name']}: {each['reason']}" for each in dropped]
    if len(lines) <= LISTED_DROPS:
        return lines
    rest = Counter(each["reason"] for each in dropped[LISTED_DROPS:])
    (reason, count), *_ = rest.most_common()
    return [*lines[:LISTED_DROPS], f"and {rest.total()} more, which --json lists; for {count} of them, {reason}"]


def _printable(line: str) -> str:
    """A file's name must not move the cursor or start a line of its own."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
