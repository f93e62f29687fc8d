"""The method, from a capture to its map."""

from dataclasses import replace

import numpy as np
import torch

from neuralplane.base.capture import Capture
from neuralplane.base.config import Config
from neuralplane.base.progress import report
from neuralplane.base.reconstruction import Prepared, Reconstruction
from neuralplane.base.records import Edges, ImagePriors, Parts, Primitives, Stereo, Surface, Views
from neuralplane.cameras.correction import corrected, straighten, straightened_edges
from neuralplane.cameras.edges import find_edges
from neuralplane.cameras.find import find_keypoints, find_matches
from neuralplane.cameras.placement import bridged
from neuralplane.capture.views import choose_views, read_sensor_depth
from neuralplane.field.grouping import find_groups
from neuralplane.field.hash_grid import import_tinycudann
from neuralplane.field.train import fit_field
from neuralplane.fitting.extract import draw_map
from neuralplane.pipeline.store import Store
from neuralplane.plane_map.model import PlaneMap
from neuralplane.primitives.find import find_primitives
from neuralplane.primitives.insets import find_insets
from neuralplane.primitives.together import fit_together, following
from neuralplane.priors.parts import find_parts
from neuralplane.priors.predict import predict_priors
from neuralplane.stereo.alignment import align_depth_maps
from neuralplane.stereo.estimate import estimate_depth
from neuralplane.stereo.scale import estimate_scale, refine_up


def map_capture(
    capture: Capture, config: Config, store: Store, device: torch.device, seed: int
) -> tuple[PlaneMap, Reconstruction]:
    ready = prepare(capture, config, store, device, seed)
    depth = ready.stereo.depth
    surface = store.run("field", fit_field, ready.views, depth, ready.primitives, config.field, device, seed)
    return finish(ready, surface, config, store, device, seed)


def finish(
    ready: Prepared, surface: Surface, config: Config, store: Store, device: torch.device, seed: int
) -> tuple[PlaneMap, Reconstruction]:
    """All that comes after the field."""
    insets = find_insets(ready.views.cameras.shrunk(), ready.stereo, surface.primitives, ready.parts, ready.shows)
    groups = store.run("groups", find_groups, ready.views, surface, insets, config.field, device, seed)
    reconstruction = ready.finish(surface, groups)
    with store.timing("map"):
        return draw_map(reconstruction, config.map, seed), reconstruction


def prepare(capture: Capture, config: Config, store: Store, device: torch.device, seed: int) -> Prepared:
    """All that comes before the field, which nerfstudio trains in a loop of its own."""
    if config.field.enabled and config.field.tinycudann:
        import_tinycudann(device)  # refused now, not after the slow stages
    given, use_depth = capture.given_path(), config.dense.use_depth
    views = store.run("views", choose_views, capture, config.capture, use_depth)
    as_given = use_depth and not capture.recovered
    sensor = read_sensor_depth(capture, views) if use_depth else None
    matches = store.run("matches", find_matches, views, given.poses, config.keypoints, as_given)
    priors, parts = _predict(views, config, store, device)
    refine = config.keypoints.refine_poses and not as_given
    edges = store.run("edges", find_edges, views.images)
    keypoints = store.run("keypoints", find_keypoints, views, matches, edges, priors, given, refine, sensor)
    if sensor is not None and as_given and config.keypoints.refine_poses:
        keypoints = store.run("alignment", align_depth_maps, views, sensor, given, keypoints)
    path = bridged(capture.camera_path(), np.delete(views.frames, keypoints.kept))
    (views, priors), edges = corrected(views, priors, keypoints), straightened_edges(edges, keypoints)
    sensor = None if sensor is None else straighten(sensor, keypoints)
    for note in views.notes:
        report(f"note: {note}")
    parts = (
        Parts(straighten(parts.labels, keypoints))
        if parts
        else store.run("masks", find_parts, views, priors, config.sam, device)
    )
    supplied = bool(config.normals.source)
    stereo = store.run("depth", estimate_depth, views, priors, edges, keypoints, sensor, config.dense, supplied, device)
    up = refine_up(priors.up, stereo.normals.directions)
    measured = capture.metric or config.capture.metres_per_unit > 0 or capture.metres_per_unit > 0
    if not measured:
        scale = estimate_scale(views.cameras, stereo, up)
        views, stereo = views.scaled(scale), replace(stereo, depth=stereo.depth.scaled(scale))
    stereo, primitives = place_primitives(views, stereo, parts, edges, priors.labels, up, config, store, seed)
    return Prepared(path, views, stereo, priors.labels, parts, primitives, up, np.array(measured))


def place_primitives(
    views: Views,
    stereo: Stereo,
    parts: Parts,
    edges: Edges,
    shows: np.ndarray,
    up: np.ndarray,
    config: Config,
    store: Store,
    seed: int,
) -> tuple[Stereo, Primitives]:
    """A depth sensor has placed them already."""
    primitives = store.run("primitives", find_primitives, views, stereo, parts, config.primitives, seed)
    if config.dense.use_depth or not config.primitives.together:
        return stereo, primitives
    primitives = store.run("together", fit_together, views, stereo, primitives, edges, shows, up)
    return replace(stereo, depth=following(stereo.depth, primitives, views)), primitives


def _predict(views: Views, config: Config, store: Store, device: torch.device) -> tuple[ImagePriors, Parts | None]:
    """Normals and labels and, from PlaneRecNet, masks. No later stage knows which networks made them."""
    if config.planerecnet.enabled:
        from neuralplane.planerecnet.front_end import predict_priors_and_parts

        both = store.run("planerecnet", predict_priors_and_parts, views, config.normals, config.planerecnet, device)
        return both.priors, both.parts
    return store.run("normals", predict_priors, views, config.normals, device), None
