import json
import os
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.planerecnet.checkpoints import SHIPPED_WEIGHTS, load_network, save_network
from neuralplane.planerecnet.depth_decoder import shrunk_masks
from neuralplane.planerecnet.detection import detect, matrix_nms, peak_scores
from neuralplane.planerecnet.network import PlaneRecNet, input_size
from neuralplane.planerecnet.start import starting_network
from neuralplane.planerecnet.variants import RESNET_50, SMALL

NOTES = Path(os.environ.get("NEURALPLANE_SHARED", "missing")) / "notes"


def noise(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype(np.float32)


def seeded_tensor(name, shape):
    if not shape:
        return torch.tensor(0)
    values = torch.from_numpy(noise(name, shape))
    if len(shape) == 4:
        return values * (3 / values[0].numel()) ** 0.5
    return 1 + 0.2 * values if name.endswith(("weight", "running_var")) else 0.1 * values


@pytest.mark.skipif(not NOTES.is_dir(), reason="needs the authors' key lists and outputs")
@pytest.mark.parametrize("model", ["r50", "r101"])
def test_a_checkpoint_laid_out_as_the_authors_gives_their_outputs(model, tmp_path):
    rows = [line.split("\t") for line in (NOTES / f"planerecnet-{model}-keys.tsv").read_text().splitlines()]
    torch.save({name: seeded_tensor(name, json.loads(shape)) for name, shape in rows}, tmp_path / "authors.pth")
    network = load_network(tmp_path / "authors.pth")
    assert list(network.state_dict()) == [name for name, _ in rows] and network.metric
    with torch.no_grad():
        outputs = network(torch.from_numpy(2 * noise("input", (1, 3, 96, 128))), None)
    found = {"mask_features": outputs.mask_features[:, ::8], "depth": outputs.depth}
    for name, cells in (("logits", outputs.logits), ("kernels", outputs.kernels[..., ::32])):
        for level, (grid, part) in enumerate(zip(RESNET_50.grids, cells.split([1600, 1296, 576, 256], 1), strict=True)):
            found[f"{name}{level}"] = part.mT.unflatten(2, (grid, grid))
    with np.load(NOTES / "planerecnet-vectors.npz") as expected:
        assert {f"{model}_{name}" for name in found} == {name for name in expected if name.startswith(model)}
        for name, values in found.items():
            np.testing.assert_allclose(values.squeeze(), expected[f"{model}_{name}"].squeeze(), atol=1e-4, rtol=0)


def test_shrinking_first_gives_the_shrunk_masks():
    torch.manual_seed(0)
    kernels, features = torch.randn(2, 7, 5), torch.randn(2, 5, 12, 20)
    whole = torch.einsum("bnc,bchw->bnhw", kernels, features).sigmoid()
    expected = functional.interpolate(whole, scale_factor=0.25, mode="bilinear")
    torch.testing.assert_close(shrunk_masks(kernels, features, (3, 5)), expected)


@pytest.mark.parametrize("size", [(640, 480), (1080, 1920), (1, 1), (9000, 20)])
def test_the_small_variant_takes_any_shape_of_image(size):
    columns, rows = (side // 14 for side in input_size(SMALL, size))
    with torch.no_grad():
        outputs = PlaneRecNet(SMALL).eval()(torch.zeros(1, rows, columns, 1536), torch.ones(1, 8, 8, 3))
    assert outputs.depth.shape[2:] == outputs.mask_features.shape[2:] == (2 * rows, 2 * columns)


def test_matrix_nms_agrees_with_its_definition():
    rng = np.random.default_rng(0)
    masks, classes, scores = rng.random((9, 30)) < 0.6, rng.integers(2, size=9), np.sort(rng.random(9))[::-1].copy()

    def overlap(i, j):
        return (masks[i] & masks[j]).sum() / (masks[i] | masks[j]).sum() if i < j and classes[i] == classes[j] else 0

    worst = [max(overlap(k, i) for k in range(9)) for i in range(9)]
    decay = [min(np.exp(-2 * (overlap(i, j) ** 2 - worst[i] ** 2)) for i in range(9)) for j in range(9)]
    np.testing.assert_allclose(matrix_nms(*map(torch.from_numpy, (masks, classes, scores))), scores * decay, atol=1e-6)


def test_only_higher_neighbours_above_and_to_the_left_suppress_a_cell():
    logits = torch.tensor([[1.0, 2, 0], [0, 1, 3], [4, 4, 0]]).reshape(9, 1).repeat(1, 2)
    assert (peak_scores(logits, (3,))[:, 0] > 0).tolist() == [1, 1, 0, 0, 0, 1, 1, 1, 0]


def test_detection_drops_duplicates_specks_and_doubtful_cells():
    features = torch.zeros(3, 8, 10)
    features[0, :, :4], features[1, :, 4:], features[2, 0, :5] = 1, 1, 1
    variant, logits, kernels = replace(SMALL, grids=(3, 2, 2, 2)), torch.full((21, 2), -9.0), torch.zeros(21, 3)
    cells = {0: (2, [9, -9, 0]), 2: (1, [9, -9, 0]), 9: (0, [-9, 9, 0]), 13: (5, [-9, -9, 30]), 17: (-3, [9, 9, 0])}
    for cell, (logit, kernel) in cells.items():
        logits[cell, 0], kernels[cell] = logit, torch.tensor(kernel)
    masks, scores = detect(logits, kernels, features, variant, (0.3, 0.3))
    assert torch.equal(masks > 0.5, features[:2] > 0) and scores.tolist() == pytest.approx([0.881, 0.5], abs=1e-3)
    assert detect(logits - 20, kernels, features, variant, (0.3, 0.3))[0].shape == (0, 8, 10)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_of_another_kind_is_named_and_never_run(tmp_path):
    good = PlaneRecNet(SMALL).state_dict()
    cases = {
        "holds more than tensors": Touches(tmp_path / "ran"),
        "not a plain table": {"model": good},
        r"inst_head.cate_pred.bias is \[80\], not \[2\]": good | {"inst_head.cate_pred.bias": torch.zeros(80)},
        "also has extra": good | {"extra": torch.zeros(1)},
        "not finite": good | {"inst_head.cate_pred.bias": torch.full((2,), torch.nan)},
        "lacks backbone.norm.bias": {name: x for name, x in good.items() if name != "backbone.norm.bias"},
    }
    for message, content in cases.items():
        torch.save(content, tmp_path / "other.pth")
        with pytest.raises(NeuralPlaneError, match=f"other.pth .*{message}"):
            load_network(tmp_path / "other.pth")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "cut.safetensors").write_bytes(SHIPPED_WEIGHTS.read_bytes()[:50_000])
    with pytest.raises(NeuralPlaneError, match=r"cut\.safetensors is damaged"):
        load_network(tmp_path / "cut.safetensors")


def test_saved_weights_remember_their_variant_and_unit(tmp_path):
    save_network(PlaneRecNet(replace(SMALL, attention=False), metric=False), tmp_path / "a.safetensors")
    network = load_network(tmp_path / "a.safetensors")
    assert not network.metric and not network.variant.attention and SHIPPED_WEIGHTS.stat().st_size < 10e6


def test_a_resnet_started_from_imagenet_computes_what_the_plain_one_does(tmp_path):
    plain = pytest.importorskip("torchvision").models.resnet50().eval()
    save_file(plain.state_dict(), tmp_path / "imagenet.safetensors")
    backbone = starting_network(RESNET_50, str(tmp_path / "imagenet.safetensors"), from_scratch=False).backbone.eval()
    pixels = torch.randn(1, 3, 64, 96)
    with torch.no_grad():
        expected = torch.nn.Sequential(*list(plain.children())[:-2])(pixels)
        torch.testing.assert_close(backbone(pixels, None)[-1], expected, rtol=1e-3, atol=1e-2)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision.ops", None)
    with pytest.raises(NeuralPlaneError, match=r"install neuralplane with \[planerecnet\]"):
        PlaneRecNet(RESNET_50)
