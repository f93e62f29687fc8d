"""The speed benchmark. Each ratio is taken against its peer in this one run, so leave the machine otherwise idle.

usage: run.py OUT_DIR [PART ...]        parts: rooms, depth, training, encoding, fitting, commands, cores, scale

PEER_PYTHON names an interpreter that has Open3D, and NERFSTUDIO_PYTHON one that has nerfstudio. `training`, `fitting`
and `commands` read what `rooms` leaves in OUT_DIR.
"""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))

import commands
import cores
import scale
import whole_runs


def print_ratios(module: str, *runs: Path) -> None:
    print("| | Ours | Peer | Ratio |\n|---|---|---|---|")
    for row in importlib.import_module(module).rows(*runs):
        print("| " + " | ".join(f"{x:.3g}" if isinstance(x, float) else str(x) for x in row) + " |", flush=True)


PARTS = {
    "rooms": whole_runs.colour_only,
    "depth": whole_runs.with_depth,
    "training": lambda out: print_ratios("training", out / "default"),
    "encoding": lambda out: print_ratios("encoding"),
    "fitting": lambda out: print_ratios("fitting", out / "default"),
    "commands": commands.print_times,
    "cores": lambda out: cores.print_gains(),
    "scale": scale.print_growth,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(__doc__)
    for part in sys.argv[2:] or PARTS:
        print(f"\n## {part}\n", flush=True)
        PARTS[part](Path(sys.argv[1]))
