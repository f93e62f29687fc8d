"""The exports of Polycam, Record3D and Metashape give the cameras, colour and depth that were written into them."""

import json
import re
import shutil
from dataclasses import replace
from functools import partial

import app_writers as apps
import capture_writers as writers
import numpy as np
import pytest
from capture_writers import View, assert_same_cameras, assert_same_image, shared_path, smooth_views
from PIL import Image
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture import read_capture
from neuralplane.capture.lens import undistort
from neuralplane.capture.readers import metashape, polycam, record3d
from neuralplane.capture.survey import survey

SIMILARITY = Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix(), np.array([4.0, -2.0, 9.0]), 2.5
SCALE_BAR = '<scalebars><scalebar id="0"><reference d="0.5" enabled="true"/></scalebar></scalebars>'

# Name -> writer, reader, whether it is metric, the rows of depth that are left out (None without depth)
FORMATS = {
    "polycam": (apps.write_polycam, polycam, True, 2),
    "polycam-raw": (partial(apps.write_polycam, corrected=False), polycam, True, 2),
    "exr": (apps.write_record3d_exr, record3d, True, 0),
    "r3d": (apps.write_r3d, record3d, True, 2),
    "metashape": (partial(apps.write_metashape, similarity=SIMILARITY), metashape, False, None),
}


def read(reader, path):
    assert reader.find(path)
    return read_capture(path)


def reasons(capture):
    return {each.name: each.reason for each in capture.dropped}


def edit(file, pattern, replacement):
    text, made = re.subn(pattern, replacement, file.read_text())
    assert made
    file.write_text(text)


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def assert_same_pixels(frames, views, doubtful_rows, levels=3):
    for frame, view in zip(frames, views, strict=True):
        assert_same_image(frame.read_colour(), view.colour, levels)
        if doubtful_rows is None:
            assert frame.read_depth is None
        else:
            expected, depth = apps.lidar_depth(view), frame.read_depth()
            expected[:doubtful_rows] = 0
            assert depth.dtype == np.float32
            np.testing.assert_allclose(depth, expected, rtol=1e-3)


@pytest.fixture(scope="module")
def views():
    """The intrinsics change from frame to frame, as a phone's do."""
    drift = np.array([[0.5, 0, 0.25], [0, 0.75, -0.5], [0, 0, 0]])
    return [replace(view, intrinsics=view.intrinsics + step * drift) for step, view in enumerate(smooth_views(5))]


@pytest.fixture(scope="module")
def kitchen():
    room = shared_path("rooms/kitchen")
    intrinsics, views = np.loadtxt(room / "intrinsic/intrinsic_color.txt")[:3, :3], []
    for number in 0, 400, 800:
        colour, depth = (np.array(Image.open(room / file)) for file in (f"color/{number}.jpg", f"depth/{number}.png"))
        views.append(View(colour, intrinsics, np.loadtxt(room / f"pose/{number}.txt"), depth / 1000))
    return views


@pytest.mark.parametrize("name", FORMATS)
def test_reads_back_what_was_written(name, views, tmp_path):
    write, reader, metric, doubtful_rows = FORMATS[name]
    capture = read(reader, write(views, tmp_path / "salle à manger"))
    assert (capture.metric, capture.dropped) == (metric, ())
    assert_same_cameras(capture.frames, views)
    assert_same_pixels(capture.frames, views, doubtful_rows)
    assert read(reader, capture.source).fingerprint == capture.fingerprint


@pytest.mark.parametrize("name", FORMATS)
def test_the_kitchen_gives_the_same_cameras(name, kitchen, tmp_path):
    write, reader, _, doubtful_rows = FORMATS[name]
    frames = read(reader, write(kitchen, tmp_path)).frames
    assert_same_cameras(frames, kitchen, atol=2e-3)  # the kitchen's poses are rigid only to 4e-4
    assert_same_pixels(frames, kitchen, doubtful_rows, levels=4)


@pytest.mark.parametrize("name", ["polycam", "exr", "r3d"])
def test_a_colour_only_run_opens_no_depth_file(name, views, tmp_path, monkeypatch):
    write, reader, *_ = FORMATS[name]
    path, opened = write(views, tmp_path), []
    for module in "builtins", "io":
        monkeypatch.setattr(
            f"{module}.open", partial(lambda real, f, *a, **k: opened.append(f) or real(f, *a, **k), open)
        )

    def depth_files():
        return [file for file in opened if re.search(r"depth|conf", str(file).partition(str(tmp_path))[2])]

    frames = read(reader, path).frames
    for frame in frames:
        frame.read_colour()
    assert not depth_files()
    frames[0].read_depth()
    assert depth_files()


@pytest.mark.parametrize("name", ["polycam", "exr", "r3d"])
def test_depth_changes_only_the_depth_fingerprint(name, views, tmp_path):
    write, reader, *_ = FORMATS[name]
    deeper = [*views[:-1], replace(views[-1], depth=views[0].depth)]
    first, second = read(reader, write(views, tmp_path / "a")), read(reader, write(deeper, tmp_path / "b"))
    assert first.fingerprint == second.fingerprint
    assert first.depth_fingerprint() != second.depth_fingerprint()


def test_each_reader_claims_only_its_own_folders(views, tmp_path):
    owners = {write(views, tmp_path / name): reader for name, (write, reader, *_) in FORMATS.items()}
    for write in writers.write_scannet_export, writers.write_colmap, writers.write_transforms, writers.write_tum:
        owners[write(views, tmp_path / write.__name__)] = None
    lookalike = tmp_path / "write_tum"
    writers.save_text(lookalike / "metadata.json", json.dumps({"poses": [np.eye(4).tolist()], "K": [1]}))
    writers.save_text(lookalike / "cameras.xml", "<Cameras><Camera make='Canon'/></Cameras>")
    writers.save_image(lookalike / "keyframes/0.jpg", views[0].colour)
    owners |= dict.fromkeys([tmp_path, tmp_path / "r3d/rgbd", tmp_path / "polycam/keyframes/images"])
    for path, owner in owners.items():
        assert [reader for reader in (polycam, record3d, metashape) if reader.find(path)] == [owner] * bool(owner)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("polycam", "keyframes/corrected_cameras/999400000.json"),
        ("exr", "metadata.json"),
        ("exr", "depth/0.exr"),
        ("r3d", "metadata"),
        ("r3d", "rgbd/0.depth"),
        ("r3d", "rgbd/0.conf"),
        ("metashape", "cameras.xml"),
    ],
)
def test_any_truncation_or_changed_byte_gives_a_capture_or_one_error(name, file, views, tmp_path):
    write, reader, *_ = FORMATS[name]
    found = reader.find(write(views[:3], tmp_path))
    whole, rng, outcomes = (tmp_path / file).read_bytes(), np.random.default_rng(0), set()
    for trial in range(80):
        at = rng.integers(len(whole))
        byte = rng.choice(list(b'0123456789-e.,"[ ')) if trial % 2 else rng.integers(256)
        (tmp_path / file).write_bytes(whole[:at] + (bytes([byte]) + whole[at + 1 :]) * (trial % 5 > 0))
        try:
            reader.find(tmp_path)
            frames = [usable.frame for usable in survey(reader.describe(found)).usable]
            assert all(np.isfinite([*f.intrinsics.flat, *f.world_from_camera.flat]).all() for f in frames)
            if frames[0].read_depth:
                depth = frames[0].read_depth()
                assert depth.ndim == 2 and np.isfinite(depth).all() and depth.min() >= 0
            outcomes.add("capture")
        except NeuralPlaneError as error:
            assert "; " in str(error) and "\n" not in str(error)
            outcomes.add("error")
    assert outcomes == {"capture", "error"}


def test_polycams_own_poses_are_used_when_named_or_when_the_corrected_images_are_missing(views, tmp_path):
    apps.write_polycam(views, tmp_path)
    assert str(tmp_path / "keyframes/cameras") in read(polycam, tmp_path / "keyframes").notes[0]
    named = read(polycam, tmp_path / "keyframes/cameras")
    np.testing.assert_allclose(named.frames[0].world_from_camera[:3, 3], views[0].pose[:3, 3] + 1)
    assert_same_image(named.frames[0].read_colour(), 255 - views[0].colour)
    assert "drift" in named.notes[0]
    shutil.rmtree(tmp_path / "keyframes/corrected_images")
    assert read(polycam, tmp_path).fingerprint == named.fingerprint
    shutil.rmtree(tmp_path / "keyframes/images")
    with pytest.raises(NeuralPlaneError, match=r"nothing in .*images; copy the whole export"):
        read(polycam, tmp_path)


def test_a_polycam_frame_without_a_corrected_camera_is_dropped_rather_than_mixed_in(views, tmp_path):
    keyframes = apps.write_polycam(views, tmp_path) / "keyframes"
    (keyframes / "corrected_cameras/999400000.json").unlink()
    (keyframes / "corrected_images/999400000.jpg").unlink()
    edit(keyframes / "corrected_cameras/999800000.json", "t_23", "t_32")
    capture = read(polycam, tmp_path)
    assert_same_cameras(capture.frames, views[2:])
    assert reasons(capture) == {
        "999400000.jpg": "it has no file in corrected_cameras",
        "999800000.jpg": "its camera file lacks 't_23'",
    }


@pytest.mark.parametrize("size", [(96, 64), (48, 64)])
def test_an_early_r3d_has_one_camera_matrix_and_no_depth_size(size, tmp_path):
    views = smooth_views(3, size)
    frames = read(record3d, apps.write_r3d(views, tmp_path, per_frame=False)).frames
    assert_same_cameras(frames, views)
    assert_same_pixels(frames, views, doubtful_rows=2)


@pytest.mark.parametrize(("channels", "dtype"), [("RGB", np.float16), ("Z", np.float32)])
def test_record3d_depth_in_other_exr_channels(channels, dtype, views, tmp_path):
    frames = read(record3d, apps.write_record3d_exr(views, tmp_path, channels=channels, dtype=dtype)).frames
    assert_same_pixels(frames, views, doubtful_rows=0)


def test_record3d_pairs_images_with_poses_by_number(tmp_path):
    views = smooth_views(12, (32, 24))
    apps.write_record3d_exr(views, tmp_path)
    (tmp_path / "rgb/1.jpg").rename(tmp_path / "rgb/12.jpg")
    edit_json(tmp_path / "metadata.json", perFrameIntrinsicCoeffs=[[1, 1, 1, 1]])
    capture = read(record3d, tmp_path)
    assert_same_cameras(capture.frames, [views[0], *views[2:]])
    assert_same_pixels(capture.frames, [views[0], *views[2:]], doubtful_rows=0, levels=6)
    assert reasons(capture) == {"1.jpg": "its image file is missing", "12.jpg": "it has no pose"}
    assert "intrinsics for 1 frames" in capture.notes[0]


def test_a_record3d_recording_from_the_front_camera_has_no_poses(views, tmp_path):
    edit_json(apps.write_r3d(views, tmp_path) / "metadata", poses=[[0, 0, 0, 1, 0, 0, 0]] * len(views))
    with pytest.raises(NeuralPlaneError, match=r"only for the LiDAR camera; .* name .*rgbd"):
        read(record3d, tmp_path)


@pytest.mark.parametrize("kind", ["frame", "fisheye", "equidistant_fisheye", "equisolid_fisheye"])
def test_metashapes_lenses_follow_the_manual(kind, tmp_path):
    views = smooth_views(3, (320, 240))
    terms = {"k1": -0.12, "k2": 0.08, "k3": -0.06, "k4": 0.1, "p1": 0.004, "p2": -0.003}
    lens = metashape.describe(metashape.find(apps.write_metashape(views, tmp_path, kind, terms))).shots[0].lens
    pixels, k = np.dstack(np.meshgrid(np.arange(320), np.arange(240))), views[0].intrinsics
    rays = (pixels - k[:2, 2]) / k.diagonal()[:2]
    expected = np.dstack(apps.metashape_projection(rays[..., 0], rays[..., 1], views[0], kind, terms))
    # Swapping p1 and p2 moves a corner by 2 pixels; OpenCV may interpolate in steps of 1/32.
    np.testing.assert_allclose(undistort(pixels.astype(np.float32), lens, 1), expected, atol=0.08)


@pytest.mark.parametrize("held_by", [["chunk"], ["component"], ["chunk", "component"]])
def test_metashapes_transform_is_applied_once(held_by, views, tmp_path):
    apps.write_metashape(views, tmp_path, similarity=SIMILARITY, held_by=held_by)
    assert_same_cameras(read(metashape, tmp_path).frames, views)


def test_a_geocentric_metashape_export_is_brought_near_the_origin(views, tmp_path):
    apps.write_metashape(views, tmp_path, similarity=(SIMILARITY[0], np.zeros(3), 2.5))
    edit(tmp_path / "cameras.xml", r"(<translation[^>]*>)[^<]*", r"\g<1>-2499366.5 -4256836.5 4029218")
    capture = read(metashape, tmp_path)
    assert_same_cameras(capture.frames, views)
    assert "[-2499366.5, -4256836.5, 4029218.0]" in capture.notes[0]


POSITION = '<reference x="1" y="2" z="3" enabled="true"/>'
ADD_BAR, ADD_POSITIONS = ("</cameras>", f"</cameras>{SCALE_BAR}"), ("</camera>", f"{POSITION}</camera>")


@pytest.mark.parametrize(
    ("edits", "metric"),
    [
        ([ADD_BAR], True),
        ([("</cameras>", f"</cameras><markers>{f'<marker>{POSITION}</marker>' * 3}</markers>")], True),
        ([ADD_POSITIONS], True),
        ([], False),
        ([ADD_BAR, ("<scale .*</scale>", "")], False),
        ([ADD_BAR, ('"0.5" enabled="true"', '"0.5" enabled="false"')], False),
        ([ADD_BAR, ('"metre",1', '"foot",0.3048')], False),
        ([ADD_POSITIONS, ("LOCAL_CS[^<]*", 'GEOGCS["WGS 84"]')], False),
    ],
)
def test_metashape_is_metric_only_if_its_scale_was_measured(edits, metric, views, tmp_path):
    apps.write_metashape(views, tmp_path, similarity=SIMILARITY)
    for pattern, replacement in edits:
        edit(tmp_path / "cameras.xml", pattern, replacement)
    assert read(metashape, tmp_path).metric == metric


def test_metashape_groups_tell_apart_images_of_the_same_name(views, tmp_path):
    capture = read(metashape, apps.write_metashape(views, tmp_path, groups="aaabb"))
    assert [frame.name for frame in capture.frames[2:4]] == ["a/IMG_11.JPG", "b/IMG_9.JPG"]
    assert_same_cameras(capture.frames, views)
    assert_same_pixels(capture.frames, views, None)


def test_metashape_labels_may_be_paths_and_the_file_may_lie_among_the_images(views, tmp_path):
    file = (apps.write_metashape(views, tmp_path) / "cameras.xml").rename(tmp_path / "images/Kitchen.XML")
    edit(file, r'label="(IMG_\d+)"', r'label="D:\\photos\\\1.jpg"')
    assert_same_cameras(read(metashape, tmp_path / "images").frames, views)


def test_metashape_cameras_outside_the_largest_component_are_dropped(tmp_path):
    views = smooth_views(7)
    file = apps.write_metashape(views, tmp_path) / "cameras.xml"
    edit(file, r'(label="IMG_12">)<transform>[^<]*</transform>', r"\1")
    edit(file, r'(label="IMG_13")', r'\1 enabled="false"')
    edit(file, r'sensor_id="5"', 'sensor_id="50"')
    edit(file, r'"0" (label="IMG_15")', r'"1" \1')
    edit(file, r'active_id="0"', 'active_id="1"')
    edit(file, "</cameras>", "</cameras><transform><scale>7</scale></transform>")
    capture = read(metashape, tmp_path)
    assert_same_cameras(capture.frames, views[:3])
    assert reasons(capture) == {
        "IMG_12.JPG": "Metashape did not align it",
        "IMG_13.JPG": "it is disabled in Metashape",
        "IMG_14.JPG": "its sensor has no calibration",
        "IMG_15.JPG": "it is in another component",
    }
    assert "largest of 2 components" in capture.notes[0]


@pytest.mark.parametrize(("terms", "noted"), [({"b2": 0.1}, []), ({"b2": 5}, ["b2"]), ({"p3": 0.5}, ["p3"])])
def test_metashape_terms_that_are_ignored_are_noted_once(terms, noted, views, tmp_path):
    notes = read(metashape, apps.write_metashape(views, tmp_path, terms=terms)).notes
    assert re.findall("b2|p3", " ".join(notes)) == noted


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ('"frame"', '"spherical"', "has a spherical sensor, which is not supported; align frame or fisheye"),
        (r'"frame"(?s:.*?)</sensor>', '"spherical"></sensor>', "has a spherical sensor"),
        ("<document", '<!DOCTYPE d [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><document', "it has a DOCTYPE"),
        ("UTF-8", "UTF-9", "cannot be read as XML"),
        (r"<transform>[^<]+</transform>", "", "no aligned cameras; run Align Photos"),
        ("<(/?)f>", r"<\1fx>", "lacks <resolution> or <f>"),
        (">2.5<", ">0<", "<scale> is not positive"),
        ("IMG_", "DSC_", "cannot find the images .* such as DSC_13"),
        ("cameras>", "photos>", "holds no Metashape cameras"),
    ],
)
def test_metashape_files_that_cannot_be_used(pattern, replacement, message, views, tmp_path):
    edit(apps.write_metashape(views, tmp_path, similarity=SIMILARITY) / "cameras.xml", pattern, replacement)
    with pytest.raises(NeuralPlaneError, match=message):
        read(metashape, tmp_path)
