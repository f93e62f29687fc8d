"""Cameras for views that came without them: the same solver, with nothing given but a guess of the focal length."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.records import ImagePriors, Views
from neuralplane.cameras.appearance import pairs_by_appearance
from neuralplane.cameras.edges import find_edges
from neuralplane.cameras.find import lens_groups
from neuralplane.cameras.flow import follow_flow
from neuralplane.cameras.matching import Matches, extract_features, match_views
from neuralplane.cameras.pose_check import lacks_parallax
from neuralplane.cameras.registration import TYPICAL_DEPTH, from_nothing
from neuralplane.cameras.solve import Evidence, Solver, usable_pixels
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.lenses import CALIBRATED, GUESSED
from neuralplane.cameras.solver.motion import link_neighbours
from neuralplane.cameras.tracks import NO_TRACKS, Tracks, together

FEATURES = 1000
NEW_START = 0.04  # a change of the focal length after which the first poses are worth finding again
ZOOM_STEP = 0.12  # between the log focal lengths of photos, beyond which they were not taken alike


class Recovered(NamedTuple):
    estimate: Estimate  # very roughly in metres
    tracks: Tracks
    placed: np.ndarray  # (V,) bool; the other views' cameras mean nothing
    only_rotates: bool


def _in_sequence(flow: Tracks, count: int) -> bool:
    return len(np.unique(flow.view)) > 0.9 * count and count > 40


def match_unposed(views: Views, usable: np.ndarray) -> tuple[Matches, Tracks]:
    greys = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in views.images)
    flow = follow_flow(greys, usable)
    features = extract_features(views.images, usable, FEATURES)
    partners = 1 if _in_sequence(flow, len(usable)) else 8
    return match_views(features, pairs_by_appearance([x.descriptors for x in features], partners)), flow


def _zooms(start: Estimate, evidence: Evidence, placed: np.ndarray) -> np.ndarray | None:
    """For each view, the log factor on its focal length, if a lens for each shows that they fall into several zooms."""
    solver = Solver(replace(start, lens=np.arange(len(placed)), lenses=start.lenses[start.lens]), evidence)
    for _ in range(3):
        solver.begin()
    factors, given = solver.estimate.lenses[:, 0], np.log(start.given.intrinsics[:, 0, 0])
    focal = np.sort((given + factors)[placed])
    zooms = [
        np.median(x)
        for x in np.split(focal, np.flatnonzero(np.diff(focal) > ZOOM_STEP) + 1)
        if len(x) >= max(3, len(focal) / 8)
    ]
    if len(zooms) < 2:
        return None
    return np.take(zooms, np.abs(np.subtract.outer(given + factors, zooms)).argmin(axis=1)) - given


def recover(
    views: Views, priors: ImagePriors, times: np.ndarray, matches: Matches, flow: Tracks, calibrated: bool = False
) -> Recovered:
    usable, no_links = usable_pixels(views, priors), link_neighbours(np.zeros(0, bool), times)
    tracks = together(matches.tracks(matches.sure(), usable), flow)
    given, edges, lens = views.cameras, find_edges(views.images), lens_groups(views)
    for _ in range(5):
        start, placed = from_nothing(Estimate.at(given, lens), tracks, priors.log_depth)
        if placed.sum() < 3:
            return Recovered(start, NO_TRACKS, placed, False)
        own = usable & placed[:, None, None], edges.take(placed[edges.view])
        evidence = Evidence(priors, *own, matches, flow, no_links, False, times, CALIBRATED if calibrated else GUESSED)
        solver = Solver(start, evidence)
        solver.begin()
        zooms = None if calibrated or _in_sequence(flow, len(lens)) else _zooms(start, evidence, placed)
        change = (solver.estimate.lenses[lens, 0] if zooms is None else zooms)[:, None, None]
        if np.abs(change).max() < NEW_START:
            break
        intrinsics = given.intrinsics.copy()
        intrinsics[:, :2, :2] *= np.exp(change)
        given = replace(given, intrinsics=intrinsics)
        lens = lens_groups(replace(views, cameras=given))
    solver.finish(None)
    scale = TYPICAL_DEPTH / float(np.median(solver.depth_maps()[placed, ::4, ::4]))
    solver.weed()
    estimate = solver.estimate.moved(np.eye(3), 0, scale)
    return Recovered(estimate, solver.tracks, placed, lacks_parallax(matches, estimate.cameras))
