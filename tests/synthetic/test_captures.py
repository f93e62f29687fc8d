import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from neuralplane.base.geometry import pixel_rays, project, transform
from neuralplane.synthetic import render_capture, showcase_room, true_mesh, walk, write_scannet


@pytest.fixture(scope="module")
def scene():
    return showcase_room()


def test_a_frame_is_the_rendering_with_slight_repeatable_noise(scene):
    poses = walk(scene, 40)[[5, 5]]
    capture, again = (render_capture(scene, poses, (80, 60), 90) for _ in range(2))
    first, second = capture.frames
    assert first.intrinsics == pytest.approx(np.array([[40, 0, 39.5], [0, 40, 29.5], [0, 0, 1]]))
    clean = scene.render(first.intrinsics, poses[0], (80, 60))
    assert (first.read_depth() == clean.depth).all()
    assert 0.5 < np.abs(second.read_colour().astype(int) - clean.colour).mean() < 8
    assert (first.read_colour() != second.read_colour()).mean() > 0.5
    assert (second.read_colour() == again.frames[1].read_colour()).all()
    assert capture.fingerprint == render_capture(showcase_room(), poses, (80, 60), 90).fingerprint
    assert capture.fingerprint != render_capture(scene, poses, (80, 60), 80).fingerprint


def test_features_match_between_frames_where_the_geometry_says(scene):
    first, second = render_capture(scene, walk(scene, 40)[18:20]).frames
    (here, a), (there, b) = (cv2.SIFT_create().detectAndCompute(x.read_colour(), None) for x in (first, second))
    matches = [
        best for best, next_best in cv2.BFMatcher().knnMatch(a, b, 2) if best.distance < 0.75 * next_best.distance
    ]
    u, v = np.round([here[match.queryIdx].pt for match in matches]).astype(int).T
    points = transform(
        first.world_from_camera, pixel_rays(first.intrinsics, (480, 360)) * first.read_depth()[..., None]
    )
    expected, _ = project(second.intrinsics, second.world_from_camera, points[v, u])
    right = np.linalg.norm(expected - [there[match.trainIdx].pt for match in matches], axis=1) < 2
    assert right.sum() > 80 and right.mean() > 0.85


def test_the_scannet_folder_holds_the_capture(scene, tmp_path):
    capture = render_capture(scene, walk(scene, 3), (160, 120))
    write_scannet(capture, tmp_path)
    for number, frame in enumerate(capture.frames):
        colour = cv2.imread(str(tmp_path / f"color/{number}.jpg"))[..., ::-1]
        depth = cv2.imread(str(tmp_path / f"depth/{number}.png"), cv2.IMREAD_UNCHANGED)
        assert np.abs(colour.astype(int) - frame.read_colour()).mean() < 4
        assert depth.dtype == np.uint16 and np.abs(depth / 1000 - frame.read_depth()).max() < 6e-4
        assert np.loadtxt(tmp_path / f"pose/{number}.txt") == pytest.approx(frame.world_from_camera, abs=1e-8)
        for kind in ("color", "depth"):
            assert np.loadtxt(tmp_path / f"intrinsic/intrinsic_{kind}.txt")[:3, :3] == pytest.approx(frame.intrinsics)


def test_the_true_mesh_is_what_one_frame_saw(scene):
    capture = render_capture(scene, walk(scene, 40)[[18]])
    frame, mesh = capture.frames[0], true_mesh(scene, capture)
    image = scene.render(frame.intrinsics, frame.world_from_camera, (480, 360))
    points = transform(frame.world_from_camera, pixel_rays(frame.intrinsics, (480, 360)) * image.depth[..., None])
    points = points[image.plane_ids >= 0]
    assert np.quantile(KDTree(points).query(mesh.vertices)[0], 0.99) < 0.02
    assert np.quantile(KDTree(mesh.vertices).query(points[::7])[0], 0.95) < 0.025


def test_the_true_mesh_has_the_named_planes_at_their_built_size(scene):
    mesh = true_mesh(scene, render_capture(scene, walk(scene, 40)), spacing=0.04)
    planes, corners, ids = scene.planes[mesh.plane_ids], mesh.vertices[mesh.faces], mesh.plane_ids[mesh.faces[:, 0]]
    assert np.abs((planes[:, :3] * mesh.vertices).sum(1) + planes[:, 3]).max() < 1e-9
    areas = (np.cross(*(corners[:, 1:] - corners[:, :1]).transpose(1, 0, 2)) * scene.planes[ids, :3]).sum(1) / 2
    area = {name: areas[ids == index].sum() for name, index in scene.named_planes.items()}
    assert areas.min() > 0 and min(area.values()) > 0.9
    assert [area["door"], area["picture"], area["board"]] == pytest.approx([0.9 * 2.03, 1.2 * 0.8, 1.4 * 0.9], rel=0.02)
