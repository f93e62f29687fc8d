from dataclasses import replace

import numpy as np
import pytest
from ideal_runs import grey_views

from neuralplane.base.config import PrimitivesConfig
from neuralplane.base.records import DenseDepth, DepthNoise, Normals, Parts, Stereo
from neuralplane.primitives.find import find_primitives

SHAPE = 1, 120, 160


def facing_wall(depth):
    return DenseDepth(depth.copy(), np.ones(SHAPE, np.float32), depth)


def primitives(dense, parts=None, valid=True):
    parts = Parts(np.full(SHAPE, -1, np.int16) if parts is None else parts)
    views = grey_views(np.array([[130, 0, 79.5], [0, 130, 59.5], [0, 0, 1]]), np.eye(4)[None], (160, 120))
    normals = Normals(np.broadcast_to(np.float16([0, 0, -1]), (*SHAPE, 3)), np.full(SHAPE, 0.05), np.eye(3))
    stereo = Stereo(dense, normals, DepthNoise(np.array(0.003)))
    return find_primitives(replace(views, valid=np.full(SHAPE, valid)), stereo, parts, PrimitivesConfig(), 0)


def test_parallel_surfaces_are_told_apart_and_false_matches_ignored():
    depth = np.full(SHAPE, 3, np.float32)
    depth[0, 30:80, 40:100] = 2.2
    dense = facing_wall(depth)
    dense.matched[np.random.default_rng(0).random(SHAPE) < 0.3] = 5
    found = primitives(dense)
    assert found.distance.tolist() == pytest.approx([3, 2.2]) and found.has_offset.all()
    np.testing.assert_array_equal(found.labels, depth < 3)


def test_there_is_no_cap_on_the_primitives_of_a_view():
    parts = np.kron(np.arange(300, dtype=np.int16).reshape(15, 20), np.ones((8, 8), np.int16))[None]
    found = primitives(facing_wall(np.full(SHAPE, 2, np.float32)), parts)
    assert len(np.unique(found.labels)) == len(found.view) == 300


def test_a_view_may_have_no_primitive_and_a_primitive_no_offset():
    dense = facing_wall(np.full(SHAPE, 2, np.float32))
    assert len(primitives(dense, valid=False).view) == 0
    dense.weight[:] = 0
    assert primitives(dense).has_offset.tolist() == [False]
