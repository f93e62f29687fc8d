"""Time the shipped model on a 640 × 480 frame, and a ResNet's attention with the shrink before and after its 1 × 1.

Memory is the peak of the tensors that the step allocates, from PyTorch's profiler.
"""

import statistics
import time
from collections.abc import Callable
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from neuralplane import synthetic
from neuralplane.planerecnet.checkpoints import load_network
from neuralplane.planerecnet.depth_decoder import shrunk_masks
from neuralplane.planerecnet.heads import resize
from neuralplane.planerecnet.network import PlaneRecNet
from neuralplane.planerecnet.predictor import Predictor
from neuralplane.planerecnet.variants import RESNET_50

CPU = torch.device("cpu")


def seconds(function: Callable[[], object], repeats: int) -> str:
    """Medians, after a call to warm up."""
    times = []
    for _ in range(repeats + 1):
        wall, cpu = time.perf_counter(), time.process_time()
        function()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = map(statistics.median, zip(*times[1:], strict=True))
    return f"{wall:.3f} s ({cpu:.3f} s of CPU)"


def peak_megabytes(function: Callable[[], object]) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        function()
    events = sorted(profile.events(), key=lambda event: event.time_range.start)
    return max(accumulate(event.self_cpu_memory_usage for event in events)) / 1e6


@torch.inference_mode()
def main() -> None:
    room = synthetic.showcase_room()
    frame = synthetic.render_capture(room, synthetic.walk(room, 40), size=(640, 480)).frames[0]
    image, small = frame.read_colour(), Predictor(load_network(), CPU)
    print(f"{torch.get_num_threads()} threads")
    print("small, a frame:", seconds(lambda: small(image, frame.intrinsics), 9))

    resnet = Predictor(PlaneRecNet(RESNET_50), CPU)
    print("ResNet-50 with random weights, a frame:", seconds(lambda: resnet(image, frame.intrinsics), 1))
    mix, kernels, features = (
        resnet.network.depth_decoder.conv1x1,
        torch.randn(1, 3728, 128),
        torch.rand(1, 128, 120, 160),
    )

    def shrink_first() -> Tensor:
        return mix(shrunk_masks(kernels, features, (30, 40)))

    def shrink_last() -> Tensor:
        return resize(mix((kernels @ features.flatten(2)).sigmoid_().unflatten(2, (120, 160))), (30, 40))

    np.testing.assert_allclose(shrink_first(), shrink_last(), atol=1e-4)
    for function in (shrink_last, shrink_first):
        print(f"attention, {function.__name__}: {seconds(function, 3)}, {peak_megabytes(function):.0f} MB")
