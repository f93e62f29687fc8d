"""Which scenes to run, and where they lie in a download."""

import os
import re
from collections import Counter
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("lists").glob("*.txt"))}
SCENE_FOLDERS = ("", "scans", "data")  # ScanNet keeps its scenes in `scans`, ScanNet++ in `data`


def read_scene_list(source: str) -> list[str]:
    """`source` is a built-in list's name, a text file with a scene on each line, or scenes joined by commas."""
    file = BUILT_IN.get(source, Path(source))
    if os.path.isfile(file):  # unlike Path.is_file, it takes a name of any length
        lines = file.read_text("utf-8-sig", "replace").splitlines()
        if any("\0" in line for line in lines):
            raise NeuralPlaneError(f"{file} is not UTF-8 text; save it as UTF-8, with one scene on each line")
        names = [line.partition("#")[0] for line in lines]
    elif re.search(r"[/\\]|\.txt$", source):
        raise NeuralPlaneError(f"there is no scene list {source}; give a text file, or one of {', '.join(BUILT_IN)}")
    else:
        names = source.split(",")
    return [name.strip() for name in names if name.strip()]


def find_scenes(root: Path, names: list[str]) -> dict[str, Path]:
    """Each scene's folder. Some may be missing, which fails those scenes alone."""
    if not names:
        raise NeuralPlaneError("the scene list is empty; name at least one scene")
    for name, count in Counter(names).items():
        if Path(name).name != name or name == "..":
            raise NeuralPlaneError(f"'{name}' is a path; list each scene by the name of its folder alone")
        if count > 1:
            raise NeuralPlaneError(f"the scene {name} is listed {count} times; list it once")
    parents = [root.absolute() / folder for folder in SCENE_FOLDERS]
    found = {parent: sum((parent / name).is_dir() for name in names) for parent in parents}
    parent = max(found, key=found.__getitem__)
    if not found[parent]:
        raise NeuralPlaneError(
            f"no listed scene (such as {names[0]}) is in {root} or its `scans` or `data` folder; give the folder of "
            f"the download, and as scenes their names, a text file or one of {', '.join(BUILT_IN)}"
        )
    return {name: parent / name for name in names}
