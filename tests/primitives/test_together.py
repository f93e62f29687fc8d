"""The joint fit of the primitives of an exact run, some of which are then put wrong."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ideal_runs import showcase_run
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import unit
from neuralplane.base.records import DenseDepth, Edges
from neuralplane.cameras.edges import find_edges
from neuralplane.primitives.headings import edge_headings
from neuralplane.primitives.least_squares import Ties, homogeneous, step
from neuralplane.primitives.neighbours import overlaps, widened
from neuralplane.primitives.together import fit_together

NO_EDGES = Edges(np.zeros(0, int), np.zeros((0, 2, 2)))


def showing(showcase, *names):
    """The large primitives of these named planes."""
    run = showcase_run()
    primitives, ids = run.surface.primitives, [showcase.named_planes[name] + 1 for name in names]
    pixels = np.bincount(primitives.labels[np.isin(run.parts.labels, ids)], minlength=len(primitives.view))
    return pixels > 0.05 * primitives.labels[0].size


def refitted(primitives, unmatched):
    run = showcase_run()
    weight = run.stereo.depth.weight * ~np.r_[unmatched, False][primitives.labels]
    stereo = replace(run.stereo, depth=DenseDepth(run.stereo.depth.matched, weight, run.stereo.depth.filled))
    return fit_together(run.views, stereo, replace(primitives, support=1.0 - unmatched), NO_EDGES, run.shows, run.up)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999))
def test_steps_lead_to_the_plane_of_some_points_among_strays(seed):
    rng, frame = np.random.default_rng(seed), Rotation.random(rng=seed).as_matrix()
    points = np.c_[rng.uniform(-1, 1, (60, 2)), 2 + (np.arange(60) < 10) * rng.uniform(0.3, 1, 60)] @ frame
    slopes, plane = homogeneous(points, 1, np.full(60, 200)), np.r_[unit(frame[2] + 0.1 * frame[0]), -2.1][None]
    for _ in range(8):
        ties = Ties(slopes @ plane[0], np.zeros((60, 1), int), slopes[:, None], np.ones(60))
        plane = step(plane, points.mean(axis=0)[None], [ties])
    np.testing.assert_allclose(plane[0], [*frame[2], -2], atol=1e-3)


def test_exact_primitives_stay_and_a_board_does_not_sink_into_its_wall(showcase):
    true = showcase_run().surface.primitives
    moved = np.abs(refitted(true, np.zeros(len(true.view), bool)).distance - true.distance)
    assert np.median(moved) < 0.003 and np.median(moved[showing(showcase, "board", "board_wall")]) < 0.005


def test_a_staggered_wall_without_matches_becomes_one_wall_in_its_place(showcase):
    true, wall = showcase_run().surface.primitives, showing(showcase, "door_wall")
    staggered = true.distance + wall * np.random.default_rng(0).uniform(-0.25, 0.35, len(wall))
    found = refitted(replace(true, distance=staggered), wall)
    assert wall.sum() > 5 and np.abs(found.distance - true.distance)[wall].max() < 0.03


def test_a_skewed_wall_that_was_taken_for_square_is_turned_by_its_edges(showcase):
    run, wall = showcase_run(), showing(showcase, "skewed_wall")
    true = run.surface.primitives
    square = replace(true, normals_world=np.where(wall[:, None], [-1, 0, 0], true.normals_world))
    cameras, edges = run.views.cameras, find_edges(run.views.images)
    same = overlaps(cameras.shrunk(), true)
    normals, _ = edge_headings(cameras, edges, square, widened(true.labels), run.surface.depth, same, run.up)
    errors = np.degrees(np.arccos((normals * true.normals_world).sum(axis=1).clip(-1, 1)))
    assert np.median(errors[wall]) < 1 and errors[showing(showcase, "door_wall", "board_wall")] == pytest.approx(
        0, abs=1
    )
