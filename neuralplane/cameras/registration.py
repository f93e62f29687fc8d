"""First poses for the solver: one view after another is set against the points of those before it.

The network's depth places a point from a single sighting, so this needs no parallax and crosses pans on the spot.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import dot, unit
from neuralplane.cameras.epipolar import ray_gap
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.sightings import evidence_of_points, intersect, parallax, triangulate
from neuralplane.cameras.tracks import Tracks, groups, members

MIN_POINTS = 8
ROUGH = 0.015  # radians by which a first pose may miss a point
CONTRADICTION = 0.04  # radians by which matches miss a given motion that the solver could not mend by itself
TYPICAL_DEPTH = 2.0
Pose = tuple[np.ndarray, np.ndarray]  # rotation and centre


def _settled(points: np.ndarray, rays: np.ndarray, pose: Pose) -> tuple[Pose, np.ndarray]:
    """The nearest robust fit, and the angle by which it misses each point."""
    rotation, centre = pose
    for reach in ROUGH * np.array([16, 8, 4, 2, 1, 1]):
        seen, lengths = rays @ rotation.T, np.linalg.norm(points - centre, axis=1)[:, None].clip(1e-9)
        towards = (points - centre) / lengths
        by_centre = (np.eye(3) - towards[:, :, None] * towards[:, None]) / lengths[..., None]
        slopes = np.dstack([np.cross(seen[:, None], np.eye(3)), by_centre])
        root = 1 / (1 + dot(seen - towards, seen - towards) / reach**2)[:, None]
        step = np.linalg.lstsq((slopes * root[..., None]).reshape(-1, 6), ((towards - seen) * root).ravel())[0]
        rotation, centre = Rotation.from_rotvec(step[:3]).as_matrix() @ rotation, centre + step[3:]
    return (rotation, centre), np.linalg.norm(rays @ rotation.T - unit(points - centre), axis=1)


def resect(points: np.ndarray, rays: np.ndarray, guess: Pose) -> Pose | None:
    """The pose from which these unit rays meet these points. One near `guess` is preferred, as a flat scene has two."""
    if len(points) < MIN_POINTS:
        return None
    pose, misses = _settled(points, rays, guess)
    if (misses < ROUGH).mean() < 0.7:
        flat = np.ascontiguousarray(rays[:, :2] / rays[:, 2:])
        found, turn, shift, _ = cv2.solvePnPRansac(
            points, flat, np.eye(3), np.zeros(4), reprojectionError=2 * ROUGH, flags=cv2.SOLVEPNP_AP3P
        )
        if found and np.isfinite([turn, shift]).all():
            rotation = Rotation.from_rotvec(turn.ravel()).as_matrix().T
            other = _settled(points, rays, (rotation, -rotation @ shift.ravel()))
            pose, misses = other if (other[1] < ROUGH).sum() > 1.2 * (misses < ROUGH).sum() else (pose, misses)
    return pose if (misses < 2 * ROUGH).sum() >= max(MIN_POINTS, 0.3 * len(points)) else None


class _Scene:
    """The views placed so far, and what they say of the points."""

    def __init__(self, estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> None:
        self.start, self.tracks, self.own = estimate, tracks, members(tracks.view, len(estimate.lens))
        rays = estimate.rays(tracks.view, tracks.pixel)
        self.rays, self.log_distances = unit(rays), tracks.read(log_depth) + np.log(np.linalg.norm(rays, axis=1))
        self.rotations, self.centres, self.levels = (
            x.copy() for x in (estimate.rotations, estimate.centres, estimate.levels)
        )
        self.equations, self.placed = np.zeros((tracks.points, 3, 4)), np.zeros(len(self.own), bool)
        self.latest = np.full(tracks.points, -1)  # each point's last sighting in a placed view

    def known(self, view: int) -> np.ndarray:
        """This view's sightings of points that placed views saw."""
        return self.own[view][self.latest[self.tracks.point[self.own[view]]] >= 0]

    def points(self, sightings: np.ndarray) -> np.ndarray:
        return intersect(self.equations[self.tracks.point[sightings]])

    def resect(self, view: int) -> Pose | None:
        known = self.known(view)
        nearest = np.bincount(self.tracks.view[self.latest[self.tracks.point[known]]], minlength=1).argmax()
        return resect(self.points(known), self.rays[known], (self.rotations[nearest], self.centres[nearest]))

    def contradicts(self, view: int, pose: Pose) -> bool:
        known = self.known(view)
        earlier = self.latest[self.tracks.point[known]]
        views = self.tracks.view[earlier]
        rays = np.einsum("mij,mj->mi", self.rotations[views], self.rays[earlier])
        gaps = ray_gap(rays, self.rays[known] @ pose[0].T, pose[1] - self.centres[views])
        return len(known) >= 2 * MIN_POINTS and bool(np.median(gaps) > CONTRADICTION)

    def add(self, view: int, pose: Pose) -> None:
        own, point = self.own[view], self.tracks.point[self.own[view]]
        (self.rotations[view], self.centres[view]), self.placed[view] = pose, True
        distances = np.exp(self.log_distances[own] + self.levels[view])
        self.equations[point] += evidence_of_points(self.rays[own] @ pose[0].T, pose[1], distances, ROUGH / 5)
        self.latest[point] = own

    def result(self) -> tuple[Estimate, np.ndarray]:
        return replace(self.start, rotations=self.rotations, centres=self.centres, levels=self.levels), self.placed


def with_levels(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> Estimate:
    """From the points that the cameras triangulate well. A view with few of them takes the typical level."""
    levels = np.full(len(log_depth), np.log(TYPICAL_DEPTH) - float(np.median(log_depth[:, ::4, ::4])))
    for _ in range(2):
        estimate = replace(estimate, levels=levels)
        estimate = replace(estimate, points=triangulate(estimate, tracks, log_depth, ROUGH / 5))
        local = estimate.in_cameras(tracks.view, estimate.points[tracks.point])
        fits = np.linalg.norm(unit(local) - unit(estimate.rays(tracks.view, tracks.pixel)), axis=1) < ROUGH
        sure = fits & (parallax(estimate, tracks) > 0.03)[tracks.point]
        if sure.any():
            gaps = np.log(local[sure, 2]) - tracks.take(sure).read(log_depth)
            own = members(tracks.view[sure], len(levels))
            levels = np.array([np.median(gaps[x] if len(x) >= MIN_POINTS else gaps) for x in own])
    return replace(estimate, levels=levels)


def follow_given(
    estimate: Estimate, tracks: Tracks, log_depth: np.ndarray, trusted: np.ndarray
) -> tuple[Estimate, np.ndarray]:
    """The given motion from view to view, but where matches contradict it. Also says which views could be placed."""
    scene, turn, shift = _Scene(with_levels(estimate, tracks, log_depth), tracks, log_depth), np.eye(3), np.zeros(3)
    for view in np.argsort(~trusted, kind="stable"):
        rotation, centre = estimate.rotations[view], estimate.centres[view]
        pose: Pose | None = (turn @ rotation, turn @ centre + shift) if trusted[view] else None
        if (pose is None or scene.contradicts(view, pose)) and (found := scene.resect(view)):
            pose, turn = found, found[0] @ rotation.T
            shift = found[1] - turn @ centre
        if pose:
            scene.add(view, pose)
    return scene.result()


def from_nothing(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> tuple[Estimate, np.ndarray]:
    """The largest set of views that the tracks connect, and which those are."""
    count = len(estimate.lens)
    sees = coo_array((np.ones(len(tracks.view)), (tracks.view, tracks.point)), shape=(count, tracks.points)).tocsr()
    part = groups(np.argwhere((sees @ sees.T).toarray() >= MIN_POINTS), count)
    left, best = np.ones(count, bool), (estimate, np.zeros(count, bool))
    while (sizes := np.bincount(part, left)).max() > max(best[1].sum(), 1):
        first = int((sees.sum(axis=1) * left * (part == sizes.argmax())).argmax())
        grown = _grow(_Scene(estimate, tracks, log_depth), first)
        left, best = left & ~grown[1], grown if grown[1].sum() > max(best[1].sum(), 1) else best
    return best


def _grow(scene: _Scene, first: int) -> tuple[Estimate, np.ndarray]:
    scene.levels[first] = np.log(TYPICAL_DEPTH) - np.median(scene.log_distances[scene.own[first]])
    scene.add(first, (np.eye(3), np.zeros(3)))
    failed_with = np.full(len(scene.placed), MIN_POINTS - 1)
    while True:
        counts = np.bincount(scene.tracks.view, scene.latest[scene.tracks.point] >= 0, len(scene.placed))
        worth = counts * (~scene.placed & (counts > failed_with))
        if not worth.any():
            return scene.result()
        view = int(worth.argmax())
        failed_with[view] = counts[view]
        if pose := scene.resect(view):
            known = scene.known(view)
            distances = np.linalg.norm(scene.points(known) - pose[1], axis=1)
            scene.levels[view] = np.median(np.log(distances) - scene.log_distances[known])
            scene.add(view, pose)
