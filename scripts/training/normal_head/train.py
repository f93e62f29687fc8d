"""Train the normal head on cached features, and write the weights that the package ships.

usage: python -m scripts.training.normal_head.train CACHE_DIR [STEPS]

NYU images from number 1400 on are held out, and their error is printed at the end.
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from neuralplane.priors.network import HEAD_WEIGHTS, NormalHead, Prediction

BATCH = 6
FIRST_HELD_OUT = "nyu-01400"


def load(paths: list[Path]) -> tuple[Tensor, Tensor, Tensor]:
    samples = [load_file(path) for path in paths]
    features, rays, targets = (
        torch.stack([x[name] for x in samples]).float() for name in ("features", "rays", "targets")
    )
    return features, rays, targets


def mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1)


def chord(prediction: Prediction, targets: Tensor) -> Tensor:
    """The distance between unit normals: the angle when small, and gentler on wrong labels when large."""
    return ((prediction.normals - targets[..., :3]).square().sum(-1) + 1e-4).sqrt()


def loss(prediction: Prediction, targets: Tensor) -> Tensor:
    normal_weight, known = targets[..., 4], targets[..., 5]
    error = chord(prediction, targets)
    # The square root favours being exact on planes over being roughly right on clutter.
    total = mean(error + 0.5 * (error + 0.02).sqrt(), normal_weight)
    total = total + 0.3 * mean((prediction.error - error.detach()).abs(), known)
    gap = prediction.log_depth - targets[..., 3]
    level = (gap * known).sum((1, 2), keepdim=True) / known.sum((1, 2), keepdim=True).clamp(min=1)
    total = total + mean((gap - level).abs(), known)
    for step in (2, 8):
        total = total + mean((gap[:, step:] - gap[:, :-step]).abs(), known[:, step:] * known[:, :-step])
        total = total + mean((gap[..., step:] - gap[..., :-step]).abs(), known[..., step:] * known[..., :-step])
    return total


def main(cache: Path, steps: int) -> None:
    torch.manual_seed(0)
    paths = sorted(cache.glob("*.safetensors"))
    training = [path for path in paths if path.name < FIRST_HELD_OUT]
    held_out = [path for path in paths if path.name >= FIRST_HELD_OUT and path.stem.endswith("0")]
    head = NormalHead()
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.1, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, total_steps=steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    running = 0.0
    for step in range(1, steps + 1):
        features, rays, targets = load([training[index] for index in torch.randint(len(training), (BATCH,))])
        features *= (torch.rand(BATCH, 1, 1, features.shape[-1]) > 0.1) / 0.9
        value = loss(head(features, rays), targets)
        optimiser.zero_grad()
        value.backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        running += value.item() / 100
        if step % 100 == 0:
            print(f"step {step}: loss {running:.3f}", flush=True)
            running = 0.0
        if step % 500 == 0 or step == steps:
            save_file({name: weight.half().contiguous() for name, weight in head.state_dict().items()}, HEAD_WEIGHTS)
    if held_out:
        features, rays, targets = load(held_out)
        with torch.no_grad():
            angle = torch.rad2deg(2 * (chord(head(features, rays), targets) / 2).clamp(max=1).asin())
        flat = angle[targets[..., 4] == 1]
        print(f"held-out flat pixels: mean {flat.mean():.1f}°, median {flat.median():.1f}°")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 6000)
