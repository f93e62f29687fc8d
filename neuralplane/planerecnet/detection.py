"""From one image's raw outputs to its scored soft masks."""

import torch
from torch import Tensor
from torch.nn import functional

from neuralplane.planerecnet.variants import Variant

MIN_CANDIDATE_SCORE = 0.1
MAX_CANDIDATES, MAX_PLANES = 500, 100


def peak_scores(logits: Tensor, grids: tuple[int, ...]) -> Tensor:
    """Scores (N, 2), zeroed where the cell above, to the left, or above and to the left has a higher one."""
    kept = []
    for scores, grid in zip(logits.sigmoid().split([grid**2 for grid in grids]), grids, strict=True):
        square = scores.T.unflatten(1, (grid, grid))
        highest = functional.max_pool2d(square, 2, stride=1, padding=1)[:, :-1, :-1]
        kept.append((square * (square >= highest)).flatten(1).T)
    return torch.cat(kept)


def matrix_nms(masks: Tensor, classes: Tensor, scores: Tensor) -> Tensor:
    """Decay each of the falling `scores` by its mask's (M, pixels) overlap with better ones that themselves survive."""
    shared = masks.float() @ masks.float().T
    areas = shared.diagonal()
    overlap = (shared / (areas + areas[:, None] - shared) * (classes == classes[:, None])).triu(1).square()
    return scores * torch.exp(-2 * (overlap - overlap.amax(0)[:, None])).amin(0)


def detect(
    logits: Tensor, kernels: Tensor, mask_features: Tensor, variant: Variant, thresholds: tuple[float, float]
) -> tuple[Tensor, Tensor]:
    """Soft masks (K, h, w), which may overlap, and their falling scores (K,)."""
    mask_threshold, score_threshold = thresholds
    peaks = peak_scores(logits, variant.grids)
    cells, classes = (peaks > MIN_CANDIDATE_SCORE).nonzero().T
    soft = (kernels[cells] @ mask_features.flatten(1)).sigmoid_()
    masks = soft > mask_threshold
    areas = masks.sum(1)
    least = torch.tensor(variant.min_pixels).repeat_interleave(torch.tensor(variant.grids) ** 2).to(cells.device)
    scores = peaks[cells, classes] * (soft * masks).sum(1) / areas.clamp(min=1)
    order = scores.argsort(descending=True, stable=True)
    order = order[(areas > least[cells])[order]][:MAX_CANDIDATES]
    scores = matrix_nms(masks[order], classes[order], scores[order]) if len(order) else scores[order]
    best = scores.argsort(descending=True, stable=True)[: min(MAX_PLANES, int((scores >= score_threshold).sum()))]
    return soft[order[best]].unflatten(1, mask_features.shape[1:]), scores[best]
