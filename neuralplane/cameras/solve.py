"""Cameras, lenses and the room's main planes, solved together in rounds that each bring more evidence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import unit
from neuralplane.base.labels import Label
from neuralplane.base.records import Edges, ImagePriors, Views
from neuralplane.cameras.corners import follow_corners
from neuralplane.cameras.depth_maps import rough_depth
from neuralplane.cameras.directions import square_frame
from neuralplane.cameras.matching import Matches
from neuralplane.cameras.solver import lenses, motion, sightings
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.least_squares import Term, minimise
from neuralplane.cameras.solver.shared_planes import on_planes, plane_normals
from neuralplane.cameras.solver.straight_edges import straight_edges
from neuralplane.cameras.surfaces import Surfaces, find_segments, find_surfaces
from neuralplane.cameras.tracks import NO_TRACKS, Tracks, together

UNRELIABLE = Label.PERSON, Label.MIRROR, Label.WINDOW
PER_VIEW = 200  # sightings of each kind; more add time and little else
WORST_NOISE_PX = 0.7  # what matches miss by beyond this is the cameras' fault
GATHERINGS, AT_REST = 6, 0.03  # the most rounds in which planes draw from afar; a change of depth that ends them
ROUGH_PX = 4  # by which matches may miss cameras that are not yet solved


class Evidence(NamedTuple):
    priors: ImagePriors
    usable: np.ndarray  # (V, h, w) bool
    edges: Edges
    matches: Matches
    flow: Tracks
    links: motion.Links  # none if no poses were given
    tracked: bool  # whether the poses know something that these images do not
    times: np.ndarray  # (V,) in frames
    focal_error: float  # as a share of the focal length
    sensor: np.ndarray | None = None  # (V, h, w) depth maps


def usable_pixels(views: Views, priors: ImagePriors) -> np.ndarray:
    """What people, mirrors and windows show does not stay where it seems to be."""
    return views.valid & ~np.isin(priors.labels, UNRELIABLE)


class Solver:
    """The estimate so far, the tracks of its points, and what has been learnt about the capture's noise."""

    def __init__(self, start: Estimate, evidence: Evidence) -> None:
        self.estimate, self.evidence, self.tracks, self.settled = start, evidence, NO_TRACKS, True
        self.depth = float(np.exp(np.median(evidence.priors.log_depth[:, ::8, ::8] + start.levels[:, None, None])))
        self.tracker, self.uneven_spin = motion.poor_tracker(start, evidence.links, self.depth), lenses.UNEVEN_SPIN
        self.axes = np.zeros(3, bool)  # those of the world that the room's edges run along

    def begin(self) -> None:
        """From the matches that need no second opinion."""
        self._use_matches(self.evidence.matches.sure())
        self._adjust(6, self._terms(reach=4, edges_within_deg=0, distortion=lenses.HELD))

    def finish(self, images: np.ndarray | None) -> Surfaces:
        """Given the `images`, corners are followed through them, for the last few centimetres."""
        self._turn_to_room()
        self.weed()
        self._adjust(5, self._terms(edges_within_deg=6))
        matches = self.evidence.matches
        self._use_matches(matches.sure() | matches.plausible(self.estimate, self.depth_maps()))
        self._adjust(8, self._terms(edges_within_deg=3))
        self._keep(sightings.misses(self.estimate, self.tracks) < ROUGH_PX)
        self.weed()
        if images is not None:
            self.tracks = self.tracks._replace(noise=2 * self.tracks.noise)  # they were not compared under perspective
            normals = self.evidence.priors.normals_camera
            self._add(follow_corners(images, self.evidence.usable, self.estimate, self.depth_maps(), normals), 1)
            self._adjust(3, self._terms())
        # The tracker is judged only once all the evidence is in, or it would hold on to a drift that only planes show.
        for _ in range(GATHERINGS):
            before = self.estimate.levels
            self._adjust_to_planes(5, 16)
            if np.quantile(np.abs(self.estimate.levels - before), 0.95) < AT_REST:
                break
        self._adjust_to_planes(3, 4)
        surfaces, terms = self._adjust_to_planes(4, 2)
        if self.evidence.tracked:
            self._try_exact_tracker(terms)
        return surfaces

    def depth_maps(self) -> np.ndarray:
        return rough_depth(self.estimate, self.tracks, self.evidence.priors.log_depth)

    def weed(self) -> None:
        """Ghosts go, and so do the points that only mark a plane, as each is seen just once."""
        self._keep(~sightings.ghosts(self.estimate, self.tracks, self.evidence.priors.log_depth))

    def _terms(self, reach: float = 2, edges_within_deg: float = 2, distortion: float = lenses.FREE) -> list[Term]:
        """All but the given motion and the planes."""
        estimate, evidence, misfit = self.estimate, self.evidence, sightings.pixel_noise(self.estimate, self.tracks)
        return [
            sightings.reprojection(self.tracks, min(misfit, 1), reach * max(misfit, 1)),
            sightings.predicted_depth(self.tracks, evidence.priors.log_depth),
            *([] if evidence.sensor is None else [sightings.measured_depth(self.tracks, evidence.sensor)]),
            sightings.depth_prior(estimate.levels),
            straight_edges(estimate, evidence.edges, self.axes, np.radians(edges_within_deg)),
            lenses.lens_prior(evidence.focal_error, distortion),
            lenses.shutter_prior(lenses.spins(estimate, evidence.times), self.uneven_spin),
        ]

    def _adjust(self, steps: int, terms: list[Term]) -> None:
        given = motion.motion(self.evidence.links, self.tracker)
        self.estimate, self.settled = minimise(self.estimate, [*terms, given], self.tracks.hosts(), steps)

    def _adjust_to_planes(self, steps: int, reach: float) -> tuple[Surfaces, list[Term]]:
        surfaces = self._find_planes()
        terms = [*self._terms(), on_planes(surfaces.planes, reach), plane_normals(surfaces.planes)]
        self._adjust(steps, terms)
        self._learn_noise()
        return surfaces, terms

    def _try_exact_tracker(self, terms: list[Term]) -> None:
        """Keep the given motion if the images fit it as well as they fit any: free cameras also fit their noise."""
        exact = motion.exact_motion(self.estimate, self.evidence.links, self.depth)
        held = minimise(self.estimate, [*terms, exact], self.tracks.hosts(), 4).estimate
        loss = sum(term(held).cost() - term(self.estimate).cost() for term in terms)
        if loss < motion.FREE_GAIN * len(self.evidence.links.first):
            self.estimate = held

    def _learn_noise(self) -> None:
        self.uneven_spin = lenses.uneven_spin(self.estimate, lenses.spins(self.estimate, self.evidence.times))
        if self.evidence.tracked:
            self.tracker = motion.learn_tracker(self.estimate, self.evidence.links, self.depth)

    def _use_matches(self, pairs: np.ndarray) -> None:
        usable, flow, self.tracks = self.evidence.usable, self.evidence.flow, NO_TRACKS
        self._add(self.evidence.matches.tracks(pairs, usable), ROUGH_PX)
        self._add(flow.select(flow.read(usable)), ROUGH_PX)

    def _add(self, tracks: Tracks, misfit_px: float) -> None:
        tracks, log_depth = tracks.thinned(PER_VIEW), self.evidence.priors.log_depth
        points = sightings.triangulate(self.estimate, tracks, log_depth, misfit_px / self.estimate.focal)
        noise = tracks.noise * sightings.pixel_noise(replace(self.estimate, points=points), tracks)
        noise /= max(1, np.median(noise) / WORST_NOISE_PX) if len(noise) else 1
        self.estimate = replace(self.estimate, points=np.r_[self.estimate.points[: self.tracks.points], points])
        self.tracks = together(self.tracks, tracks._replace(noise=noise))
        self.weed()

    def _keep(self, kept: np.ndarray) -> None:
        self.tracks, points = self.tracks.select_points(kept)
        self.estimate = replace(self.estimate, points=self.estimate.points[points])

    def _turn_to_room(self) -> None:
        estimate, priors, placed = self.estimate, self.evidence.priors, self.evidence.usable.any(axis=(1, 2))
        up = unit((estimate.rotations @ estimate.given.rotations.mT @ priors.up)[placed].sum(axis=0))
        normals = priors.normals_camera[:, ::8, ::8].reshape(len(estimate.lens), -1, 3) @ estimate.rotations.mT
        frame, self.axes = square_frame(self.evidence.edges.planes(estimate), normals[placed].reshape(-1, 3), up)
        self.estimate = estimate.moved(frame)

    def _find_planes(self) -> Surfaces:
        self.weed()
        estimate, tracks = self.estimate, self.tracks
        segments = find_segments(estimate, self.evidence.priors, self.evidence.usable, self.axes)
        found = find_surfaces(estimate, tracks, sightings.depth_doubt(estimate, tracks), segments, self.depth_maps())
        points, planes = np.r_[estimate.points, found.mark_points], np.zeros((len(found.planes.axis), 3))
        self.estimate, self.tracks = replace(estimate, planes=planes, points=points), together(tracks, found.marks)
        return found
