import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ideal_runs import found, in_another_frame, plain_map, shell, showcase_map, showcase_run

from neuralplane.base.config import MapConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.labels import Label
from neuralplane.fitting.extract import draw_map
from neuralplane.plane_map.model import PlaneMap

X, Y, Z = np.eye(3)
BOX = [(0 * X, 4 * X, 3 * Y), (2.5 * Z, 3 * Y, 4 * X), *shell([(0, 0), (4, 0), (4, 3), (0, 3)], 2.5)]
TABLE = X + Y + 0.75 * Z, 1.6 * X, 0.9 * Y


def kinds(plane_map):
    return [plane.kind for plane in plane_map.planes]


def shared_lengths(plane):
    return {x.id: np.linalg.norm(x.edges[:, 1] - x.edges[:, 0], axis=1).sum() for x in plane.neighbours}


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1, 0.001, 7.0]), far=st.sampled_from([0, 4e6]))
def test_a_furnished_box_has_the_same_structure_in_any_frame_and_unit(seed, unit, far):
    wardrobe = (X + 0.6 * Y, 2.1 * Z, X), (X + 0.02 * Y, 2.1 * Z, 0.58 * Y)
    ramp = 3 * X + 2 * Y + 0.2 * Z, 0.5 * X, 0.5 * (Y + Z)
    moved, matrix = in_another_frame(plain_map(*BOX, TABLE, *wardrobe, ramp), seed, unit, [far, far, 0])
    plane_map = moved.with_structure()
    assert kinds(plane_map) == ["floor", "ceiling", *["wall"] * 4, "horizontal", "vertical", "vertical", "sloped"]
    lengths = {number: unit * length for number, length in shared_lengths(plane_map.planes[3]).items()}
    assert lengths == pytest.approx({0: 3, 1: 3, 2: 2.5, 4: 2.5}, abs=1e-5)
    assert not plane_map.planes[6].neighbours
    (edge,) = (plane_map.planes[3].neighbours[0].edges - matrix[:3, 3]) @ matrix[:3, :3] * unit**2
    np.testing.assert_allclose(edge[edge[:, 1].argsort()], [[4, 0, 0], [4, 3, 0]], atol=1e-5)


def test_a_table_is_no_floor_even_if_nothing_lower_was_seen():
    assert kinds(plain_map(TABLE, eyes=[[1, 1, 1.4]])) == ["horizontal"]
    assert kinds(plain_map(TABLE, BOX[2])) == ["horizontal", "wall"]
    assert kinds(plain_map(TABLE, (0 * X, X, Y), eyes=[[1, 1, 1.4]])) == ["horizontal", "floor"]
    assert kinds(plain_map(BOX[0], eyes=[[1, 1, 0.3]])) == ["floor"]  # a robot's camera
    assert kinds(plain_map(*BOX[1:])) == ["ceiling", *["wall"] * 4]


def labelled(plane_map, *labels):
    planes = tuple(replace(plane, label=label) for plane, label in zip(plane_map.planes, labels, strict=True))
    return replace(plane_map, planes=planes).with_structure()


def test_labels_tell_a_partition_from_a_fridge_and_an_upstairs_floor_from_a_bed():
    partition, fridge = (X + 2 * Y, 1.2 * Z, 2 * X), (6 * X, 1.8 * Z, 0.7 * X)
    upstairs, bed = (2.8 * Z, 3 * X, 3 * Y), (0.5 * Z, 2 * X, 1.8 * Y)
    bare = plain_map(BOX[0], BOX[2], partition, fridge, upstairs, bed)
    assert kinds(bare) == ["floor", "wall", "vertical", "wall", "horizontal", "horizontal"]
    named = labelled(bare, "floor", "wall", "wall", "cabinet", "floor", "bed")
    assert kinds(named) == ["floor", "wall", "wall", "vertical", "floor", "horizontal"]
    assert kinds(labelled(plain_map(bed), "bed")) == ["horizontal"]
    assert kinds(labelled(plain_map(BOX[0], TABLE), "floor", "floor")) == ["floor", "horizontal"]


def test_each_plane_is_labelled_by_most_of_its_pixels(showcase):
    run, names = showcase_run(), {"door": Label.DOOR, "picture": Label.PICTURE, "floor": Label.FLOOR}
    shows = np.full_like(run.shows, Label.WALL)
    for name, label in names.items():
        shows[run.parts.labels == showcase.named_planes[name] + 1] = label
    shows[..., ::3] = Label.OTHER
    plane_map = draw_map(replace(run, shows=shows), MapConfig(), 0)
    assert [found(plane_map, showcase, name).label for name in [*names, "door_wall"]] == [*names, "wall"]
    assert {plane.label for plane in showcase_map().planes} == {None}


def test_a_door_whose_few_matches_lie_elsewhere_stays_with_its_wall(showcase):
    run = showcase_run()
    door, depth = run.parts.labels == showcase.named_planes["door"] + 1, run.stereo.depth
    astray = replace(depth, matched=depth.matched * (1 + door / 5), weight=depth.weight * np.where(door, 0.001, 1))
    plane_map = draw_map(replace(run, stereo=replace(run.stereo, depth=astray)), MapConfig(), 0)
    assert found(plane_map, showcase, "door").area == pytest.approx(0.9 * 2.03, rel=0.1)


def test_the_showcase_rooms_parts_are_named_and_joined(showcase):
    plane = {name: found(showcase_map(), showcase, name) for name in showcase.named_planes}
    expected = {"floor": "floor", "sloped_ceiling": "sloped", "skewed_wall": "wall", "board": "vertical"}
    assert {name: plane[name].kind for name in expected} == expected
    assert kinds(showcase_map()).count("wall") == 4 and kinds(showcase_map()).count("ceiling") == 1
    assert shared_lengths(plane["picture"]) == pytest.approx({plane["picture_wall"].id: 2 * (1.2 + 0.8)}, abs=0.3)
    assert shared_lengths(plane["door"]).keys() == {plane["door_wall"].id, plane["floor"].id}
    for own in showcase_map().planes:
        for neighbour in own.neighbours:
            other = showcase_map().planes[neighbour.id]
            assert shared_lengths(other)[own.id] == shared_lengths(own)[other.id]
            assert np.abs(own.height_of(neighbour.edges)).max() < 0.05


def test_the_first_frame_sees_most_of_a_plane(showcase):
    picture, path = found(showcase_map(), showcase, "picture"), showcase_run().path
    points = picture.centre + np.random.default_rng(0).dirichlet(np.ones(len(picture.vertices)) / 4, 300) @ (
        picture.vertices - picture.centre
    )
    shares = []
    for frame in map(int, picture.frames):
        pose = path.world_from_camera[frame]
        u, v, z = ((points - pose[:3, 3]) @ pose[:3, :3] @ path.intrinsics[frame].T).T
        shares.append(((u > 0) & (u < 320 * z) & (v > 0) & (v < 240 * z)).mean())
    assert shares[0] > max(shares) - 0.05 and shares[-1] < shares[0] / 2


def test_confidence_falls_and_uncertainty_rises_where_matches_scatter(showcase):
    run, rng = showcase_run(), np.random.default_rng(0)
    ceiling = run.stereo.normals.world[..., 2] < -0.99
    scattered = run.stereo.depth.matched * (1 + 0.05 * ceiling * rng.standard_normal(ceiling.shape, np.float32))
    stereo = replace(run.stereo, depth=replace(run.stereo.depth, matched=scattered))
    noisy = draw_map(replace(run, stereo=stereo), MapConfig(), 0)
    before, after = ({x.kind: x.confidence for x in m.planes[::-1]} for m in (showcase_map(), noisy))
    assert after["ceiling"] < 0.6 * before["ceiling"] and after["floor"] == pytest.approx(before["floor"], abs=0.02)
    before, after = ({x.kind: x.uncertainty for x in m.planes[::-1]} for m in (showcase_map(), noisy))
    assert after["ceiling"] > before["ceiling"] and after["floor"] == pytest.approx(before["floor"], rel=0.05)
    assert all(0 <= plane.confidence <= 1 for plane in noisy.planes)


def test_structure_is_saved_and_a_file_without_it_loads_whole(tmp_path):
    showcase_map().save(tmp_path)
    assert PlaneMap.load(tmp_path).to_json() == showcase_map().to_json()
    document, expected = json.loads(showcase_map().to_json()), json.loads(showcase_map().to_json())
    for plane, whole in zip(document["planes"], expected["planes"], strict=True):
        del plane["kind"], plane["confidence"], plane["neighbours"], plane["label"], plane["uncertainty"]
        whole["confidence"] = whole["uncertainty"] = None
    (tmp_path / "planes.json").write_text(json.dumps(document))
    loaded = json.loads(PlaneMap.load(tmp_path).to_json())
    for plane, whole in zip(loaded["planes"], expected["planes"], strict=True):
        assert [x["id"] for x in plane.pop("neighbours")] == [x["id"] for x in whole.pop("neighbours")]
    assert loaded == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"floor"', '"<b>"'),
        ('"given"', '"guessed"'),
        ('unit": 1.0', 'unit": 0'),
        ('"id": 1,', '"id": 0,'),
        ('"up": [0.0', '"up": [null'),
    ],
)
def test_a_wrongly_edited_map_is_refused(tmp_path, old, new):
    (tmp_path / "planes.json").write_text(plain_map(*BOX).to_json().decode().replace(old, new))
    with pytest.raises(NeuralPlaneError, match="cannot read the plane map"):
        PlaneMap.load(tmp_path)
