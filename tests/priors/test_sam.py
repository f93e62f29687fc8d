import re

import numpy as np
import pytest
import torch

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.priors.masks import segment
from neuralplane.priors.sam_models import load_sam

CPU = torch.device("cpu")
# From the names in transformers to those of the original checkpoints, applied in order.
RENAMES = [
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed.projection", "patch_embed.proj"),
    (r"image_encoder.layers", "image_encoder.blocks"),
    (r"neck.conv1", "neck.0"),
    (r"neck.layer_norm1", "neck.1"),
    (r"neck.conv2", "neck.2"),
    (r"neck.layer_norm2", "neck.3"),
    (r"mask_embed.conv1", "mask_downscaling.0"),
    (r"mask_embed.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed.conv2", "mask_downscaling.3"),
    (r"mask_embed.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed.conv3", "mask_downscaling.6"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"(hypernetworks_mlps.\d|iou_prediction_head).layers.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (
        r".*shared_(image_)?embedding.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
]


def picture_on_a_wall():
    image = np.full((240, 320, 3), 200, np.uint8)
    image[60:160, 180:280] = 150, 40, 30
    return image, image[::4, ::4, 0] == 150


@pytest.mark.parametrize("bfloat16", [False, True])
def test_the_default_sam_separates_a_picture_from_its_wall_in_each_image_of_a_batch(monkeypatch, bfloat16):
    monkeypatch.setattr("neuralplane.base.networks.has_bfloat16", lambda device: bfloat16)
    image, picture = picture_on_a_wall()
    images, pictures = np.stack([image, image[:, ::-1]]), [picture, picture[:, ::-1]]
    with torch.inference_mode():
        decoders = load_sam("facebook/sam2.1-hiera-tiny", 512, CPU)(images)
    for decode, image, picture, column in zip(decoders, images, pictures, (57, 22), strict=True):
        parts = segment(decode, image, np.ones_like(picture), 16, 20)
        part = parts[27, column]
        assert part > 0 and ((parts == part) & picture).sum() > 0.85 * ((parts == part) | picture).sum()


def test_an_original_checkpoint_gives_the_masks_of_its_hub_copy(tmp_path, monkeypatch):
    from transformers import SamModel

    monkeypatch.setattr("neuralplane.base.networks.has_bfloat16", lambda device: False)
    state = {}
    for name, weight in SamModel.from_pretrained("facebook/sam-vit-base").state_dict().items():
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        state[name] = weight
    torch.save(state, tmp_path / "sam.pth")
    image, picture = picture_on_a_wall()
    with torch.inference_mode():
        hub, original = (
            load_sam(name, 512, CPU)(image[None])[0](np.array([[0.72, 0.45]]))[0] > 0
            for name in ("facebook/sam-vit-base", str(tmp_path / "sam.pth"))
        )
    assert (hub != original).float().mean() < 0.001
    assert original.float().mean(dim=(2, 3)).min().item() == pytest.approx(picture.mean(), rel=0.1)


class Intruder:
    def __reduce__(self):
        return print, ("unpickled",)


def test_a_checkpoint_is_never_unpickled_and_another_model_is_refused(tmp_path, capsys):
    torch.save({"image_encoder.pos_embed": Intruder()}, tmp_path / "sam.pth")
    with pytest.raises(NeuralPlaneError, match="not an original SAM checkpoint"):
        load_sam(str(tmp_path / "sam.pth"), 512, CPU)
    assert "unpickled" not in capsys.readouterr().out
    with pytest.raises(NeuralPlaneError, match="not a SAM"):
        load_sam("facebook/dinov2-small", 512, CPU)
