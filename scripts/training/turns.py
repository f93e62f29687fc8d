"""Train the classifier of quarter turns on NYU Depth V2 and generated rooms, and print its held-out accuracy.

usage: python -m scripts.training.turns NYU_DIR
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression

from neuralplane.priors.backbone import Backbone
from neuralplane.priors.orientation import TURN_WEIGHTS, describe
from neuralplane.synthetic import generate_room, random_view

FIRST_HELD_OUT = 1249
ROOMS = range(10_000, 10_060)  # tests and accuracy checks use lower seeds


def photos(folder: Path, numbers: range) -> Iterator[np.ndarray]:
    for number in numbers:
        yield cv2.imread(str(folder / f"color/{number:05}.jpg"))[8:-8, 8:-8, ::-1]  # without the white rim


def generated(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Barer than NYU, and pitched further."""
    for scene in map(generate_room, ROOMS):
        for focal in rng.uniform(110, 240, 8):
            intrinsics = np.array([[focal, 0, 119.5], [0, focal, 89.5], [0, 0, 1]])
            yield scene.render(intrinsics, random_view(scene, rng), (240, 180)).colour


def examples(backbone: Backbone, images: Iterator[np.ndarray], rng: np.random.Generator) -> tuple[list, list]:
    """A crop of any shape from each image, so that the shape says nothing, and the turns that bring it upright."""
    features, labels = [], []
    for image in images:
        height, width = (image.shape[:2] * rng.uniform([0.55, 0.4], 1)).astype(int)
        top, left = rng.integers(0, np.subtract(image.shape[:2], (height, width)) + 1)
        crop = image[top : top + height, left : left + width][:, :: rng.choice([-1, 1])]
        labels.append(rng.integers(4))
        features.append(describe(backbone, np.ascontiguousarray(np.rot90(crop, -labels[-1]))).numpy())
    return features, labels


def main(folder: Path) -> None:
    backbone, rng = Backbone(), np.random.default_rng(0)
    real, made = examples(backbone, photos(folder, range(FIRST_HELD_OUT)), rng), examples(backbone, generated(rng), rng)
    fit = LogisticRegression(C=0.05, max_iter=300).fit(real[0] + made[0], real[1] + made[1])
    weights = {"weight": fit.coef_, "bias": fit.intercept_}
    save_file({name: torch.tensor(x, dtype=torch.float32).contiguous() for name, x in weights.items()}, TURN_WEIGHTS)
    print(f"held out: {fit.score(*examples(backbone, photos(folder, range(FIRST_HELD_OUT, 1449)), rng)):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
