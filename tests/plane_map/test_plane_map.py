import json

import numpy as np
import pytest
import shapely
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from neuralplane.base.config import MapConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import unit
from neuralplane.base.labels import Label
from neuralplane.fitting.corners import close_corners
from neuralplane.fitting.levels import share_levels
from neuralplane.fitting.outline import tidy, trace
from neuralplane.fitting.patches import merge, ransac
from neuralplane.fitting.sheets import CELL_M, Sheet
from neuralplane.plane_map.model import Plane, PlaneMap, Polygon

quick = settings(max_examples=10, derandomize=True, deadline=None)
X, Y, Z = np.eye(3)


def rectangle(corner, first, second):
    u, v = (np.arange(0, 1, 0.04 / np.linalg.norm(side)) for side in (first, second))
    points = (corner + u[:, None, None] * first + v[:, None] * second).reshape(-1, 3)
    return points, np.tile(unit(np.cross(first, second)), (len(points), 1))


@quick
@given(seed=st.integers(0, 1000))
def test_ransac_finds_each_surface_of_a_noisy_room_facing_the_right_way(seed):
    rng, turn = np.random.default_rng(seed), Rotation.random(rng=seed).as_matrix()
    floor, wall, back_of_wall = (
        rectangle(0 * X, 3 * X, 2 * Y),
        rectangle(0 * X, 2 * Z, 3 * X),
        rectangle(-0.02 * Y, X, Z),
    )
    surfaces = floor, wall, back_of_wall, rectangle(0.7 * Z, X, 0.6 * Y), rectangle(0.7 * Z + 2 * X, 0.5 * X, 0.6 * Y)
    points, normals = (np.concatenate(x) @ turn for x in zip(*surfaces, strict=True))
    patches = ransac(
        points + rng.normal(0, 0.008, points.shape),
        unit(normals + rng.normal(0, 0.03, points.shape)),
        0 * points[:, 0],
        MapConfig(),
        rng,
    )
    assert len(patches) == len(merge(patches, MapConfig())) == 5
    for own, facing in ((x @ turn for x in surface) for surface in surfaces):
        patch = min(patches, key=lambda patch: np.linalg.norm(patch.points.mean(axis=0) - own.mean(axis=0)))
        assert len(patch.points) == pytest.approx(len(own), rel=0.02) and patch.normal @ facing[0] > 0.999
        assert np.abs(own @ patch.normal + patch.offset).max() < 0.01


def test_specks_on_the_best_plane_do_not_end_the_search():
    specks = [rectangle(k * X, 0.12 * X, 0.12 * Y) for k in range(20)]
    points, normals = (np.concatenate(x) for x in zip(*specks, rectangle(Z, 0.3 * Y, 0.3 * Z), strict=True))
    assert [
        patch.normal.round().tolist()
        for patch in ransac(points, normals, 0 * points[:, 0], MapConfig(), np.random.default_rng(0))
    ] == [[1, 0, 0]]
    assert ransac(points[:0], normals[:0], np.zeros(0), MapConfig(), np.random.default_rng(0)) == []


@quick
@given(seed=st.integers(0, 1000))
def test_an_outline_keeps_the_area_and_holes_of_its_cells(seed):
    mask = np.kron(np.random.default_rng(seed).random((6, 7)) < 0.7, np.ones((12, 12), np.uint8))
    polygons = tidy(trace(mask))
    rows, columns = np.indices(mask.shape)
    np.testing.assert_array_equal(shapely.contains_xy(shapely.union_all(polygons), columns, rows), mask > 0)
    assert all(x.is_valid and x.exterior.is_ccw and not any(hole.is_ccw for hole in x.interiors) for x in polygons)


@pytest.mark.parametrize(("start", "closed"), [(0.05, 0), (-0.08, 0), (0.31, 0.3), (-0.99, -1)])
def test_a_floor_meets_its_wall_unless_it_ends_far_from_it_or_runs_on(start, closed):
    floor = Sheet(Z, start * Y, np.array([X, Y]), np.ones((100, 100), np.uint8))
    wall = Sheet(Y, 0.03 * Z, np.array([Z, X]), np.ones((100, 100), np.uint8))
    shape = close_corners([floor, wall], [trace(floor.mask), trace(wall.mask)])[0]
    across = shape.intersection(shapely.LineString([(50, -99), (50, 200)]))
    assert start + CELL_M * across.bounds[1] == pytest.approx(closed, abs=1e-6)


@pytest.mark.parametrize(
    ("shows", "rise", "apart", "error", "joined"),
    [
        (Label.FLOOR, 0.03, 5, 0.005, True),
        (Label.FLOOR, 0.15, 0, 0.005, False),  # a step
        (Label.FLOOR, 0.15, 0, 0.1, True),  # one that the views cannot tell from none
        (Label.TABLE, 0.03, 0, 0.005, False),
        (Label.TABLE, 0.03, 0, 0.03, True),
        (Label.TABLE, 0.03, 5, 0.03, False),
    ],
)
def test_two_sheets_share_the_surer_ones_level_only_if_they_may_be_one_surface(shows, rise, apart, error, joined):
    sheets = [Sheet(Z, x, np.array([X, Y]), np.ones((50, 50), np.uint8)) for x in (0 * X, (1 + apart) * X + rise * Z)]
    first, second = share_levels(sheets, np.array([0.001, error]), [shows] * 2)
    assert [first.centre[2], second.centre[2]] == pytest.approx([0, 0 if joined else rise], abs=0.002)


def framed_plane(number, shift):
    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]])
    turn = Rotation.random(rng=number).as_matrix()
    polygon = Polygon(3 * square @ turn + shift, ((square[::-1] + X + Y) @ turn + shift,))
    return Plane(number, turn[2], float(-turn[2] @ shift), 8.0, (polygon,), ("0", "é 1"))


def test_a_surveyed_map_with_many_planes_is_saved_whole(tmp_path):
    planes = tuple(framed_plane(number, np.array([5e5, 4e6, 30])) for number in range(300))
    PlaneMap(planes, Z, 1.0, "given").save(tmp_path)
    mesh = trimesh.load(tmp_path / "planes.ply", process=False)
    ids = mesh.metadata["_ply_raw"]["vertex"]["data"]["plane_id"]
    normals, offsets = np.array([x.normal for x in planes]), np.array([x.offset for x in planes])
    assert ids.max() == 299 and len(np.unique(mesh.visual.vertex_colors, axis=0)) == 300
    assert np.abs((mesh.vertices * normals[ids]).sum(axis=1) + offsets[ids]).max() < 1e-6
    np.testing.assert_allclose(mesh.face_normals, normals[ids[mesh.faces[:, 0]]], atol=1e-6)
    assert mesh.area == pytest.approx(8 * 300)
    PlaneMap.load(tmp_path).save(tmp_path / "again")
    for name in ("planes.ply", "planes.json"):
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "cannot read"), ("[]", "cannot read"), (json.dumps({"format_version": 99}), "newer format")],
)
def test_an_unreadable_map_is_named(tmp_path, text, message):
    (tmp_path / "planes.json").write_text(text)
    with pytest.raises(NeuralPlaneError, match=message):
        PlaneMap.load(tmp_path)
