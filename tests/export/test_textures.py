from dataclasses import replace

import cv2
import numpy as np
import pytest
from ideal_runs import SIZE, found, plain_map, showcase_map, showcase_run

from neuralplane.export.textures import plane_textures


def sample(texture, points):
    (u, v), (height, width) = texture.uv(points).T, texture.image.shape[:2]
    return texture.image[((1 - v) * height).astype(int), (u * width).astype(int)].astype(float)


def test_a_new_view_of_the_textured_map_looks_like_the_room(showcase):
    run, plane_map = showcase_run(), showcase_map()
    textures, picture = plane_textures(plane_map, run, 4 * 10**6), found(plane_map, showcase, "picture")
    pose = run.path.world_from_camera[int(picture.frames[0])].copy()
    pose[:3, 3] += [0.1, -0.1, 0.1]
    camera = replace(run.views.cameras, world_from_camera=pose[None])
    seen, truth = (source.render(camera.intrinsics[0], pose, SIZE) for source in (plane_map, showcase))
    points, errors = camera.lift(0, seen.depth), {}
    for number in np.unique(seen.plane_ids)[1:]:
        own = (seen.plane_ids == number) & (np.abs(seen.depth - truth.depth) < 0.02)
        errors[number] = np.abs(sample(textures[number], points[own]) - truth.colour[own])
    assert np.concatenate(list(errors.values())).mean() < 3
    assert errors[picture.id].mean() < truth.colour[seen.plane_ids == picture.id].std(axis=0).mean() / 4
    assert (textures[picture.id].uv(picture.centre + 0.3 * plane_map.up) - 0.5) == pytest.approx([0, 0.33], abs=0.07)


def test_clutter_that_only_the_field_knows_stays_off_the_plane_behind_it():
    run, plane_map = showcase_run(), showcase_map()
    images, depth = run.views.images.copy(), run.surface.depth.copy()
    images[:, 80:160, 120:200] = 255, 0, 255

    def magenta(run):
        texels = np.concatenate([x.image.reshape(-1, 3) for x in plane_textures(plane_map, run, 10**6).values()])
        return (texels[:, ::2].min(axis=1) > texels[:, 1] + 60.0).sum()

    painted = replace(run, views=replace(run.views, images=images))
    depth[:, 20:40, 30:50] *= 0.5
    valid = run.views.valid & (depth == run.surface.depth)
    unguarded = magenta(painted)
    assert unguarded > 10_000
    assert magenta(replace(painted, surface=replace(run.surface, depth=depth))) < 0.01 * unguarded
    assert magenta(replace(painted, views=replace(painted.views, valid=valid))) < 0.01 * unguarded


def test_what_no_view_sees_is_filled_from_around_it():
    run = showcase_run()
    plain = replace(run, views=replace(run.views, images=np.full_like(run.views.images, (200, 100, 30))))
    for number, texture in plane_textures(showcase_map(), plain, 200_000).items():
        if showcase_map().planes[number].area > 0.5:
            assert np.abs(texture.image.astype(int) - (200, 100, 30)).max() <= 2
    assert cv2.meanStdDev(plane_textures(plain_map(np.eye(3)), run, 1000)[0].image)[1].max() == 0


@pytest.mark.parametrize("budget", [5000, 300_000])
def test_textures_fill_their_budget_and_hold_their_planes(budget):
    textures = plane_textures(showcase_map(), showcase_run(), budget)
    assert 0.8 * budget < sum(x.image.size // 3 for x in textures.values()) <= budget
    assert all(np.abs(textures[x.id].uv(x.vertices) - 0.5).max() < 0.5 for x in showcase_map().planes)
    assert len(plane_textures(showcase_map(), showcase_run(), 0)) == len(textures)
    assert plane_textures(plain_map(), showcase_run(), budget) == {}
