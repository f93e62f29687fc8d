import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_writers import X, Y, Z, rectangles
from scipy.spatial.distance import cdist

from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.distances import room_distances, top_plane_distances
from neuralplane.quality.sampling import Samples, sample_surface
from neuralplane.quality.transfer import ids_of_nearest_surface


def random_patches(rng, count):
    sizes = rng.integers(10, 300, count)
    points = [rng.uniform(0, 3, 3) + rng.random((size, 2)) @ rng.normal(0, 0.5, (2, 3)) for size in sizes]
    return Samples(np.vstack(points), np.repeat(rng.permutation(count), sizes), rng.random(sizes.sum()) < 0.8)


def planes_of(samples):
    return [samples.points[samples.counted & (samples.plane_ids == plane)] for plane in np.unique(samples.plane_ids)]


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([1.0, np.inf]))
def test_room_distances_agree_with_brute_force(seed, clip):
    rng = np.random.default_rng(seed)
    predicted, truth = random_patches(rng, 40), random_patches(rng, 4)
    table = cdist(predicted.points, truth.points)
    counts = predicted.counted & (truth.counted[table.argmin(axis=1)] | (table.min(axis=1) > clip))
    found = room_distances(predicted, truth, clip)
    assert found.to_truth == pytest.approx(table.min(axis=1).clip(max=clip)[counts])
    assert found.to_prediction == pytest.approx(table.min(axis=0).clip(max=clip)[truth.counted])


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 25))
def test_top_planes_agree_with_brute_force(seed, count):
    rng = np.random.default_rng(seed)
    predicted, truth = random_patches(rng, count), random_patches(rng, 24)
    pairs, weights = [], []
    for true_points in sorted(planes_of(truth), key=len, reverse=True)[:20]:
        tables = [cdist(true_points, points).clip(max=1) for points in planes_of(predicted) if len(points) > 20]
        pairs.append(min(((t.min(axis=1).mean(), t.min(axis=0).mean()) for t in tables), default=(1, 1)))
        weights.append(len(true_points))
    assert top_plane_distances(predicted, truth) == pytest.approx(np.average(pairs, axis=0, weights=weights))


@pytest.mark.parametrize("spacing", [np.inf, 0.02])
def test_labels_come_from_the_nearest_surface(few_samples, spacing):
    boxes = np.array([[(0, 0, 0), (2, 2, 0)], [(0, 0, 0.05), (0, 2, 1)], [(1, 1, 0.1), (1.2, 1.2, 0.1)]])
    mesh = rectangles(
        [(boxes[0, 0], 2 * X, 2 * Y), (boxes[1, 0], 2 * Y, 0.95 * Z), (boxes[2, 0], X / 5, Y / 5)], spacing
    )
    rng = np.random.default_rng(0)
    queries = rng.uniform([0, 0, 0], [2, 2, 0.3], (5000, 3))
    exact = np.argmin([np.linalg.norm(queries - queries.clip(low, high), axis=1) for low, high in boxes], axis=0)
    assert (ids_of_nearest_surface(mesh, sample_surface(mesh, False, rng), queries) == exact).mean() > 0.998


def test_samples_follow_area_and_the_border_mask(few_samples):
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 0, 1], [0, 1, 1]], float)
    mesh = LabelledMesh(vertices, np.array([[0, 1, 2], [3, 4, 5]]), np.array([7, 7, 7, 9, 9, 9]))
    samples = sample_surface(mesh, False, np.random.default_rng(0), border=np.array([1, 1, 1, 1, 1, 0], bool))
    assert (samples.plane_ids == 9).mean() == pytest.approx(0.75, abs=0.01)
    assert samples.points[samples.plane_ids == 9].mean(axis=0) == pytest.approx([1, 1 / 3, 1], abs=0.02)
    assert np.array_equal(samples.counted, (samples.plane_ids == 9) & (samples.points[:, 1] > 0.01))
