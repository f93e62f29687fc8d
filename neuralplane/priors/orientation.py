"""Which way is up, from a linear classifier on DINOv2 features that tells by how many quarters a frame is turned."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from neuralplane.base.geometry import unit
from neuralplane.base.networks import network_map
from neuralplane.base.records import Views
from neuralplane.base.upright import turned_from_camera
from neuralplane.priors.backbone import Backbone
from neuralplane.priors.network import patch_grid

TURN_WEIGHTS = Path(__file__).with_name("turns.safetensors")
PATCHES = 120
SAMPLES = 16


def describe(backbone: Backbone, image: np.ndarray) -> Tensor:
    """What the image shows, and how that changes down it and across it."""
    features = backbone(image[None], patch_grid((image.shape[1], image.shape[0]), PATCHES))[0].cpu()
    rows, columns = features.mean(dim=1), features.mean(dim=0)
    slopes = (torch.linspace(-2, 2, len(x)) @ x / len(x) for x in (rows, columns))
    return torch.cat([rows.mean(dim=0), *slopes])


def find_up(views: Views, backbone: Backbone) -> np.ndarray:
    """Roughly, in the world. The frames are shown in all four turns, since the classifier errs otherwise in each."""
    classifier = load_file(TURN_WEIGHTS)

    def of_sample(sample: int) -> np.ndarray:
        view, shown = sample * len(views.names) // SAMPLES, sample % 4
        width, height = views.filled_size[view]
        image = np.ascontiguousarray(np.rot90(views.images[view, :height, :width], shown))
        chances = functional.linear(describe(backbone, image), **classifier).softmax(dim=0).numpy()
        tops = np.array([views.cameras.rotations[view] @ -turned_from_camera(turns)[1] for turns in range(4)])
        return np.roll(chances, shown) @ tops

    return unit(np.sum(network_map(of_sample, range(SAMPLES)), axis=0))
