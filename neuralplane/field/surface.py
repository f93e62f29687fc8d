"""The trained field rendered into the views: a depth for each pixel."""

import numpy as np
import torch
from torch import Tensor

from neuralplane.base.progress import track
from neuralplane.base.records import DenseDepth, Primitives, Surface, Views
from neuralplane.field.model import Model, distance_to_planes
from neuralplane.field.rays import Rays
from neuralplane.field.render import (
    HALF_LIGHT,
    Samples,
    median_distance,
    render,
    sample_free_space,
    sample_window,
)

LOOK_GUESS_M = 7.0  # a ray that no view has a depth for is followed as if to a surface this far away
FINE_FOCAL = 100  # pixels; maps finer than this are finer than the field, and every second pixel is enough


def _median(model: Model, rays: Rays, samples: Samples, at_once: int) -> Tensor:
    """The field is read at a few samples at a time, and only on the rays that have not ended yet."""
    optical_depth = torch.zeros_like(samples.distance)
    going = torch.nonzero(samples.length[0] > 0)[:, 0]
    for start in range(0, len(optical_depth), at_once):
        part = Samples(*(x[start : start + at_once].gather(1, going.expand(at_once, -1)) for x in samples))
        points = part.points(rays.origins.index_select(0, going), rays.directions.index_select(0, going))
        found = model.field.optical_depths(points, part.length)
        optical_depth[start : start + at_once].scatter_(1, going.expand(at_once, -1), found)
        going = going[optical_depth[: start + at_once].sum(dim=0)[going] < 1.01 * HALF_LIGHT]
    return median_distance(samples, optical_depth)


def find_surface(model: Model, rays: Rays, guess: Tensor) -> Tensor:
    """The median distance along each ray, or 0. It is sought up to well beyond `guess`, then looked at closely."""

    def middles(count: int) -> Tensor:
        return guess.new_full((count, len(guess)), 0.5)

    coarse = sample_free_space(rays.origins, rays.directions, 1.6 * guess + 0.2, model.occupied, middles(28))
    rough, reach = _median(model, rays, coarse, 4), coarse.length[0].clamp(0.03, 0.15) + 0.07
    fine = _median(model, rays, sample_window(rough - 0.2 * reach, reach * (rough > 0), middles(10)), 10)
    return torch.where(fine > 0, fine, rough)


@torch.no_grad()
def look(model: Model, origins: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The colour (R, 3) along any rays, at the first view's exposure, and the distance (R,) to the surface or 0."""
    ones = origins.new_ones(len(origins))
    rays = Rays(torch.zeros_like(ones, dtype=torch.long), origins, directions, ones)
    distance = find_surface(model, rays, LOOK_GUESS_M * ones)
    window = sample_window(distance, 0.06 * ones, (ones / 2).expand(8, -1))
    return model.field.shade(render(model.field, origins, directions, window).features, directions, rays.view), distance


@torch.no_grad()
def fill_in_offsets(model: Model) -> None:
    """Slide each primitive that has no offset of its own to where the field puts its rays, if enough of them agree."""
    for primitive in torch.nonzero(~model.has_offset)[:, 0].split(128):
        rays = model.source.rays(model.source.pixels_of(primitive, 32))
        normals, centres = model.planes(primitive)
        guess, facing = distance_to_planes(rays, normals, centres)
        found = find_surface(model, Rays(*(x.flatten(0, 1) for x in rays)), guess.flatten()).view_as(guess)
        slide = (guess - found) * facing
        agree = ((slide[:, :, None] - slide[:, None]).abs() < 0.04) & (found[:, None] > 0)
        most, middle = agree.sum(dim=2).max(dim=1)
        chosen = agree[torch.arange(len(primitive), device=primitive.device), middle]
        placed = most >= 12
        model.planes.centres[primitive] += ((slide * chosen).sum(dim=1) / most.clamp(min=1) * placed)[:, None] * normals
        if not model.config.weigh_by_support:
            model.trust[primitive] = torch.maximum(model.trust[primitive], placed.float())


def enlarge_depth(depth: np.ndarray) -> np.ndarray:
    """Double the size. Inverse depth is linear on a plane; across an edge the first neighbour's depth is kept."""
    for _ in range(2):
        following = np.concatenate([depth[1:], depth[-1:]])
        between = 2 * depth * following / (depth + following).clip(1e-6)
        between = np.where(np.abs(depth - following) < 0.1 * depth, between, depth)
        depth = np.stack([depth, between], axis=1).reshape(-1, depth.shape[1]).T
    return depth


def surface_without_field(views: Views, dense: DenseDepth, primitives: Primitives) -> Surface:
    """Each primitive where its own view put it."""
    depth = np.where(primitives.labels >= 0, primitives.depths(views.cameras.shrunk()), dense.filled)
    return Surface(depth, primitives)


@torch.no_grad()
def render_surface(model: Model, views: Views, dense: DenseDepth, primitives: Primitives) -> Surface:
    device, cameras = model.occupied.device, views.cameras.shrunk()
    stride = 2 if np.median(cameras.intrinsics[:, 0, 0]) > FINE_FOCAL else 1
    pixels = np.arange(dense.filled.size).reshape(dense.filled.shape)[:, ::stride, ::stride]
    guesses = torch.as_tensor(dense.filled.ravel(), device=device)
    depths = []
    for pixel in track(
        torch.as_tensor(pixels.ravel(), device=device).split(8192 if device.type == "cpu" else 2**18), "surface"
    ):
        rays = model.source.rays(pixel)
        distance = find_surface(model, rays, guesses[pixel] * rays.stretch)
        depths.append(distance / rays.stretch)
    depth, shape = torch.cat(depths).cpu().numpy().reshape(pixels.shape), dense.filled.shape
    depth = np.stack([(enlarge_depth(x) if stride > 1 else x)[: shape[1], : shape[2]] for x in depth]) * (
        dense.filled > 0
    )
    return Surface(depth, model.planes.refined(primitives, cameras.centres))
