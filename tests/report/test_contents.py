import base64
import json
import re
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.report import contents, write_report
from neuralplane.report.contents import describe_run
from neuralplane.report.frames import show_frame
from neuralplane.report.page import build_page
from neuralplane.report.planes import equation_of

quick = settings(max_examples=25, derandomize=True, deadline=None)


def picture(url):
    return np.array(Image.open(BytesIO(base64.b64decode(url.split(",")[1]))), float)


@pytest.fixture(scope="module")
def data(room):
    return describe_run(*room, [])


def test_sizes_areas_and_shared_edges_are_those_of_the_room(data):
    floor, wall, *_, slope, _, board = data["planes"]
    assert floor["size"] == pytest.approx([5.2, 3.9], abs=1e-3) and floor["area"] == pytest.approx(4.7 * 3.9)
    assert wall["size"] == pytest.approx([5.2, 2.6], abs=1e-3) and board["size"] == pytest.approx([1.4, 0.9], abs=1e-3)
    assert slope["size"] == pytest.approx([4.575, 0.95 / np.sin(np.radians(33))], abs=2e-3)
    assert dict(wall["neighbours"])[0] == pytest.approx(5.2, abs=0.1)
    assert floor["normal"] == pytest.approx([0, 1, 0])


@quick
@given(seed=st.integers(0, 999), unit=st.sampled_from([1e-3, 0.3048, 1, 37]), far_m=st.sampled_from([0, 1e3, 5e6]))
def test_the_printed_equation_holds_the_plane_within_a_millimetre(room, seed, unit, far_m):
    moved = np.eye(4)
    moved[:3] = np.c_[Rotation.random(rng=seed).as_matrix(), np.full(3, far_m)] / unit
    plane = room[0].planes[seed % 8].transformed(moved)
    text = re.sub(r"\s", "", equation_of(plane, unit)).replace("−", "-")
    *normal, offset = map(float, re.fullmatch("(.+)x(.+)y(.+)z(.+)=0", text).groups())
    assert np.abs(plane.vertices @ normal + offset).max() * unit < 1e-3


def test_the_strip_shows_each_stage_where_the_frame_does(room, data, showcase):
    plane_map, run = room
    assert [frame["name"] for frame in data["strip"]][::11] == ["0", "16"]
    cameras, floor_pixels = run.keyframe_cameras(), 0
    for frame in data["strip"]:
        view = run.views.names.tolist().index(frame["name"])
        truth = showcase.render(cameras.intrinsics[view], cameras.world_from_camera[view], cameras.size)
        layers = {name: picture(url) for name, url in frame["layers"].items()}
        assert np.abs(layers["photo"] - truth.colour).mean() < 5
        floor, wall = (truth.plane_ids == showcase.named_planes[name] for name in ("floor", "skewed_wall"))
        if floor.sum() > 1000:
            floor_pixels += floor.sum()
            tint = np.median(layers["planes"][floor], axis=0)
            assert np.corrcoef(tint, plane_map.planes[0].colour)[0, 1] > 0.99
            assert np.median(layers["normals"][floor] @ [-0.5, 1, -0.5]) > 80  # up is green
        if min(floor.sum(), wall.sum()) > 1000:
            assert np.abs(np.subtract(*(np.median(layers["primitives"][x], axis=0) for x in (floor, wall)))).max() > 20
    assert floor_pixels > 10_000


def test_the_capture_s_axes_unit_origin_and_roll_change_nothing_that_is_shown(odd_room, data):
    odd = describe_run(*odd_room, [])
    lift = np.subtract(odd["path"], data["path"])[1::3]
    assert np.abs(odd["path"]).max() < 3 and np.ptp(lift) < 3e-3
    for plane, expected in zip(odd["planes"], data["planes"], strict=True):
        assert plane["size"] == pytest.approx(expected["size"], abs=1e-3)
        assert plane["points"][1::3] == pytest.approx(expected["points"][1::3] + lift[0], abs=2e-3)
    for frame, expected in zip(odd["strip"], data["strip"], strict=True):
        for layer in ("photo", "primitives", "planes"):
            assert np.abs(picture(frame["layers"][layer]) - picture(expected["layers"][layer])).mean() < 3


@quick
@given(turns=st.integers(0, 3), filled=st.sampled_from([(320, 240), (176, 240), (320, 128)]), x=st.integers(12, 160))
def test_a_shown_frame_drops_its_padding_and_its_camera_follows_its_pixels(room, turns, filled, x):
    views = room[1].views
    images = np.full_like(views.images, 255)
    images[:, : filled[1], : filled[0]] = 0
    images[:, 26:35, x - 4 : x + 5] = 200
    frame = show_frame(replace(views, images=images, filled_size=np.array([filled])), views.cameras, 0, turns, 3000)
    photo = frame.photo()[..., 0]
    assert photo.shape[::-1] == frame.size and photo.size == pytest.approx(3000, rel=0.03) and photo.max() <= 200
    point = views.cameras.world_from_camera[0] @ [*np.linalg.solve(views.cameras.intrinsics[0], [x, 30, 1]), 1]
    u, v, z = frame.intrinsics @ np.linalg.solve(frame.world_from_camera, point)[:3]
    assert [v / z, u / z] == pytest.approx((np.indices(photo.shape) * photo).sum(axis=(1, 2)) / photo.sum(), abs=0.2)


def test_a_long_capture_does_not_lengthen_the_page(room, monkeypatch):
    plane_map, run = room
    path = replace(run.path, **{name: values.repeat(3000, axis=0) for name, values in vars(run.path).items()})
    run = replace(run, views=replace(run.views, frames=3000 * run.views.frames))
    monkeypatch.setattr(contents, "PHOTO_PIXELS", 20_000)
    long = describe_run(plane_map, replace(run, path=path), ["dropped"] * 5000)
    assert long["frames"] == 51_000 and len(long["path"]) == 3 * contents.PATH_POINTS
    assert len(long["notes"]) == 201 and "4800 more" in long["notes"][-1]
    assert sum(np.prod(photo["size"]) for photo in long["photos"].values()) == pytest.approx(20_000, rel=0.03)


@quick
@given(st.lists(st.sampled_from(["</script>", "<!--", "<script>", "$data", "\\", '"', "\u2028", "\udcff", "é"])))
def test_any_text_comes_back_from_the_page_s_data(parts):
    text = "".join(parts)
    page = build_page(text, {"notes": [text]}).decode()
    assert json.loads(re.search('id="data">([^<]*)</script>', page)[1]) == {"notes": [text]}
    assert page.count("<script") == page.count("</script") == 3


def test_a_folder_that_cannot_be_written_gives_one_error(room, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NeuralPlaneError, match="cannot write"):
        write_report(tmp_path / "file" / "report.html", *room, "room", [])
