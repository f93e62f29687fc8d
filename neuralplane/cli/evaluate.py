"""Score a plane map against the truth.

examples:
  neuralplane evaluate out/planes.ply truth.ply
  neuralplane evaluate out/planes.ply scannet/scans/scene0084_00 --protocol airplanes --json
"""

import argparse
import json
import sys

SUMMARY = "score a plane map against the truth"


def add_protocol(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--protocol",
        choices=["neuralplane", "airplanes"],
        default="neuralplane",
        help="whose published rules to score by (default: neuralplane)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "prediction", metavar="PREDICTION", help="a PLY mesh with plane ids, or a colour for each plane"
    )
    parser.add_argument("truth", metavar="TRUTH", help="such a mesh, or the folder of a ScanNet or ScanNet++ scan")
    add_protocol(parser)
    parser.add_argument("--scan", metavar="FOLDER", help="the scan for AirPlanes' visibility mask, if TRUTH is a mesh")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from neuralplane.quality import evaluate

    scores = evaluate(arguments.prediction, arguments.truth, arguments.protocol, arguments.scan)
    record = {"protocol": scores.protocol, **scores.metrics(), "notes": scores.notes}
    print(json.dumps(record, indent=2) if arguments.json else scores)
    for note in scores.notes:
        print(f"neuralplane: note: {note}", file=sys.stderr)
