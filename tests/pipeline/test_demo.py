"""The demo at its defaults: the hard parts of the showcase room come out as they were built."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

import neuralplane
from neuralplane.cli import main


def labelled(path):
    mesh = trimesh.load(path, process=False)
    return mesh, np.ravel(mesh.metadata["_ply_raw"]["vertex"]["data"]["plane_id"])


def test_demo(showcase, tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    scores = neuralplane.evaluate(tmp_path / "planes.ply", tmp_path / "stages/truth.ply")
    assert str(scores) in capsys.readouterr().out and scores.metrics()["fscore"] > 85

    (mesh, ids), (truth, true_ids) = labelled(tmp_path / "planes.ply"), labelled(tmp_path / "stages/truth.ply")
    points, face = trimesh.sample.sample_surface(mesh, 100_000, seed=0)
    owner = ids[mesh.faces[face, 0]][KDTree(points).query(truth.vertices)[1]]
    planes, found = neuralplane.PlaneMap.load(tmp_path).planes, {}
    for name, number in showcase.named_planes.items():
        own = true_ids == number
        found[name] = plane = planes[np.bincount(owner[own]).argmax()]
        assert plane.normal @ showcase.planes[number, :3] > np.cos(np.radians(2)), name
        assert truth.vertices[own].mean(axis=0) @ plane.normal + plane.offset == pytest.approx(0, abs=0.02), name
        if name in ("door", "picture", "board"):
            assert (own & (owner == plane.id)).sum() > 0.8 * (own | (owner == plane.id)).sum(), name
    for name in ("door", "picture", "board"):
        assert found[name].id != found[f"{name}_wall"].id
