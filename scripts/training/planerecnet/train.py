"""Train the small variant on cached features, with the package's own loop. An interrupted run resumes.

usage: python -m scripts.training.planerecnet.train CACHE_DIR LABEL_DIR OUT

OUT/weights.safetensors is what the package ships as neuralplane/planerecnet/small.safetensors.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.progress import showing_progress
from neuralplane.planerecnet.examples import Truth, fitted_normals
from neuralplane.planerecnet.labels import unnumbered
from neuralplane.planerecnet.network import PlaneRecNet
from neuralplane.planerecnet.training import Trainer, train
from neuralplane.planerecnet.variants import SMALL, Variant
from scripts.training.sampling import IMAGE_SIZE, TARGET_SIZE


class CachedViews:
    def __init__(self, cache: Path, labels: Path) -> None:
        with np.load(labels / "labels.npz") as saved:
            self.paths = [cache / f"{name}.safetensors" for name in saved["names"]]
            rows = zip(self.paths, saved["labels"], saved["intrinsics"], strict=True)
            self.truths = [self._truth(*row) for row in rows]

    @staticmethod
    def _read(path: Path, name: str) -> Tensor:
        with safe_open(path, "pt") as file:
            return file.get_tensor(name)

    def _truth(self, path: Path, labels: np.ndarray, intrinsics: np.ndarray) -> Truth:
        log_depth, _, known = self._read(path, "targets")[..., 3:].float().permute(2, 0, 1).numpy()
        depth, intrinsics = np.exp(log_depth) * known, resize_intrinsics(intrinsics, IMAGE_SIZE, TARGET_SIZE)
        masks = unnumbered(labels)
        return Truth(depth, intrinsics, masks, fitted_normals(depth, intrinsics, masks), known > 0)

    def __call__(self, numbers: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, list[Truth]]:
        features = torch.stack([self._read(self.paths[number], "features") for number in numbers])
        return features.float(), [self.truths[number] for number in numbers]


def train_small(views: CachedViews, variant: Variant, out: Path) -> Path:
    torch.manual_seed(0)
    trainer = Trainer(PlaneRecNet(variant, metric=False), variant.recipe, torch.device("cpu"))
    with showing_progress(True):
        return train(trainer, views, len(views.paths), out, f"{len(views.paths)} cached views")


if __name__ == "__main__":
    cache, labels, out = map(Path, sys.argv[1:4])
    print(train_small(CachedViews(cache, labels), SMALL, out))
