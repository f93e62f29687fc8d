import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import pixel_rays, transform, unit
from neuralplane.synthetic import bare_object, generate_room, random_view, showcase_room, walk

SIZE = 96, 64
INTRINSICS = np.array([[70.0, 0, 45], [0, 74, 33], [0, 0, 1]])


def first_hits_by_brute_force(scene, start, rays):
    """Solve start + t·ray = origin + u·edge + v·edge for every face."""
    nearest = []
    for ray in rays:
        systems = np.dstack([scene.faces["edges"].transpose(0, 2, 1), np.broadcast_to(-ray, (len(scene.faces), 3))])
        u, v, t = np.linalg.solve(systems, (start - scene.faces["origin"])[..., None])[..., 0].T
        hit = (t > 0) & (u >= 0) & (v >= 0) & np.where(scene.faces["plane"] < 0, u + v <= 1, (u <= 1) & (v <= 1))
        for i in np.flatnonzero(hit):
            holes = scene.holes[slice(*scene.faces["holes"][i])]
            hit[i] = not any(a < u[i] < b and c < v[i] < d for a, b, c, d in holes)
        nearest.append(t[hit].min())
    return np.array(nearest)


@pytest.mark.parametrize(("seed", "rooms"), [(0, 1), (4, 1), (2, 3)])
def test_casting_agrees_with_brute_force(seed, rooms):
    scene, rng = generate_room(seed, rooms=rooms), np.random.default_rng(0)
    start, rays = random_view(scene, rng)[:3, 3], rng.normal(size=(80, 3))
    assert scene.cast(start, rays)[1] == pytest.approx(first_hits_by_brute_force(scene, start, rays), abs=1e-9)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_depth_and_normals_agree_with_the_plane_equations(seed):
    scene = generate_room(seed)
    pose = random_view(scene, np.random.default_rng(seed))
    image, rays = scene.render(INTRINSICS, pose, SIZE), pixel_rays(INTRINSICS, SIZE)
    flat = image.plane_ids >= 0
    planes, points = scene.planes[image.plane_ids[flat]], transform(pose, rays * image.depth[..., None])[flat]

    assert image.colour.shape == (64, 96, 3) and image.colour.dtype == np.uint8
    assert image.depth.min() > 0 and flat.any()
    assert np.abs((planes[:, :3] * points).sum(1) + planes[:, 3]).max() < 1e-5
    assert image.normals[flat] @ pose[:3, :3].T == pytest.approx(planes[:, :3], abs=1e-5)
    assert np.linalg.norm(image.normals, axis=-1) == pytest.approx(1, abs=1e-5)
    assert (image.normals * rays).sum(-1).max() < 0


def test_a_seed_fixes_the_image():
    pose = walk(generate_room(3), 5)[2]
    first, again, other = (generate_room(seed).render(INTRINSICS, pose, SIZE).colour for seed in (3, 3, 4))
    assert (first == again).all() and (first != other).mean() > 0.9


def test_curved_things_have_no_plane_id():
    scene = showcase_room()
    image = scene.render(INTRINSICS, walk(scene, 40)[10], SIZE)
    curved = image.plane_ids == -1
    assert curved.any() and len(np.unique(image.normals[curved].round(3), axis=0)) > 0.8 * curved.sum()


def test_a_small_image_is_close_to_the_mean_of_a_large_one():
    """Aliasing in textures or at edges would set the two apart."""
    scene = showcase_room()
    pose = walk(scene, 40)[18]
    small = scene.render(INTRINSICS, pose, SIZE).colour.astype(float)
    finer = np.array([[5, 0, 2], [0, 5, 2], [0, 0, 1]]) @ INTRINSICS
    large = scene.render(finer, pose, (480, 320)).colour.reshape(64, 5, 96, 5, 3)
    mean, point_sampled = np.sqrt((large**2.0).mean((1, 3))), large[:, 2, :, 2]  # light adds before the gamma of 2
    assert np.std(small - mean) < 0.65 * np.std(point_sampled - mean)


def test_a_bare_wall_darkens_towards_the_floor_line():
    scene = bare_object()
    pose = np.array([[0, 0, 1, 1.0], [-1, 0, 0, 0], [0, -1, 0, 0.6], [0, 0, 0, 1]])
    image = scene.render(INTRINSICS, pose, SIZE)
    column = image.colour[image.plane_ids[:, 45] == image.plane_ids[33, 45], 45, 1].astype(int)[:-2]
    assert column[0] - column[-1] > 8 and np.abs(np.diff(column)).max() <= 3


def test_the_showcase_has_its_hard_cases():
    scene = showcase_room()
    plane = {name: scene.planes[index] for name, index in scene.named_planes.items()}
    assert plane["floor"] == pytest.approx([0, 0, 1, 0])
    assert np.degrees(np.arccos(-plane["sloped_ceiling"][2])) == pytest.approx(33)
    assert plane["skewed_wall"][:3] == pytest.approx(unit(np.array([-3.9, 1, 0])))
    assert plane["board_wall"] - plane["board"] == pytest.approx([0, 0, 0, 0.05])
    for name in ("door", "picture"):
        assert plane[name] == pytest.approx(plane[f"{name}_wall"])
        assert scene.named_planes[name] != scene.named_planes[f"{name}_wall"]


@pytest.mark.parametrize(("seed", "rooms"), [(0, 0), (-1, 1)])
def test_impossible_requests_are_refused(seed, rooms):
    with pytest.raises(NeuralPlaneError, match="cannot generate"):
        generate_room(seed, rooms=rooms)
