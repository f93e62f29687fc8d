"""The solver's linear algebra against dense NumPy, and each term's slopes against differences."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from neuralplane.base.optics import bend, pixel_map, unbend
from neuralplane.base.records import Cameras, Edges
from neuralplane.cameras.solver import lenses, motion, shared_planes, sightings
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.least_squares import Rows, minimise, newton_step
from neuralplane.cameras.solver.straight_edges import straight_edges
from neuralplane.cameras.tracks import Tracks

VIEWS, POINTS = 5, 12
INTRINSICS = np.array([[300.0, 0, 160], [0, 310, 120], [0, 0, 1]])


def dense_slopes(rows, size, points):
    count, numbers = rows.error.shape
    slopes = np.zeros((count, numbers, size + 3 * points))
    for n in range(count):
        np.add.at(slopes[n].T, rows.columns[n], rows.by_shared[n].T)
        if rows.point is not None:
            slopes[n, :, size + 3 * rows.point[n] :][:, :3] = rows.by_point[n]
    return slopes.reshape(count * numbers, -1)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(seed=st.integers(0, 999), size=st.integers(1, 9), points=st.integers(1, 6))
def test_a_step_is_that_of_dense_weighted_least_squares(seed, size, points):
    rng = np.random.default_rng(seed)

    def random_rows(count, numbers, columns, with_points):
        own = (np.arange(count) % points, rng.normal(size=(count, numbers, 3))) if with_points else (None, None)
        shared = (
            np.arange(count * columns).reshape(count, columns) * 11 % size,
            rng.normal(size=(count, numbers, columns)),
        )
        return Rows(rng.normal(size=(count, numbers)), *shared, *own, reach=2, weight=rng.uniform(0.5, 1, count))

    terms = [random_rows(40, 2, 4, True), random_rows(20, 1, 2, True), random_rows(30, 3, 1, False)]
    root = np.concatenate([np.sqrt(x.weight / (1 + (x.error**2).sum(1) / 4)).repeat(x.error.shape[1]) for x in terms])
    slopes, error = np.vstack([dense_slopes(x, size, points) for x in terms]), [x.error.ravel() for x in terms]
    expected = np.linalg.lstsq(slopes * root[:, None], -root * np.concatenate(error))[0]
    step, point_step = newton_step(terms, size, points, 0)
    np.testing.assert_allclose(np.r_[step, point_step.ravel()], expected, atol=1e-4)


@pytest.fixture(scope="module")
def problem():
    """An estimate that is off in every unknown, and each term by its name."""
    rng, poses = np.random.default_rng(0), np.tile(np.eye(4), (VIEWS, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 0.15, (VIEWS, 3))).as_matrix()
    poses[:, :3, 3] = rng.normal(0, 0.3, (VIEWS, 3))
    start = Estimate.at(Cameras(np.tile(INTRINSICS, (VIEWS, 1, 1)), poses, np.array([320, 240])), np.arange(VIEWS) % 2)
    start = replace(start, points=rng.normal([0, 0, 3], 0.4, (POINTS, 3)), planes=np.zeros((2, 3)))
    estimate, (view, point) = (
        start.stepped(rng.normal(0, 0.004, start.size)),
        np.divmod(np.arange(VIEWS * POINTS), POINTS),
    )
    image = start.in_cameras(view, start.points[point]) @ INTRINSICS.T
    tracks, times = Tracks(point, view, image[:, :2] / image[:, 2:], rng.uniform(0.5, 1, len(view))), np.arange(VIEWS)
    planes = shared_planes.Planes(
        np.array([2, 0]),
        start.points[:2],
        np.array([[0, 0, 1], [1, 0.3, 0]]),
        np.array([True, False]),
        point % 2,
        point,
        view,
    )
    edges = Edges(view, rng.uniform(0, 240, (len(view), 2, 2)))
    return estimate, {
        "reprojection": sightings.reprojection(tracks, 0.5, 2),
        "depth": sightings.predicted_depth(tracks, rng.normal(1, 0.3, (VIEWS, 60, 80))),
        "depth prior": sightings.depth_prior(np.ones(VIEWS)),
        "motion": motion.motion(motion.link_neighbours(times >= 0, times), motion.Tracker(0.01, 0.02, 1.5)),
        "lens": lenses.lens_prior(0.01, 0.02),
        "shutter": lenses.shutter_prior(lenses.spins(start, times), 0.01),
        "edges": straight_edges(estimate, edges, np.ones(3, bool), 0.5),
        "planes": shared_planes.on_planes(planes, 2),
        "normals": shared_planes.plane_normals(planes),
    }


@pytest.mark.parametrize(
    "name", ["reprojection", "depth", "depth prior", "motion", "lens", "shutter", "edges", "planes", "normals"]
)
def test_slopes_agree_with_differences(problem, name):
    estimate, term = problem[0], problem[1][name]
    slopes = dense_slopes(term(estimate), estimate.size, POINTS)
    for column, step in enumerate(1e-7 * np.eye(slopes.shape[1])):
        moved = replace(
            estimate.stepped(step[: estimate.size]), points=estimate.points + step[estimate.size :].reshape(-1, 3)
        )
        differences = (term(moved).error - term(estimate).error).ravel() / 1e-7
        # Slopes leave out products of two small things, which come to under 2% here.
        assert np.abs(differences - slopes[:, column]).max() <= 0.03 * np.abs(differences).max() + 1e-4, column


def test_a_problem_without_a_minimum_keeps_its_start_and_says_so(problem):
    estimate, terms = problem

    def broken(at):
        rows = terms["lens"](at)
        return rows._replace(by_shared=rows.by_shared * np.nan)

    solution = minimise(estimate, [terms["reprojection"], broken], np.zeros(POINTS, int), 5)
    assert solution.estimate is estimate and not solution.settled
    assert minimise(estimate, [terms["reprojection"], terms["lens"]], np.zeros(POINTS, int), 30).settled


@settings(derandomize=True, deadline=None, max_examples=25)
@given(k=st.floats(-0.1, 0.1), seed=st.integers(0, 99), size=st.sampled_from([(320, 240), (240, 320)]))
def test_a_warp_is_opencvs_lens_on_a_camera_that_turns_line_by_line(k, seed, size):
    rng = np.random.default_rng(seed)
    warp, flat = np.r_[k, rng.uniform(-0.04, 0.04, 3)], rng.uniform(-0.5, 0.5, (10, 2))
    seen = bend(flat, warp, size)
    for point, where in zip(flat, seen, strict=True):
        turn = -warp[1:] * where[int(size[0] > size[1])]
        expected = cv2.projectPoints(np.r_[point, 1][None], turn, np.zeros(3), np.eye(3), np.array([k, 0, 0, 0]))[0]
        np.testing.assert_allclose(where, expected.ravel(), atol=5e-5)
    np.testing.assert_allclose(unbend(seen, warp, size), flat, atol=5e-5)
    exact = bend((np.array([101, 57]) - INTRINSICS[:2, 2]) / [300, 310], warp, size) * [300, 310] + INTRINSICS[:2, 2]
    np.testing.assert_allclose(pixel_map(bend, INTRINSICS, warp, size)[57, 101], exact, atol=0.03)
