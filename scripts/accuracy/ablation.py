"""What each part earns: the rooms' mean scores with one part left out at a time, from their saved stages."""

import sys
import tempfile
from pathlib import Path
from shutil import copytree

from cases import find_case
from rooms import Row, Runs
from table import mean, print_table

WITHOUT = {
    "nothing": [],
    "the field": ["field.enabled=false"],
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
    "the joint fit of primitives": ["primitives.together=false"],
    "the matched-depth loss": ["field.matched_depth_weight=0"],
    "weighting by support": ["field.weigh_by_support=false"],
    "refitting": ["map.refit=false"],
    "merging": ["map.merge=false"],
    "cross-checking": ["map.cross_check=false"],
    "insets": ["map.insets=false"],
    "closed corners": ["map.close_corners=false"],
}


def measure(runs: Runs, name: str, settings: list[str]) -> Row:
    """In a copy, so that the case's own run keeps its stages."""
    case, run = find_case(name), name.replace(":", "-")
    case.measure(runs)
    with tempfile.TemporaryDirectory() as folder:
        copytree(runs.folder / run, Path(folder, run))
        Path(folder, "inputs").symlink_to((runs.folder / "inputs").resolve())
        return case.measure(Runs(Path(folder), [*runs.options, *(f"--set={x}" for x in settings)], align=runs.align))


def main(runs: Runs, rooms: list[str], parts: list[str] | None) -> None:
    if unknown := set(parts or ()) - set(WITHOUT):
        sys.exit(f"there is no part '{unknown.pop()}'; choose among: {', '.join(WITHOUT)}")
    parts = list(dict.fromkeys(["nothing", *(parts or WITHOUT)]))
    print_table({f"without {part}": mean([measure(runs, room, WITHOUT[part]) for room in rooms]) for part in parts})
