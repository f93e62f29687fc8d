"""The plain PyTorch twin of the kernels, written to be read. Tests hold the fused versions to it."""

import numpy as np
import torch
from torch.nn import functional

from neuralplane.stereo.correlation.comparison import INSIDE, NOISE, SILENT, Comparison


def correlate(comparison: Comparison, device: torch.device) -> np.ndarray:
    """The score (h, w, steps), from 0 to 1: how well each window correlates, over the partners that see it."""
    grey, level, (share, mean, variance), points, *partners = (torch.as_tensor(x, device=device) for x in comparison)
    side, size = len(grey) // len(share), grey.new_tensor(grey.shape[::-1])
    score, count = share.new_zeros(2, comparison.shifts.shape[1], *share.shape)
    for other, matrix, shifts, trust in zip(*partners, strict=True):
        image = (matrix @ points).T.view(*grey.shape, 3) + shifts[:, None, None]
        grid = 2 * image[..., :2] / image[..., 2:].clamp(min=1e-6) / (size - 1) - 1
        images = (other - level).expand(len(shifts), 1, -1, -1)
        seen = functional.grid_sample(images, grid, padding_mode="border", align_corners=True)[:, 0]
        terms = torch.stack([seen, seen * seen, seen * grey, (grid.abs() <= 1).all(dim=-1)])
        other_mean, square, product, inside = share * functional.avg_pool2d(
            terms, 3 * side, side, side, divisor_override=1
        )
        covariance, other_variance = (product - other_mean * mean).clamp(min=0), (square - other_mean**2).clamp(min=0)
        squared = covariance**2 / ((variance + NOISE) * (other_variance + NOISE))
        # A convex reward: a partner in which the point is hidden adds nothing, and takes nothing away.
        score += trust * (inside > INSIDE) * squared * (1 + squared) / 2
        count += trust * (inside > INSIDE)
    return (score / (count + SILENT)).permute(1, 2, 0).contiguous().cpu().numpy()
