"""SAM's parts for the views that, together, show the most of the room."""

import numpy as np
import torch

from neuralplane.base.config import SamConfig
from neuralplane.base.networks import network_map
from neuralplane.base.records import ImagePriors, Parts, Views
from neuralplane.base.upright import batches_by_turn, quarter_turns
from neuralplane.priors.masks import segment
from neuralplane.priors.sam_models import load_sam

GPU_BATCH = 4


def covering_views(views: Views, priors: ImagePriors, count: int) -> list[int]:
    """Greedily, the views that see the most 30 cm cells which the ones before saw seldom, going by predicted depth."""
    cameras, level = views.cameras.shrunk(), np.median(priors.log_depth[:, ::4, ::4]) - np.log(2)
    depths = np.exp(priors.log_depth - np.float32(level))
    cells = [cameras.lift(view, depth)[::4, ::4].reshape(-1, 3) // 0.3 for view, depth in enumerate(depths)]
    _, cell = np.unique(np.stack(cells) @ [1, 4096, 4096**2], return_inverse=True)
    seen_by = [np.unique(row) for row in cell.reshape(len(cells), -1)]
    worth, chosen = np.ones(cell.max() + 1), list[int]()
    for _ in range(count):
        gains = [-1 if view in chosen else worth[seen].sum() / len(seen) ** 0.5 for view, seen in enumerate(seen_by)]
        chosen.append(int(np.argmax(gains)))
        worth[seen_by[chosen[-1]]] *= 0.6
    return sorted(chosen)


def find_parts(views: Views, priors: ImagePriors, config: SamConfig, device: torch.device) -> Parts:
    parts = np.full(views.valid.shape, -1, np.int16)
    chosen = covering_views(views, priors, round(config.share * len(parts)))
    if chosen:
        sam, turns = load_sam(config.model, config.size, device), quarter_turns(views.cameras, priors.up)

        def of_batch(batch: np.ndarray) -> None:
            turn, usable = turns[batch[0]], views.valid[batch] & (priors.normal_error[batch] < 0.35)
            images, flats = (np.ascontiguousarray(np.rot90(x, turn, (1, 2))) for x in (views.images[batch], usable))
            for view, decode, image, flat in zip(batch, sam(images), images, flats, strict=True):
                parts[view] = np.rot90(segment(decode, image, flat, config.prompts, 0.002 * flat.size), -turn)

        network_map(of_batch, batches_by_turn(np.array(chosen), turns, 1 if device.type == "cpu" else GPU_BATCH), "SAM")
    return Parts(parts)
