"""Render a furnished room with known planes, reconstruct it from colour and poses, and print its scores.

OUT gets the usual results, and the true planes as stages/truth.ply.

example:
  neuralplane demo -o out
"""

import argparse
from pathlib import Path

from neuralplane.cli.reconstruct import reconstruct_and_summarise
from neuralplane.cli.settings import add_settings

SUMMARY = "reconstruct and score a generated room; needs no data"
FRAMES = 48


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", required=True, type=Path, help="the folder for the results")
    add_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    from neuralplane import synthetic
    from neuralplane.base.files import write_atomically
    from neuralplane.quality import evaluate

    scene = synthetic.showcase_room()
    capture = synthetic.render_capture(scene, synthetic.walk(scene, FRAMES))
    plane_map = reconstruct_and_summarise(capture, arguments)
    truth = synthetic.true_mesh(scene, capture)
    write_atomically(arguments.out / "stages" / "truth.ply", truth.to_ply())
    print(evaluate(plane_map.to_mesh(), truth))
