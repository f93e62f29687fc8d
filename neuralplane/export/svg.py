"""A floor plan as SVG, which prints at 1:50. One user unit is a centimetre of the room, and y is turned over."""

from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import shapely

from neuralplane.export.floor_plan import OVERALL_CLEARANCE_M, Dimension, FloorPlan
from neuralplane.export.walls import Wall

PRINT_SCALE = 50
FONT_CM, LINE_CM = 15, 22
MARGIN_M = OVERALL_CLEARANCE_M + 0.4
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


def _add_wall(parent: Element, wall: Wall) -> None:
    face = np.stack([wall.start, wall.end])
    outline = _path(np.r_[face, face[::-1] + WALL_M * wall.outward]) + "Z"
    SubElement(parent, "path", {"d": outline, "data-planes": " ".join(map(str, wall.plane_ids))})


def _add_dimension(parent: Element, dimension: Dimension) -> None:
    ends, outward = np.stack([dimension.start, dimension.end]), dimension.shift / np.linalg.norm(dimension.shift)
    line = ends + dimension.shift
    ticks = (np.stack([end - 0.12 * outward, end + 0.06 * outward]) for end in line)
    SubElement(parent, "path", d="".join(map(_path, (line, *ticks))), stroke=FAINT_INK, fill="none")
    x, y = 100 * (line.mean(axis=0) + 0.11 * outward) * [1, -1]
    turn = (95 - np.degrees(np.arctan2(*(ends[1] - ends[0])[::-1]))) % 180 - 95  # reads from below or from the right
    placing = f"translate({x:.1f} {y:.1f}) rotate({turn:.1f})"
    SubElement(parent, "text", transform=placing, y=f"{0.35 * FONT_CM}").text = dimension.text


def floor_plan_svg(plan: FloorPlan) -> str:
    """A whole document that can also stand inside HTML. Each wall lists its plane ids in `data-planes`."""
    low, high = plan.bounds + np.array([[-MARGIN_M], [MARGIN_M - 0.5]])
    left, top, foot = 100 * low[0], -100 * high[1], -100 * low[1]
    width, height = 100 * max(high[0] - low[0], NARROWEST_M), foot - top + LINE_CM * (len(plan.notes) + 1)
    box = {"x": f"{left:.1f}", "y": f"{top:.1f}", "width": f"{width:.1f}", "height": f"{height:.1f}"}
    page = {side: f"{10 * float(box[side]) / PRINT_SCALE:.2f}mm" for side in ("width", "height")}
    font = {"font-family": "Helvetica, Arial, DejaVu Sans, sans-serif", "font-size": str(FONT_CM)}
    svg = Element("svg", page | font, xmlns="http://www.w3.org/2000/svg", viewBox=" ".join(box.values()))
    SubElement(svg, "title").text = "Floor plan"
    SubElement(svg, "rect", box, fill="#fff")
    for name, polygons, fill in (("floor", plan.floor, "#f1ece2"), ("furniture", plan.furniture, "#ddd5c5")):
        group = _group(svg, name, fill=fill, fill_rule="evenodd", stroke="#b9b09e")
        for polygon in polygons:
            _add_area(group, polygon)
    walls = _group(svg, "walls", fill=INK)
    for wall in plan.walls:
        _add_wall(walls, wall)
    dimensions = _group(svg, "dimensions", fill=FAINT_INK, text_anchor="middle")
    for dimension in plan.dimensions:
        _add_dimension(dimensions, dimension)
    notes = _group(svg, "notes", fill=INK)
    for row, note in enumerate(plan.notes, 1):
        SubElement(notes, "text", x=f"{left + LINE_CM:.1f}", y=f"{foot + LINE_CM * row:.1f}").text = note
    return tostring(svg, encoding="unicode")
