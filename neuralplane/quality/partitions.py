"""How well two labellings of the same elements agree."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Agreement:
    ri: float  # the plain Rand index
    voi: float  # variation of information, in bits
    sc: float  # segmentation covering, averaged over both directions
    shifted_sc: float


def groups(labels: np.ndarray) -> dict[int, np.ndarray]:
    """The indices of the elements that have each label, in the order of the labels."""
    order = np.argsort(labels, kind="stable")
    names, starts = np.unique(labels[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts)[1:], strict=True))


def agreement(truth: np.ndarray, predicted: np.ndarray) -> Agreement:
    """Compare two arrays of labels. Only `shifted_sc` depends on the labels' values.

    The NeuralPlane authors' code weights each plane's size by the best IoU of the plane numbered before it, on any
    side that has no label 0. Their true labels start at 1001, so that side is always shifted.
    """
    total = len(truth)
    _, true_of, true_sizes = np.unique(truth, return_inverse=True, return_counts=True)
    names, predicted_of, predicted_sizes = np.unique(predicted, return_inverse=True, return_counts=True)
    cells, overlaps = np.unique(true_of * len(names) + predicted_of, return_counts=True)
    rows, columns = np.divmod(cells, len(names))

    iou = overlaps / (true_sizes[rows] + predicted_sizes[columns] - overlaps)
    true_best, predicted_best = np.zeros(len(true_sizes)), np.zeros(len(names))
    np.maximum.at(true_best, rows, iou)
    np.maximum.at(predicted_best, columns, iou)
    predicted_half = predicted_sizes @ predicted_best
    shifted_predicted_half = predicted_half if 0 in names else predicted_sizes[1:] @ predicted_best[:-1]

    disputed_pairs = _pairs(true_sizes) + _pairs(predicted_sizes) - 2 * _pairs(overlaps)
    surprise = np.log2(true_sizes[rows] / overlaps) + np.log2(predicted_sizes[columns] / overlaps)
    return Agreement(
        ri=1 - disputed_pairs / max(_pairs(np.array([total])), 1),
        voi=float(overlaps @ surprise / total),
        sc=float((true_sizes @ true_best + predicted_half) / (2 * total)),
        shifted_sc=float((true_sizes[1:] @ true_best[:-1] + shifted_predicted_half) / (2 * total)),
    )


def _pairs(sizes: np.ndarray) -> int:
    return int((sizes * (sizes - 1) // 2).sum())
