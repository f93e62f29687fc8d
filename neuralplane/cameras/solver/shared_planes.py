"""Floors, walls and ceilings that several views see are one plane each, on which their points lie."""

from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import dot
from neuralplane.cameras.solver.estimate import CENTRE, Estimate
from neuralplane.cameras.solver.least_squares import Rows, Term

FLATNESS = 0.004  # of a real surface and its matches, as a share of their distance
SQUARENESS = np.radians(0.03)  # of a plane that is meant to be square; one that leans twenty times as much is not
NORMAL_ERROR = np.radians(4)  # of the network, over a whole plane


class Planes(NamedTuple):
    """P planes, each at first through its anchor and square to an axis, and n points on them."""

    axis: np.ndarray  # (P,)
    anchor: np.ndarray  # (P, 3)
    normal: np.ndarray  # (P, 3) as the network has it, of any length
    square: np.ndarray  # (P,) bool; False for a skewed wall or a slope
    plane: np.ndarray  # (n,)
    point: np.ndarray  # (n,)
    view: np.ndarray  # (n,) one that saw the point


def on_planes(planes: Planes, reach: float) -> Term:
    order = (planes.axis[planes.plane, None] + np.arange(3)) % 3  # the plane's axis, then the two along it
    frames = np.eye(3)[order]

    def term(estimate: Estimate) -> Rows:
        points, own = estimate.points[planes.point], estimate.planes[planes.plane]
        local = np.take_along_axis(points - planes.anchor[planes.plane], order, 1)
        sight = points - estimate.centres[planes.view]
        # As a share of the distance, or else shrinking the room would make it flatter.
        whiten = 1 / (FLATNESS * np.linalg.norm(sight, axis=1, keepdims=True).clip(1e-6))
        by_plane = np.c_[local[:, 1:], np.ones(len(local))] * whiten
        error = local[:, :1] * whiten + dot(by_plane, own)[:, None]
        by_centre = error * sight * (FLATNESS * whiten) ** 2
        by_point = (frames[:, 0] + own[:, :1] * frames[:, 1] + own[:, 1:2] * frames[:, 2]) * whiten - by_centre
        columns = np.c_[estimate.plane_columns(planes.plane), estimate.view_columns(planes.view, CENTRE)]
        return Rows(error, columns, np.c_[by_plane, by_centre][:, None], planes.point, by_point[:, None], reach)

    return term


def plane_normals(planes: Planes) -> Term:
    """A square plane leans from its axis only if its points insist. Any other stays loosely as the network has it."""
    normals = np.take_along_axis(planes.normal, (planes.axis[:, None] + np.arange(3)) % 3, 1)
    expected = (normals[:, 1:] / normals[:, :1] * ~planes.square[:, None]).reshape(-1, 1)
    whiten = 1 / np.repeat(np.where(planes.square, SQUARENESS, NORMAL_ERROR), 2)[:, None]

    def term(estimate: Estimate) -> Rows:
        columns = estimate.plane_columns(np.arange(len(estimate.planes)))[:, :2].reshape(-1, 1)
        return Rows((estimate.planes[:, :2].reshape(-1, 1) - expected) * whiten, columns, whiten[..., None], reach=20)

    return term


def plane_equations(estimate: Estimate, planes: Planes) -> tuple[np.ndarray, np.ndarray]:
    """Normals (P, 3), of about unit length, and offsets."""
    normals = np.zeros((len(planes.axis), 3))
    np.put_along_axis(
        normals, (planes.axis[:, None] + np.arange(3)) % 3, np.c_[np.ones(len(normals)), estimate.planes[:, :2]], 1
    )
    return normals, estimate.planes[:, 2] - dot(normals, planes.anchor)
