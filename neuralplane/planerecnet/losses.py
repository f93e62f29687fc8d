"""The five losses and that of the normal map, one pure function each, and their values for a batch."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neuralplane.base.normals import fit_normals
from neuralplane.planerecnet.examples import Truth
from neuralplane.planerecnet.heads import resize
from neuralplane.planerecnet.network import Outputs
from neuralplane.planerecnet.targets import centre_cells, inner_cells
from neuralplane.planerecnet.variants import Recipe

MIN_DEPTH = 0.001
NOMINAL_DEPTH_M = 2.5  # the median given to depth without a scale, since the triplets' tests are in metres
TRIPLETS_PER_PIXEL = 0.3
PLANE_SPAN_M, CLUTTER_SPAN_M = 0.005, 0.1


def focal_loss(logits: Tensor, positive: Tensor, quality: Tensor) -> Tensor:
    """Summed. With a `quality` of 1 on the positives it is the usual loss; below that, the score learns the quality."""
    entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    return (torch.where(positive, 0.25, 0.75) * (logits.sigmoid() - quality).square() * entropy).sum()


def dice_loss(masks: Tensor, targets: Tensor) -> Tensor:
    """For each row of (M, pixels)."""
    return 1 - 2 * (masks * targets).sum(1) / (masks.square().sum(1) + targets.sum(1) + 0.002)


def log_gap(depth: Tensor, true_depth: Tensor) -> Tensor:
    return (depth.clamp(min=1e-9).log() - true_depth.clamp(min=1e-9).log())[true_depth > MIN_DEPTH]


def depth_edges(true_depth: Tensor) -> Tensor:
    """The squared relative gradient where it is steep. The rims of holes are not edges."""
    sobel = torch.tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]).to(true_depth) / 8
    padded = functional.pad(true_depth[None], (1, 1, 1, 1), mode="reflect")
    slopes = functional.conv2d(padded, torch.stack([sobel, sobel.T])[:, None])
    steepness = slopes.square().sum(0) / true_depth.clamp(min=MIN_DEPTH).square()
    whole = functional.max_pool2d(-padded, 3, 1)[0] < -MIN_DEPTH
    # A slanted plane changes more from pixel to pixel in a smaller map, while a step does not.
    floor = 1e-4 * 640 * 480 / true_depth.numel()
    return steepness.clamp(max=0.01) * (whole & (steepness >= floor))


def gradient_loss(masks: Tensor, edges: Tensor) -> Tensor:
    """Depth Gradient Segmentation: the mean share of `edges` (H, W) that the soft masks (M, h, w) cover.

    The masks are not enlarged. The edges go through the enlargement's transpose instead, which gives the same sum.
    """
    rows, columns = (
        resize(torch.eye(small, device=masks.device)[None, None], (small, large))[0, 0]
        for small, large in zip(masks.shape[1:], edges.shape, strict=True)
    )
    return (masks.flatten(1) @ (rows @ edges @ columns.T).flatten()).mean() / edges.sum()


def draw_triplets(groups: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (3, T) from the masks (G, H, W), and the group (T,) of each triplet, ascending."""
    members = [np.flatnonzero(mask) for mask in groups]
    drawn = [
        pixels[rng.integers(len(pixels) or 1, size=(3, int(TRIPLETS_PER_PIXEL * len(pixels))))] for pixels in members
    ]
    return np.concatenate(drawn, axis=1), np.repeat(np.arange(len(groups)), [x.shape[1] for x in drawn])


def _spread_out(corners: Tensor, span: Tensor) -> Tensor:
    """Which triangles (3 axes, 3 corners, T) are neither thin, nor tiny, nor without depth."""
    edges = corners.roll(1, dims=1) - corners
    lengths = edges.square().sum(0).sqrt()
    thin = ((edges * edges.roll(1, dims=1)).sum(0).abs() > 0.985 * lengths * lengths.roll(1, dims=0)).any(0)
    tiny = (edges.abs().amin(1) < span).all(0)
    return ~thin & ~tiny & (corners[2] > 1e-4).all(0)


def _triangle_normals(corners: Tensor) -> Tensor:
    first, second, third = corners.unbind(1)
    normals = torch.linalg.cross(second - first, third - first, dim=0)
    return normals * (normals.square().sum(0) + 1e-20).rsqrt()


def normal_loss(
    depth: Tensor, true_depth: Tensor, rays: Tensor, normals: Tensor, triplets: Tensor, group: Tensor
) -> Tensor:
    """Plane Surface Normal. Groups 0 to K − 1 have the `normals`; group K is all else, and has the true depth's."""
    directions, planar = rays.flatten(0, 1).T[:, triplets], group < len(normals)
    corners, true_corners = directions * depth.take(triplets), directions * true_depth.take(triplets)
    tested = torch.where(planar, corners.detach(), true_corners)
    accepted = _spread_out(tested, torch.where(planar, PLANE_SPAN_M, CLUTTER_SPAN_M))
    reference = torch.where(planar, functional.pad(normals.T, (0, 1))[:, group], _triangle_normals(true_corners))
    error = 1 - (_triangle_normals(corners) * reference).sum(0).abs()

    error, group = error[accepted], group[accepted]
    counts = torch.bincount(group, minlength=1)
    error = error[(2.0 * group.double() + error.detach()).argsort()]  # within each group, since errors are below 2
    rank = torch.arange(len(group), device=group.device) - (counts.cumsum(0) - counts)[group]
    weights = (rank >= (counts // 4)[group]) / (counts - counts // 4)[group]
    return (error * weights).sum() / (counts > 0).sum().clamp(min=1)


def normal_map_loss(normal_map: Tensor, truth: Truth) -> Tensor:
    """For (4, h, w): the chord to each plane's normal, or to that of the depth off the planes, and its own forecast."""
    shape, device = normal_map.shape[1:], normal_map.device
    rays, weight = truth.rays, 0.3 * (truth.depth > MIN_DEPTH)
    normals = fit_normals(truth.depth, weight > 0, rays, 5)[0]
    for mask, normal in zip(truth.masks, truth.normals, strict=True):
        if normal.any():
            normals[mask], weight[mask] = normal * -np.sign(rays[mask][0] @ normal), 1
    maps = torch.from_numpy(np.dstack([normals, np.ones_like(weight)]) * weight[..., None]).float().to(device)
    shrunk = resize(maps.permute(2, 0, 1)[None], shape)[0]
    chord = ((normal_map[:3] - functional.normalize(shrunk[:3], dim=0)).square().sum(0) + 1e-4).sqrt()
    known = shrunk[3] > 0
    forecast = ((normal_map[3] - chord.detach()).abs() * known).sum() / known.sum().clamp(min=1)
    return (chord * shrunk[3]).sum() / shrunk[3].sum().clamp(min=1) + 0.3 * forecast


def _mask_terms(
    kernels: Tensor, features: Tensor, truth: Truth, grids: tuple[int, ...], inner: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """For one image's samples: their cells, soft masks, dice losses, weights, and the scores that they should have."""
    device, shape = kernels.device, features.shape[1:]
    pairs = (inner_cells if inner else centre_cells)(truth.masks, grids)
    cells, planes = (torch.from_numpy(x).to(device) for x in pairs)
    maps = torch.from_numpy(np.concatenate([truth.labelled[None], truth.masks])).to(device)
    shrunk = (resize(maps[None].float(), shape)[0].flatten(1) >= 0.5).float()
    masks, targets = (kernels[cells] @ features.flatten(1)).sigmoid() * shrunk[0], shrunk[1:][planes]
    dice = dice_loss(masks, targets)
    weights = quality = torch.ones_like(dice)
    if inner:
        # A large plane has many more cells than a small one, and would drown it.
        weights, quality = torch.bincount(planes)[planes].float().rsqrt(), ((1 - dice) / (1 + dice)).detach()
    return cells, masks.unflatten(1, shape), dice, weights, quality


def batch_losses(
    outputs: Outputs,
    truths: list[Truth],
    grids: tuple[int, ...],
    recipe: Recipe,
    metric: bool,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    """The raw terms. Without `metric`, each predicted depth map is first scaled to its truth."""
    device = outputs.logits.device
    quality, positive = torch.zeros_like(outputs.logits), torch.zeros_like(outputs.logits, dtype=torch.bool)
    terms: dict[str, list[Tensor]] = defaultdict(list)
    total_weight = torch.zeros((), device=device)
    depths = resize(outputs.depth, truths[0].depth.shape)[:, 0]
    images = zip(outputs.kernels, outputs.mask_features, depths, truths, strict=True)
    for index, (kernels, features, depth, truth) in enumerate(images):
        true_depth, known = torch.from_numpy(truth.depth).to(device), truth.depth > MIN_DEPTH
        if len(truth.masks):
            cells, masks, dice, weights, scores = _mask_terms(kernels, features, truth, grids, recipe.inner_cells)
            positive[index, cells, 0] = True
            quality[index, :, 0].scatter_reduce_(0, cells, scores, "amax")
            terms["dice"].append(dice @ weights)
            total_weight += weights.sum()
            if recipe.gradient_weight and (edges := depth_edges(true_depth)).any():
                terms["gradient"].append(gradient_loss(masks, edges))
        if not known.any():
            continue
        gap = log_gap(depth, true_depth)
        if not metric:
            scale = NOMINAL_DEPTH_M / float(np.median(truth.depth[known]))
            depth, true_depth, gap = depth * (scale / gap.mean().exp()), true_depth * scale, gap - gap.mean()
        terms["depth"].append((gap.square().mean() + 1e-12).sqrt())
        if outputs.normal_map is not None:
            terms["normal_map"].append(normal_map_loss(outputs.normal_map[index], truth))
        if recipe.normal_weight:
            has_normal = truth.normals.any(axis=1)
            groups = np.concatenate([truth.masks[has_normal], (truth.labelled & ~truth.masks.any(axis=0))[None]])
            arrays = truth.rays, truth.normals[has_normal], *draw_triplets(groups, rng)
            terms["normal"].append(normal_loss(depth, true_depth, *(torch.from_numpy(x).to(device) for x in arrays)))
    counts = {name: total_weight if name == "dice" else len(values) for name, values in terms.items()}
    means = {name: torch.stack(values).sum() / counts[name] for name, values in terms.items()}
    return {"focal": focal_loss(outputs.logits, positive, quality) / (positive.sum() + 1), **means}


def total_loss(terms: dict[str, Tensor], recipe: Recipe) -> Tensor:
    return torch.stack([getattr(recipe, f"{name}_weight") * value for name, value in terms.items()]).sum()
