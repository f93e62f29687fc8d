"""From what single views say of doors and pictures, through the groups, to planes of their own."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from ideal_runs import found, showcase_run

from neuralplane.base.config import FieldConfig, MapConfig
from neuralplane.base.labels import UNLABELLED, Label
from neuralplane.base.records import Parts
from neuralplane.field.grouping import find_groups
from neuralplane.fitting.extract import draw_map
from neuralplane.pipeline.saved_layout import LAYOUT, from_arrays, to_arrays
from neuralplane.primitives.insets import find_insets

AREAS = {"door": 0.9 * 2.03, "picture": 1.2 * 0.8}


def true_ids():
    return showcase_run().parts.labels - 1


def with_masks_in_every_third_view():
    run = showcase_run()
    return replace(run, parts=Parts(np.where(np.arange(len(true_ids()))[:, None, None] % 3, -1, run.parts.labels)))


def with_labels_that_every_fourth_view_misses(scene):
    shows = np.where(np.isin(true_ids(), scene.flush), Label.DOOR, Label.WALL).astype(np.uint8)
    shows[::4] = Label.WALL
    return replace(showcase_run(), parts=Parts(np.full_like(true_ids(), -1)), shows=shows)


def grouped(run, config):
    insets = find_insets(run.views.cameras.shrunk(), run.stereo, run.surface.primitives, run.parts, run.shows)
    return replace(run, groups=find_groups(run.views, run.surface, insets, config, torch.device("cpu"), 0))


def areas(run, scene, **settings):
    plane_map = draw_map(run, MapConfig(**settings), 0)
    return {name: found(plane_map, scene, name).area for name in AREAS}


@pytest.mark.parametrize("settings", [{}, {"parser": False}, {"coplanarity": False}])
def test_labels_alone_part_a_door_and_a_picture_from_their_walls(showcase, settings):
    run = grouped(with_labels_that_every_fourth_view_misses(showcase), FieldConfig(**settings))
    assert areas(run, showcase) == pytest.approx(AREAS, rel=0.15)


def test_masks_alone_do_too_and_planes_that_meet_get_other_groups(showcase):
    run = grouped(with_masks_in_every_third_view(), FieldConfig())
    assert areas(run, showcase) == pytest.approx(AREAS, rel=0.15)
    assert min(areas(run, showcase, insets=False).values()) > 4
    floor, wall = (run.groups.labels[true_ids() == showcase.named_planes[name]] for name in ("floor", "skewed_wall"))
    assert np.mean(wall == np.bincount(floor).argmax()) < 0.05


def test_a_run_stored_in_version_1_gets_its_insets_from_its_masks(showcase):
    run = with_masks_in_every_third_view()
    arrays = to_arrays(run) | {"groups": np.zeros_like(run.groups.labels), "keyframe_warps": 0}
    small = run.views.cameras.shrunk()
    old = {name: arrays[new] for new, _, name in LAYOUT if name} | {"format_version": 1}
    old |= {"dense.cameras.intrinsics": small.intrinsics, "dense.cameras.image_size": small.image_size}
    stored = from_arrays(old, run.views.images)
    assert (stored.shows == UNLABELLED).all() and areas(stored, showcase) == pytest.approx(AREAS, rel=0.15)
