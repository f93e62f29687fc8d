"""The published figures that a run can be set beside."""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from neuralplane.benchmark.scene_lists import read_scene_list


@dataclass(frozen=True)
class Published:
    source: str
    scenes_confirmed: bool
    rows: dict[str, dict[str, float]]  # method -> metric -> mean


def published_for(scenes: Collection[str], protocol: str) -> Published | None:
    for table in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["tables"]:
        known = table.get("known_scenes") or read_scene_list(table["scene_list"])
        if (table["protocol"], table["scene_count"]) == (protocol, len(scenes)) and set(known) <= set(scenes):
            return Published(table["source"], table["scenes_confirmed"], table["rows"])
    return None
