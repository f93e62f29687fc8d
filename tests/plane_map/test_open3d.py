import argparse
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from neuralplane import NeuralPlaneError, Plane, PlaneMap
from neuralplane.cli import view
from neuralplane.plane_map.model import Polygon

FAR = np.array([500_000.25, 4_000_000.5, 30])  # surveyed coordinates, which single precision would round
FLOOR = np.array([[0, 0, 0], [4, 0, 0], [4, 3, 0], [0, 3, 0]]) + FAR
WALL = np.array([[0, 0, 0], [0, 3, 0], [0, 3, 2], [0, 0, 2]]) + FAR
HOLE = np.array([[0, 1, 0.5], [0, 1, 1.5], [0, 2, 1.5], [0, 2, 0.5]]) + FAR
PLANES = (
    Plane(0, np.array([0.0, 0, 1]), -FAR[2], 12.0, (Polygon(FLOOR),), ()),
    Plane(1, np.array([1.0, 0, 0]), -FAR[0], 5.0, (Polygon(WALL, (HOLE,)),), ()),
)


def corner(planes=PLANES):
    return PlaneMap(planes, np.array([0.0, 0, 1]), 1.0, "given")


def show(folder, planes=PLANES):
    corner(planes).save(folder)
    view.run(argparse.Namespace(out=folder))


def test_open3d_finds_the_areas_and_normals_that_the_planes_state():
    pytest.importorskip("open3d")
    mesh = corner().to_open3d()
    assert mesh.get_surface_area() == pytest.approx(17)
    assert mesh.get_min_bound().tolist() == FAR.tolist()
    first = np.asarray(mesh.triangles)[:, 0]
    stated = np.asarray(mesh.vertex_normals)[first]
    np.testing.assert_allclose(mesh.compute_triangle_normals().triangle_normals, stated, atol=1e-9)
    np.testing.assert_allclose(255 * np.asarray(mesh.vertex_colors)[[0, -1]], [x.colour for x in PLANES])
    assert corner(()).to_open3d().is_empty()


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "open3d", None)
    with pytest.raises(NeuralPlaneError, match=r'pip install "\.\[open3d\]"'):
        show(tmp_path)


def test_a_missing_system_library_is_named(monkeypatch, tmp_path):
    (tmp_path / "open3d.py").write_text("raise ImportError('libEGL.so.1: cannot open shared object file')")
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(NeuralPlaneError, match=r"libEGL\.so\.1.*apt install libegl1"):
        corner().to_open3d()


def test_a_map_without_planes_opens_no_window(tmp_path):
    with pytest.raises(NeuralPlaneError, match="no planes to show"):
        show(tmp_path, ())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_gets_a_message(monkeypatch, tmp_path):
    pytest.importorskip("open3d")
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(NeuralPlaneError, match="no display"):
        show(tmp_path)


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_the_window_opens_and_q_closes_it(tmp_path):
    pytest.importorskip("open3d")
    corner().save(tmp_path)
    command = [sys.executable, "-m", "neuralplane", "view", tmp_path]
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True) as server:
        environment = os.environ | {"DISPLAY": ":" + server.stdout.readline().strip(), "WAYLAND_DISPLAY": ""}
        viewer = subprocess.Popen(command, env=environment)
        try:
            for action in "search --sync --onlyvisible --name neuralplane", "mousemove 300 300 sleep 2 key q":
                subprocess.run(["xdotool", *action.split()], env=environment, check=True, timeout=60)
            assert viewer.wait(30) == 0
        finally:
            viewer.kill()
            server.terminate()
    # The display is now named but gone, as after a dropped connection.
    assert "no display" in subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60).stderr
