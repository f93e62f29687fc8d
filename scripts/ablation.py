"""What each part earns: the lounge and the apartment with one part left out at a time, from cached stages.

usage: ablation.py RUNS_DIR [--only PART ...] [--rooms ROOM ...]

RUNS_DIR is the output of score_rooms.py, and is left as it is
"""

import argparse
import tempfile
from pathlib import Path
from shutil import copytree

from rooms import SHARED, mean, print_header, print_row, score

import neuralplane

OUR_MAP_STEPS = ["map.refit=false", "map.merge=false", "map.cross_check=false", "map.close_corners=false"]
WITHOUT = {
    "nothing": [],
    "the field": ["field.enabled=false"],
    "our map steps": OUR_MAP_STEPS,
    "the field and our map steps": ["field.enabled=false", *OUR_MAP_STEPS],
    "the normal loss": ["field.normal_weight=0"],
    "the pseudo-depth loss": ["field.pseudo_depth_weight=0"],
    "the residuals": ["field.residuals=false"],
    "the coplanarity field": ["field.coplanarity=false"],
    "the parser": ["field.parser=false"],
    "SAM": ["sam.share=0"],
    "pose refinement": ["keypoints.refine_poses=false"],
    "dominant directions": ["dense.directions=false"],
    "borrowed matches": ["dense.borrow=false"],
    "the second round of matching": ["dense.rounds=1"],
    "the matched-depth loss": ["field.matched_depth_weight=0"],
    "weighting by support": ["field.weigh_by_support=false"],
    "refitting": ["map.refit=false"],
    "merging": ["map.merge=false"],
    "cross-checking": ["map.cross_check=false"],
    "insets": ["map.insets=false"],
    "closed corners": ["map.close_corners=false"],
}


def measure(runs: Path, room: str, settings: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        out = copytree(runs / room, Path(folder) / room)
        neuralplane.reconstruct(
            SHARED / "rooms" / room, neuralplane.load_config(overrides=settings), out=out, progress=False
        )
        return score(out / "planes.ply", room)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--only", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    parser.add_argument("--rooms", nargs="+", default=["lounge", "apartment"])
    arguments = parser.parse_args()
    print_header()
    for name in arguments.only:
        print_row(f"without {name}", mean([measure(arguments.runs, room, WITHOUT[name]) for room in arguments.rooms]))


if __name__ == "__main__":
    main()
