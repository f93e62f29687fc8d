"""Adam on the entries that a step has touched. PyTorch's own optimisers take two seconds to import."""

from collections.abc import Mapping
from typing import Self

from torch import nn

from neuralplane.field.kernels import table_zeros, touched_adam


class Optimiser(nn.Module):
    """A module, so that its moments are saved in a checkpoint."""

    def __init__(self, rates: Mapping[nn.Parameter, float]) -> None:
        super().__init__()
        self.rates = dict(rates)
        for number, parameter in enumerate(rates):
            self.register_buffer(f"moments_{number}", table_zeros((2, parameter.numel()), parameter.device))

    @classmethod
    def of(cls, *parts: tuple[nn.Module, float]) -> Self:
        """Each parameter learns at the rate of the last part that holds it."""
        return cls({parameter: rate for part, rate in parts for parameter in part.parameters()})

    def step(self, progress: float) -> None:
        """Apply and clear the gradients. The rates fall towards the schedule's end, where `progress` is 1."""
        decay = min(1.0, 0.05 + 1.6 * (1 - progress))
        for (parameter, rate), moments in zip(self.rates.items(), self.buffers(), strict=True):
            if parameter.grad is not None:
                touched_adam(parameter.data, parameter.grad, moments, rate * decay)
