from dataclasses import replace

import numpy as np
import pytest
import torch

from neuralplane.base.config import CaptureConfig, Config
from neuralplane.capture.lens import turn_camera
from neuralplane.capture.views import choose_views
from neuralplane.planerecnet import front_end, network
from neuralplane.planerecnet.checkpoints import load_network, save_network
from neuralplane.planerecnet.network import PlaneRecNet
from neuralplane.planerecnet.predictor import Predictor
from neuralplane.planerecnet.variants import RESNET_50

CPU = torch.device("cpu")


def sideways(frame):
    intrinsics, pose, (width, height) = turn_camera(frame.intrinsics, frame.world_from_camera, (320, 240), 1)
    colour = np.ascontiguousarray(np.rot90(frame.read_colour()))
    camera = {"intrinsics": intrinsics, "world_from_camera": pose, "width": width, "height": height}
    return replace(frame, read_colour=lambda: colour, **camera)


@pytest.fixture(scope="module")
def mixed(small_capture):
    """Filmed on its side, but for one frame, which is therefore padded."""
    frames = small_capture.frames[::4]
    return replace(small_capture, frames=(*map(sideways, frames[:-1]), frames[-1]))


def normal_errors_deg(showcase, capture):
    """The median of each view, whose largest part must also be one true plane."""
    views, medians = choose_views(capture, CaptureConfig()), []
    found, cameras = (
        front_end.predict_priors_and_parts(views, Config().normals, Config().planerecnet, CPU),
        views.cameras.shrunk(),
    )
    assert found.priors.up[2] > 0.9 and not found.parts.labels[~views.valid].any()
    for view, number in enumerate(views.frames):
        truth = showcase.render(cameras.intrinsics[view], capture.frames[number].world_from_camera, cameras.size)
        error = np.arccos((found.priors.normals_camera[view] * truth.normals).sum(axis=2).clip(-1, 1))
        medians.append(np.degrees(np.median(error[views.valid[view]])))
        labels = found.parts.labels[view]
        largest = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
        assert np.bincount(truth.plane_ids[largest] + 1).max() > 0.7 * largest.sum() > 0.07 * views.valid[view].sum()
    return np.array(medians)


def test_sideways_and_padded_frames_get_the_normals_of_upright_ones(showcase, small_capture, mixed):
    upright = normal_errors_deg(showcase, replace(small_capture, frames=small_capture.frames[::4]))
    assert upright.mean() < 11
    np.testing.assert_allclose(normal_errors_deg(showcase, mixed), upright, atol=2)


def test_without_a_normal_map_the_normals_come_from_the_depth(showcase, small_capture):
    frame = small_capture.frames[4]
    prediction = Predictor(load_network(), CPU)(frame.read_colour(), frame.intrinsics)
    maps = front_end.view_maps(replace(prediction, normal_map=None), frame.intrinsics, (320, 240))
    truth = showcase.render(frame.intrinsics, frame.world_from_camera, (320, 240))
    assert np.median((maps[..., :3] * truth.normals).sum(axis=2)) > np.cos(np.radians(18))
    assert np.allclose(maps[maps[..., 5] == 1, :3], prediction.normals[0])


def test_a_resnet_serves_as_the_front_end_even_if_it_finds_no_plane(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(network, "LONG_SIDE", 64)
    resnet = replace(RESNET_50, grids=(4, 4, 2, 2))  # the towers' cost does not fall with the image's size
    monkeypatch.setattr("neuralplane.planerecnet.checkpoints.RESNET_50", resnet)
    blind = PlaneRecNet(resnet)
    torch.nn.init.constant_(blind.inst_head.cate_pred.bias, -100)
    save_network(blind, tmp_path / "resnet.safetensors")
    config = Config().with_setting("planerecnet.weights", str(tmp_path / "resnet.safetensors"))
    found = front_end.predict_priors_and_parts(
        choose_views(mixed, CaptureConfig()), config.normals, config.planerecnet, CPU
    )
    np.testing.assert_allclose(np.linalg.norm(found.priors.normals_camera, axis=3), 1, atol=1e-2)
    assert np.isfinite(found.priors.log_depth).all() and not found.parts.labels.any()


def test_supplied_normals_replace_the_networks_own(small_capture, tmp_path):
    views = choose_views(replace(small_capture, frames=small_capture.frames[::4]), CaptureConfig())
    supplied = np.tile(np.float32([0.6, 0, -0.8]), (240, 320, 1))
    supplied[:, 160:] = 0
    for name in views.names:
        np.save(tmp_path / f"{name}.npy", supplied)
    config = Config().with_setting("normals.source", str(tmp_path))
    normals = front_end.predict_priors_and_parts(views, config.normals, config.planerecnet, CPU).priors.normals_camera
    same = np.abs(normals - supplied[0, 0]).max(axis=3) < 2e-3
    assert same[..., :40].all() and same[..., 40:].mean() < 0.01
