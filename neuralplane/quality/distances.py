"""The geometric metrics: distances between two sets of samples, over the whole room and plane by plane."""

from dataclasses import dataclass

import numpy as np

from neuralplane.quality.partitions import groups
from neuralplane.quality.sampling import Samples
from neuralplane.quality.scores import PLANAR_CLIP_M
from neuralplane.quality.search import Cloud, nearest_on_planes

TOP_PLANES = 20
SMALL_PLANE_SAMPLES = 20  # a predicted plane needs more than this many to be matched


@dataclass(frozen=True)
class Distances:
    """Of the samples that count, in metres."""

    to_truth: np.ndarray
    to_prediction: np.ndarray


def room_distances(predicted: Samples, truth: Samples, clip_m: float) -> Distances:
    """Unseen predicted samples still serve as neighbours. One whose nearest true sample is masked is left out."""
    to_truth, neighbours = nearest_on_planes(truth.points, truth.plane_ids, predicted.points[predicted.counted], clip_m)
    to_prediction, _ = nearest_on_planes(predicted.points, predicted.plane_ids, truth.points[truth.counted], clip_m)
    has_no_neighbour = [True]  # such an outlier always counts
    return Distances(to_truth[np.concatenate([truth.counted, has_no_neighbour])[neighbours]], to_prediction)


def top_plane_distances(predicted: Samples, truth: Samples) -> tuple[float, float]:
    """Fidelity and planar accuracy in metres: means over the largest true planes, weighted by their sizes."""
    candidates = [Cloud(points) for points in _counted_planes(predicted) if len(points) > SMALL_PLANE_SAMPLES]
    largest = sorted(_counted_planes(truth), key=len, reverse=True)[:TOP_PLANES]
    pairs = [_best_match(points, candidates) for points in largest]
    fidelity, accuracy = np.average(pairs, axis=0, weights=[len(points) for points in largest])
    return float(fidelity), float(accuracy)


def _counted_planes(samples: Samples) -> list[np.ndarray]:
    points = samples.points[samples.counted]
    return [points[members] for members in groups(samples.plane_ids[samples.counted]).values()]


def _best_match(true_points: np.ndarray, candidates: list[Cloud]) -> tuple[float, float]:
    """Mean distances to and from the candidate that is nearest on average.

    The search is exact: likely candidates go first, and one is skipped only if a lower bound rules it out.
    """
    best, fidelity = None, PLANAR_CLIP_M
    for candidate in sorted(candidates, key=lambda cloud: cloud.lower_bound(true_points[:100], PLANAR_CLIP_M).mean()):
        # The bound summed over the leading points alone is a bound too, and it rules out most candidates.
        limit = fidelity * len(true_points)
        parts = (true_points[: int(2 * limit / PLANAR_CLIP_M) + 1], true_points)
        if all(candidate.lower_bound(part, PLANAR_CLIP_M).sum() < limit for part in parts):
            distance = candidate.nearest(true_points, PLANAR_CLIP_M)[0].mean()
            if distance < fidelity:
                best, fidelity = candidate, distance
    accuracy = PLANAR_CLIP_M if best is None else Cloud(true_points).nearest(best.points, PLANAR_CLIP_M)[0].mean()
    return fidelity, accuracy
