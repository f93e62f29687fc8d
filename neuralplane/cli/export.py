"""Write a finished run for other tools. It needs only OUT, not the capture, and never changes the run.

formats, by extension:
  .glb .obj    a model with a photo texture on each plane: metres, y up
  .svg .dxf    a floor plan with dimensions
  .ply .json   the planes, as in the run's own files

examples:
  neuralplane export out --to room.glb
  neuralplane export out --to plan.svg --to plan.dxf --ceiling-height 2.55
  neuralplane export out --to walls.json --granularity coarse
  neuralplane export out --frames per_frame
"""

import argparse
import sys
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError

SUMMARY = "write a run as a textured model, a floor plan or per-frame images"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", type=Path, help="the folder of a finished run")
    parser.add_argument("--to", metavar="FILE", type=Path, action="append", default=[], help="may be given many times")
    parser.add_argument(
        "--frames", metavar="FOLDER", type=Path, help="plane ids, depth and normals for each posed frame"
    )
    parser.add_argument(
        "--granularity",
        choices=["coarse", "default", "fine"],
        default="default",
        help="coarse merges a picture into its wall; fine parts more planes and keeps smaller ones",
    )
    known = parser.add_mutually_exclusive_group()
    known.add_argument("--ceiling-height", metavar="METRES", type=float, help="set the scale by this known height")
    known.add_argument(
        "--distance",
        metavar=("ID", "ID", "METRES"),
        nargs=3,
        help="set the scale by the known distance between two parallel planes of OUT/planes.json",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist, though never the run's own")


def _distance(first: str, second: str, metres: str) -> tuple[int, int, float]:
    try:
        return int(first), int(second), float(metres)
    except ValueError as error:
        raise NeuralPlaneError("--distance takes two plane ids and a length in metres, such as 2 5 3.85") from error


def run(arguments: argparse.Namespace) -> None:
    from neuralplane.base.progress import showing_progress
    from neuralplane.pipeline.exporting import export_run

    with showing_progress(True):
        exported = export_run(
            arguments.out,
            arguments.to,
            frames=arguments.frames,
            granularity=arguments.granularity,
            ceiling_height=arguments.ceiling_height,
            distance=arguments.distance and _distance(*arguments.distance),
            overwrite=arguments.overwrite,
        )
    for note in exported.notes:
        print(f"neuralplane: note: {note}", file=sys.stderr)
    places = ", ".join(str(place) for place in (*arguments.to, arguments.frames) if place)
    count = f" ({len(exported.files)} files)" if len(exported.files) > len(arguments.to) else ""
    print(f"wrote {len(exported.plane_map.planes)} planes to {places}{count}")
