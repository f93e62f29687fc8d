"""Reconstruct cases, score them, and print one table. Runs are kept in OUT, so their stages are reused.

usage: python scripts/accuracy [CASE ...] [-o OUT] [options of neuralplane reconstruct]
       python scripts/accuracy STUDY [NAME ...] [-o OUT] [the same options]

cases:
  rooms                      every room in $NEURALPLANE_SHARED/rooms; the default
  ROOM                       one of them
  ROOM:FAULT[:SEED]          spoilt by spoil.py, such as lounge:jump:1
  ROOM:video[:CRF]           as H.264 at that quality (18), without poses
  ROOM:colmap[:FACTOR]       as a COLMAP model, scaled (by 100), turned and moved 1 km
  ROOM:large                 as 5,000 frames of 1920 × 1440
  casual:SEED                a generated room, filmed with a few steps and a turn on the spot
  casual:SEED:images         the same without its poses
  phone:SEED[:images]        the same with a phone's camera and tracker, and quick pans
  360:SEED                   a generated room in sixteen posed 360° photos
  corridor, office-floor     real walks without poses
  generated:SCENE            showcase, orbit, hall, or a room's seed

studies:
  ablation [ROOM ...]        the scores without each part in turn; --without PART chooses some; takes casual:SEED too
  budget [ROOM ...]          the scores with the truth put in for one stage at a time
  confidence [ROOM ...]      how well the planes' confidence and uncertainty predict their error; takes phone:SEED too
  errors [ROOM ...]          draw OUT/ROOM/errors.png: where precision and recall are lost
  dimensions [SCENE ...]     the floor plans of generated rooms against their true lengths
  nerfstudio                 train through the real ns-train; run it with a Python that has nerfstudio
"""

import argparse
import importlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rooms import Runs, room_names

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.cli.settings import add_settings, read_settings


def passed_on(arguments: argparse.Namespace) -> Iterator[str]:
    """The options of neuralplane reconstruct that were given."""
    add_settings(settings := argparse.ArgumentParser())
    for name, default in vars(settings.parse_args([])).items():
        flag, value = f"--{name.replace('_', '-')}", getattr(arguments, name)
        if value is True:
            yield flag
        elif value != default:
            yield from (f"{flag}={each}" for each in (value if isinstance(value, list) else [value]))


def main() -> None:
    parser = argparse.ArgumentParser(
        "accuracy", argparse.SUPPRESS, __doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-o", "--out", type=Path, default="out/accuracy", help="the folder of runs (%(default)s)")
    parser.add_argument("--fresh", action="store_true", help="reuse no saved stage and no recovered cameras")
    parser.add_argument("--no-align", action="store_true", help="score the kitchen where its poses put it")
    parser.add_argument("--without", action="append", metavar="PART", help="for ablation; may be repeated")
    add_settings(parser)
    arguments = parser.parse_intermixed_args()
    config, load = read_settings(arguments), importlib.import_module
    runs = Runs(arguments.out, list(passed_on(arguments)), arguments.fresh, not arguments.no_align)
    if arguments.without and arguments.names[:1] != ["ablation"]:
        parser.error("--without belongs to ablation")
    match arguments.names:
        case ["ablation", *rooms]:
            load("ablation").main(runs, rooms or room_names(), arguments.without)
        case ["budget", *rooms]:
            load("budget").main(runs, rooms or room_names(), config, arguments.seed)
        case ["confidence" | "errors" as study, *rooms]:
            load(study).main(runs, rooms or room_names())
        case ["dimensions", *scenes]:
            load("generated").print_dimensions(runs, scenes or ["showcase", "1", "2", "3"])
        case ["nerfstudio"]:
            load("ns_train").main(runs.folder / "nerfstudio")
        case names:
            load("cases").main(runs, names)


if __name__ == "__main__":
    try:
        main()
    except NeuralPlaneError as error:
        sys.exit(f"error: {error}")
    except subprocess.CalledProcessError as error:  # the program has said why
        sys.exit(error.returncode)
