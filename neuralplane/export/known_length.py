"""A map's scale, set by one length that the user knows."""

from dataclasses import replace

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.export.room_frame import ceiling_height_m
from neuralplane.plane_map.model import PlaneMap

PARALLEL_DEG = 10
SHORTEST_M = 0.3  # a plane is placed to about a centimetre, and its error scales the whole room
LARGEST_CHANGE = 2.5  # less than from metres to feet


def distance_m(plane_map: PlaneMap, first: int, second: int) -> float:
    """From the centre of the smaller of two parallel planes to the larger."""
    planes = {plane.id: plane for plane in plane_map.planes}
    for number in (first, second):
        if number not in planes:
            raise NeuralPlaneError(f"the map has no plane {number}; take the ids from report.html or planes.json")
    small, large = sorted((planes[first], planes[second]), key=lambda plane: plane.area)
    angle = np.degrees(np.arccos(min(abs(small.normal @ large.normal), 1)))
    if angle > PARALLEL_DEG:
        raise NeuralPlaneError(f"planes {first} and {second} are {angle:.0f}° from parallel; choose two parallel ones")
    return abs(float(large.height_of(small.centre))) * plane_map.metres_per_unit


def _rescaled(plane_map: PlaneMap, found_m: float, known_m: float) -> PlaneMap:
    if not 1 / LARGEST_CHANGE <= known_m / found_m <= LARGEST_CHANGE:
        raise NeuralPlaneError(
            f"that length is about {found_m:.1f} m in the map, too far from {known_m:g} m; give it in metres, "
            "or reconstruct again with capture.metres_per_unit set"
        )
    return replace(plane_map, metres_per_unit=plane_map.metres_per_unit * known_m / found_m, scale_source="corrected")


def with_ceiling_height(plane_map: PlaneMap, metres: float) -> PlaneMap:
    found_m = ceiling_height_m(plane_map)
    if found_m is None:
        raise NeuralPlaneError("the map lacks a floor or a level ceiling; give the distance between two planes instead")
    return _rescaled(plane_map, found_m, metres)


def with_distance(plane_map: PlaneMap, first: int, second: int, metres: float) -> PlaneMap:
    found_m = distance_m(plane_map, first, second)
    if found_m < SHORTEST_M:
        raise NeuralPlaneError(f"planes {first} and {second} are too close to set the scale; choose two further apart")
    return _rescaled(plane_map, found_m, metres)


def in_metres(plane_map: PlaneMap) -> PlaneMap:
    """The same map with the metre as its unit, about the same origin and axes."""
    planes = tuple(plane.moved(np.zeros(3), plane_map.metres_per_unit) for plane in plane_map.planes)
    return replace(plane_map, planes=planes, metres_per_unit=1.0)
