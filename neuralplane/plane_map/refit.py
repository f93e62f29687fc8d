"""Each plane fitted again, to all the matches that the views have on it."""

import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.records import DenseDepth
from neuralplane.plane_map.patches import Patch, fit_with_prior
from neuralplane.plane_map.sheets import CELL_M, Sheet


def _matches_by_plane(labels: np.ndarray, dense: DenseDepth, count: int) -> list[np.ndarray]:
    """For each plane, rows of a matched point, its weight and its depth."""
    rows, owners = [], []
    for view, depth in enumerate(dense.matched):
        found = (labels[view] >= 0) & (dense.weight[view] > 0)
        rows.append(np.c_[dense.cameras.lift(view, depth)[found], dense.weight[view][found], depth[found]])
        owners.append(labels[view][found])
    owner = np.concatenate(owners)
    return np.split(np.concatenate(rows)[np.argsort(owner, kind="stable")], np.cumsum(np.bincount(owner, minlength=count)))[:-1]


def _fit(patch: Patch, matches: np.ndarray) -> tuple[np.ndarray, float]:
    matches = matches[:: max(1, len(matches) // 20_000)]
    points, weight, depth = matches[:, :3].astype(float), matches[:, 3], matches[:, 4]
    normal, offset = patch.normal, patch.offset
    for scale in (2, 1.5, 1, 1):
        closeness = weight * depth**DPOW / (1 + ((points @ normal + offset) / (scale * (0.01 + 0.005 * depth))) ** 2) ** 2
        normal, offset = fit_with_prior(points, patch.prior, TRUST, closeness)
    return normal, offset


DPOW, TRUST = 0.0, 0.3


def refit(patches: list[Patch], sheets: list[Sheet], labels: np.ndarray, dense: DenseDepth, config: MapConfig) -> list[Patch]:
    fitted = []
    for patch, sheet, matches in zip(patches, sheets, _matches_by_plane(labels, dense, len(patches)), strict=True):
        if sheet.mask.sum() * CELL_M**2 < config.min_area_m2:
            continue
        points = sheet.to_world(2 * np.argwhere(sheet.mask[::2, ::2])[:, ::-1])
        normal, offset = _fit(patch, matches) if config.refit and matches[:, 3].sum() > 30 else patch[:2]
        fitted.append(Patch(normal, offset, points - np.outer(points @ normal + offset, normal), patch.prior))
    return fitted
