"""Pretrained models: loading them from the Hugging Face hub or a folder, and the input that they expect."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from neuralplane.base.errors import NeuralPlaneError


def load_pretrained(from_pretrained: Callable[..., Any], name: str, **options: Any) -> Any:
    """Call a transformers `from_pretrained` quietly, and turn a failure into a message."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return from_pretrained(name, **options)
    except Exception as error:  # the hub client, its HTTP library and safetensors share no base class
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise NeuralPlaneError(
            f"cannot load the model '{name}' ({cause}); check the name and the connection to huggingface.co, "
            "or set a folder that holds the model"
        ) from error


def network_input(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """RGB bytes (B, H, W, 3) resized to `size` and scaled by ImageNet's statistics, as (B, 3, height, width)."""
    resized = np.stack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images])
    return ((resized / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32).transpose(0, 3, 1, 2)
