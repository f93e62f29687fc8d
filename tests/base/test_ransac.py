import numpy as np

from neuralplane.base.ransac import PatchRule, extract_patches

FLOOR = np.mgrid[:30, :20, :1].reshape(3, -1).T / 10
UP = np.tile([0.0, 0, 1], (len(FLOOR), 1))


def members(points, tolerance, largest_piece):
    rule = PatchRule(tolerance, 20, 20, largest_piece)
    found = list(extract_patches(points, UP, rule, np.random.default_rng(0)))
    assert all(np.array_equal(patch.points, points[indices]) for patch, indices in found)
    return [indices.tolist() for _, indices in found]


def test_each_point_may_have_its_own_tolerance():
    points, tolerance = FLOOR.copy(), np.full(len(FLOOR), 0.01)
    points[[100, 300], 2], tolerance[100] = 0.1, 0.2
    found = members(points, tolerance, lambda _, indices: np.ones(len(indices), bool))
    assert found == [[index for index in range(600) if index != 300]]


def test_the_smaller_pieces_of_a_plane_become_patches_of_their_own():
    def largest_piece(_, indices):
        piece = np.digitize(indices, [10, 200])
        return piece == np.bincount(piece).argmax()

    assert members(FLOOR, 0.01, largest_piece) == [list(range(200, 600)), list(range(10, 200))]
