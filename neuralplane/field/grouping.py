"""The coplanarity field, trained on the finished surface, and the groups that the parser makes of its features."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neuralplane.base.config import FieldConfig
from neuralplane.base.geometry import unit
from neuralplane.base.progress import track
from neuralplane.base.records import Groups, Surface, Views
from neuralplane.field import losses
from neuralplane.field.coplanarity import CoplanarityField
from neuralplane.field.hash_grid import HashGrid, TinyCudaGrid
from neuralplane.field.model import GUESS_TRUST, space_around
from neuralplane.field.optimiser import Optimiser
from neuralplane.field.parser import fit_prototypes, prototype_count
from neuralplane.field.rays import Lottery, RaySource
from neuralplane.field.render import occupancy
from neuralplane.field.train import WARM_UP, seeded, step_count

PULL = 0.5  # against the push


class Grouping:
    """Features are drawn together on a primitive. They are pushed apart between planes, and around insets."""

    def __init__(
        self, views: Views, surface: Surface, insets: np.ndarray, config: FieldConfig, device: torch.device
    ) -> None:
        primitives, self.config = surface.primitives, config
        self.source = RaySource(views, primitives, device)
        depth = np.where(surface.depth > 0, surface.depth, primitives.depths(views.cameras.shrunk()))
        self.depth, self.insets = (torch.as_tensor(x.ravel(), device=device) for x in (depth, insets))
        self.normals = torch.as_tensor(primitives.normals_world, dtype=torch.float32, device=device)
        self.trust = torch.as_tensor(GUESS_TRUST + primitives.support, dtype=torch.float32, device=device)
        pixels = self.source.pixels_of(torch.arange(len(self.normals), device=device), 64)
        points = self.points(pixels)
        self.centres, space = points.mean(dim=1), space_around(points.flatten(0, 1), occupancy(points.flatten(0, 1)))
        self.field = CoplanarityField(space, TinyCudaGrid if config.tinycudann else HashGrid).to(device)
        self.count = prototype_count(config.prototypes, space.area_m2)
        reach = self.depth[pixels].mean(dim=1).clamp(max=5)
        self.primitives = Lottery(((self.source.counts * reach) ** 0.8).cpu().numpy(), device)
        self.pixels = Lottery(((primitives.labels >= 0) * depth.clip(max=5) * np.abs(insets)).ravel() + 1e-9, device)

    def points(self, pixel: Tensor) -> Tensor:
        rays = self.source.rays(pixel)
        return rays.origins + (self.depth[pixel] * rays.stretch)[..., None] * rays.directions

    def draw(self) -> tuple[Tensor, Tensor]:
        """A batch (K,) of primitives, and some points (K, R, 3) of each."""
        primitive = self.primitives.draw(self.config.primitives_per_step)
        return primitive, self.points(self.source.pixels_of(primitive, self.config.rays_per_primitive))

    def loss(self, margin: float) -> Tensor:
        primitive, points = self.draw()
        features, trust = self.field.plane(points), self.trust[primitive]
        differ = losses.disagree(self.normals[primitive], self.centres[primitive]) * trust[:, None] * trust
        push = losses.push_loss(functional.normalize(features.mean(dim=1), dim=1), differ, margin)
        pixel = self.pixels.draw(points.numel())
        sides = losses.side_loss(self.field.side(self.points(pixel)), self.insets[pixel])
        return PULL * losses.pull_loss(features).mean() + push + sides.mean()

    def prototypes(self) -> Tensor:
        """Without the parser, the features are clustered by KMeans."""
        drawn = [self.field(self.draw()[1][:, 0]).cpu() for _ in range(max(self.count // 2, 16))]
        if self.config.parser:
            return fit_prototypes(self.count, torch.stack(drawn)).to(self.centres)
        from sklearn.cluster import KMeans  # slow to import

        features = torch.cat(drawn).numpy()
        centres = KMeans(min(self.count, len(features)), n_init=1, random_state=0).fit(features).cluster_centers_
        return torch.from_numpy(unit(centres)).to(self.centres)


def find_groups(
    views: Views, surface: Surface, insets: np.ndarray, config: FieldConfig, device: torch.device, seed: int
) -> Groups:
    if not config.coplanarity or not len(surface.primitives.view):
        return Groups.of_insets(insets)
    with seeded(seed, device):
        grouping, steps = Grouping(views, surface, insets, config, device), step_count(views, config) // 2 + 1
        optimiser = Optimiser.of((grouping.field, 0.007), (grouping.field.grid, 0.005), (grouping.field.sides, 0.05))
        for step in track(range(steps), "groups"):
            grouping.loss(2.0 if step >= WARM_UP * steps else 1.5).backward()
            optimiser.step(step / steps)
        with torch.no_grad():
            prototypes = grouping.prototypes()
            pixels = torch.arange(insets.size, device=device).view(insets.shape)[:, ::2, ::2]
            nearest = [
                (grouping.field(grouping.points(some)) @ prototypes.T).argmax(dim=1)
                for some in pixels.flatten().split(8192 if device.type == "cpu" else 2**18)
            ]
    labels = torch.cat(nearest).view(pixels.shape).cpu().numpy().astype(np.int16).repeat(2, axis=1).repeat(2, axis=2)
    return Groups(labels[:, : insets.shape[1], : insets.shape[2]], prototypes[:, -1].cpu().numpy())
