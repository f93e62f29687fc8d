"""From sheets in the views' world to the plane map in the capture's own frame and unit."""

from typing import NamedTuple

import numpy as np
import shapely

from neuralplane.base.labels import Label
from neuralplane.base.records import Views
from neuralplane.fitting.sheets import CELL_M, Sheet
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.planes import Plane, Polygon


class Outlined(NamedTuple):
    sheet: Sheet
    polygons: list[shapely.Polygon]  # in the sheet's cells
    views: np.ndarray  # those that saw it, from the one that sees most
    confidence: float
    uncertainty_m: float
    shows: Label | None

    @property
    def area_m2(self) -> float:
        return sum(polygon.area for polygon in self.polygons) * CELL_M**2


def to_user_frame(outlined: list[Outlined], views: Views, up: np.ndarray, measured: bool) -> PlaneMap:
    metres_per_unit = float(views.scale)

    def convert(number: int, found: Outlined) -> Plane:
        def lift(ring: shapely.LinearRing) -> np.ndarray:
            return found.sheet.to_world(shapely.get_coordinates(ring)[:-1]) / metres_per_unit + views.origin

        normal = found.sheet.normal
        return Plane(
            id=number,
            normal=normal,
            offset=float(found.sheet.offset / metres_per_unit - normal @ views.origin),
            area=found.area_m2 / metres_per_unit**2,
            polygons=tuple(Polygon(lift(x.exterior), tuple(map(lift, x.interiors))) for x in found.polygons),
            frames=tuple(views.names[found.views].tolist()),
            confidence=found.confidence,
            label=None if found.shows is None else found.shows.name.lower(),
            uncertainty=found.uncertainty_m / metres_per_unit,
        )

    planes = tuple(convert(*item) for item in enumerate(sorted(outlined, key=lambda found: -found.area_m2)))
    eyes = views.cameras.centres / views.scale + views.origin
    return PlaneMap(planes, up, metres_per_unit, "given" if measured else "estimated").with_structure(eyes)
