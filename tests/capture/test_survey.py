"""What all formats share: odd images, broken frames and limits."""

import json
import struct
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from capture_writers import (
    assert_same_cameras,
    assert_same_image,
    save_image,
    save_matrix,
    smooth_views,
    write_colmap,
    write_scannet_export,
    write_transforms,
)
from PIL import Image, ImageOps

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import project
from neuralplane.capture import read_capture

VIEWS = smooth_views()


def shrunk(view, size):
    x, y = size[0] / view.size[0], size[1] / view.size[1]
    fx, fy, cx, cy = view.pinhole
    intrinsics = np.array([[fx * x, 0, cx * x - 0.5], [0, fy * y, cy * y - 0.5], [0, 0, 1]])
    return replace(view, colour=cv2.resize(view.colour, size, interpolation=cv2.INTER_AREA), intrinsics=intrinsics)


def reasons(capture):
    return {each.name: each.reason for each in capture.dropped}


def test_frames_are_ordered_by_number_and_paired_by_name(tmp_path):
    write_scannet_export(VIEWS, tmp_path, numbers=[1, 2, 11, 20, 100])
    save_image(tmp_path / "color/3.jpg", VIEWS[0].colour)
    save_matrix(tmp_path / "pose/4.txt", np.eye(4))
    (tmp_path / "pose/11.txt").rename(tmp_path / "pose/00011.txt")
    capture = read_capture(tmp_path)
    assert [frame.name for frame in capture.frames] == ["1.jpg", "2.jpg", "11.jpg", "20.jpg", "100.jpg"]
    assert_same_cameras(capture.frames, VIEWS)
    assert reasons(capture) == {"3.jpg": "it has no pose", "4.txt": "it is a pose without an image"}


@pytest.mark.parametrize(
    ("pose", "reason"),
    [
        (np.full((4, 4), -np.inf), "not finite"),
        (VIEWS[1].pose * [1, 1, 1, np.nan], "not finite"),
        (VIEWS[1].pose @ np.diag([1.1, 1.1, 1.1, 1]), "scaled or sheared"),
        (VIEWS[1].pose @ np.diag([1, -1, 1, 1]), "mirrors"),
        (VIEWS[1].pose.T, "column by column"),
        (np.eye(3), "not a 4x4"),
        (np.zeros((0, 4)), "empty"),
    ],
)
def test_a_broken_pose_costs_its_frame(pose, reason, tmp_path):
    save_matrix(write_scannet_export(VIEWS, tmp_path) / "pose/1.txt", pose)
    capture = read_capture(tmp_path)
    assert_same_cameras(capture.frames, [VIEWS[0], *VIEWS[2:]])
    assert reason in reasons(capture)["1.jpg"]


@pytest.mark.parametrize(("write", "file"), [(write_scannet_export, "color/1.jpg"), (write_colmap, "images/1.png")])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_a_corrupt_image_costs_its_frame(write, file, kept, tmp_path):
    image = write(VIEWS, tmp_path) / file
    image.write_bytes(image.read_bytes()[: int(kept * image.stat().st_size)])
    capture = read_capture(tmp_path)
    assert_same_cameras(capture.frames, [VIEWS[0], *VIEWS[2:]])
    assert "corrupt" in reasons(capture)[image.name]


def test_damage_that_the_header_does_not_show_is_reported_on_reading(tmp_path):
    image = write_colmap(VIEWS, tmp_path) / "images/1.png"
    content = image.read_bytes()
    image.write_bytes(content[:100] + b"\xff" * 500 + content[600:])
    with pytest.raises(NeuralPlaneError, match=r"1\.png is corrupt"):
        read_capture(tmp_path).frames[1].read_colour()


def test_a_photo_with_data_after_its_end_is_kept(tmp_path):
    with (write_scannet_export(VIEWS, tmp_path) / "color/1.jpg").open("ab") as file:
        file.write(b"MotionPhoto_Data")
    assert_same_cameras(read_capture(tmp_path).frames, VIEWS)


def test_too_few_frames_names_the_commonest_fault(tmp_path):
    write_scannet_export([replace(view, pose=view.pose.T) for view in VIEWS[:3]] + VIEWS[3:], tmp_path)
    with pytest.raises(NeuralPlaneError, match=r"too few usable frames \(2.* 3 that were dropped.*column by column"):
        read_capture(tmp_path)


@pytest.mark.parametrize("write", [write_colmap, write_transforms, write_scannet_export])
@pytest.mark.parametrize(
    "sizes", [[(48, 32)] * 5, [(72, 48)] * 5, [(96, 64), (48, 32), (96, 64), (33, 22), (192, 128)]]
)
def test_images_resized_after_calibration(write, sizes, tmp_path):
    write(VIEWS, tmp_path)
    resized = [shrunk(view, size) for view, size in zip(VIEWS, sizes, strict=True)]
    for number, view in enumerate(resized):
        save_image(
            tmp_path / (f"color/{number}.jpg" if write is write_scannet_export else f"images/{number}.png"), view.colour
        )
    capture = read_capture(tmp_path)
    assert_same_cameras(capture.frames, resized)
    assert any("96x64" in note for note in capture.notes)


def test_scannets_usual_resize_scales_each_axis_by_itself(tmp_path):
    intrinsics = np.array([[1170.19, 0, 647.75], [0, 1170.19, 483.75], [0, 0, 1]])
    write_scannet_export([replace(view, intrinsics=intrinsics) for view in smooth_views(3, (640, 480))], tmp_path)
    expected = [[1170.19 * 640 / 1296, 0, 319.623], [0, 1170.19 * 480 / 968, 239.624], [0, 0, 1]]
    np.testing.assert_allclose(read_capture(tmp_path).frames[0].intrinsics, expected, atol=1e-3)


def test_intrinsics_that_are_not_in_pixels_are_refused(tmp_path):
    write_scannet_export(
        [replace(view, intrinsics=np.diag([1 / 96, 1 / 64, 1]) @ view.intrinsics) for view in VIEWS], tmp_path
    )
    with pytest.raises(NeuralPlaneError, match="not in pixels"):
        read_capture(tmp_path)


def test_a_cropped_image_is_dropped(tmp_path):
    save_image(write_colmap(VIEWS, tmp_path) / "images/1.png", VIEWS[1].colour[:, :64])
    assert "64x64 but was calibrated at 96x64" in reasons(read_capture(tmp_path))["1.png"]


def test_intrinsics_for_each_frame(tmp_path):
    views = [*VIEWS[:2], *smooth_views(2, (50, 70))]
    assert_same_cameras(read_capture(write_colmap(views, tmp_path / "a")).frames, views)
    assert_same_cameras(read_capture(write_transforms(views, tmp_path / "b", per_frame=True)).frames, views)


def test_grey_rgba_palette_and_16_bit_images(tmp_path):
    images = write_colmap(VIEWS, tmp_path) / "images"
    colour = VIEWS[0].colour
    grey, alpha = colour[..., 0], np.full((64, 96), 255, np.uint8)
    save_image(images / "0.png", grey)
    save_image(images / "1.png", grey.astype(np.uint16) * 257)
    save_image(images / "2.png", np.dstack([colour, alpha]))
    cv2.imwrite(str(images / "3.png"), colour[..., ::-1].astype(np.uint16) * 257)
    Image.fromarray(colour).quantize().save(images / "4.png")
    frames = read_capture(tmp_path).frames
    assert_same_cameras(frames, VIEWS)
    for frame, expected in zip(frames, [np.dstack([grey] * 3)] * 2 + [colour] * 3, strict=True):
        assert_same_image(frame.read_colour(), expected)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_cameras_of_the_upright_image_with_an_exif_tag(orientation, tmp_path):
    image = write_scannet_export(VIEWS, tmp_path) / "color/1.jpg"
    undoing = {6: 8, 8: 6}.get(orientation, orientation)
    save_image(image, VIEWS[1].colour, undoing)
    save_image(image, np.array(ImageOps.exif_transpose(Image.open(image))), orientation)
    frames = read_capture(tmp_path).frames
    assert_same_cameras(frames, VIEWS)
    assert_same_image(frames[1].read_colour(), VIEWS[1].colour)


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_cameras_of_the_stored_image_are_turned_with_it(orientation, tmp_path):
    view, image = VIEWS[1], write_transforms(VIEWS, tmp_path) / "images/1.png"
    colour = view.colour.copy()
    colour[10, 70] = 255
    save_image(image, colour, orientation)
    frame = read_capture(tmp_path).frames[1]
    upright = frame.read_colour()
    np.testing.assert_array_equal(upright, ImageOps.exif_transpose(Image.open(image)))
    assert upright.shape[:2] == (frame.height, frame.width)

    point = view.pose[:3] @ [*view.depth[10, 70] * np.linalg.solve(view.intrinsics, [70, 10, 1]), 1]
    pixel, depth = project(frame.intrinsics, frame.world_from_camera, point)
    ((row, column),) = np.argwhere(upright[..., 0] == 255)
    np.testing.assert_allclose(pixel, [column, row], atol=1e-6)
    assert frame.read_depth()[row, column] == pytest.approx(depth)


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    image = write_colmap(VIEWS, tmp_path) / "images/1.png"
    content = image.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    image.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(NeuralPlaneError, match="limit of 80 megapixels"):
        read_capture(tmp_path)


def test_too_many_frames_are_refused_before_any_is_opened(tmp_path):
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": [{"file_path": "a"}] * 100_001}))
    with pytest.raises(NeuralPlaneError, match="limit of 100,000"):
        read_capture(tmp_path)
