"""The density field and the learned planes together, and what one training step asks of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.base.config import FieldConfig
from neuralplane.base.records import Cameras, DenseDepth, Primitives, Views
from neuralplane.field import losses
from neuralplane.field.density import DensityField
from neuralplane.field.hash_grid import Grid, HashGrid, Space, TinyCudaGrid
from neuralplane.field.kernels.constants import OCCUPANCY_CELL_M
from neuralplane.field.planes import LearnedPlanes
from neuralplane.field.rays import Lottery, Rays, RaySource
from neuralplane.field.render import Rendering, occupancy, render, sample_free_space, sample_window

FREE_SAMPLES, WINDOW_SAMPLES = 4, 8
WINDOW_DEVIATIONS = 2.5
MARGIN_M = 0.5  # around the surfaces, within which samples may lie
GUESS_TRUST = 0.08  # of a depth that no match supports


class Batch(NamedTuple):
    primitive: Tensor  # (K,)
    pixel: Tensor  # (K · R + loose,): the primitives' rays, then loose ones that have a depth of their own


def distance_to_planes(rays: Rays, normals: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Along each primitive's rays (K, R), the distance to its plane and the cosine at which they meet it."""
    facing = (-(rays.directions * normals[:, None]).sum(dim=2)).clamp(min=0.03)  # an edge-on ray never arrives
    return (((rays.origins - centres[:, None]) * normals[:, None]).sum(dim=2) / facing).clamp(0.1, 100), facing


def space_around(surfaces: Tensor, occupied: Tensor) -> Space:
    area_m2 = float(occupied.count_nonzero()) * OCCUPANCY_CELL_M**2 / 3  # the occupied shell is about three cells thick
    low, high = surfaces.T.contiguous().aminmax(dim=1)
    return Space(area_m2, low - MARGIN_M, float((high - low).max()) + 2 * MARGIN_M)


def _seen_points(cameras: Cameras, depths: np.ndarray) -> Iterator[np.ndarray]:
    """Of every second pixel in each direction; but of all that lie so far off that cells would else be missed."""
    for view, depth in enumerate(depths):
        needed = depth > 0.75 * OCCUPANCY_CELL_M * cameras.intrinsics[view, 0, 0]
        needed[::2, ::2] = True
        yield cameras.lift(view, depth)[needed]


class Model(nn.Module):
    trust: Tensor

    def __init__(
        self, views: Views, dense: DenseDepth, primitives: Primitives, config: FieldConfig, device: torch.device
    ) -> None:
        super().__init__()
        self.config = config
        self.source = RaySource(views, primitives, device)
        self.has_offset = torch.as_tensor(primitives.has_offset, device=device)
        support = torch.as_tensor(primitives.support, device=device) * config.weigh_by_support
        self.register_buffer("trust", GUESS_TRUST + support if config.weigh_by_support else self.has_offset.float())
        self.loose_depth = torch.as_tensor(
            np.where(dense.weight > 0, dense.matched, dense.filled).ravel(), device=device
        )

        everyone = torch.arange(len(primitives.view), device=device)
        rays = self.source.rays(self.source.pixels_of(everyone, 64))
        normals, distance = (torch.as_tensor(x, device=device) for x in (primitives.normals_world, primitives.distance))
        along, _ = distance_to_planes(rays, normals, rays.origins[:, 0] - distance[:, None] * normals)
        points = rays.origins + along[..., None] * rays.directions
        self.planes = LearnedPlanes(primitives, points.mean(dim=1))

        seen = [torch.as_tensor(x, device=device) for x in _seen_points(views.cameras.shrunk(), dense.filled)]
        surfaces = torch.cat([*seen, points.flatten(0, 1)])
        self.occupied = occupancy(surfaces)
        self.space = space_around(surfaces, self.occupied)
        grid: Grid = TinyCudaGrid if config.tinycudann else HashGrid
        self.field = DensityField(len(views.names), self.space, grid)

        # Far pixels cover more of the room, so they are drawn more often.
        reach = (along / rays.stretch).mean(dim=1).clamp(max=5)
        self.primitive_lottery = Lottery(((self.source.counts * reach) ** 0.8).cpu().numpy(), device)
        outside = GUESS_TRUST * (primitives.labels < 0) * (dense.filled > 0)
        self.loose_lottery = Lottery(
            (np.maximum(dense.weight, outside) * dense.filled.clip(max=5)).ravel() + 1e-9, device
        )
        self.to(device)

    @property
    def rays_per_step(self) -> int:
        return 2 * self.config.primitives_per_step * self.config.rays_per_primitive

    def draw(self) -> Batch:
        primitive = self.primitive_lottery.draw(self.config.primitives_per_step)
        pixel = self.source.pixels_of(primitive, self.config.rays_per_primitive).flatten()
        loose = self.loose_lottery.draw(self.rays_per_step - len(pixel))
        return Batch(primitive, torch.cat([pixel, loose]))

    def render_towards(self, rays: Rays, target: Tensor, reach: Tensor) -> Rendering:
        """Most samples lie within `reach` of the target, and the rest on other views' surfaces in front of it."""
        jitter = torch.rand(FREE_SAMPLES + WINDOW_SAMPLES, len(target), device=target.device)
        free = sample_free_space(rays.origins, rays.directions, target - reach, self.occupied, jitter[:FREE_SAMPLES])
        window = sample_window(target, reach, jitter[FREE_SAMPLES:])
        return render(self.field, rays.origins, rays.directions, free, window)

    def losses(self, batch: Batch, warmed_up: bool) -> dict[str, Tensor]:
        """The raw terms, by name."""
        shape = len(batch.primitive), self.config.rays_per_primitive
        planar = shape[0] * shape[1]
        rays = self.source.rays(batch.pixel)
        grouped = Rays(*(x[:planar].unflatten(0, shape) for x in rays))
        with torch.set_grad_enabled(warmed_up and self.config.residuals):
            normals, centres = self.planes(batch.primitive)
        on_plane, facing = distance_to_planes(grouped, normals, centres)
        normals, facing = normals.detach(), facing.detach()

        target = torch.cat(
            [on_plane.detach().flatten(), self.loose_depth[batch.pixel[planar:]] * rays.stretch[planar:]]
        )
        slant = functional.pad(facing.flatten().clamp(min=0.3), (0, len(target) - planar), value=0.7)
        deviation = self.config.depth_deviation_m * (0.6 + 0.15 * target) / slant
        rendering = self.render_towards(rays, target, WINDOW_DEVIATIONS * deviation)

        depth = losses.depth_loss(rendering, target, deviation)
        trust = self.trust[batch.primitive]
        ends, spread = (x[:planar].view(shape) for x in (rendering.expected_distance(), deviation))
        rendered = grouped.origins + ends[..., None] * grouped.directions
        start = self.planes.normals[batch.primitive], self.planes.centres[batch.primitive]
        first, _ = distance_to_planes(grouped, *start)
        opacity = rendering.weights.detach().sum(dim=0)[:planar].view(shape)
        colour = self.field.shade(rendering.features, rays.directions, rays.view)
        return {
            "colour": functional.mse_loss(colour, self.source.colours[batch.pixel] / 255),
            "normal": losses.normal_loss(rendered, grouped.directions, normals).mean(),
            "pseudo_depth": (depth[:planar].view(shape).mean(dim=1) * trust).mean(),
            "matched_depth": depth[planar:].sum() / planar,
            "residual": losses.residual_loss(on_plane, first, ends.detach(), spread, opacity, trust).mean(),
        }
