"""The views' pixels as rays, and random batches of them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuralplane.base.records import Primitives, Views


class Rays(NamedTuple):
    view: Tensor
    origins: Tensor
    directions: Tensor  # unit
    stretch: Tensor  # distance along the ray for each metre of depth


class Lottery:
    """Draws indices in proportion to fixed weights, in a time that hardly grows with their number."""

    def __init__(self, weights: np.ndarray, device: torch.device) -> None:
        self.ends = torch.from_numpy(np.cumsum(weights, dtype=float)).to(device)

    def draw(self, count: int) -> Tensor:
        """One from each of `count` equal shares, which spreads a batch over all the views."""
        shares = (torch.arange(count, device=self.ends.device) + torch.rand(count, device=self.ends.device)).double()
        return torch.searchsorted(self.ends, shares / count * self.ends[-1], right=True).clamp(max=len(self.ends) - 1)


class RaySource:
    """A pixel is named by its index in the flattened (V, h, w) maps."""

    def __init__(self, views: Views, primitives: Primitives, device: torch.device) -> None:
        def tensor(values: np.ndarray, kind: torch.dtype = torch.float32) -> Tensor:
            return torch.as_tensor(values, dtype=kind, device=device)

        cameras, labels = views.cameras.shrunk(), primitives.labels.ravel()
        self.width, self.height = cameras.size
        self.centres = tensor(cameras.centres)
        self.world_from_pixel = tensor(cameras.rotations @ np.linalg.inv(cameras.intrinsics))
        self.colours = tensor(views.colours().reshape(-1, 3), torch.uint8)
        counts = np.bincount(labels + 1, minlength=len(primitives.view) + 1)
        self.by_primitive = tensor(np.argsort(labels, kind="stable"), torch.long)
        self.starts, self.counts = tensor(np.cumsum(counts)[:-1], torch.long), tensor(counts[1:], torch.long)

    def rays(self, pixel: Tensor) -> Rays:
        view = pixel // (self.width * self.height)
        u, v = (pixel % self.width)[..., None], (pixel // self.width % self.height)[..., None]
        matrix = self.world_from_pixel.index_select(0, view.flatten()).unflatten(0, view.shape)
        reach = matrix[..., 0] * u + matrix[..., 1] * v + matrix[..., 2]
        stretch = reach.norm(dim=-1)
        return Rays(
            view, self.centres.index_select(0, view.flatten()).view_as(reach), reach / stretch[..., None], stretch
        )

    def pixels_of(self, primitive: Tensor, count: int) -> Tensor:
        """Random pixels (K, count) of each primitive."""
        nth = torch.randint(2**30, (len(primitive), count), device=primitive.device) % self.counts[primitive, None]
        return self.by_primitive[self.starts[primitive, None] + nth]
