"""How well other views match one at each step of a sweep: Numba on the CPU, and Triton on CUDA."""

import numpy as np
import torch

from neuralplane.stereo.correlation import cpu
from neuralplane.stereo.correlation.comparison import Comparison


def correlate(comparison: Comparison, device: torch.device) -> np.ndarray:
    """See `reference.correlate`."""
    if device.type == "cpu":
        return cpu.correlate(comparison)
    from neuralplane.stereo.correlation import gpu  # Triton is not on every platform

    return gpu.correlate(comparison, device)
