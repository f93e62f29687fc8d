import cv2
import numpy as np
import pytest

from neuralplane import synthetic
from neuralplane.base.config import CaptureConfig
from neuralplane.capture import capture_from_arrays
from neuralplane.capture.overlays import find_overlay
from neuralplane.capture.views import choose_views

WIDTH, HEIGHT = 320, 240


def film(scene, poses):
    return np.stack([frame.read_colour() for frame in synthetic.render_capture(scene, poses, (WIDTH, HEIGHT)).frames])


@pytest.fixture(scope="module")
def clean(showcase):
    return film(showcase, synthetic.walk(showcase, 17)[:16])


def bars(canvas, number):
    canvas[:, : WIDTH // 10] = canvas[:, -WIDTH // 10 :] = 255


def rim(canvas, number):
    canvas[:] = 255
    cv2.ellipse(canvas, (WIDTH // 2, HEIGHT // 2), (WIDTH * 2 // 3, HEIGHT * 2 // 3), 0, 0, 360, 0, -1)
    canvas[:3] = canvas[:, :2] = 255


def caption(canvas, number):
    cv2.putText(canvas, f"CAM 1  10:{number * 7 % 60:02}:{number * 37 % 60:02}", (40, HEIGHT - 20), 0, 0.45, 255, 1)


def logo(canvas, number):
    cv2.circle(canvas, (250, 40), 20, 255, 4)
    cv2.putText(canvas, "TV", (238, 46), 0, 0.6, 255, 2)


def block(canvas, number):
    canvas[20:60, 50:110] = 255


def burnt_in(images, draw, level, opacity=1.0):
    """The images after JPEG compression, and where any of them was drawn on."""
    ink = np.zeros(images.shape[:3], np.uint8)
    for number, canvas in enumerate(ink):
        draw(canvas, number)
    blended = (images + opacity / 255 * ink[..., None] * (level - images.astype(np.float32))).astype(np.uint8)
    packed = [cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1] for image in blended]
    return [cv2.imdecode(data, cv2.IMREAD_COLOR) for data in packed], ink.any(0)


@pytest.mark.parametrize(
    ("draw", "level", "opacity"),
    [(bars, 0, 1), (bars, 16, 1), (rim, 0, 1), (caption, 255, 1), (logo, 255, 1), (logo, 255, 0.5), (block, 90, 1)],
)
def test_what_is_burnt_in_is_found_and_little_else(clean, draw, level, opacity):
    images, truth = burnt_in(clean, draw, level, opacity)
    found = find_overlay(images)
    assert found[truth].mean() > 0.99
    assert (found & (cv2.dilate(truth.astype(np.uint8), np.ones((15, 15), np.uint8)) == 0)).mean() < 0.005


@pytest.mark.parametrize("count", [1, 3, 6, 8, 16])
def test_clean_frames_have_no_overlay(clean, count):
    assert not find_overlay(clean[:count]).any()


@pytest.mark.parametrize("step", [(0, 0, 0), (0.06, 0, 0), (0, 0, 0.02), (0, 0, 0.1)])
def test_a_camera_that_stands_slides_or_walks_straight_keeps_its_edges(showcase, step):
    poses = np.tile(np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 1.4], [0, 0, 0, 1]], float), (12, 1, 1))
    poses[:, :2, 3] = showcase.spaces[0].centre
    poses[:, :3, 3] += np.arange(-8, 4)[:, None] * (poses[0, :3, :3] @ step)
    assert not find_overlay(film(showcase, poses)).any()


def test_noise_in_dim_frames_is_no_overlay_and_hides_no_caption(clean):
    dim = (clean / 4 + np.random.default_rng(0).normal(0, 6, clean.shape)).clip(0, 255).astype(np.uint8)
    images, truth = burnt_in(dim, caption, 255)
    assert not find_overlay(dim).any()
    assert find_overlay(images)[truth].all()


def test_black_bars_are_found_in_a_single_frame(clean):
    image = clean[0].copy()
    image[:24] = image[100:120, 100:120] = 0
    found = find_overlay([image])
    assert found[:24].all() and not found[25:].any()


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (20, 17)])
def test_tiny_frames_have_no_overlay(shape):
    found = find_overlay(np.random.default_rng(0).integers(20, 255, (8, *shape, 3), np.uint8))
    assert found.shape == shape and not found.any()


def test_views_leave_out_the_overlay_of_their_own_frame_size(clean):
    images, truth = burnt_in(clean, caption, 255)
    images[5] = np.rot90(clean[5]).copy()
    images[5][:, -32:] = 0  # a bar beside the padding, far from the rim of the working image
    poses = np.tile(np.eye(4), (len(images), 1, 1))
    poses[:, 0, 3] = 0.3 * np.arange(len(images))
    intrinsics = np.array([[[250, 0, x.shape[1] / 2], [0, 250, x.shape[0] / 2], [0, 0, 1]] for x in images])
    valid = choose_views(capture_from_arrays(images, intrinsics, poses), CaptureConfig()).valid
    rows, columns = np.nonzero(truth)
    assert not valid[0, rows // 4, columns // 4].any() and valid[0].mean() > 0.95
    assert valid[5, :, :38].all() and not valid[5, :, 40:].any()
