import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

from neuralplane.base.labels import Label
from neuralplane.priors.backbone import Backbone
from neuralplane.priors.labels import LABEL_WEIGHTS, load_label_head


@pytest.fixture(scope="module")
def predict():
    """The label of each pixel of an image, at `size`."""
    backbone, head = Backbone(), load_label_head()

    def predict(image, grid, size):
        logits = head(backbone(image[None], grid))
        return functional.interpolate(logits, size[::-1], mode="bilinear")[0].argmax(dim=0).numpy()

    return predict


def test_the_head_is_small_and_takes_any_grid_and_precision():
    head = load_label_head()
    for dtype in (torch.float32, torch.bfloat16):
        assert head(torch.zeros(3, 7, 2, 1536, dtype=dtype)).shape == (3, len(Label), 14, 4)
    assert sum(weights.numel() for weights in head.parameters()) < 4e5 and LABEL_WEIGHTS.stat().st_size < 1.5e6


@pytest.mark.parametrize(("size", "grid"), [((320, 240), (24, 18)), ((240, 320), (18, 24))])
def test_it_finds_the_floor_and_walls_of_a_generated_room(showcase, small_capture, predict, size, grid):
    intrinsics = np.array([[230, 0, size[0] / 2], [0, 230, size[1] / 2], [0, 0, 1]])
    views = [showcase.render(intrinsics, frame.world_from_camera, size) for frame in small_capture.frames[::6]]
    labels = np.stack([predict(view.colour, grid, size) for view in views])
    planes, named = np.stack([view.plane_ids for view in views]), showcase.named_planes
    walls = np.isin(planes, [named[name] for name in ("skewed_wall", "board_wall", "door_wall")])
    assert (labels[planes == named["floor"]] == Label.FLOOR).mean() > 0.8
    assert (labels[walls] == Label.WALL).mean() > 0.8
    assert np.isin(labels, [Label.PERSON, Label.MIRROR]).mean() < 0.005


def test_it_agrees_with_nyu_on_images_that_it_was_not_trained_on(shared, predict):
    folder, names = shared / "nyuv2", [f"{number:05}" for number in range(1249, 1449, 20)]
    truth = np.stack([cv2.imread(str(folder / f"labels/{name}.png"), cv2.IMREAD_UNCHANGED) for name in names])
    images = (cv2.cvtColor(cv2.imread(str(folder / f"color/{name}.jpg")), cv2.COLOR_BGR2RGB) for name in names)
    labels = np.stack([predict(image, (24, 18), (320, 240)) for image in images])
    for label, nyu_classes, least in [(Label.WALL, [1], 0.7), (Label.FLOOR, [2, 20], 0.8), (Label.SEAT, [5, 6], 0.6)]:
        found, true = labels[truth > 0] == label, np.isin(truth[truth > 0], nyu_classes)
        assert (found & true).sum() / (found | true).sum() > least, label.name
