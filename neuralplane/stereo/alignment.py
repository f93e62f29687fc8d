"""Given poses, mended where their depth maps disagree. Colour takes no part, as it seldom lines up with depth."""

from dataclasses import replace

import numpy as np

from neuralplane.base.geometry import dot
from neuralplane.base.normals import fit_normals
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, DepthNoise, GivenPath, Keypoints, Views
from neuralplane.cameras.placement import describe_jumps, place
from neuralplane.cameras.solver import motion
from neuralplane.cameras.solver.estimate import CENTRE, TURN, Estimate
from neuralplane.cameras.solver.least_squares import Rows, Term, minimise
from neuralplane.stereo.partners import choose_partners, depth_noise, disagreement

HIDDEN, LEAST_STRAY = 0.3, 0.015  # shares of the depth: beyond which another surface is seen; below which no pose errs
STRAY, LEAST_OVERLAP = 5, 0.12  # times the typical pair's gap; share of the image
PARTNERS, SAMPLES, INDEPENDENT = 4, 200, 30  # for each view; and what a pair's samples count as
REACHES = 16, 16, 8, 8, 4, 4, 2, 2, 1, 1  # of the loss in each round, in tolerances
ALIKE = np.cos(np.radians(30))


def _partners(cameras: Cameras, depths: np.ndarray) -> list[list[int]]:
    return parallel_map(lambda view: choose_partners(cameras, depths, view, PARTNERS), range(len(cameras)))


def _disagree(cameras: Cameras, depths: np.ndarray) -> bool:
    """Whether some two views are so much further apart than most that their poses must be at fault."""
    pairs = ((view, other) for view, others in enumerate(_partners(cameras, depths)) for other in others)
    maps = (disagreement(cameras, depths, *pair) for pair in pairs)
    gaps = [np.median(gap[gap < HIDDEN]) for gap in maps if (gap < HIDDEN).mean() > LEAST_OVERLAP]
    return bool(gaps and max(gaps) > max(STRAY * np.median(gaps), LEAST_STRAY))


class _Surfaces:
    """Each view's points and normals (V, h, w, 3), in its own frame."""

    def __init__(self, cameras: Cameras, depths: np.ndarray) -> None:
        self.depths, self.noise = depths, DepthNoise(np.array(depth_noise(cameras, depths)))
        self.points = np.stack([cameras.rays(view) * depth[..., None] for view, depth in enumerate(depths)])

        def flat(view: int) -> np.ndarray:
            normals, residual, span = fit_normals(depths[view], depths[view] > 0, cameras.rays(view), 7)
            return normals.astype(np.float32) * ((residual < 0.01) & (span > 0.6) & (depths[view] > 0))[..., None]

        self.normals = np.stack(parallel_map(flat, range(len(depths))))

    def meeting(self, estimate: Estimate, reach: float) -> Term:
        """Points of each view lie on the surfaces that its partners now see in their direction."""
        cameras, rng = estimate.cameras.shrunk(), np.random.default_rng(0)
        chosen = _partners(cameras, self.depths)
        pairs = {(view, other) for view, others in enumerate(chosen) for other in (*others, max(view - 1, 0))}
        a, b = np.array(sorted(pair for pair in pairs if pair[0] != pair[1])).repeat(SAMPLES, axis=0).T
        own = a, *(rng.integers(side, size=len(a)) for side in self.depths.shape[1:])
        seen = estimate.in_cameras(b, estimate.to_world(a, self.points[own]) + estimate.centres[a])
        pixel = np.einsum("nij,nj->ni", cameras.intrinsics[b, :2], seen) / seen[:, 2:].clip(1e-6)
        inside = np.rint(pixel.clip(0, cameras.image_size - 1)).astype(int)
        other = b, inside[:, 1], inside[:, 0]
        kept = dot(estimate.to_world(a, self.normals[own]), estimate.to_world(b, self.normals[other])) > ALIKE
        kept &= (np.abs(pixel - inside) < 1).all(axis=1) & (
            np.abs(self.depths[other] - seen[:, 2]) < HIDDEN * seen[:, 2]
        )
        a, b, first, second, normal = (
            x[kept] for x in (a, b, self.points[own], self.points[other], self.normals[other])
        )
        tolerance = self.noise.tolerance(np.maximum(first[:, 2], second[:, 2]))[:, None]

        def term(estimate: Estimate) -> Rows:
            arm, facing = estimate.to_world(a, first), estimate.to_world(b, normal) / tolerance
            far_arm = arm + estimate.centres[a] - estimate.centres[b]
            error = dot(far_arm - estimate.to_world(b, second), facing)
            slopes = np.c_[np.cross(arm, facing), facing, -np.cross(far_arm, facing), -facing]
            columns = np.c_[estimate.view_columns(a, TURN, CENTRE), estimate.view_columns(b, TURN, CENTRE)]
            return Rows(error[:, None], columns, slopes[:, None], reach=reach, weight=INDEPENDENT / SAMPLES)

        return term


def align_depth_maps(views: Views, depths: np.ndarray, path: GivenPath, unmoved: Keypoints) -> Keypoints:
    cameras, everyone = views.cameras.shrunk(), np.ones(len(depths), bool)
    if not _disagree(cameras, depths):
        return unmoved
    surfaces, links = _Surfaces(cameras, depths), motion.link_neighbours(everyone, path.times[views.frames])
    estimate, depth = Estimate.at(views.cameras, np.zeros(len(depths), int)), float(np.median(depths[depths > 0]))
    given = motion.motion(links, motion.poor_tracker(estimate, links, depth))
    for reach in REACHES:
        estimate = minimise(estimate, [surfaces.meeting(estimate, reach), given], np.zeros(0, int), 2).estimate
    estimate = place(estimate, np.where(depths > 0, depths, depth), everyone)
    jumps = describe_jumps(estimate, links, views.names, depth)
    notes = ["the depth maps disagree at the given poses, so the poses were adjusted to them", *jumps]
    return replace(unmoved, cameras=estimate.cameras, notes=np.array(notes))
