"""Train the small variant without its attention and its consistency losses, and score each run on the test images.

usage: python -m scripts.training.planerecnet.ablation CACHE_DIR LABEL_DIR OUT STEPS
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from neuralplane.planerecnet.checkpoints import load_network
from neuralplane.planerecnet.datasets import read_dataset
from neuralplane.planerecnet.evaluation import evaluate
from neuralplane.planerecnet.network import Encoder
from neuralplane.planerecnet.predictor import Predictor
from neuralplane.planerecnet.variants import SMALL, Variant
from scripts.training.planerecnet.train import CachedViews, train_small

CPU = torch.device("cpu")
COLUMNS = {"mask_ap": 1, "mask_ap50": 1, "box_ap": 1, "rel": 3, "delta1": 3, "orientation_deg": 1}


class RememberingEncoder(Encoder):
    """All runs are scored on the same images, so DINOv2 sees each once."""

    def __init__(self) -> None:
        super().__init__(SMALL, CPU)
        self.features: dict[bytes, Tensor] = {}

    def __call__(self, images: np.ndarray) -> Tensor:
        if (key := images.tobytes()) not in self.features:
            self.features[key] = super().__call__(images)
        return self.features[key]


def variants(steps: int) -> dict[str, Variant]:
    full = replace(SMALL.recipe, steps=steps)
    plain = replace(SMALL, attention=False, normal_map=False, recipe=full)
    return {
        "baseline": replace(plain, recipe=replace(full, gradient_weight=0, normal_weight=0)),
        "dgs": replace(plain, recipe=replace(full, normal_weight=0)),
        "dgs-psn": plain,
        "dgs-psn-attention": replace(plain, attention=True),
        "dgs-psn-attention-normals": replace(SMALL, recipe=full),
    }


def main(cache: Path, labels: Path, out: Path, steps: int) -> None:
    views, test, encoder = CachedViews(cache, labels), read_dataset(labels / "test.json"), RememberingEncoder()
    print("run", *COLUMNS, sep=" | ")
    for name, variant in variants(steps).items():
        network = load_network(train_small(views, variant, out / name))
        predictor = Predictor(network, CPU, SMALL.evaluation_thresholds)
        predictor.encoder = encoder
        scores = evaluate(predictor, test)
        print(name, *(f"{scores[column]:.{digits}f}" for column, digits in COLUMNS.items()), sep=" | ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
