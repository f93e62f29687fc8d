"""A floor plan as DXF (R2010), in metres at full size, with dimensions that a CAD program can edit."""

import io

import ezdxf.document
import ezdxf.units
import numpy as np
import shapely
from ezdxf.filemanagement import new

from neuralplane.export.floor_plan import MARGIN_M, TEXT_M, FloorPlan

LAYER_COLOURS = {"WALLS": 7, "FLOOR": 8, "FURNITURE": 9, "DIMENSIONS": 5, "NOTES": 7}  # AutoCAD's colour index
STYLE = "NEURALPLANE"
CAPITAL_M = 0.7 * TEXT_M  # DXF sizes text by its capitals


def _document(decimals: int) -> ezdxf.document.Drawing:
    document = new("R2010", units=ezdxf.units.M)
    for name, colour in LAYER_COLOURS.items():
        document.layers.add(name, color=colour)
    document.styles.add(STYLE, font="arial.ttf")  # the default font has no ≈
    sizes = {"dimtxt": CAPITAL_M, "dimtsz": 0.05, "dimexo": 0.05, "dimexe": 0.06, "dimgap": 0.04}
    numbers = {"dimlfac": 1, "dimdec": decimals, "dimzin": 0, "dimdsep": ord(".")}
    document.dimstyles.add(STYLE, dxfattribs=sizes | numbers | {"dimtad": 1, "dimtih": 0, "dimtxsty": STYLE})
    return document


def floor_plan_dxf(plan: FloorPlan) -> bytes:
    document = _document(1 if plan.scale_source == "estimated" else 2)
    space = document.modelspace()
    for layer, polygons in (("FLOOR", plan.floor), ("FURNITURE", plan.furniture)):
        for ring in (ring for polygon in polygons for ring in shapely.get_rings(polygon)):
            space.add_lwpolyline(shapely.get_coordinates(ring)[:-1].tolist(), close=True, dxfattribs={"layer": layer})
    for wall in plan.walls:
        space.add_line(wall.start.tolist(), wall.end.tolist(), dxfattribs={"layer": "WALLS", "lineweight": 50})
    for dimension in plan.dimensions:
        ends, base = (dimension.start.tolist(), dimension.end.tolist()), (dimension.start + dimension.shift).tolist()
        space.add_linear_dim(
            base,
            *ends,
            angle=dimension.angle_deg,
            text=dimension.text,
            dimstyle=STYLE,
            dxfattribs={"layer": "DIMENSIONS"},
        ).render()
    left, foot = (plan.bounds[0] - MARGIN_M).tolist()
    for row, note in enumerate(plan.notes, 1):
        place = {"insert": (left, foot - 1.5 * TEXT_M * row), "layer": "NOTES", "style": STYLE}
        space.add_text(note, height=CAPITAL_M, dxfattribs=place)
    document.set_modelspace_vport(
        float(np.ptp(plan.bounds, axis=0).max()) + 4 * MARGIN_M, plan.bounds.mean(axis=0).tolist()
    )
    document.write(stream := io.StringIO())
    return document.encode(stream.getvalue())
