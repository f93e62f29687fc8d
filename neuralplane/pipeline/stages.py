"""The method, stage by stage. A stage's key holds those of what it reads, so a change reruns only its dependants."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from neuralplane import __version__
from neuralplane.base.capture import Capture
from neuralplane.base.config import Config
from neuralplane.base.records import CameraPath, DenseDepth, ImagePriors, Keypoints, Parts, Primitives, Surface, Views
from neuralplane.capture.views import choose_views, read_sensor_depth
from neuralplane.image_priors.predict import predict_priors
from neuralplane.image_priors.supplied import source_fingerprint
from neuralplane.keypoints.find import find_keypoints
from neuralplane.local_depth.estimate import check_normals, estimate_depth
from neuralplane.local_depth.scale import estimate_scale, refine_up
from neuralplane.local_planes.parts import find_parts
from neuralplane.local_planes.primitives import find_primitives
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


def prepare(capture: Capture, config: Config, store: Store, device: torch.device, seed: int) -> Prepared:
    views_key = digest(__version__, code_fingerprint(), capture.fingerprint, capture.metric, config.capture)
    views = store.stage("views", views_key, Views, lambda: choose_views(capture, config.capture))
    sensor = read_sensor_depth(capture, views) if config.dense.use_depth else None

    path = capture.camera_path()
    poses = path.world_from_camera
    # A depth sensor's maps were tracked with the given poses, and agree with those.
    matching = replace(config.keypoints, refine_poses=config.keypoints.refine_poses and sensor is None)
    keypoints_key = digest(views_key, matching)
    keypoints = store.stage("keypoints", keypoints_key, Keypoints, lambda: find_keypoints(views, poses, matching))

    priors_key = digest(views_key, config.normals, source_fingerprint(config.normals.source))
    priors = store.stage("normals", priors_key, ImagePriors, lambda: predict_priors(views, config.normals, device))

    if config.normals.source:
        check_normals(views, priors, keypoints, config.dense)

    key = digest(keypoints_key, priors_key, config.dense, sensor is not None and capture.depth_fingerprint())
    dense = store.stage(
        "depth", key, DenseDepth, lambda: estimate_depth(views, priors, keypoints, sensor, config.dense)
    )

    up, measured = refine_up(priors.up, dense), capture.metric or config.capture.metres_per_unit > 0
    scale = 1.0 if measured else estimate_scale(dense, up)
    dense = dense.scaled(scale)

    parts_key = digest(priors_key, config.sam, source_fingerprint(config.sam.model))
    parts = store.stage("masks", parts_key, Parts, lambda: find_parts(views, priors, config.sam, device))

    key = digest(key, parts_key, config.primitives, seed)
    primitives = store.stage(
        "primitives", key, Primitives, lambda: find_primitives(dense, parts, views.valid, config.primitives, seed)
    )
    return Prepared(key, path, views, dense, parts, primitives, up, float(views.scale * scale), measured)


def run_stages(capture: Capture, config: Config, store: Store, device: torch.device, seed: int) -> Reconstruction:
    ready = prepare(capture, config, store, device, seed)

    def fit() -> Surface:
        return fit_field(ready.views.colours(), ready.dense, ready.primitives, config.field, device, seed)

    return ready.finish(store.stage("field", digest(ready.key, config.field), Surface, fit))
