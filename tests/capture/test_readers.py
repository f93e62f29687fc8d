"""What is particular to each format."""

import json
import math
import shutil
import subprocess
import sys
import unicodedata
from contextlib import suppress
from dataclasses import replace

import capture_writers as writers
import numpy as np
import pytest
from capture_writers import assert_same_cameras, assert_same_image, save_image, smooth_views

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture import read_capture
from neuralplane.capture.colmap_model import read_model

VIEWS = smooth_views()
NAMES = [f"{number}.png" for number in range(5)]


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_lines(path, change):
    path.write_text("\n".join(change(path.read_text().splitlines())))


class TestSens:
    @pytest.mark.parametrize("codec", [0, 1])
    def test_lossless_codecs(self, codec, tmp_path):
        frame = read_capture(writers.write_sens(VIEWS, tmp_path, colour_codec=codec, depth_codec=0)).frames[3]
        np.testing.assert_array_equal(frame.read_colour(), VIEWS[3].colour)
        np.testing.assert_allclose(frame.read_depth(), VIEWS[3].depth, atol=1e-6)

    def test_lost_tracking(self, tmp_path):
        lost = replace(VIEWS[0], pose=np.full((4, 4), -np.inf))
        capture = read_capture(writers.write_sens([lost, *VIEWS], tmp_path))
        assert_same_cameras(capture.frames, VIEWS)
        assert [each.name for each in capture.dropped] == ["0.jpg"]

    @pytest.mark.parametrize("length", [0, 100, 350, 2000, -200])
    def test_truncated(self, length, tmp_path):
        file = writers.write_sens(VIEWS, tmp_path / "scan") / "scan.sens"
        file.write_bytes(file.read_bytes()[:length])
        with pytest.raises(NeuralPlaneError, match="is truncated"):
            read_capture(file)

    @pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and /proc")
    def test_three_gigabytes_are_streamed(self, tmp_path):
        view, count = smooth_views(1, (1296, 968))[0], 850
        with (tmp_path / "scan.sens").open("wb") as file:
            file.write(writers.sens_header(view, count, colour_codec=0))
            for _ in range(count):
                file.write(writers.sens_frame_header(view.pose, view.colour.size, 0))
                file.seek(view.colour.size, 1)
            file.write(bytes(8))
            assert file.tell() > 3e9
        script = (
            "import sys; from neuralplane.capture import read_capture; frames = read_capture(sys.argv[1]).frames;"
            "print(len(frames), sum(frame.read_colour().shape[2] for frame in frames[::10]));"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        frames, channels, peak_kb = map(int, subprocess.check_output([sys.executable, "-c", script, tmp_path]).split())
        assert (frames, channels) == (850, 255)
        assert peak_kb < 250_000


class TestScanNetPlusPlus:
    @pytest.mark.parametrize("encoding", ["lz4", "deflate", "stream"])
    def test_depth_encodings_in_any_order(self, encoding, tmp_path):
        views = smooth_views(4, (256, 192))
        frames = read_capture(writers.write_scannetpp_iphone(views, tmp_path, encoding)).frames
        for number in 1, 3, 3, 0:
            np.testing.assert_allclose(frames[number].read_depth(), views[number].depth, atol=1e-6)
        packed = tmp_path / "iphone/depth.bin"
        packed.write_bytes(packed.read_bytes()[:-2000])
        with pytest.raises(NeuralPlaneError, match="truncated or corrupt at frame 3"):
            read_capture(tmp_path).frames[3].read_depth()

    def test_iphone_frames_are_paired_by_number(self, tmp_path):
        iphone = writers.write_scannetpp_iphone(VIEWS, tmp_path, colmap_step=2) / "iphone"
        for path, views in (
            (iphone, VIEWS[::2]),
            (iphone / "colmap", VIEWS[::2]),
            (iphone / "pose_intrinsic_imu.json", VIEWS),
        ):
            frames = read_capture(path).frames
            assert_same_cameras(frames, views)
            assert_same_image(frames[-1].read_colour(), views[-1].colour)
            valid = frames[-1].read_valid()
            assert not valid[:8, :16].any() and valid.sum() == 96 * 64 - 8 * 16

    def test_extracted_iphone_frames(self, tmp_path):
        iphone = writers.write_scannetpp_iphone(VIEWS, tmp_path) / "iphone"
        for name in "rgb.mkv", "rgb_mask.mkv", "depth.bin":
            (iphone / name).unlink()
        for number, view in enumerate(VIEWS):
            save_image(iphone / f"rgb/frame_{number:06d}.jpg", view.colour)
            save_image(iphone / f"rgb_masks/frame_{number:06d}.png", np.full((64, 96), 255 - 30 * number, np.uint8))
            save_image(iphone / f"depth/frame_{number:06d}.png", np.full((192, 256), 1000 * number, np.uint16))
        frames = read_capture(tmp_path).frames
        assert_same_image(frames[2].read_colour(), VIEWS[2].colour)
        assert frames[0].read_valid().all() and not frames[2].read_valid().any()
        assert frames[2].read_depth().mean() == 2

    @pytest.mark.parametrize("inner", ["", "nerfstudio/transforms.json", "nerfstudio/transforms_undistorted.json"])
    def test_dslr_descriptions_share_the_mesh_frame(self, inner, tmp_path):
        capture = read_capture(writers.write_scannetpp_dslr(VIEWS, tmp_path) / "dslr" / inner)
        assert capture.metric
        assert_same_cameras(capture.frames, VIEWS)
        assert_same_image(capture.frames[4].read_colour(), VIEWS[4].colour)
        valid = capture.frames[4].read_valid()
        assert not valid[:2, :8].any() and valid[8:].all()

    def test_a_scene_with_both_cameras(self, tmp_path):
        capture = read_capture(writers.write_scannetpp_dslr(VIEWS, writers.write_scannetpp_iphone(VIEWS, tmp_path)))
        assert capture.format == "ScanNet++ iPhone"
        assert capture.notes[0].endswith(f"name {tmp_path / 'dslr'}")


class TestColmap:
    def test_the_largest_model_is_used_unless_one_is_named(self, tmp_path):
        writers.write_colmap(VIEWS, tmp_path)
        (tmp_path / "sparse/0").rename(tmp_path / "sparse/1")
        writers.write_colmap_model(VIEWS[:3], NAMES[:3], tmp_path / "sparse/0", binary=True)
        for path in tmp_path, tmp_path / "sparse":
            capture = read_capture(path)
            assert_same_cameras(capture.frames, VIEWS)
            assert "sparse/1 (5 images), and not 0 (3)" in capture.notes[0]
        fragment = read_capture(tmp_path / "sparse/0")
        assert_same_cameras(fragment.frames, VIEWS[:3])
        assert [each.name for each in fragment.dropped] == NAMES[3:]

    def test_binary_wins_unless_the_text_is_named(self, tmp_path):
        model = writers.write_colmap(VIEWS, tmp_path, binary=True) / "sparse/0"
        writers.write_colmap_model(VIEWS[:3], NAMES[:3], model)
        assert "used the binary model" in read_capture(tmp_path).notes[0]
        assert [len(read_capture(path).frames) for path in (tmp_path, model / "images.txt")] == [5, 3]

    @pytest.mark.parametrize("binary", [False, True])
    def test_names_as_other_systems_write_them(self, binary, tmp_path):
        on_disk = ["a b.png", "b c d 7.PNG", unicodedata.normalize("NFD", "café.png"), "d/e.png", "f.png"]
        written = ["a b.png", "b c d 7.png", "café.png", "D\\e.png", "f"]
        writers.write_colmap(VIEWS, tmp_path, on_disk)
        writers.write_colmap_model(VIEWS, written, tmp_path / "sparse/0", binary)
        frames = read_capture(tmp_path).frames
        assert_same_cameras(frames, VIEWS)
        for frame, view in zip(frames, VIEWS, strict=True):
            np.testing.assert_array_equal(frame.read_colour(), view.colour)

    def test_text_without_its_blank_lines_or_points(self, tmp_path, monkeypatch):
        model = writers.write_colmap(VIEWS, tmp_path) / "sparse/0"
        edit_lines(model / "images.txt", lambda lines: filter(None, lines))
        (model / "points3D.txt").unlink()
        monkeypatch.chdir(model)
        assert_same_cameras(read_capture(".").frames, VIEWS)

    def test_masks(self, tmp_path):
        before = read_capture(writers.write_colmap(VIEWS, tmp_path)).fingerprint
        save_image(tmp_path / "masks/1.png.png", np.tri(64, 96, dtype=np.uint8))
        capture = read_capture(tmp_path)
        np.testing.assert_array_equal(capture.frames[1].read_valid(), np.tri(64, 96, dtype=bool))
        assert capture.frames[0].read_valid is None and capture.fingerprint != before

    @pytest.mark.parametrize("part", ["cameras.bin", "images.bin"])
    @pytest.mark.parametrize("share", [0, 0.3, 0.55, 0.97])
    def test_truncated_binary(self, part, share, tmp_path):
        file = writers.write_colmap(VIEWS, tmp_path, binary=True) / "sparse/0" / part
        file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
        with pytest.raises(NeuralPlaneError, match="truncated or corrupt"):
            read_capture(tmp_path)

    @pytest.mark.parametrize(
        ("camera", "message"),
        [
            ("EQUIRECTANGULAR 96 64 96 64", "panoramic"),
            ("WOBBLY 96 64 1 2 3", "corrupt"),
            ("PINHOLE 96 64 1", "corrupt"),
            ("PINHOLE 96", "corrupt .line 6 of cameras.txt: it ends early"),
            ("PINHOLE 96 64 1 2 3 4\n15 PINHOLE 96 64 1 2 3 4", "two cameras have the id 15"),
        ],
    )
    def test_cameras_that_cannot_be_used(self, camera, message, tmp_path):
        edit_lines(writers.write_colmap(VIEWS, tmp_path) / "sparse/0/cameras.txt", lambda x: [*x[:-1], f"15 {camera}"])
        with pytest.raises(NeuralPlaneError, match=message):
            read_capture(tmp_path)

    def test_an_image_whose_camera_is_not_listed(self, tmp_path):
        edit_lines(writers.write_colmap(VIEWS, tmp_path) / "sparse/0/cameras.txt", lambda lines: lines[:-1])
        with pytest.raises(NeuralPlaneError, match="camera 15, which is not listed"):
            read_capture(tmp_path)

    @pytest.mark.parametrize("part", ["cameras.bin", "images.bin"])
    def test_any_damaged_byte_gives_a_model_or_a_message(self, part, tmp_path):
        file = writers.write_colmap_model(VIEWS[:2], NAMES[:2], tmp_path, binary=True) / part
        content = file.read_bytes()
        for at in range(len(content)):
            file.write_bytes(content[:at] + b"\xff" + content[at + 1 :])
            with suppress(NeuralPlaneError):
                assert len(read_model(tmp_path)) == 2

    def test_a_pose_that_is_not_finite(self, tmp_path):
        images = writers.write_colmap(VIEWS, tmp_path) / "sparse/0/images.txt"
        edit_lines(images, lambda lines: [*lines[:2], f"3 {'-inf ' * 7}3 4.png", *lines[3:]])
        assert_same_cameras(read_capture(tmp_path).frames, VIEWS[:4])

    def test_missing_images(self, tmp_path):
        shutil.rmtree(writers.write_colmap(VIEWS, tmp_path / "a/b/c") / "images")
        with pytest.raises(NeuralPlaneError, match="cannot find the images"):
            read_capture(tmp_path / "a/b/c")


class TestTransforms:
    @pytest.mark.parametrize(
        "path", ["./images/{}", ".\\images\\{}.png", "C:\\me\\images\\{}.png", "/gone/images/{}.png"]
    )
    def test_paths(self, path, tmp_path):
        def rewrite(content):
            for number, frame in enumerate(content["frames"][::-1]):
                frame["file_path"] = path.format(number)

        edit_json(writers.write_transforms(VIEWS, tmp_path) / "transforms.json", rewrite)
        frames = read_capture(tmp_path).frames
        assert [frame.name for frame in frames] == NAMES
        assert_same_cameras(frames, VIEWS)

    @pytest.mark.parametrize("angle", [{"camera_angle_x": 2 * math.atan(48 / 80)}, {"y_fov": 43.602818973}])
    def test_only_a_field_of_view(self, angle, tmp_path):
        file = writers.write_transforms(VIEWS, tmp_path) / "transforms.json"
        (tmp_path / "transforms_train.json").write_text(
            json.dumps(angle | {"frames": json.loads(file.read_text())["frames"]})
        )
        file.unlink()
        np.testing.assert_allclose(
            read_capture(tmp_path).frames[0].intrinsics, [[80, 0, 47.5], [0, 80, 31.5], [0, 0, 1]]
        )

    def test_a_frames_own_value_wins(self, tmp_path):
        capture = read_capture(writers.write_transforms(VIEWS, tmp_path, per_frame=True, fl_x=500))
        assert_same_cameras(capture.frames, VIEWS)
        assert "their own fl_x" in capture.notes[0]

    def test_masks_of_both_kinds(self, tmp_path):
        file, marked = writers.write_transforms(VIEWS, tmp_path) / "transforms.json", np.tri(64, 96, dtype=bool)
        for name in "masks/4.png", "images/dynamic_mask_0.png":
            save_image(tmp_path / name, marked.astype(np.uint8) * 255)
        edit_json(file, lambda content: content["frames"][0].update(mask_path="masks/4.png"))
        capture = read_capture(tmp_path)
        np.testing.assert_array_equal(capture.frames[4].read_valid(), marked)
        np.testing.assert_array_equal(capture.frames[0].read_valid(), ~marked)
        assert capture.dropped == ()

    @pytest.mark.parametrize(
        ("change", "reason"),
        [
            ({"transform_matrix": [[1, 0], [0]]}, "not a matrix"),
            ({"transform_matrix": None}, "no pose"),
            ({"fl_x": 0}, "focal length"),
            ({"mask_path": "absent.png"}, "mask is missing"),
            ({"file_path": "other/4.jpg"}, "image file is missing"),
        ],
    )
    def test_a_broken_entry_costs_its_frame(self, change, reason, tmp_path):
        edit_json(
            writers.write_transforms(VIEWS, tmp_path) / "transforms.json", lambda x: x["frames"][0].update(change)
        )
        capture = read_capture(tmp_path)
        assert_same_cameras(capture.frames, VIEWS[:4])
        assert reason in capture.dropped[0].reason

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"camera_model": "FISHEYE624"}, "unsupported camera"),
            ({"fl_y": None}, "'fl_y' is null"),
            ({"cx": "middle"}, "not a usable number"),
            ({"frames": {}}, "no list of 'frames'"),
            ({"frames": [3]}, "no 'file_path'"),
        ],
    )
    def test_a_broken_file(self, change, message, tmp_path):
        edit_json(writers.write_transforms(VIEWS, tmp_path) / "transforms.json", lambda content: content.update(change))
        with pytest.raises(NeuralPlaneError, match=message):
            read_capture(tmp_path)


class TestTum:
    def test_the_folders_name_picks_the_camera(self, tmp_path):
        folder = writers.write_tum(smooth_views(3, (320, 240)), tmp_path / "rgbd_dataset_freiburg1_desk")
        frame = read_capture(folder).frames[0]
        np.testing.assert_allclose(frame.intrinsics[0], [517.3 / 2, 0, 319.1 / 2 - 0.5])
        assert not frame.read_valid()[0, 0]

    def test_a_gap_in_the_poses_is_not_bridged(self, tmp_path):
        views = smooth_views(5, (64, 48))
        edit_lines(writers.write_tum(views, tmp_path) / "groundtruth.txt", lambda lines: lines[:3] + lines[5:])
        capture = read_capture(tmp_path)
        assert [each.name for each in capture.dropped] == ["1305031102.750000.png"]
        np.testing.assert_allclose(capture.frames[1].world_from_camera, views[2].pose, atol=1e-5)

    def test_a_broken_line_is_named(self, tmp_path):
        edit_lines(writers.write_tum(VIEWS, tmp_path) / "groundtruth.txt", lambda lines: [*lines, "1 2 3"])
        with pytest.raises(NeuralPlaneError, match=r"line 12 of .*groundtruth.txt should hold 8 numbers"):
            read_capture(tmp_path)


class TestSevenScenes:
    def test_sequences_together_or_alone(self, tmp_path):
        views = smooth_views(3, (64, 48))
        for sequence in "seq-02", "seq-01":
            writers.write_seven_scenes(views, tmp_path, sequence)
        names = [frame.name for frame in read_capture(tmp_path).frames]
        assert names[2:4] == ["seq-01/frame-000002.color.png", "seq-02/frame-000000.color.png"]
        assert len(read_capture(tmp_path / "seq-02").frames) == 3

    def test_scannets_lookalike_export_is_not_given_kinect_intrinsics(self, tmp_path):
        sequence = writers.write_seven_scenes(smooth_views(3, (64, 48)), tmp_path) / "seq-01"
        (sequence / "_info.txt").touch()
        with pytest.raises(NeuralPlaneError, match=r"name the \.sens file"):
            read_capture(sequence)


class TestStray:
    def test_early_and_late_versions_of_the_app(self, tmp_path):
        assert_same_cameras(read_capture(writers.write_stray(VIEWS, tmp_path / "a", numbered=False)).frames, VIEWS)
        focusing = [replace(view, intrinsics=view.intrinsics + np.diag([i, i, 0])) for i, view in enumerate(VIEWS)]
        assert_same_cameras(
            read_capture(writers.write_stray(focusing, tmp_path / "b", per_frame=True)).frames, focusing
        )

    def test_a_converted_video_that_lost_its_first_frame(self, tmp_path):
        writers.save_video(writers.write_stray(VIEWS, tmp_path) / "rgb.mp4", [view.colour for view in VIEWS[1:]])
        capture = read_capture(tmp_path)
        assert_same_cameras(capture.frames, VIEWS[1:])
        assert_same_image(capture.frames[0].read_colour(), VIEWS[1].colour)
        assert "4 frames for 5 poses" in capture.notes[0]

    def test_a_missing_row_and_doubtful_depth(self, tmp_path):
        edit_lines(writers.write_stray(VIEWS, tmp_path) / "odometry.csv", lambda lines: lines[:2] + lines[3:])
        save_image(tmp_path / "confidence/000002.png", np.tri(64, 96, dtype=np.uint8))
        capture = read_capture(tmp_path)
        assert [each.name for each in capture.dropped] == ["frame_000001.jpg"]
        assert_same_image(capture.frames[1].read_colour(), VIEWS[2].colour)
        np.testing.assert_allclose(capture.frames[1].read_depth(), np.tril(VIEWS[2].depth), atol=1e-6)
