"""Reconstruct the planes of a capture. OUT gets planes.ply, planes.json, report.html and run.json.

Finished stages are kept in OUT: the same command resumes, and a changed setting reruns only what depends on it.

examples:
  neuralplane reconstruct scans/kitchen -o out
  neuralplane reconstruct walk.mov -o out --preset fast
  neuralplane reconstruct scans/kitchen -o out --set map.min_area_m2=0.2
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from neuralplane.cli.settings import add_settings, read_settings

if TYPE_CHECKING:
    from neuralplane.base.capture import Capture
    from neuralplane.plane_map.model import PlaneMap

SUMMARY = "reconstruct the planes of a capture"
LISTED_DROPS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("capture", metavar="CAPTURE", type=Path, help="a capture's folder or file, or a video")
    parser.add_argument("-o", "--out", required=True, type=Path, help="the folder for the results")
    add_settings(parser)


def reconstruct_and_summarise(capture: Capture | Path, arguments: argparse.Namespace) -> PlaneMap:
    from neuralplane.base.progress import showing_progress
    from neuralplane.pipeline import run_pipeline

    config = read_settings(arguments)
    with showing_progress(True):
        plane_map, run = run_pipeline(
            capture, config, arguments.out, arguments.device, arguments.seed, arguments.overwrite
        )
    for reason in run.dropped[:LISTED_DROPS]:
        print(f"dropped {reason}")
    if len(run.dropped) > LISTED_DROPS:
        print(f"and {len(run.dropped) - LISTED_DROPS} more dropped frames, listed in run.json")
    area = sum(plane.area for plane in plane_map.planes) * plane_map.metres_per_unit**2
    estimated = plane_map.scale_source == "estimated"
    extent = f"roughly {area:.0f} m² (the scale is an estimate)" if estimated else f"{area:.1f} m²"
    frames = f"{run.keyframes} of {run.frames} frames" + f" ({len(run.dropped)} dropped)" * bool(run.dropped)
    print(f"{len(plane_map.planes)} planes, {extent}, from {frames} in {run.total_seconds:.0f} s")
    print(f"wrote planes.ply, planes.json and run.json to {arguments.out}; open report.html there to see the map")
    return plane_map


def run(arguments: argparse.Namespace) -> None:
    reconstruct_and_summarise(arguments.capture, arguments)
