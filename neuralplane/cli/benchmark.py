"""Reconstruct and score a list of ScanNet or ScanNet++ scenes. The same command resumes an interrupted run.

examples:
  neuralplane benchmark scannet --scenes neuralplane-8 -o results
  neuralplane benchmark scannet --scenes airplanes-100 --protocol airplanes -o results --scheduler tcp://head:8786
  neuralplane benchmark scannetpp --scenes 31a2c91c43,7bc286c1b6 -o results
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.cli.evaluate import add_protocol
from neuralplane.cli.settings import add_settings, read_settings

SUMMARY = "reconstruct and score a list of ScanNet or ScanNet++ scenes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("root", type=Path, metavar="ROOT", help="the folder of the data set, as downloaded")
    parser.add_argument(
        "--scenes",
        required=True,
        metavar="LIST",
        help="neuralplane-8, airplanes-100, a text file with a scene on each line, or scenes joined by commas",
    )
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="OUT", help="the folder for maps and tables")
    add_protocol(parser)
    parser.add_argument("--camera", choices=["iphone", "dslr"], help="which of a ScanNet++ scene's captures to use")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the scenes on the workers of this Dask scheduler")
    add_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    from neuralplane.benchmark import Settings, run_benchmark
    from neuralplane.benchmark.scene_lists import read_scene_list

    settings = Settings(
        config=read_settings(arguments),
        protocol=arguments.protocol,
        seed=arguments.seed,
        device=arguments.device,
        overwrite=arguments.overwrite,
        camera=arguments.camera,
    )
    scenes, report = read_scene_list(arguments.scenes), partial(print, file=sys.stderr)
    table = run_benchmark(arguments.root, scenes, arguments.out, settings, arguments.scheduler, report=report)
    print(table)
    print(f"All metrics are in {arguments.out / 'results.csv'} and results.json")
    if table.failed:
        raise NeuralPlaneError(
            f"{len(table.failed)} of {len(scenes)} scenes failed; mend the causes above and repeat the command, "
            "which runs only those"
        )
