"""A model's scores on a data set."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.progress import track
from neuralplane.planerecnet import metrics
from neuralplane.planerecnet.examples import Dataset, Truth
from neuralplane.planerecnet.predictor import Prediction, Predictor

MIN_DEPTH_M, MAX_DEPTH_M = 0.5, 40.0  # the authors' limits


class Scorer:
    def __init__(self, dataset_metric: bool, model_metric: bool, planar_depth: bool = False) -> None:
        self.metric, self.aligned = dataset_metric, not (dataset_metric and model_metric)
        self.planar_depth = planar_depth
        self.precision, self.errors = metrics.AveragePrecision(), defaultdict[str, list[float]](list)

    def _depth_errors(self, depth: np.ndarray, truth: Truth) -> Iterator[dict[str, float]]:
        """For the image, then for each of its large planes."""
        valid = (truth.depth > 0) & (depth > 0)
        if not valid.any():
            return
        if self.aligned:
            depth = depth * (np.median(truth.depth[valid]) / np.median(depth[valid]))
        if not self.metric:
            yield metrics.depth_errors(depth[valid], truth.depth[valid])
        elif (far := (truth.depth > MIN_DEPTH_M) & (depth > MIN_DEPTH_M)).any():
            yield metrics.depth_errors(depth[far].clip(max=MAX_DEPTH_M), truth.depth[far])
        if truth.edges is None:
            yield metrics.boundary_errors(
                metrics.depth_boundaries(depth * valid), metrics.depth_boundaries(truth.depth)
            )
        else:
            yield metrics.boundary_errors(metrics.depth_boundaries(depth), truth.edges)
        rays = truth.rays
        for mask, normal in zip(truth.masks & valid, truth.normals, strict=True):
            if mask.mean() >= metrics.MIN_PLANE_SHARE and normal.any():
                yield metrics.planarity_errors(depth[mask], truth.depth[mask], rays[mask], normal)

    def add(self, prediction: Prediction, truth: Truth) -> None:
        masks = np.array(list(prediction.masks(truth.size)), bool).reshape(-1, *truth.depth.shape) & truth.labelled
        judged = masks.any(axis=(1, 2))
        self.precision.add(truth.masks, masks[judged], prediction.scores[judged])
        planar = self.planar_depth
        depth = prediction.planar_depth(truth.size, truth.intrinsics) if planar else prediction.depth(truth.size)
        for errors in self._depth_errors(depth, truth):
            for name, value in errors.items():
                self.errors[name].append(value)

    def mean_errors(self) -> dict[str, float]:
        return {
            name: float(np.mean(x)) for name, x in self.errors.items() if self.metric or name not in metrics.IN_METRES
        }


def evaluate(predictor: Predictor, dataset: Dataset, planar_depth: bool = False) -> dict[str, float]:
    """Unless both the model and the data are in metres, each depth map is first scaled to its truth's median."""
    scorer = Scorer(dataset.metric, predictor.network.metric, planar_depth)
    for read in track(dataset.readers, "evaluating"):
        image, truth = read()
        scorer.add(predictor(image, resize_intrinsics(truth.intrinsics, truth.size, image.shape[1::-1])), truth)
    return (scorer.precision.result() if dataset.complete else {}) | scorer.mean_errors()
