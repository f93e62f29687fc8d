"""The speed benchmark. Each ratio is taken against its peer in this one run, so leave the machine otherwise idle.

usage: python scripts/speed [PART ...] [-o OUT]

parts (all but the last two by default):
  rooms, depth     the whole command against classical.py, from colour and with depth maps
  training         the field's samples a second, against nerfacto
  encoding         the hash encoding, against nerfstudio's
  fitting          plane fitting, against Open3D
  commands         all other commands
  cores            each stage on one core and on all
  scale            ten times the frames, and ten times the rooms
  planerecnet      one image, and the attention of a ResNet
  kernels          the kernels against their PyTorch twins, on --device
  devices          a generated room on --device and on the CPU: each stage, and whether the maps agree

NEURALPLANE_SHARED names the folder of rooms, PEER_PYTHON an interpreter that has Open3D, and NERFSTUDIO_PYTHON one that
has nerfstudio.
"""

import argparse
import subprocess
import sys
from importlib import import_module as load
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "accuracy"))  # both commands run rooms in the same way

from rooms import Runs

from neuralplane.base.errors import NeuralPlaneError


def print_ratios(rows: list[tuple[str, float, float, float]]) -> None:
    print("| | Ours | Peer | Ratio |\n|---|---|---|---|")
    for what, *figures in rows:
        print("|", " | ".join([what, *(f"{x:.3g}" for x in figures)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        "speed", argparse.SUPPRESS, __doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-o", "--out", type=Path, default="out/speed", help="the folder of runs (%(default)s)")
    parser.add_argument("--device", default="cuda", help="for kernels; with cpu, Numba's take the place of Triton's")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting, for devices")
    arguments = parser.parse_intermixed_args()
    out, finished = arguments.out, Runs(arguments.out / "default")
    parts = {
        "rooms": lambda: load("whole_runs").colour_only(out),
        "depth": lambda: load("whole_runs").with_depth(out),
        "training": lambda: print_ratios(load("training").rows(finished)),
        "encoding": lambda: print_ratios(load("encoding").rows()),
        "fitting": lambda: print_ratios(load("fitting").rows(finished)),
        "commands": lambda: load("commands").print_times(finished),
        "cores": lambda: load("cores").print_gains(),
        "scale": lambda: load("scale").print_growth(Runs(out / "scale", fresh=True)),
        "planerecnet": lambda: load("single_image").main(),
        "kernels": lambda: load("gpu_kernels").main(arguments.device),
        "devices": lambda: load("devices").main(arguments.device, arguments.set),
    }
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part '{unknown.pop()}'; choose among: {', '.join(parts)}")
    for part in arguments.parts or list(parts)[:-2]:
        print(f"\n## {part}\n", flush=True)
        parts[part]()


if __name__ == "__main__":
    try:
        main()
    except NeuralPlaneError as error:
        sys.exit(f"error: {error}")
    except subprocess.CalledProcessError as error:  # the program has said why
        sys.exit(error.returncode)
