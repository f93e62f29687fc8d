"""Fit ground-truth planes to the annotated mesh of a ScanNet or ScanNet++ scan.

example:
  neuralplane ground-truth scannet/scans/scene0084_00 -o truth.ply
"""

import argparse
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically

SUMMARY = "fit ground-truth planes to an annotated scan"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scan", type=Path, metavar="SCAN", help="the folder of one scene, as downloaded")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="FILE.ply", help="the plane mesh to write")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seed of RANSAC (default 0)")


def run(arguments: argparse.Namespace) -> None:
    from neuralplane.quality.ground_truth import ground_truth
    from neuralplane.quality.scans import find_scan_files, read_scan

    out, files = arguments.out, find_scan_files(arguments.scan)
    if arguments.seed < 0:
        raise NeuralPlaneError(f"the seed {arguments.seed} is negative; give 0 or more")
    if out.suffix.lower() != ".ply":
        raise NeuralPlaneError(f"the output {out} is not a .ply file; give a name such as truth.ply")
    is_in_scan = out.resolve().parent == files.mesh.parent.resolve() or out.resolve() == files.mesh.resolve()
    if is_in_scan and out.exists():
        raise NeuralPlaneError(f"{out} is a file in the scan's folder, which is never replaced; choose another name")
    scan = read_scan(arguments.scan)
    truth = ground_truth(scan, arguments.seed)
    write_atomically(out, truth.to_ply())
    planes = len(set(truth.mesh.plane_ids.tolist()))
    print(f"{planes} planes, on {len(truth.mesh.vertices):,} of the scan's {len(scan.vertices):,} vertices, in {out}")
