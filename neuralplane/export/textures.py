"""A photo texture for each plane, blended from the keyframes that see it best.

Views are chosen on a coarse grid of cells; only the chosen ones are sampled at each texel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from neuralplane.base.geometry import plane_axes, resize_intrinsics, unit
from neuralplane.base.parallel import parallel_map
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.planes import Plane

CELL_M = 0.04
BLENDED_VIEWS = 3
MAX_SIDE = 4096  # texels; the most that every graphics card takes
HIDDEN_M = 0.02  # beyond the depth's tolerance, a thing this far before a plane hides it
UNSEEN_GREY = 160
_AROUND = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Texture:
    image: np.ndarray  # (H, W, 3) RGB bytes, as seen from the normal's side; a wall's is upright
    corner: np.ndarray  # (3,) the image's bottom-left corner, in the map's frame
    uv_from_world: np.ndarray  # (2, 3)

    def uv(self, points: np.ndarray) -> np.ndarray:
        """Coordinates (n, 2) as OBJ and OpenGL count them: (0, 0) at the bottom left, (1, 1) at the top right."""
        return (points - self.corner) @ self.uv_from_world.T


class _Box(NamedTuple):
    """The rectangle around a plane, in the views' world."""

    corner: np.ndarray  # (3,) top left
    axes: np.ndarray  # (2, 3) rightwards and downwards
    extent: np.ndarray  # (2,) metres


class _Grid(NamedTuple):
    """Cells over a box, with a border of one."""

    corner: np.ndarray  # (3,) top left
    strides: np.ndarray  # (2, 3) from a cell to the next column and to the next row
    cells: np.ndarray  # (2,) columns and rows
    step: int  # texels along a cell


class _Sight(NamedTuple):
    """What one view has of a plane, in a window of the grid."""

    view: int
    window: tuple[slice, slice]
    weight: np.ndarray


def _box(plane: Plane, up: np.ndarray) -> _Box:
    right = np.cross(up, plane.normal)
    if np.linalg.norm(right) < 0.2:  # a level plane has no upright, so it takes the smallest rectangle
        axes = plane_axes(plane.normal)
        corners = shapely.get_coordinates(shapely.oriented_envelope(plane.shape(plane.centre, axes)))
        right = (corners[1] - corners[0]) @ axes
    axes = unit(np.stack([right, np.cross(right, plane.normal)]))
    flat = (plane.vertices - plane.centre) @ axes.T
    return _Box(plane.centre + flat.min(axis=0) @ axes, axes, np.ptp(flat, axis=0))


def _grid(box: _Box, texel_m: float) -> _Grid:
    texel_m = max(texel_m, box.extent.max() / (0.98 * MAX_SIDE))
    step = int(np.clip(round(CELL_M / texel_m), 2, 16))
    strides = box.axes * step * texel_m
    return _Grid(box.corner - strides.sum(axis=0), strides, (box.extent // (step * texel_m)).astype(int) + 3, step)


def _grids(boxes: list[_Box], finest_m: float, max_texels: int) -> list[_Grid]:
    """One size of texel for all planes: the smallest that the budget allows."""
    texel_m = max(finest_m, np.sqrt(sum(box.extent.prod() for box in boxes) / max(max_texels, 1)))
    while True:
        grids = [_grid(box, texel_m) for box in boxes]
        if sum(x.cells.prod() * x.step**2 for x in grids) <= max_texels or all(x.cells.max() == 3 for x in grids):
            return grids
        texel_m *= 1.04


def _project(
    grid: _Grid, window: tuple[slice, slice], world_from_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x / z, y / z and z of the centres of a window's cells, in a camera's frame."""
    first = grid.corner + grid.strides.sum(axis=0) / 2 - world_from_camera[:3, 3]
    across, down, start = (np.vstack([grid.strides, first]) @ world_from_camera[:3, :3]).astype(np.float32)
    rows, columns = (np.arange(x.start, x.stop, dtype=np.float32) for x in window)
    x, y, z = (down[k] * rows[:, None] + (across[k] * columns + start[k]) for k in range(3))
    ahead = z.clip(0.02)
    return x / ahead, y / ahead, z


def _pixels(x: np.ndarray, y: np.ndarray, intrinsics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (fx, skew, cx), (_, fy, cy) = intrinsics[:2].tolist()
    return fx * x + skew * y + cx, fy * y + cy


def _window(mask: np.ndarray, within: tuple[slice, slice]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """The cells of a mask over `within` and one more on each side: as a window of the mask, and of the grid."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows = slice(max(top - 1, 0), min(top + height + 1, mask.shape[0]))
    columns = slice(max(left - 1, 0), min(left + width + 1, mask.shape[1]))
    down, across = within[0].start, within[1].start
    return (rows, columns), np.s_[rows.start + down : rows.stop + down, columns.start + across : columns.stop + across]


def _sight(plane: Plane, grid: _Grid, inside: np.ndarray, view: int, run: Reconstruction) -> _Sight | None:
    """A view counts for more where it is near and head-on, and away from the image's edge and from what is in front."""
    cameras, whole = run.views.cameras.shrunk(), np.s_[0 : grid.cells[1], 0 : grid.cells[0]]
    distance = float(plane.height_of(cameras.centres[view]))
    x, y, z = _project(grid, whole, cameras.world_from_camera[view])
    u, v = _pixels(x, y, cameras.intrinsics[view])
    margin = np.minimum(np.minimum(u, cameras.size[0] - 1 - u), np.minimum(v, cameras.size[1] - 1 - v))
    framed = inside & (z > 0.1) & (margin > 0)
    if distance <= 0 or not framed.any():
        return None
    _, window = _window(framed, whole)
    z = z[window].clip(0.1)
    # Where the field is not opaque nothing is in the way; where the image is masked, something is.
    surface = np.where(run.surface.depth[view] > 0, run.surface.depth[view], 1e3) * run.views.valid[view]
    depth = cv2.remap(surface.astype(np.float32), u[window], v[window], cv2.INTER_NEAREST)
    clear = ((1 - depth / z) * distance < HIDDEN_M + run.stereo.noise.tolerance(z)) & (depth > 0)
    clear = cv2.erode((clear | ~framed[window]).view(np.uint8), _AROUND).astype(np.float32)
    fading = (margin[window] / (0.1 * min(cameras.size))).clip(0, 1) * cv2.blur(clear, (5, 5)) ** 4
    return _Sight(view, window, framed[window] * clear * fading * distance / (z * z * z))


def _best(sights: list[_Sight], shape: tuple[int, ...]) -> list[_Sight]:
    """Each cell's best views. The weight of the next best is taken off theirs, so that none enters with a seam."""
    ranked = np.zeros((BLENDED_VIEWS + 1, *shape), np.float32)
    for _, window, weight in sights:
        for place in ranked:
            place[window], weight = np.maximum(place[window], weight), np.minimum(place[window], weight)
    kept = []
    for view, window, weight in sights:
        # Views that tie, as those of a camera at rest do, must not cancel each other.
        share = ((weight - 0.98 * ranked[-1][window]) / ranked[0][window].clip(1e-12)).clip(0)
        if share.any():
            own, narrowed = _window(share > 0, window)
            kept.append(_Sight(view, narrowed, share[own] ** 2))
    return kept


def _filled(colour: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """Colours that are weighted by their `cover` (0 to 1), made up to 1 from those around them."""
    if min(cover.shape) <= 2:
        around = colour.sum(axis=(0, 1)) / cover.sum() if cover.any() else np.float32(UNSEEN_GREY)
    else:
        half_colour, half_cover = cv2.pyrDown(colour), cv2.pyrDown(cover)
        gain = 1 / half_cover.clip(0.5)
        around = cv2.pyrUp(_filled(half_colour * gain[..., None], half_cover * gain), dstsize=cover.shape[::-1])
    return colour + (1 - cover)[..., None] * around


def _enlarged(values: np.ndarray, step: int) -> np.ndarray:
    return cv2.resize(values, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)


def _paint(plane: Plane, grid: _Grid, run: Reconstruction, photo: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """`photo(view, n)` is a keyframe halved n times."""
    cameras, step, cell_m = run.views.cameras.shrunk(), grid.step, float(np.linalg.norm(grid.strides[0]))
    inside = np.zeros(grid.cells[::-1], np.uint8)
    for triangle in ((plane.vertices - grid.corner) @ grid.strides.T / cell_m**2).astype(np.int32)[plane.faces]:
        cv2.fillConvexPoly(inside, triangle, (1,))
    near = cv2.dilate(inside, _AROUND) > 0
    views = np.flatnonzero(np.isin(run.views.names, plane.frames)).tolist()
    sights = _best([sight for view in views if (sight := _sight(plane, grid, near, view, run))], near.shape)

    total, colour = np.zeros(near.shape, np.float32), np.zeros((*(step * grid.cells[::-1]), 3), np.float32)
    for _, window, weight in sights:
        total[window] += weight
    for view, window, weight in sights:
        x, y, z = _project(grid, window, cameras.world_from_camera[view])
        focal = cameras.intrinsics[view, 0, 0] * run.views.cameras.size[0] / cameras.size[0]
        pixels_per_texel = focal * cell_m / step / z.flat[weight.argmax()]
        image = photo(view, int(np.log2(pixels_per_texel).clip(0, 4)))
        flat = np.dstack([x, y])
        intrinsics = resize_intrinsics(cameras.intrinsics[view], cameras.size, (image.shape[1], image.shape[0]))
        u, v = _pixels(flat[..., 0], flat[..., 1], intrinsics)
        sampled = cv2.remap(image, _enlarged(u, step), _enlarged(v, step), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        share = _enlarged(weight / total[window].clip(1e-30), step)
        texels = tuple(slice(step * x.start, step * x.stop) for x in window)
        colour[texels] += cv2.multiply(sampled, cv2.merge([share] * 3), dtype=cv2.CV_32F)
    cover = _enlarged((total > 0).astype(np.float32), step)
    coarse = (cv2.resize(x, near.shape[::-1], interpolation=cv2.INTER_AREA) for x in (colour, cover))
    return cv2.convertScaleAbs(colour + _enlarged(_filled(*coarse), step) * cv2.merge([1 - cover] * 3))


def plane_textures(plane_map: PlaneMap, reconstruction: Reconstruction, max_texels: int) -> dict[int, Texture]:
    """A texture for each plane id, of `max_texels` in all, or fewer if the keyframes hold less detail."""
    run, scale, origin = reconstruction, float(reconstruction.views.scale), reconstruction.views.origin
    planes = [plane.moved(origin, scale) for plane in plane_map.planes]
    depths = run.surface.depth[:, ::8, ::8]
    near_m = np.quantile(depths[depths > 0], 0.25) if depths.any() else 1.0
    pixel_m = near_m / np.median(run.views.cameras.intrinsics[:, 0, 0])
    grids = _grids([_box(plane, plane_map.up) for plane in planes], pixel_m, max_texels)

    @cache
    def photo(view: int, halvings: int) -> np.ndarray:
        if not halvings:
            return run.views.images[view]
        larger = photo(view, halvings - 1)
        return cv2.resize(larger, (larger.shape[1] // 2, larger.shape[0] // 2), interpolation=cv2.INTER_AREA)

    def texture(number: int) -> Texture:
        grid = grids[number]
        right, down = grid.strides * grid.cells[:, None] / scale
        uv_from_world = np.stack([right / (right @ right), -down / (down @ down)])
        return Texture(_paint(planes[number], grid, run, photo), grid.corner / scale + origin + down, uv_from_world)

    return dict(zip((plane.id for plane in planes), parallel_map(texture, range(len(planes))), strict=True))
