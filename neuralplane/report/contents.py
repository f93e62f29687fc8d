"""All that the page shows of a run, as plain data. Its points are in metres, with y up and the room near the origin."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from neuralplane.base.geometry import transform
from neuralplane.base.parallel import parallel_map
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.base.upright import quarter_turns
from neuralplane.export.floor_plan import FloorPlan, floor_plan
from neuralplane.export.svg import floor_plan_svg
from neuralplane.export.textures import plane_textures
from neuralplane.plane_map.model import PlaneMap
from neuralplane.report.embedding import data_url, numbers
from neuralplane.report.frames import describe_photo, show_frame
from neuralplane.report.planes import describe_plane
from neuralplane.report.strip import describe_layers

# These bound the page's size and the time to write it, however long the capture is.
STRIP_FRAMES = 12
FRAME_PIXELS = 400 * 300
TEXELS = 1_500_000
PHOTO_PIXELS = 6_000_000  # of all the frames that planes are shown in
PATH_POINTS = 2000
NOTES = 200

_PAGE_FROM_PLAN = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _notices(plane_map: PlaneMap) -> list[str]:
    notices = []
    if not plane_map.planes:
        notices.append("No planes were found. The frames below show at which stage they were lost.")
    elif not any(plane.kind == "floor" for plane in plane_map.planes):
        notices.append("No floor was found, so the floor plan has none. To get one, film the floor as well.")
    if plane_map.planes and plane_map.scale_source == "estimated":
        notices.append(
            "The scale is an estimate, so no length here is a measurement; each is marked ≈. "
            "To correct it by a length that you know, give neuralplane export its --ceiling-height or --distance."
        )
    return notices


def _footprint(plan: FloorPlan, page_from_world: np.ndarray) -> list[float]:
    """The corners of triangles that fill the outlines of the plan's floor, on the page."""
    filled = shapely.MultiPolygon([shapely.Polygon(polygon.exterior) for polygon in plan.floor])
    corners = shapely.get_coordinates(shapely.constrained_delaunay_triangles(filled)).reshape(-1, 4, 2)[:, :3]
    page_from_plan = page_from_world @ np.linalg.inv(plan.plan_from_world)
    return numbers(transform(page_from_plan, np.pad(corners, ((0, 0), (0, 0), (0, 1)))))


def describe_run(plane_map: PlaneMap, reconstruction: Reconstruction, notes: Sequence[str]) -> dict[str, Any]:
    views, cameras, plan = reconstruction.views, reconstruction.keyframe_cameras(), floor_plan(plane_map)
    page_from_world = _PAGE_FROM_PLAN @ plan.plan_from_world
    page_from_world[:3, 3] -= transform(page_from_world, np.median(cameras.centres, axis=0))
    turns = quarter_turns(cameras, plane_map.up).tolist()

    view_by_name = {name: view for view, name in enumerate(views.names.tolist())}
    best_views = {plane.id: view_by_name[plane.frames[0]] for plane in plane_map.planes if plane.frames}
    photographed = sorted(set(best_views.values()))
    photo_pixels = min(FRAME_PIXELS, PHOTO_PIXELS / max(1, len(photographed)))

    def photo(view: int) -> dict[str, Any]:
        return describe_photo(show_frame(views, cameras, view, turns[view], photo_pixels), page_from_world)

    def layers(view: int) -> dict[str, Any]:
        frame = show_frame(views, cameras, view, turns[view], FRAME_PIXELS)
        return describe_layers(frame, plane_map, reconstruction, page_from_world)

    textures = plane_textures(plane_map, reconstruction, TEXELS)
    path = reconstruction.refined_path().world_from_camera[:, :3, 3]
    return {
        "estimated": plane_map.scale_source == "estimated",
        "notices": _notices(plane_map),
        "notes": [*notes[:NOTES], f"… and {len(notes) - NOTES} more, in run.json"] if notes[NOTES:] else list(notes),
        "frames": len(path),
        "keyframes": len(cameras),
        "path": numbers(transform(page_from_world, path[_spread(len(path), PATH_POINTS)]), 3),
        "planes": [
            describe_plane(plane, textures[plane.id], page_from_world) | {"photo": best_views.get(plane.id)}
            for plane in plane_map.planes
        ],
        "photos": dict(zip(photographed, parallel_map(photo, photographed), strict=True)),
        "strip": parallel_map(layers, _spread(len(cameras), STRIP_FRAMES)),
        "footprint": _footprint(plan, page_from_world),
        "plan": data_url("image/svg+xml", floor_plan_svg(plan).encode()) if np.ptp(plan.bounds, axis=0).any() else None,
    }
