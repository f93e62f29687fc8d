"""One pure function for each loss term. K primitives have R rays each."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from neuralplane.field.render import Rendering

MAX_COPLANAR_DEG = 10
MAX_COPLANAR_M = 0.08
STIFFNESS = 4


def depth_loss(rendering: Rendering, target: Tensor, deviation: Tensor) -> Tensor:
    """For each ray, the cross-entropy of where it ends against a Gaussian about `target`: the pseudo-depth loss."""
    distance, length = rendering.samples
    share = torch.exp(-0.5 * (((distance - target) / deviation) ** 2).clamp(max=40)) * length
    log_weights = torch.log(rendering.weights / length.clamp(min=1e-4) + 1e-3)
    return -(share * log_weights).sum(dim=0) / (share.sum(dim=0) + 1e-9)


def residual_loss(
    now: Tensor, first: Tensor, ends: Tensor, deviation: Tensor, opacity: Tensor, trust: Tensor
) -> Tensor:
    """Draws each plane from where it `first` met its rays (K, R) to where the field `ends` them.

    The field follows the planes, so without the spring any bias in its ends would make both creep.
    """
    spring = STIFFNESS * trust[:, None] * ((now - first) / deviation) ** 2
    return (opacity * torch.log1p(((now - ends) / deviation) ** 2) + spring).mean(dim=1)


def normal_loss(points: Tensor, rays: Tensor, normals: Tensor) -> Tensor:
    """1 - cos between each primitive's normal (K, 3) and those of triangles of its rendered points (K, R, 3)."""
    spanned = torch.linalg.cross(points.roll(1, dims=1) - points, points.roll(2, dims=1) - points)
    facing = torch.where((spanned * rays).sum(dim=2, keepdim=True) > 0, -spanned, spanned)
    # The floor on the length keeps slivers, whose normals are noise, from having huge gradients.
    return 1 - (functional.normalize(facing, dim=2, eps=0.01) * normals[:, None]).sum(dim=2).mean(dim=1)


def pull_loss(features: Tensor) -> Tensor:
    """For each primitive, the mean distance between the features (K, R, 4) of its rays."""
    return ((features - features.roll(1, dims=1)).square().sum(dim=2) + 1e-6).sqrt().mean(dim=1)


def side_loss(log_odds: Tensor, insets: Tensor) -> Tensor:
    """Pushes what a view says is set into a plane, and the plane itself, to opposite sides."""
    return functional.softplus(-log_odds * insets.sign())


def disagree(normals: Tensor, centres: Tensor) -> Tensor:
    """Which pairs (K, K) of planes differ. Gaps are taken at the primitives themselves, not at the world's origin."""
    along = centres @ normals.T
    height = along - along.diagonal()  # of centre i over plane j
    gap = (height - height.T).abs() / 2
    return (normals @ normals.T < math.cos(math.radians(MAX_COPLANAR_DEG))) | (gap > MAX_COPLANAR_M)


def push_loss(features: Tensor, weights: Tensor, margin: float) -> Tensor:
    """The mean shortfall from `margin` of the distances between unit features (K, 4), over weighted pairs (K, K)."""
    distances = (2 - 2 * features @ features.T).clamp(min=1e-6).sqrt()
    return ((margin - distances).relu() * weights).sum() / weights.sum().clamp(min=1e-9)
