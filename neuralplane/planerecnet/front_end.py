"""PlaneRecNet in place of the normal head and SAM: its masks are the parts, and its normals and depth the priors."""

import cv2
import numpy as np
import torch

from neuralplane.base.config import NormalsConfig, PlaneRecNetConfig
from neuralplane.base.geometry import pixel_rays, resize_intrinsics, unit
from neuralplane.base.networks import network_map
from neuralplane.base.normals import fit_normals
from neuralplane.base.records import MAP_STRIDE, ImagePriors, Parts, PriorsAndParts, Views
from neuralplane.base.upright import quarter_turns, turn_intrinsics, turned_from_camera
from neuralplane.planerecnet.checkpoints import load_network
from neuralplane.planerecnet.network import Size
from neuralplane.planerecnet.predictor import Prediction, Predictor
from neuralplane.priors.backbone import Backbone
from neuralplane.priors.labels import load_label_head, surest_labels
from neuralplane.priors.network import patch_grid
from neuralplane.priors.orientation import find_up
from neuralplane.priors.supplied import put_in, supplied_normals

WINDOW_SHARE = 1 / 14  # of the image's side, for the normals of the depth
PLANE_ERROR, CLUTTER_ERROR = 0.1, 0.4  # radians
SAME_PLANE_COS = np.cos(np.radians(15))
LABEL_PATCHES = 200


def _normals_of_depth(prediction: Prediction, depth: np.ndarray, labels: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Each mask's plane, trusted less where the depth bends away from it, and elsewhere the depth's own slope."""
    local = fit_normals(depth, np.ones_like(depth), rays, max(3, round(WINDOW_SHARE * depth.size**0.5) | 1))[0]
    normals = np.where(labels[..., None] > 0, np.vstack([np.zeros(3), prediction.normals])[labels], local)
    error = np.where(labels > 0, PLANE_ERROR + 0.4 * np.linalg.norm(normals - local, axis=2), CLUTTER_ERROR)
    return np.dstack([normals, error])


def _evened(normal_map: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each mask takes its median normal, but for pixels that plainly show something else."""
    normals = unit(normal_map[..., :3])
    for number in np.unique(labels[labels > 0]):
        median = unit(np.median(normals[labels == number], axis=0))
        normals[(labels == number) & (normals @ median > SAME_PLANE_COS)] = median
    return np.dstack([normals, normal_map[..., 3]])


def view_maps(prediction: Prediction, intrinsics: np.ndarray, size: Size) -> np.ndarray:
    """Normal (3), its expected error, log depth and part as six channels, at the `size` that `intrinsics` are for."""
    depth, labels = prediction.depth(size), prediction.labels(size)
    if prediction.normal_map is None:
        maps = _normals_of_depth(prediction, depth, labels, pixel_rays(intrinsics, size))
    else:
        maps = _evened(cv2.resize(prediction.normal_map, size), labels)
    return np.dstack([maps, np.log(depth), labels])


def _upright_maps(predictor: Predictor, views: Views, view: int, turns: int) -> np.ndarray:
    """`view_maps` of the view without its padding, after `turns` turns."""
    width, height = views.filled_size[view].tolist()
    image = np.ascontiguousarray(np.rot90(views.images[view, :height, :width], turns))
    intrinsics = turn_intrinsics(views.cameras.intrinsics[view], (width, height), turns)
    size, small = (image.shape[1], image.shape[0]), (image.shape[1] // MAP_STRIDE, image.shape[0] // MAP_STRIDE)
    return view_maps(predictor(image, intrinsics), resize_intrinsics(intrinsics, size, small), small)


def predict_priors_and_parts(
    views: Views, normals: NormalsConfig, config: PlaneRecNetConfig, device: torch.device
) -> PriorsAndParts:
    predictor = Predictor(load_network(config.weights), device, backbone=normals.backbone)
    backbone, label_head = predictor.encoder.frozen or Backbone(normals.backbone).to(device), load_label_head(device)
    up, labels = find_up(views, backbone), np.zeros(views.valid.shape, np.uint8)
    turns, maps = quarter_turns(views.cameras, up), np.zeros((*views.valid.shape, 6), np.float16)
    supplied = supplied_normals(normals.source, views, turns) if normals.source else None

    def predict(view: int) -> None:
        filled = np.rot90(_upright_maps(predictor, views, view, turns[view]), -turns[view])
        filled[..., :3] = filled[..., :3] @ turned_from_camera(turns[view])
        padding = [(0, whole - part) for whole, part in zip(maps.shape[1:], filled.shape, strict=True)]
        maps[view] = np.pad(filled, padding, mode="edge")
        upright = np.ascontiguousarray(np.rot90(views.images[view], turns[view]))
        features = backbone(upright[None], patch_grid((upright.shape[1], upright.shape[0]), LABEL_PATCHES))
        labels[view] = surest_labels(
            label_head(features)[0].rot90(-turns[view], (1, 2)).cpu().numpy(), views.cameras.shrunk().size
        )

    network_map(predict, range(len(maps)), "PlaneRecNet")
    put_in(maps, supplied)
    parts = Parts(maps[..., 5].astype(np.int16) * views.valid)
    return PriorsAndParts(ImagePriors(maps[..., :3], maps[..., 3], maps[..., 4], labels, up), parts)
