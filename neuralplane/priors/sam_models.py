"""SAM in its three packagings, behind one interface."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.networks import low_precision
from neuralplane.priors.weights import is_cached, loading, network_input

# Points (P, 2) from 0 to 1 across the image give logits (P, 3, m, m) over the whole image, and predicted IoUs (P, 3).
Decoder = Callable[[np.ndarray], tuple[Tensor, Tensor]]
# Upright RGB images (B, H, W, 3) are encoded together, and each can then be prompted many times.
Sam = Callable[[np.ndarray], list[Decoder]]


def _pixels(images: np.ndarray, size: int, device: torch.device) -> Tensor:
    return torch.from_numpy(network_input(images, (size, size))).to(device)


def _prompts(points: np.ndarray, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    coordinates = torch.tensor(points * size - 0.5, dtype=torch.float32, device=device)[:, None]
    return coordinates, torch.ones(len(points), 1, dtype=torch.long, device=device)


def load_pretrained(from_pretrained: Callable[..., Any], name: str, **options: Any) -> Any:
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with loading(name):
        return from_pretrained(name, local_files_only=is_cached(name), **options)


def _from_transformers(name: str, size: int, device: torch.device) -> Sam:
    from transformers import PreTrainedConfig, Sam2Config, Sam2Model, SamModel

    kind = load_pretrained(PreTrainedConfig.get_config_dict, name)[0].get("model_type")
    model: Any
    if kind in ("sam2", "sam2_video"):
        size = size // 32 * 32  # Hiera's windows must tile the image
        config = load_pretrained(Sam2Config.from_pretrained, name)
        config.prompt_encoder_config.image_size = size
        config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
        model = load_pretrained(Sam2Model.from_pretrained, name, config=config)
    elif kind == "sam":
        model = load_pretrained(SamModel.from_pretrained, name)
        size = model.config.vision_config.image_size  # its position embeddings fit no other
    else:
        raise NeuralPlaneError(f"'{name}' is not a SAM or SAM 2 model; set sam.model to one that is")
    model = model.eval().to(device)

    def decode(embeddings: Any, points: np.ndarray) -> tuple[Tensor, Tensor]:
        coordinates, labels = _prompts(points, size, device)
        with low_precision(device):
            output = model(image_embeddings=embeddings, input_points=coordinates[None], input_labels=labels[None])
        return output.pred_masks[0], output.iou_scores[0]

    def encode(images: np.ndarray) -> list[Decoder]:
        with low_precision(device):
            found = model.get_image_embeddings(_pixels(images, size, device))
        each = found.split(1) if kind == "sam" else map(list, zip(*(level.split(1) for level in found), strict=True))
        return [partial(decode, embeddings) for embeddings in each]

    return encode


def _from_checkpoint(path: Path, device: torch.device) -> Sam:
    try:
        from segment_anything import sam_model_registry
    except ImportError as error:
        raise NeuralPlaneError(f"{path} needs an extra; install neuralplane with [segment-anything]") from error
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        width = state["image_encoder.pos_embed"].shape[-1]
        model = sam_model_registry[{768: "vit_b", 1024: "vit_l", 1280: "vit_h"}[width]]()
        model.load_state_dict(state)
    except (OSError, EOFError, KeyError, RuntimeError, TypeError, pickle.UnpicklingError) as error:
        raise NeuralPlaneError(f"{path} is missing or is not an original SAM checkpoint; download it again") from error
    model, size = model.eval().to(device), model.image_encoder.img_size

    def decode(embeddings: Tensor, points: np.ndarray) -> tuple[Tensor, Tensor]:
        sparse, dense = model.prompt_encoder(points=_prompts(points, size, device), boxes=None, masks=None)
        return model.mask_decoder(embeddings, model.prompt_encoder.get_dense_pe(), sparse, dense, True)

    def encode(images: np.ndarray) -> list[Decoder]:
        """One at a time: ViT-H's attention takes gigabytes for each."""
        return [partial(decode, model.image_encoder(x)) for x in _pixels(images, size, device).split(1)]

    return encode


def load_sam(name: str, size: int, device: torch.device) -> Sam:
    return _from_checkpoint(Path(name), device) if name.endswith(".pth") else _from_transformers(name, size, device)
