"""The command line: arguments in, messages and exit codes out.

Each command is a module with `SUMMARY`, `add_arguments(parser)` and `run(arguments)`. The modules import the
package's heavy parts inside `run`, so that `--help` answers at once.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from neuralplane.base.errors import NeuralPlaneError

COMMANDS = [
    "reconstruct",
    "demo",
    "inspect",
    "export",
    "view",
    "evaluate",
    "ground-truth",
    "benchmark",
    "planerecnet",
]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="neuralplane",
        description="Posed indoor video in, a compact metric map of the room's planes out.",
        epilog="To try it without any data: neuralplane demo -o out",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"neuralplane.cli.{name.replace('-', '_')}")
        command = commands.add_parser(
            name, help=module.SUMMARY, description=module.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # PyTorch's idle threads would spin for milliseconds, on cores that the other stages and programs need.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    arguments = build_parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except (NeuralPlaneError, OSError) as error:
        print(f"neuralplane: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("neuralplane: interrupted; the same command resumes from the last finished stage", file=sys.stderr)
        return 130
    return 0
