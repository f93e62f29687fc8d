"""Average precision, the usual depth errors, and iBims-1's errors of planarity, boundaries and direction."""

import contextlib
import io
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from neuralplane.base.geometry import fit_plane
from neuralplane.planerecnet.extras import import_extra

MIN_PLANE_SHARE = 0.05
MAX_EDGE_DISTANCE_PX = 10.0
SPLIT_DEPTH_M = 3.0
IN_METRES = {"sq_rel", "rms_m", "planarity_cm", "right_side_percent", "too_near_percent", "too_far_percent"}


class AveragePrecision:
    """COCO's, for one class, gathered image by image."""

    def __init__(self) -> None:
        self.coco, self.cocoeval, self.runs = (
            import_extra(f"pycocotools.{name}", "average precision") for name in ("coco", "cocoeval", "mask")
        )
        self.images, self.true, self.found = list[dict[str, int]](), list[dict[str, Any]](), list[dict[str, Any]]()

    def add(self, true_masks: np.ndarray, masks: np.ndarray, scores: np.ndarray) -> None:
        image = {"id": len(self.images), "height": true_masks.shape[1], "width": true_masks.shape[2]}
        self.images.append(image)
        for entries, some, weights in ((self.true, true_masks, np.ones(len(true_masks))), (self.found, masks, scores)):
            for mask, score in zip(some, weights, strict=True):
                runs = self.runs.encode(np.asfortranarray(mask, np.uint8))
                entry = {"id": len(entries) + 1, "image_id": image["id"], "category_id": 1, "iscrowd": 0}
                shape = {"segmentation": runs, "bbox": self.runs.toBbox(runs), "area": mask.sum()}
                entries.append({**entry, **shape, "score": float(score)})

    def _index(self, entries: list[dict[str, Any]]) -> Any:
        index = self.coco.COCO()
        index.dataset = {"images": self.images, "annotations": entries, "categories": [{"id": 1}]}
        index.createIndex()
        return index

    def result(self) -> dict[str, float]:
        """In percent. Empty if there are no true planes."""
        scores = dict[str, float]()
        for name, kind in (("mask", "segm"), ("box", "bbox")) if self.true else ():
            with contextlib.redirect_stdout(io.StringIO()):
                judge = self.cocoeval.COCOeval(self._index(self.true), self._index(self.found), kind)
                judge.evaluate()
                judge.accumulate()
                judge.summarize()
            scores |= {f"{name}_ap{at}": 100 * float(x) for at, x in zip(("", 50, 75), judge.stats[:3], strict=True)}
        return scores


def depth_errors(depth: np.ndarray, true_depth: np.ndarray) -> dict[str, float]:
    """Of positive values. Those in `IN_METRES` mean nothing for depth without a scale."""
    gap, ratio = depth - true_depth, np.maximum(depth / true_depth, true_depth / depth)
    near, truly_near = depth <= SPLIT_DEPTH_M, true_depth <= SPLIT_DEPTH_M
    errors = {
        "rel": np.mean(np.abs(gap) / true_depth),
        "sq_rel": np.mean(gap**2 / true_depth),
        "log10": np.mean(np.log10(ratio)),
        "rms_m": np.sqrt(np.mean(gap**2)),
        **{f"delta{power}": np.mean(ratio < 1.25**power) for power in (1, 2, 3)},
        "right_side_percent": 100 * np.mean(near == truly_near),
        "too_near_percent": 100 * np.mean(near & ~truly_near),
        "too_far_percent": 100 * np.mean(~near & truly_near),
    }
    return {name: float(value) for name, value in errors.items()}


def planarity_errors(
    depth: np.ndarray, true_depth: np.ndarray, rays: np.ndarray, normal: np.ndarray
) -> dict[str, float]:
    """Of the pixels of one true plane: how flat the depth is there, and how far it is turned."""
    points = rays.astype(float) * (depth * np.median(true_depth) / np.median(depth))[:, None]
    fitted, _ = fit_plane(points, normal)
    angle = np.degrees(np.arccos(min(1.0, fitted @ normal)))
    return {"planarity_cm": 100 * float(np.std(points @ fitted)), "orientation_deg": float(angle)}


def depth_boundaries(depth: np.ndarray) -> np.ndarray:
    """Canny's edges of the depth, scaled to run from 0 to 1. Zeros are holes."""
    canny, known = import_extra("skimage.feature", "the boundary error").canny, depth > 0
    if not known.any():
        return known
    scaled = (depth - depth[known].min()) / max(np.ptp(depth[known]), 1e-9)
    return canny(scaled, sigma=2**0.5, low_threshold=0.15, high_threshold=0.3, mask=known)


def boundary_errors(edges: np.ndarray, true_edges: np.ndarray) -> dict[str, float]:
    """Empty if there are no true edges."""
    if not true_edges.any():
        return {}
    accuracy = completeness = MAX_EDGE_DISTANCE_PX
    to_true = distance_transform_edt(~true_edges)[edges]
    if (to_true < MAX_EDGE_DISTANCE_PX).any():
        accuracy = float(to_true[to_true < MAX_EDGE_DISTANCE_PX].mean())
        both_ways = np.r_[to_true, distance_transform_edt(~edges)[true_edges]]
        completeness = float(both_ways.clip(max=MAX_EDGE_DISTANCE_PX).mean())
    return {"boundary_accuracy_px": accuracy, "boundary_completeness_px": completeness}
