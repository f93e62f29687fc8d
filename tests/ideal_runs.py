"""Finished runs of generated rooms, as if every stage had been exact, so that what follows them is tested alone."""

import statistics
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane import synthetic
from neuralplane.base.config import MapConfig
from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.labels import UNLABELLED
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.base.records import (
    Cameras,
    DenseDepth,
    DepthNoise,
    Groups,
    Normals,
    Parts,
    Primitives,
    Stereo,
    Surface,
    Views,
)
from neuralplane.fitting.extract import draw_map
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.planes import Plane, Polygon

SIZE = 320, 240


def no_remarks(count):
    return np.zeros(0, str), np.zeros((count, 4)), np.zeros(0, str)


def looking_beyond(scene, number, gap, cameras, origin, depth, ids):
    """One plane gives way to another `gap` behind it or, with None, to the room's reflection. `depth` is changed."""
    glass, shown = scene.planes[number], ids.copy()
    reflected = scene.planes - 2 * np.outer(scene.planes[:, :3] @ glass[:3], glass)
    for view, own in enumerate(ids == number):
        rays, eye = cameras.rays_world(view)[own], cameras.centres[view] + origin
        if gap:
            depth[view][own], shown[view][own] = -(glass @ [*eye, 1] + gap) / (rays @ glass[:3]), len(reflected)
        elif own.any():
            starts = eye + rays * depth[view][own, None] + 1e-3 * glass[:3]
            turned = rays - 2 * np.outer(rays @ glass[:3], glass[:3])
            faces, further = np.hstack(list(map(scene.cast, starts, turned[:, None], strict=True)))
            depth[view][own] += further
            shown[view][own] = len(reflected) + scene.faces["plane"][faces.astype(int)].clip(0)
    return np.r_[scene.planes, [glass + np.array([0, 0, 0, gap])] if gap else reflected], shown


def ideal_run(scene, count=40, beyond=None):
    """Every frame but the second is a keyframe. `beyond` is for `looking_beyond`."""
    path = synthetic.render_capture(scene, synthetic.walk(scene, count), SIZE).camera_path()
    frames, origin = np.delete(np.arange(count), 1), path.world_from_camera[:, :3, 3].mean(axis=0)
    poses = path.world_from_camera[frames]
    cameras = Cameras(path.intrinsics[frames], poses.copy(), np.array(SIZE))
    small = cameras.shrunk()
    images = np.stack([scene.render(*camera, SIZE).colour for camera in zip(cameras.intrinsics, poses, strict=True)])
    maps = [scene.render(*camera, small.size) for camera in zip(small.intrinsics, poses, strict=True)]
    cameras.world_from_camera[:, :3, 3] -= origin

    depth, ids = np.stack([x.depth for x in maps]), np.stack([x.plane_ids for x in maps])
    normals = np.stack([x.normals @ pose[:3, :3].T for x, pose in zip(maps, poses, strict=True)]).astype(np.float16)
    planes, shown = scene.planes, ids
    if beyond:
        planes, shown = looking_beyond(scene, *beyond, small, origin, depth, ids)
        normals[shown != ids] = planes[shown[shown != ids], :3]
    pairs = np.arange(len(frames))[:, None, None] * len(planes) + shown
    keys, labels = np.unique(pairs[ids >= 0], return_inverse=True)
    view, plane = np.divmod(keys, len(planes))
    primitive = np.full(ids.shape, -1, np.int32)
    primitive[ids >= 0] = labels
    distance = (planes[plane, :3] * poses[view, :3, 3]).sum(axis=1) + planes[plane, 3]
    primitives = Primitives(primitive, view, planes[plane, :3], distance, distance > 0, np.ones(len(keys)))

    valid, sizes = np.ones(ids.shape, bool), path.sizes[frames]
    views = Views(
        path.names[frames], frames, images, valid, sizes, cameras, origin, np.array(1.0), *no_remarks(len(poses))
    )
    weight, doubt = (depth > 0).astype(np.float32), (ids < 0).astype(np.float16)
    up = np.array([0, 0, 1.0])
    stereo = Stereo(DenseDepth(depth, weight, depth), Normals(normals, doubt, up[None]), DepthNoise(np.array(0.003)))
    surface, inset = Surface(depth, primitives), np.isin(ids, scene.flush)
    groups = Groups((ids % 8 + 8 * inset).astype(np.int16), np.float32([-1, 1]).repeat(8))
    parts = Parts((ids + 1).astype(np.int16))
    return Reconstruction(
        path, views, stereo, np.full(ids.shape, UNLABELLED, np.uint8), parts, surface, groups, up, np.array(True)
    )


@cache
def showcase_run():
    return ideal_run(synthetic.showcase_room())


@cache
def showcase_map():
    return draw_map(showcase_run(), MapConfig(), 0)


def found(plane_map, scene, name):
    """The plane of a map that shows most of a named plane of the showcase room."""
    run = showcase_run()
    path, votes = run.path, []
    for camera in zip(path.intrinsics[::3], path.world_from_camera[::3], strict=True):
        small = resize_intrinsics(camera[0], SIZE, (40, 30)), camera[1], (40, 30)
        votes += plane_map.render(*small).plane_ids[scene.render(*small).plane_ids == scene.named_planes[name]].tolist()
    return plane_map.planes[statistics.mode(votes)]


def panel(number, corner, first, second):
    """A rectangle that faces along `first` × `second`."""
    corner, normal = np.array(corner, float), np.cross(first, second)
    ring, area = corner + np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) @ [first, second], np.linalg.norm(normal)
    return Plane(number, normal / area, float(-normal @ corner / area), float(area), (Polygon(ring),), ())


def plain_map(*panels, eyes=()):
    planes = tuple(panel(number, *sides) for number, sides in enumerate(panels))
    return PlaneMap(planes, np.array([0, 0, 1.0]), 1.0, "given").with_structure(eyes)


def shell(corners, height):
    """The walls of a room whose corners go anticlockwise, as arguments of `plain_map`."""
    ring = np.c_[corners, np.zeros(len(corners))]
    return [(start, (0, 0, height), end - start) for start, end in zip(ring, np.roll(ring, -1, axis=0), strict=True)]


def in_another_frame(plane_map, seed, unit, shift):
    """Turned at random, with `unit` metres to the unit. Also returns the matrix that does it."""
    matrix, turn = np.eye(4), Rotation.random(rng=seed).as_matrix()
    matrix[:3] = np.c_[turn / unit, shift]
    planes = tuple(plane.transformed(matrix) for plane in plane_map.planes)
    return PlaneMap(planes, turn @ plane_map.up, unit, plane_map.scale_source), matrix


def grey_views(intrinsics, poses, size):
    """Blank keyframes whose maps have these intrinsics and this size."""
    count, full = len(poses), (4 * size[0], 4 * size[1])
    cameras = Cameras(np.tile(resize_intrinsics(intrinsics, size, full), (count, 1, 1)), poses, np.array(full))
    images, valid = np.full((count, *full[::-1], 3), 128, np.uint8), np.ones((count, *size[::-1]), bool)
    numbers, sizes = np.arange(count), np.tile(full, (count, 1))
    return Views(
        numbers.astype(str), numbers, images, valid, sizes, cameras, np.zeros(3), np.array(1.0), *no_remarks(count)
    )
