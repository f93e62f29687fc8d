"""Pretrained models: loading them from the Hugging Face hub or a folder, and the input that they expect."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from neuralplane.base.errors import NeuralPlaneError

WEIGHTS = "model.safetensors"


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn a failure to fetch or read a model into a message."""
    try:
        yield
    except Exception as error:  # the hub client, its HTTP library and safetensors share no base class
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise NeuralPlaneError(
            f"cannot load the model '{name}' ({cause}); check the name and the connection to huggingface.co, "
            "or set a folder that holds the model"
        ) from error


def is_cached(name: str) -> bool:
    """Whether the weights need no connection. Left to itself, the hub's client asks for newer ones at every run."""
    from huggingface_hub import try_to_load_from_cache

    return Path(name).is_dir() or isinstance(try_to_load_from_cache(name, WEIGHTS), str)


def weights_file(name: str) -> Path:
    """Of a model in a folder or on the hub."""
    from huggingface_hub import hf_hub_download

    if Path(name).is_dir():
        return Path(name, WEIGHTS)
    return Path(hf_hub_download(name, WEIGHTS, local_files_only=is_cached(name)))


def network_input(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """RGB bytes (B, H, W, 3) resized to `size` and scaled by ImageNet's statistics, as (B, 3, height, width)."""
    resized = np.stack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images])
    mean, deviation = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
    return (np.ascontiguousarray(resized.transpose(0, 3, 1, 2)) - mean) / deviation
