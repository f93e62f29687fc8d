"""Images in; masks, depth and the planes fitted to that depth out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from neuralplane.base.config import NormalsConfig
from neuralplane.base.geometry import pixel_rays, resize_intrinsics
from neuralplane.planerecnet.detection import detect
from neuralplane.planerecnet.labels import mask_plane
from neuralplane.planerecnet.network import Encoder, Outputs, PlaneRecNet, Size, input_size, stretch, target_size

MAX_PLANAR_DEPTH = 10.0


@dataclass(frozen=True)
class Prediction:
    """K planes, best first; K may be 0. The maps cover the whole image, and can be had at any size."""

    scores: np.ndarray  # (K,)
    normals: np.ndarray  # (K, 3) in the camera's frame, facing it
    offsets: np.ndarray  # (K,) with n·x + d = 0, in the depth's unit
    soft_masks: np.ndarray  # (K, h, w)
    mask_threshold: float
    coarse_depth: np.ndarray  # in metres if the network is metric, or else with a median of 1
    normal_map: np.ndarray | None = None  # (h, w, 4), as in `Outputs`

    def masks(self, size: Size) -> Iterator[np.ndarray]:
        """They may overlap."""
        return (cv2.resize(soft, size) > self.mask_threshold for soft in self.soft_masks)

    def labels(self, size: Size) -> np.ndarray:
        """Each pixel's best plane, counted from 1; 0 outside all masks."""
        labels = np.zeros(size[::-1], np.uint8)
        for number, mask in enumerate(self.masks(size), 1):
            labels[mask & (labels == 0)] = number
        return labels

    def depth(self, size: Size) -> np.ndarray:
        return cv2.resize(self.coarse_depth, size)

    def planar_depth(self, size: Size, intrinsics: np.ndarray) -> np.ndarray:
        """The paper's "+ PD": each mask takes its plane's depth, or 0 where that is behind the camera or very far."""
        depth, rays = self.depth(size), pixel_rays(intrinsics, size)
        for mask, normal, offset in zip(self.masks(size), self.normals, self.offsets, strict=True):
            facing = -rays[mask] @ normal
            depth[mask] = np.where(offset < MAX_PLANAR_DEPTH * facing, offset / facing.clip(1e-9), 0)
        return depth


def fit_prediction(
    soft_masks: np.ndarray, scores: np.ndarray, depth: np.ndarray, intrinsics: np.ndarray, mask_threshold: float
) -> Prediction:
    """`intrinsics` are at the size of `depth`."""
    size = depth.shape[1], depth.shape[0]
    points = pixel_rays(intrinsics, size) * depth[..., None]
    masks = [cv2.resize(soft, size) > mask_threshold for soft in soft_masks]
    kept = [index for index, mask in enumerate(masks) if mask.sum() >= 3]
    planes = np.array([np.append(*mask_plane(points, masks[index])) for index in kept]).reshape(-1, 4)
    return Prediction(scores[kept], planes[:, :3], planes[:, 3], soft_masks[kept], mask_threshold, depth)


class Predictor:
    def __init__(
        self,
        network: PlaneRecNet,
        device: torch.device,
        thresholds: tuple[float, float] | None = None,
        backbone: str = NormalsConfig.backbone,
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self.device, self.thresholds = device, thresholds or network.variant.thresholds
        self.encoder = Encoder(network.variant, device, backbone)

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, intrinsics: np.ndarray) -> Prediction:
        """`image` is RGB bytes, upright."""
        variant, size = self.network.variant, (image.shape[1], image.shape[0])
        stretched = input_size(variant, size)
        grid = target_size(variant, stretched)
        rays = torch.from_numpy(pixel_rays(resize_intrinsics(intrinsics, size, grid), grid)).to(self.device)
        return self.read(self.network(self.encoder(stretch(image, stretched)[None]), rays[None]), intrinsics, size)

    def read(self, outputs: Outputs, intrinsics: np.ndarray, size: Size) -> Prediction:
        """From the outputs for one image, of `size`."""
        logits, kernels, mask_features, depths = (x[0] for x in outputs[:4])
        found = detect(logits, kernels, mask_features, self.network.variant, self.thresholds)
        soft_masks, scores = (x.cpu().numpy() for x in found)
        depth = depths[0].clamp(min=1e-6).cpu().numpy()
        depth = depth if self.network.metric else depth / np.median(depth)
        intrinsics = resize_intrinsics(intrinsics, size, depth.shape[::-1])
        prediction = fit_prediction(soft_masks, scores, depth, intrinsics, self.thresholds[0])
        if outputs.normal_map is None:
            return prediction
        return replace(prediction, normal_map=outputs.normal_map[0].permute(1, 2, 0).contiguous().cpu().numpy())
