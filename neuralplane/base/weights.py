"""Loading of pretrained models from the Hugging Face hub or a folder."""

from collections.abc import Callable
from typing import Any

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
