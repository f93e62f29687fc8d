"""The schedule and the optimisation loop."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from neuralplane.base.config import FieldConfig
from neuralplane.base.progress import track
from neuralplane.base.records import DenseDepth, Primitives, Surface, Views
from neuralplane.field.model import Model
from neuralplane.field.optimiser import Optimiser
from neuralplane.field.surface import fill_in_offsets, render_surface, surface_without_field

WARM_UP = 0.25  # share of the steps before planes may move
FILL_IN_AT = 0.25, 0.55


def loss_weights(config: FieldConfig) -> dict[str, float]:
    return {
        "colour": config.colour_weight,
        "normal": config.normal_weight,
        "pseudo_depth": config.pseudo_depth_weight,
        "matched_depth": config.matched_depth_weight,
        "residual": 0.1,
    }


class Training(nn.Module):
    """A step is `losses`, a backward pass through their sum, and `update`. The state dictionary resumes it."""

    def __init__(self, model: Model, steps: int) -> None:
        super().__init__()
        self.model, self.steps = model, steps
        self.optimiser = Optimiser.of((model.field, 0.005), (model.field.grid, 0.03), (model.planes, 0.003))

    def losses(self, step: int) -> dict[str, Tensor]:
        """The weighted terms of a new batch."""
        if step in [round(x * self.steps) for x in FILL_IN_AT]:
            fill_in_offsets(self.model)
        batch, weights = self.model.draw(), loss_weights(self.model.config)
        terms = self.model.losses(batch, warmed_up=step >= WARM_UP * self.steps)
        return {name: weights[name] * term for name, term in terms.items()}

    def update(self, step: int) -> None:
        self.optimiser.step(step / self.steps)

    def step(self, step: int) -> None:
        torch.stack(list(self.losses(step).values())).sum().backward()
        self.update(step)


def step_count(views: Views, config: FieldConfig) -> int:
    return max(config.min_steps, round(config.steps_per_view * len(views.names)))


def new_training(
    views: Views, dense: DenseDepth, primitives: Primitives, config: FieldConfig, device: torch.device
) -> Training:
    return Training(Model(views, dense, primitives, config, device), step_count(views, config))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """PyTorch's randomness starts from `seed`, and is afterwards as it was."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def fit_field(
    views: Views, dense: DenseDepth, primitives: Primitives, config: FieldConfig, device: torch.device, seed: int
) -> Surface:
    if not config.enabled or not len(primitives.view):
        return surface_without_field(views, dense, primitives)
    with seeded(seed, device):
        training = new_training(views, dense, primitives, config, device)
        for step in track(range(training.steps), "field"):
            training.step(step)
        return render_surface(training.model, views, dense, primitives)
