"""Conventions, and the geometry that all stages share.

Lengths are metres. Cameras use OpenCV axes: x right, y down, z forward. The centre of the top-left pixel is (0, 0).
Depth is z, not the length of the ray. A pose is named by what it maps, as in `world_from_camera`.
A plane is (n, d) with n·x + d = 0, where the unit normal n points to the side from which the plane was seen.
"""

import numpy as np

OPENGL_FROM_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])
# A robot's body has x forward, y left and z up (REP 103). Its camera's optical frame has OpenCV's axes.
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis. NumPy's `sum` is several times slower over so short an axis."""
    return np.einsum("...i,...i->...", first, second)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale along the last axis to length 1. Zero vectors stay zero."""
    return vectors / np.maximum(np.sqrt(dot(vectors, vectors)), 1e-12)[..., None]


def transform(target_from_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ target_from_source[:3, :3].T + target_from_source[:3, 3]


def resize_intrinsics(intrinsics: np.ndarray, size: tuple[int, int], new_size: tuple[int, int]) -> np.ndarray:
    """Intrinsics (..., 3, 3) of the same image resized from `size` to `new_size`, both (width, height)."""
    x, y = new_size[0] / size[0], new_size[1] / size[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ intrinsics


def pixel_rays(intrinsics: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The point at depth 1 behind each pixel, (height, width, 3), in the camera's frame."""
    by_column, by_row, corner = np.linalg.inv(intrinsics).T
    columns, rows = np.outer(np.arange(size[0]), by_column), np.outer(np.arange(size[1]), by_row) + corner
    return columns.astype(np.float32) + np.tile(rows.astype(np.float32), size[0]).reshape(size[1], size[0], 3)


def project(intrinsics: np.ndarray, world_from_camera: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (..., 2) and depths (...) of world points. Pixels mean nothing where the depth is not positive."""
    image = (points - world_from_camera[:3, 3]) @ (world_from_camera[:3, :3] @ intrinsics.T)
    depth = image[..., 2]
    return image[..., :2] / depth[..., None].clip(1e-6), depth


def fit_plane(
    points: np.ndarray, towards: np.ndarray, weights: np.ndarray | None = None, trust_m: float = 0
) -> tuple[np.ndarray, float]:
    """The least-squares plane through the centroid, its normal on the side of `towards`.

    With `trust_m`, as if the points had also spread by that much in the plane whose unit normal is `towards`.
    """
    shares = np.full(len(points), 1 / len(points)) if weights is None else weights / weights.sum()
    centre = shares @ points
    spread = np.subtract(points.T, centre[:, None], order="C")
    # Spread within a plane is spread in all directions, which turns no axis, less the spread along its normal.
    normal = np.linalg.eigh((spread * shares) @ spread.T - trust_m**2 * np.outer(towards, towards))[1][:, 0]
    normal = normal if normal @ towards >= 0 else -normal
    return normal, float(-normal @ centre)


def closeness(gaps: np.ndarray, tolerance: np.ndarray | float) -> np.ndarray:
    """The weight of a point in a robust fit (Geman–McClure): 1 on the plane, and a quarter at `tolerance` from it."""
    return 1 / (1 + (gaps / tolerance) ** 2) ** 2


def meeting_line(normals: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where two planes (2, 3), (2,) cross: the line's point nearest the origin, and its direction."""
    along = unit(np.cross(*normals))
    return np.linalg.solve([*normals, along], [*-offsets, 0]), along


def plane_axes(normal: np.ndarray) -> np.ndarray:
    """Two unit vectors (2, 3) in the plane, whose cross product is the normal."""
    x, y, z = normal.tolist()
    crossed = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])  # times v is normal × v, far quicker than `np.cross`
    first = unit(crossed[np.abs(normal).argmin()])
    return np.array([first, crossed @ first])


def nearest_direction(directions: np.ndarray, rough: np.ndarray, within_deg: float) -> np.ndarray | None:
    """Of `directions` (D, 3), which have no sign; with the sign of `rough`."""
    dots = directions @ rough
    if np.abs(dots).max(initial=0) < np.cos(np.radians(within_deg)):
        return None
    return directions[np.abs(dots).argmax()] * np.sign(dots[np.abs(dots).argmax()])


def weighted_mode(values: np.ndarray, weights: np.ndarray, tolerance: float) -> float:
    """The mean of the heaviest run of values that lie within `tolerance` of its middle."""
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    total = np.concatenate([[0], weights.cumsum()])
    ends = np.searchsorted(values, values + 2 * tolerance, side="right")
    first = int((total[ends] - total[:-1]).argmax())
    run = np.s_[first : ends[first]]
    return float(values[run] @ weights[run] / weights[run].sum())
