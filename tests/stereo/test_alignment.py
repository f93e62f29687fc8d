from dataclasses import replace

import numpy as np
from ideal_runs import showcase_run
from scipy.spatial.transform import Rotation

from neuralplane.base.records import GivenPath, Keypoints
from neuralplane.stereo.alignment import align_depth_maps


def aligned(poses):
    run = showcase_run()
    views, depth = replace(run.views, cameras=replace(run.views.cameras, world_from_camera=poses)), run.stereo.depth
    unmoved = Keypoints(np.arange(len(poses)), views.cameras, views.warps, *vars(depth).values(), views.notes)
    path = GivenPath(run.path.world_from_camera, np.arange(len(run.path.names)), np.array(True))
    return align_depth_maps(views, depth.matched, path, unmoved)


def test_a_jump_is_closed_and_the_larger_part_stays_where_it_was():
    true = showcase_run().views.cameras.world_from_camera
    jump, given = np.eye(4), true.copy()
    jump[:3] = np.c_[Rotation.from_rotvec([0, 0.02, 0.05]).as_matrix(), [0.15, -0.1, 0.05]]
    given[28:] = jump @ true[28:]
    found = aligned(given)
    np.testing.assert_allclose(found.cameras.world_from_camera, true, atol=0.03)
    assert "disagree" in found.notes[0] and "between 28 and 29" in found.notes[1]


def test_poses_whose_depth_maps_agree_are_left_as_they_are():
    true = showcase_run().views.cameras.world_from_camera
    found = aligned(true)
    assert np.array_equal(found.cameras.world_from_camera, true) and not len(found.notes)
