"""A floor plan as SVG, which prints at 1:50. One user unit is a centimetre of the room, and y is turned over."""

import math
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import shapely

from neuralplane.export.floor_plan import MARGIN_M, TEXT_M, Dimension, FloorPlan
from neuralplane.export.walls import Wall

PRINT_SCALE = 50
FONT_CM, LINE_CM = 100 * TEXT_M, 150 * TEXT_M
NARROWEST_M = 5.0  # room for the notes
WALL_M = 0.06  # drawn behind the face that was seen; the real thickness is unknown
INK, FAINT_INK = "#22262b", "#4a6785"


def _path(points: np.ndarray) -> str:
    return "M" + "L".join(f"{100 * x:.1f} {-100 * y:.1f}" for x, y in points)


def _group(parent: Element, name: str, **style: str) -> Element:
    return SubElement(parent, "g", {"class": name} | {key.replace("_", "-"): value for key, value in style.items()})


def _add_area(parent: Element, polygon: shapely.Polygon) -> None:
    rings = (_path(shapely.get_coordinates(ring)[:-1]) + "Z" for ring in shapely.get_rings(polygon))
    SubElement(parent, "path", d="".join(rings))


def _mitre(wall: Wall, met: list[Wall]) -> np.ndarray:
    """From an end of the wall's face to its back, so that it closes the corner with the wall that it meets there."""
    other = next((x.outward for x in met if x.outward @ wall.outward > -0.9), wall.outward)
    return WALL_M * (wall.outward + other) / (1 + wall.outward @ other)


def _add_wall(parent: Element, wall: Wall, walls: tuple[Wall, ...]) -> None:
    before = _mitre(wall, [x for x in walls if math.dist(x.end, wall.start) < 0.001])
    after = _mitre(wall, [x for x in walls if math.dist(x.start, wall.end) < 0.001])
    outline = _path(np.stack([wall.start, wall.end, wall.end + after, wall.start + before])) + "Z"
    SubElement(parent, "path", {"d": outline, "data-planes": " ".join(map(str, wall.plane_ids))})


def _add_dimension(parent: Element, dimension: Dimension) -> None:
    ends, outward = np.stack([dimension.start, dimension.end]), dimension.shift / np.linalg.norm(dimension.shift)
    line = ends + dimension.shift
    ticks = (np.stack([end - 0.12 * outward, end + 0.06 * outward]) for end in line)
    SubElement(parent, "path", d="".join(map(_path, (line, *ticks))), stroke=FAINT_INK, fill="none")
    x, y = 100 * (line.mean(axis=0) + 0.11 * outward) * [1, -1]
    placing = f"translate({x:.1f} {y:.1f}) rotate({-dimension.angle_deg:.1f})"
    SubElement(parent, "text", transform=placing, y=f"{0.35 * FONT_CM:.1f}").text = dimension.text


def floor_plan_svg(plan: FloorPlan) -> str:
    """A whole document that can also stand inside HTML. Each wall lists its plane ids in `data-planes`."""
    low, high = plan.bounds + np.array([[-MARGIN_M], [MARGIN_M - 0.3]])
    left, top, foot = 100 * low[0], -100 * high[1], -100 * low[1]
    width, height = 100 * max(high[0] - low[0], NARROWEST_M), foot - top + LINE_CM * (len(plan.notes) + 1)
    box = {"x": f"{left:.1f}", "y": f"{top:.1f}", "width": f"{width:.1f}", "height": f"{height:.1f}"}
    page = {side: f"{10 * float(box[side]) / PRINT_SCALE:.2f}mm" for side in ("width", "height")}
    font = {"font-family": "Helvetica, Arial, DejaVu Sans, sans-serif", "font-size": f"{FONT_CM:g}"}
    svg = Element("svg", page | font, xmlns="http://www.w3.org/2000/svg", viewBox=" ".join(box.values()))
    SubElement(svg, "title").text = "Floor plan"
    SubElement(svg, "rect", box, fill="#fff")
    for name, polygons, fill in (("floor", plan.floor, "#f1ece2"), ("furniture", plan.furniture, "#ddd5c5")):
        group = _group(svg, name, fill=fill, fill_rule="evenodd", stroke="#b9b09e")
        for polygon in polygons:
            _add_area(group, polygon)
    walls = _group(svg, "walls", fill=INK)
    for wall in plan.walls:
        _add_wall(walls, wall, plan.walls)
    dimensions = _group(svg, "dimensions", fill=FAINT_INK, text_anchor="middle")
    for dimension in plan.dimensions:
        _add_dimension(dimensions, dimension)
    notes = _group(svg, "notes", fill=INK)
    for row, note in enumerate(plan.notes, 1):
        SubElement(notes, "text", x=f"{left + LINE_CM:.1f}", y=f"{foot + LINE_CM * row:.1f}").text = note
    return tostring(svg, encoding="unicode")
