"""The training loop. A step's randomness comes from its number, so a resumed run ends as an unbroken one would."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import atomic_file
from neuralplane.base.progress import report, track
from neuralplane.planerecnet.checkpoints import save_network
from neuralplane.planerecnet.examples import Truth
from neuralplane.planerecnet.losses import batch_losses, total_loss
from neuralplane.planerecnet.network import PlaneRecNet
from neuralplane.planerecnet.optimiser import make_optimisers, rate_at
from neuralplane.planerecnet.variants import Recipe

# From the numbers of some examples to the encoder's output for them, and their truths at one size.
LoadBatch = Callable[[np.ndarray, np.random.Generator], tuple[Tensor, list[Truth]]]

WEIGHTS_NAME, STATE_NAME = "weights.safetensors", "training-state.pt"
SAVE_EVERY_S = 60.0
AVERAGED_SHARE = 0.04  # of the run: the memory of the weights' running mean
MIN_BATCH_FOR_STATISTICS = 6


def batch_numbers(step: int, batch: int, count: int, seed: int) -> np.ndarray:
    """Every example comes once in each pass, in an order of that pass's own."""
    passes, places = np.divmod(np.arange(step * batch, (step + 1) * batch), count)
    orders = {number: np.random.default_rng([seed, 0, number]).permutation(count) for number in set(passes)}
    return np.array([orders[number][place] for number, place in zip(passes, places, strict=True)])


class Trainer:
    def __init__(self, network: PlaneRecNet, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device, self.step = recipe, device, 0
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        if recipe.batch < MIN_BATCH_FOR_STATISTICS:
            self.network.backbone.eval()  # only a ResNet's has statistics, which so few images would spoil
        self.result = copy.deepcopy(self.network) if recipe.muon else self.network
        self.optimisers = make_optimisers(self.network, recipe)

    def learn(self, inputs: Tensor, truths: list[Truth], rng: np.random.Generator) -> dict[str, float]:
        """One step. Returns the raw losses, or none if they were not finite and the step was skipped."""
        network, recipe = self.network, self.recipe
        inputs, rays = inputs.to(self.device), torch.from_numpy(np.stack([x.rays for x in truths])).to(self.device)
        if recipe.feature_dropout:
            kept = rng.random((len(inputs), 1, 1, inputs.shape[-1])) >= recipe.feature_dropout
            inputs = inputs * torch.from_numpy(kept / np.float32(1 - recipe.feature_dropout)).to(self.device)
        terms = batch_losses(network(inputs, rays), truths, network.variant.grids, recipe, network.metric, rng)
        network.zero_grad()
        total_loss(terms, recipe).backward()
        length = torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0 if recipe.muon else torch.inf, foreach=True)
        rate, self.step = rate_at(self.step, recipe), self.step + 1
        if not length.isfinite():
            return {}
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        if self.result is not network:
            self._average()
        return {name: value.item() for name, value in terms.items()}

    @torch.no_grad()
    def _average(self) -> None:
        share = 1 / max(1.0, AVERAGED_SHARE * self.step)
        for mean, weight in zip(self.result.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(weight, share)
        for copied, statistic in zip(self.result.buffers(), self.network.buffers(), strict=True):
            copied.copy_(statistic)

    def _parts(self) -> list[PlaneRecNet | torch.optim.Optimizer]:
        return [self.network, self.result, *self.optimisers]

    def save(self, out: Path, identity: str) -> None:
        save_network(self.result, out / WEIGHTS_NAME)
        with atomic_file(out / STATE_NAME) as file:
            torch.save(
                {"identity": identity, "step": self.step, "parts": [x.state_dict() for x in self._parts()]}, file
            )

    def resume(self, out: Path, identity: str) -> None:
        path = out / STATE_NAME
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            same = state["identity"] == identity
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise NeuralPlaneError(f"{path} is damaged; choose another folder, or pass --overwrite") from error
        if not same:
            raise NeuralPlaneError(
                f"{out} holds a run with other data or settings; choose another, or pass --overwrite"
            )
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
        self.step = state["step"]
        report(f"resuming after step {self.step}")


def train(
    trainer: Trainer, load: LoadBatch, count: int, out: Path, data_identity: str, seed: int = 0, overwrite: bool = False
) -> Path:
    """Train on `count` examples, saving to `out` every minute, and return the file of weights."""
    recipe = trainer.recipe
    identity = repr((data_identity, trainer.network.variant, recipe, seed))
    if not overwrite and (out / STATE_NAME).exists():
        trainer.resume(out, identity)
    elif not overwrite and (out / WEIGHTS_NAME).exists():
        raise NeuralPlaneError(f"{out / WEIGHTS_NAME} exists; choose another folder, or pass --overwrite")
    out.mkdir(parents=True, exist_ok=True)
    saved_at, recent = time.monotonic(), defaultdict[str, list[float]](list)
    for step in track(range(trainer.step, recipe.steps), "training"):
        rng = np.random.default_rng([seed, 1, step])
        for name, value in trainer.learn(*load(batch_numbers(step, recipe.batch, count, seed), rng), rng).items():
            recent[name].append(value)
        if trainer.step == recipe.steps or time.monotonic() > saved_at + SAVE_EVERY_S:
            if not recent or not all(x.isfinite().all() for x in trainer.result.buffers()):
                raise NeuralPlaneError(
                    f"the loss is not finite at step {trainer.step}; train again with a lower --rate"
                )
            trainer.save(out, identity)
            losses = ", ".join(f"{name} {np.mean(values):.3f}" for name, values in recent.items())
            report(f"step {trainer.step} of {recipe.steps}: {losses}")
            saved_at = time.monotonic()
            recent.clear()
    return out / WEIGHTS_NAME
