"""How many planes an annotated object may have, by its class."""

from dataclasses import dataclass, replace
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError

UNANNOTATED = "unannotated"


@dataclass(frozen=True)
class Limits:
    least: int
    most: int
    single_plane_error_m: float = 0.05  # for an object that is exactly one plane


NOT_PLANAR = Limits(0, 0)
_CLASSES = {
    Limits(1, 1, 0.15): "floor",  # scanned floors sag
    Limits(1, 1): "floor mat, picture, television, entrance",
    Limits(1, 2): "door",
    Limits(1, 3): "wall",
    Limits(1, 5): "whiteboard, night stand",
    Limits(0, 1): "book, books, paper, towel, shower curtain, lamp, bag",
    Limits(0, 2): "window",
    Limits(0, 10): "sofa, counter, desk",
    Limits(0, 5): "cabinet, bed, chair, table, bookshelf, shelf, shelves, dresser, ceiling, refridgerator, box, "
    f"toilet, sink, bathtub, otherprop, otherstructure, otherfurniture, {UNANNOTATED}",
    NOT_PLANAR: "blinds, curtain, pillow, mirror, clothes, person",
}
CLASS_LIMITS = {name: limits for limits, names in _CLASSES.items() for name in names.split(", ")}
_ROUND_LABELS = dict.fromkeys(("bicycle", "bottle", "water bottle"), NOT_PLANAR)


def scannet_limits(label_map: Path) -> dict[str, Limits]:
    """Limits by raw label, through the NYU40 classes of `scannetv2-labels.combined.tsv`."""
    rows = [line.split("\t") for line in label_map.read_text("utf-8", "replace").splitlines()[1:]]
    limits = {row[1].strip(): CLASS_LIMITS.get(row[7].strip(), NOT_PLANAR) for row in rows if len(row) > 7}
    if not any(limit.most for limit in limits.values()):
        raise NeuralPlaneError(f"{label_map} is not ScanNet's tab-separated table of labels; download it again")
    return _with_plurals(limits) | _ROUND_LABELS


def scannetpp_limits() -> dict[str, Limits]:
    """ScanNet++ has no table of NYU40 classes, so labels are taken at their word. One wall may span a whole room."""
    wall = replace(CLASS_LIMITS["wall"], most=10)
    return _with_plurals(CLASS_LIMITS | _ROUND_LABELS | {"wall": wall, "tv": CLASS_LIMITS["television"]})


def _with_plurals(limits: dict[str, Limits]) -> dict[str, Limits]:
    plurals = {form: limit for name, limit in limits.items() for form in (f"{name}s", f"{name}es", f"{name[:-1]}ves")}
    return plurals | limits
