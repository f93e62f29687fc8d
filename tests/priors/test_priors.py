import os
import socket
from dataclasses import replace
from pathlib import Path

import cv2
import huggingface_hub
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from safetensors.torch import save_file

from neuralplane.base.config import CaptureConfig, NormalsConfig, SamConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import unit
from neuralplane.base.upright import turned_from_camera
from neuralplane.capture import read_capture
from neuralplane.capture.views import choose_views
from neuralplane.priors.backbone import Backbone
from neuralplane.priors.network import HEAD_WEIGHTS
from neuralplane.priors.orientation import find_up
from neuralplane.priors.predict import predict_priors
from neuralplane.priors.sam_models import load_sam
from neuralplane.priors.supplied import supplied_normals
from neuralplane.priors.weights import network_input

NORMAL = unit(np.array([0.3, -0.5, -0.8]))


def test_the_shipped_head_knows_a_room_that_it_was_not_trained_on(showcase, small_capture, small_views):
    priors, cameras = (
        predict_priors(small_views, NormalsConfig(patches=400), torch.device("cpu")),
        small_views.cameras.shrunk(),
    )
    poses = [small_capture.frames[number].world_from_camera for number in small_views.frames]
    truth = np.stack([showcase.render(cameras.intrinsics[0], pose, cameras.size).normals for pose in poses])
    error = np.arccos((priors.normals_camera * truth).sum(axis=3).clip(-1, 1))
    assert np.degrees(np.median(error)) < 9 and priors.up[2] > 0.9
    assert np.corrcoef(error.ravel(), priors.normal_error.ravel())[0, 1] > 0.4
    assert HEAD_WEIGHTS.stat().st_size < 5e6


@pytest.mark.parametrize(
    "save",
    [
        lambda stem, x: np.save(stem, x),
        lambda stem, x: np.save(stem, x.transpose(2, 0, 1)[None].astype(np.float16)),
        lambda stem, x: cv2.imwrite(f"{stem}.PNG", np.rint((x[..., ::-1] + 1) * 127.5).astype(np.uint8)),
        lambda stem, x: cv2.imwrite(f"{stem}.png", np.rint((x[..., ::-1] + 1) * 32767.5).astype(np.uint16)),
    ],
)
def test_maps_read_alike_in_every_encoding(small_views, tmp_path, save):
    values = np.tile(NORMAL, (120, 160, 1))
    values[:10] = 0
    for name in small_views.names:
        save(tmp_path / name, values)
    normals = supplied_normals(str(tmp_path), small_views, np.zeros(16, int))
    assert np.abs(normals[:, 5:] - NORMAL).max() < 0.01 and not normals[:, :5].any()
    min(tmp_path.iterdir()).write_text("broken")
    with pytest.raises(NeuralPlaneError, match="cannot read the normal map"):
        supplied_normals(str(tmp_path), small_views, np.zeros(16, int))
    min(tmp_path.iterdir()).unlink()
    with pytest.raises(NeuralPlaneError, match="no normal map for the frame 0"):
        supplied_normals(str(tmp_path), small_views, np.zeros(16, int))


def test_a_model_with_moges_contract_is_fed_upright_frames(small_views, tmp_path):
    """The stand-in answers with each pixel's colour as a unit vector."""
    nodes = [
        helper.make_node("Transpose", ["image"], ["colour"], perm=[0, 2, 3, 1]),
        helper.make_node("LpNormalization", ["colour"], ["normal"], axis=-1),
        helper.make_node("ReduceL2", ["normal"], ["mask"], axes=[3], keepdims=0),
    ]
    ends = {"image": [1, 3, "h", "w"], "normal": [1, "h", "w", 3], "mask": [1, "h", "w"]}
    image, *outputs = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ends.items())
    graph = helper.make_graph(
        nodes, "moge", [image, helper.make_tensor_value_info("num_tokens", TensorProto.INT64, [])], outputs
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), tmp_path / "model.onnx"
    )
    normals = supplied_normals(str(tmp_path / "model.onnx"), small_views, np.full(16, 2))
    assert np.median(np.abs(normals - unit(small_views.colours().astype(float)) * [-1, -1, 1])) < 0.002
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(NeuralPlaneError, match="not an ONNX model"):
        supplied_normals(str(tmp_path / "model.onnx"), small_views, np.full(16, 2))


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.03)])
def test_the_backbone_agrees_with_the_one_in_transformers(small_views, monkeypatch, bfloat16, tolerance):
    from transformers import Dinov2Model

    monkeypatch.setattr("neuralplane.base.networks.has_bfloat16", lambda device: bfloat16)
    images, grid = small_views.images[:1], (5, 3)
    with torch.no_grad():
        pixels = torch.from_numpy(network_input(images, (70, 42)))
        states = Dinov2Model.from_pretrained("facebook/dinov2-small")(pixels, output_hidden_states=True).hidden_states
    expected = torch.cat([torch.nn.functional.layer_norm(states[k][:, 1:], (384,)) for k in (3, 6, 9, 12)], dim=2)
    assert (Backbone()(images, grid).flatten(1, 2) - expected).abs().mean() < tolerance


def test_a_downloaded_model_loads_without_a_connection(monkeypatch):
    def load():
        return Backbone(), load_sam(SamConfig().model, 256, torch.device("cpu"))

    load()
    huggingface_hub.close_session()
    looked_up = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: looked_up.append(host) or [])
    load()
    assert not looked_up


def test_another_backbone_is_refused_by_name(tmp_path):
    save_file({"embeddings.position_embeddings": torch.zeros(1, 1370, 768)}, tmp_path / "model.safetensors")
    with pytest.raises(NeuralPlaneError, match="is not DINOv2-small"):
        Backbone(str(tmp_path))


@pytest.mark.skipif("NEURALPLANE_SHARED" not in os.environ, reason="needs the shared captures")
@pytest.mark.parametrize("name", ["captures/bedroom", "rooms/panels"])
def test_up_is_found_in_real_photos_however_they_are_turned(name):
    """Both are upright. The bedroom has a wide lens, and the bare panels look much the same upside down."""
    capture, backbone = read_capture(Path(os.environ["NEURALPLANE_SHARED"], name)), Backbone()
    views = choose_views(capture, CaptureConfig(max_pixels=320 * 180))
    top = unit(-views.cameras.rotations[:, :, 1].mean(axis=0))
    for turns in range(4):
        images, poses = np.rot90(views.images, turns, axes=(1, 2)), views.cameras.world_from_camera.copy()
        poses[:, :3, :3] = poses[:, :3, :3] @ turned_from_camera(turns).T
        sizes, cameras = views.filled_size[:, :: (-1) ** turns], replace(views.cameras, world_from_camera=poses)
        assert find_up(replace(views, images=images, filled_size=sizes, cameras=cameras), backbone) @ top > 0.95
