import numpy as np
import pytest
from capture_writers import assert_same_cameras, smooth_views
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture import capture_from_arrays

VIEWS = smooth_views()
IMAGES, POSES, DEPTHS = (np.array([getattr(view, part) for view in VIEWS]) for part in ("colour", "pose", "depth"))
GIVEN = {"images": IMAGES, "intrinsics": VIEWS[0].intrinsics, "world_from_camera": POSES}


@pytest.mark.parametrize("images", [IMAGES, list(IMAGES / 255), IMAGES.astype(np.uint16) * 257])
def test_arrays_come_back(images):
    depths = np.where(DEPTHS > 3, np.nan, DEPTHS)
    capture = capture_from_arrays(images, [VIEWS[0].intrinsics] * 5, POSES[:, :3], depths=depths, masks=DEPTHS > 2)
    assert_same_cameras(capture.frames, VIEWS)
    np.testing.assert_array_equal(capture.frames[2].read_colour(), IMAGES[2])
    np.testing.assert_array_equal(capture.frames[2].read_valid(), DEPTHS[2] > 2)
    np.testing.assert_allclose(capture.frames[2].read_depth(), np.nan_to_num(depths[2]), rtol=1e-6)


def test_one_pixel_changes_the_fingerprint():
    images = IMAGES.copy()
    before = capture_from_arrays(**GIVEN | {"images": images}).fingerprint
    assert before == capture_from_arrays(**GIVEN).fingerprint
    images[3, 30, 40, 1] += 1
    assert before != capture_from_arrays(**GIVEN | {"images": images}).fingerprint


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 1000), st.integers(3, 8))
def test_rounded_poses_are_made_rigid(seed, decimals):
    poses = np.array([view.pose for view in smooth_views(3, (4, 4), seed)])
    frames = capture_from_arrays(IMAGES[:3], VIEWS[0].intrinsics, poses.round(decimals)).frames
    found = np.array([frame.world_from_camera for frame in frames])
    np.testing.assert_allclose(found, poses, atol=1.5 * 10.0**-decimals)
    np.testing.assert_allclose(found[:, :3, :3] @ found[:, :3, :3].mT, [np.eye(3)] * 3, atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"world_from_camera": POSES[:4]}, "5 images but 4 poses"),
        ({"images": IMAGES.transpose(0, 3, 1, 2)}, "channels last"),
        ({"images": IMAGES.astype(float)}, "floats from 0 to 1"),
        ({"intrinsics": VIEWS[0].intrinsics.T}, "not camera matrices"),
        ({"depths": (DEPTHS * 1000).astype(np.uint16)}, "in the unit of the poses"),
        ({"masks": IMAGES}, "mask of image 0"),
        ({"images": IMAGES[:2], "world_from_camera": POSES[:2]}, "too few usable frames"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(NeuralPlaneError, match=message):
        capture_from_arrays(**GIVEN | change)
