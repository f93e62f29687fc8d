"""The method, stage by stage. A stage's key holds those of what it reads, so a change reruns only its dependants."""

from dataclasses import dataclass

import numpy as np
import torch

from neuralplane import __version__
from neuralplane.base.capture import Capture
from neuralplane.base.config import Config
from neuralplane.base.records import (
    CameraPath,
    DenseDepth,
    ImagePriors,
    Keypoints,
    Parts,
    Primitives,
    PriorsAndParts,
    Surface,
    Views,
)
from neuralplane.capture.views import choose_views, read_sensor_depth
from neuralplane.image_priors.predict import predict_priors
from neuralplane.image_priors.supplied import source_fingerprint
from neuralplane.keypoints.find import find_keypoints, spot_check
from neuralplane.local_depth.estimate import check_normals, estimate_depth
from neuralplane.local_depth.scale import estimate_scale, refine_up
from neuralplane.local_planes.parts import find_parts
from neuralplane.local_planes.primitives import find_primitives
from neuralplane.neural_field.hash_grid import import_tinycudann
from neuralplane.neural_field.train import fit_field
from neuralplane.pipeline.store import Store, code_fingerprint, digest
from neuralplane.plane_map.reconstruction import Reconstruction


@dataclass(frozen=True)
class Prepared:
    """All that the field is trained on, and what its surface needs to become a map."""

    key: str
    path: CameraPath
    views: Views
    dense: DenseDepth
    parts: Parts
    primitives: Primitives
    up: np.ndarray
    metres_per_unit: float
    measured: bool

    def finish(self, surface: Surface) -> Reconstruction:
        scale = np.array(self.metres_per_unit), np.array(self.measured)
        return Reconstruction(self.path, self.views, self.dense, self.parts, surface, self.up, *scale)


def _front_end(
    views: Views, views_key: str, config: Config, store: Store, device: torch.device
) -> tuple[str, ImagePriors, Parts]:
    """Normals and masks, and the key of the normals. No later stage knows which networks made them."""
    if config.planerecnet.enabled:
        from neuralplane.planerecnet.front_end import predict_priors_and_parts

        key = digest(views_key, config.normals, config.planerecnet, source_fingerprint(config.planerecnet.weights))
        both = store.stage("planerecnet", key, PriorsAndParts, lambda: predict_priors_and_parts(views, config, device))
        return key, both.priors, both.parts
    key = digest(views_key, config.normals, source_fingerprint(config.normals.source))
    priors = store.stage("normals", key, ImagePriors, lambda: predict_priors(views, config.normals, device))
    parts_key = digest(key, config.sam, source_fingerprint(config.sam.model))
    return key, priors, store.stage("masks", parts_key, Parts, lambda: find_parts(views, priors, config.sam, device))


def prepare(capture: Capture, config: Config, store: Store, device: torch.device, seed: int) -> Prepared:
    if config.field.enabled and config.field.tinycudann:
        import_tinycudann(device)  # refused now, not after the slow stages
    views_key = digest(__version__, code_fingerprint(), capture.fingerprint, capture.metric, config.capture)
    views = store.stage("views", views_key, Views, lambda: choose_views(capture, config.capture))
    sensor = read_sensor_depth(capture, views) if config.dense.use_depth else None

    path = capture.camera_path()
    poses = path.world_from_camera

    def match() -> Keypoints:
        if sensor is None:
            return find_keypoints(views, poses, config.keypoints, capture.recovered)
        return spot_check(views, poses, config.keypoints)

    keypoints_key = digest(views_key, config.keypoints, sensor is None)
    keypoints = store.stage("keypoints", keypoints_key, Keypoints, match)

    priors_key, priors, parts = _front_end(views, views_key, config, store, device)

    def estimate() -> DenseDepth:
        if config.normals.source:
            check_normals(views, priors, keypoints, sensor, config.dense)
        return estimate_depth(views, priors, keypoints, sensor, config.dense)

    key = digest(keypoints_key, priors_key, config.dense, sensor is not None and capture.depth_fingerprint())
    dense = store.stage("depth", key, DenseDepth, estimate)

    up, measured = refine_up(priors.up, dense), capture.metric or config.capture.metres_per_unit > 0
    scale = 1.0 if measured else estimate_scale(dense, up)
    dense = dense.scaled(scale)

    key = digest(key, config.sam, source_fingerprint(config.sam.model), config.primitives, seed)
    primitives = store.stage(
        "primitives", key, Primitives, lambda: find_primitives(dense, parts, views.valid, config.primitives, seed)
    )
    return Prepared(key, path, views, dense, parts, primitives, up, float(views.scale * scale), measured)


def run_stages(capture: Capture, config: Config, store: Store, device: torch.device, seed: int) -> Reconstruction:
    ready = prepare(capture, config, store, device, seed)

    def fit() -> Surface:
        return fit_field(ready.views.colours(), ready.dense, ready.primitives, config.field, device, seed)

    return ready.finish(store.stage("field", digest(ready.key, config.field), Surface, fit))
