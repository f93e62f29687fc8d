"""The schedule and the optimisation loop."""

import numpy as np
import torch

from neuralplane.base.config import FieldConfig
from neuralplane.base.progress import track
from neuralplane.base.records import DenseDepth, Primitives, Surface
from neuralplane.neural_field.model import Model
from neuralplane.neural_field.surface import fill_in_offsets, render_surface, surface_without_field

WARM_UP = 0.25  # share of the steps before planes may move and the push margin widens
FILL_IN_AT = 0.25, 0.55


def loss_weights(config: FieldConfig) -> dict[str, float]:
    return {
        "colour": config.colour_weight,
        "normal": config.normal_weight,
        "pseudo_depth": config.pseudo_depth_weight,
        "matched_depth": config.matched_depth_weight,
        "pull": 0.5,
        "push": 1.0,
        "parser": float(config.parser),
    }


def train(model: Model, config: FieldConfig) -> None:
    steps = max(config.min_steps, round(config.steps_per_view * len(model.source.centres)))
    sparse = [model.field.grid.table, model.coplanarity.grid.table, model.planes.residuals]
    dense = [parameter for parameter in model.parameters() if all(parameter is not x for x in sparse)]
    optimiser = torch.optim.Adam(dense, betas=(0.9, 0.99), eps=1e-15, fused=True)
    weights = loss_weights(config)
    for step in track(range(steps), "field"):
        if step in [round(x * steps) for x in FILL_IN_AT]:
            fill_in_offsets(model)
        batch = model.draw()
        terms = model.losses(batch, warmed_up=step >= WARM_UP * steps)
        optimiser.zero_grad()
        torch.stack([weights[name] * term for name, term in terms.items()]).sum().backward()
        decay = min(1.0, 0.05 + 1.6 * (1 - step / steps))
        optimiser.param_groups[0]["lr"] = 0.005 * decay
        optimiser.step()
        model.field.grid.step(0.03 * decay)
        model.coplanarity.grid.step(0.003 * decay)
        model.planes.step(0.003 * decay)
        if not config.matched_depth_weight:  # then nothing else holds the surfaces in place
            model.planes.draw_back(batch.primitive)


def fit_field(
    colours: np.ndarray, dense: DenseDepth, primitives: Primitives, config: FieldConfig, device: torch.device, seed: int
) -> Surface:
    if not config.enabled or not len(primitives.view):
        return surface_without_field(dense, primitives)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        model = Model(colours, dense, primitives, config, device)
        train(model, config)
        return render_surface(model, dense, primitives)
