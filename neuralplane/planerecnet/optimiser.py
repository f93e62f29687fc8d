"""The optimisers and their schedules."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from neuralplane.planerecnet.variants import Recipe


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1, by the quintic Newton-Schulz iteration of Jordan et al."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """PyTorch's own takes no convolutions, and works in bfloat16, which most CPUs only emulate."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.1, momentum: float = 0.9) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
            mean.lerp_(weight.grad, 1 - group["momentum"])
            update = orthogonalise(weight.grad.lerp(mean, group["momentum"]).flatten(1))
            # At this size an update is about as large as Adam's, so the two share a rate.
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=0.2 * max(update.shape) ** 0.5 * group["lr"])


def make_optimisers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Their rates are set at each step, from `rate_at`."""
    if not recipe.muon:
        return [torch.optim.Adam(network.parameters())]
    matrices, others = list[Tensor](), list[Tensor]()
    for weight in network.parameters():
        (matrices if weight.ndim > 1 and min(weight.shape[:2]) >= 8 else others).append(weight)
    return [Muon(matrices), torch.optim.AdamW(others, betas=(0.9, 0.98), fused=True)]


def rate_at(step: int, recipe: Recipe) -> float:
    """The authors' warm-up and drops are kept as shares of the run: 2,000, 62,500 and 100,000 steps of 125,000."""
    done = step / recipe.steps
    warmth = min(1.0, 0.01 + 0.99 * done / 0.016)
    return (
        recipe.rate * warmth * (min(1.0, 1.5 * (1 - done)) if recipe.muon else 0.1 ** ((done >= 0.5) + (done >= 0.8)))
    )
