"""The authors' augmentation, and the batches of a data set."""

import cv2
import numpy as np
from torch import Tensor

from neuralplane.base.parallel import parallel_map
from neuralplane.planerecnet.examples import Dataset, Example, Truth
from neuralplane.planerecnet.network import Encoder, input_size, stretch, target_size
from neuralplane.planerecnet.variants import Variant


def distort_colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Brightness, contrast, saturation and hue, each half the time. The result is not clipped."""
    drawn = rng.uniform([-32, 0.5, 0.5, -18], [32, 1.5, 1.5, 18])
    brightness, contrast, saturation, hue = np.where(rng.random(4) < 0.5, drawn, [0, 1, 1, 0]).astype(np.float32)
    # Contrast is a factor, which the steps in HSV commute with, so its place among them does not matter.
    hsv = cv2.cvtColor((image.astype(np.float32) + brightness) * contrast, cv2.COLOR_RGB2HSV)
    hsv[..., 0], hsv[..., 1] = (hsv[..., 0] + hue) % 360, hsv[..., 1] * saturation
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def augment(example: Example, rng: np.random.Generator, upside_down: bool) -> Example:
    image, truth = distort_colour(example.image, rng), example.truth
    for axis in (0, 1) if upside_down else (0,):
        if rng.random() < 0.5:
            image, truth = np.flip(image, 1 - axis), truth.flipped(axis)
    return Example(image, truth)


class Batches:
    """All images are stretched to the shape of the first, with their intrinsics."""

    def __init__(self, dataset: Dataset, variant: Variant, encoder: Encoder) -> None:
        self.dataset, self.variant, self.encoder = dataset, variant, encoder
        self.size = input_size(variant, dataset.readers[0]().truth.size)

    def __call__(self, numbers: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, list[Truth]]:
        def prepare(job: tuple[Example, np.random.Generator]) -> Example:
            (image, truth), own_rng = job
            example = Example(stretch(image, self.size), truth.resized(target_size(self.variant, self.size)))
            # The small variant relies on gravity, and the front end finds which way is up from that.
            return augment(example, own_rng, upside_down=not self.variant.is_small)

        # Read in turn, since the frames of a video share one decoder.
        read = [self.dataset.readers[number]() for number in numbers]
        images, truths = zip(*parallel_map(prepare, zip(read, rng.spawn(len(read)), strict=True)), strict=True)
        return self.encoder(np.stack(images)), list(truths)
