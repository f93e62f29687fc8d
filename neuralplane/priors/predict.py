"""Normals and relative depth for every view, with each frame turned upright for the network."""

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from neuralplane.base.config import NormalsConfig
from neuralplane.base.geometry import unit
from neuralplane.base.networks import network_map
from neuralplane.base.records import ImagePriors, Views
from neuralplane.base.upright import batches_by_turn, quarter_turns, turn_intrinsics, turned_from_camera
from neuralplane.priors.backbone import Backbone
from neuralplane.priors.labels import load_label_head, surest_labels
from neuralplane.priors.network import HEAD_WEIGHTS, NormalHead, patch_grid, patch_rays
from neuralplane.priors.orientation import find_up
from neuralplane.priors.supplied import put_in, supplied_normals


class Predictor:
    def __init__(self, backbone: str, device: torch.device) -> None:
        self.device = device
        self.backbone = Backbone(backbone).to(device)
        self.head = NormalHead().to(device).eval()
        self.head.load_state_dict(load_file(HEAD_WEIGHTS))
        self.label_head = load_label_head(device)

    @torch.inference_mode()
    def __call__(
        self, images: np.ndarray, intrinsics: np.ndarray, turns: int, patches: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Normal (3), error and log depth as five channels, and the labels' logits, seen after `turns` turns."""
        intrinsics = turn_intrinsics(intrinsics, (images.shape[2], images.shape[1]), turns)
        images = np.ascontiguousarray(np.rot90(images, turns, axes=(1, 2)))
        size = images.shape[2], images.shape[1]
        grid = patch_grid(size, patches)
        rays = torch.stack([patch_rays(matrix, size, grid) for matrix in intrinsics]).to(self.device)
        features = self.backbone(images, grid)
        normals, log_depth, error = (x.cpu().numpy() for x in self.head(features, rays))
        maps = np.concatenate([normals @ turned_from_camera(turns), error[..., None], log_depth[..., None]], axis=-1)
        logits = self.label_head(features).rot90(-turns, (2, 3)).cpu().numpy()
        return np.ascontiguousarray(np.rot90(maps, -turns, axes=(1, 2)), np.float32), logits


def predict_priors(views: Views, config: NormalsConfig, device: torch.device) -> ImagePriors:
    predictor = Predictor(config.backbone, device)
    up = find_up(views, predictor.backbone)
    turns, cameras = quarter_turns(views.cameras, up), views.cameras
    supplied = supplied_normals(config.source, views, turns) if config.source else None
    batches = batches_by_turn(np.arange(len(turns)), turns, 1 if device.type == "cpu" else 32)
    maps, labels = np.zeros((*views.valid.shape, 5), np.float16), np.zeros(views.valid.shape, np.uint8)

    def predict(batch: np.ndarray) -> None:
        predicted = predictor(views.images[batch], cameras.intrinsics[batch], turns[batch[0]], config.patches)
        for view, channels, logits in zip(batch, *predicted, strict=True):
            labels[view] = surest_labels(logits, cameras.shrunk().size)
            resized = np.dstack([cv2.resize(channels[..., k], cameras.shrunk().size) for k in range(5)])
            maps[view] = np.dstack([unit(resized[..., :3]), resized[..., 3:]])

    network_map(predict, batches, "normals")
    put_in(maps, supplied)
    return ImagePriors(maps[..., :3], maps[..., 3], maps[..., 4], labels, up)
