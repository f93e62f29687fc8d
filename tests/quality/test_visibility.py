import numpy as np
import pytest
from scan_writers import X, Y, Z, rectangles
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.transform import Rotation

from neuralplane.base.capture import Frame
from neuralplane.base.raster import rasterise
from neuralplane.quality.visibility import KEYFRAMES, Volume, scan_volume, spread_keyframes

INTRINSICS = np.array([[320, 0, 319.5], [0, 320, 239.5], [0, 0, 1]])


def frame_at(position, rotation=None):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = np.eye(3) if rotation is None else rotation, position
    return Frame("view", 640, 480, INTRINSICS, pose, read_colour=None)


@pytest.mark.parametrize("spacing", [np.inf, 0.07])
@pytest.mark.parametrize("seed", range(3))
def test_depth_inside_a_box_is_exact(spacing, seed):
    """The coarse walls reach behind the camera."""
    walls = [(side * a, b, c) for a, b, c in ((X, Y, Z), (Y, Z, X), (Z, X, Y)) for side in (0, 1)]
    box, eye = rectangles(walls, spacing), np.random.default_rng(seed).uniform(0.1, 0.9, 3)
    rotation, intrinsics = (
        Rotation.random(random_state=seed).as_matrix(),
        np.array([[20, 0, 19], [0, 25, 14], [0, 0, 1]]),
    )
    image_from_world = intrinsics @ np.column_stack([rotation.T, -rotation.T @ eye])
    rays = np.dstack([*np.meshgrid(range(40), range(30)), np.ones((30, 40))]) @ (rotation @ np.linalg.inv(intrinsics)).T
    expected = (((rays > 0) - eye) / rays).min(axis=2)
    assert rasterise(box.vertices, box.faces, image_from_world, 40, 30)[0] == pytest.approx(expected)


def test_seen_space_ends_behind_surfaces_and_at_the_edge_of_the_view():
    mesh = rectangles([((-3, -3, 2), 4 * X, 6 * Y), ((-0.6, -0.2, 1), 0.4 * X, 0.4 * Y), ((0, 0, -1), X, Y)])
    cases = {
        (0.2, 0, 1): True,
        (0.2, 0, 2.27): True,
        (0.2, 0, 2.33): False,
        (-0.5, 0, 1.25): True,  # just behind the small square
        (-0.8, 0, 2): False,  # the wall in its shadow
        (-1.9, 0, 2): True,
        (-2.1, 0, 2): False,  # outside the view
        (0.8, 0, 1): False,  # in view, but on a pixel with no depth
        (0.2, 0.2, -0.5): False,
        (1e12, 0, 0): False,
    }
    points = np.array(list(cases))
    assert scan_volume(mesh.vertices, mesh.faces, [frame_at(0)]).sees(points).tolist() == list(cases.values())
    assert scan_volume(mesh.vertices, mesh.faces, [frame_at(0), frame_at(-2 * X)]).sees(points[[4, 6]]).all()


def test_interpolation_agrees_with_scipy():
    rng = np.random.default_rng(0)
    seen, origin = rng.random((4, 5, 6)) < 0.6, np.array([1.0, -2, 3])
    axes = [start + 0.25 * np.arange(-1, size + 1) for start, size in zip(origin, seen.shape, strict=True)]
    points = origin + rng.uniform(-0.5, 1.7, (3000, 3))
    expected = RegularGridInterpolator(axes, np.pad(seen, 1) * 1.0, bounds_error=False, fill_value=0)(points) > 0.5
    assert np.array_equal(Volume(origin, 0.25, seen.shape, lambda nodes: seen[tuple(nodes.T)]).sees(points), expected)


def test_keyframes_follow_motion_and_not_time():
    chosen = spread_keyframes([frame_at(max(index - 3000, 0) * X / 100) for index in range(4000)])
    along = [frame.world_from_camera[0, 3] for frame in chosen]
    assert (len(chosen), along[0], along[-1]) == (KEYFRAMES, 0, 9.99)
    assert np.diff(along).max() < 0.041
