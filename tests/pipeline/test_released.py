"""Runs that released versions wrote still open, whole."""

import json
import shutil

import cv2
import numpy as np
import pytest

from neuralplane import PlaneMap, evaluate, export_run
from neuralplane.fitting.extract import draw_map
from neuralplane.pipeline.exporting import SUFFIXES
from neuralplane.pipeline.saved import SAVED, load_reconstruction, save_reconstruction
from neuralplane.report import write_report


@pytest.fixture(params=["4565739"])
def released(request, shared):
    return shared / "released" / request.param


@pytest.mark.parametrize("granularity", ["coarse", "default", "fine"])
def test_it_exports_in_every_format(released, tmp_path, granularity):
    targets = [tmp_path / f"room{suffix}" for suffix in SUFFIXES]
    exported = export_run(released, targets, frames=tmp_path / "frames", granularity=granularity)
    assert set(targets) <= set(exported.files) and all(file.stat().st_size for file in exported.files)
    assert evaluate(tmp_path / "room.ply", released / "planes.ply").metrics()["fscore"] > 85
    with np.load(released / SAVED) as arrays:
        stored = arrays["surface.depth"][0]
    name = json.loads((tmp_path / "frames/frames.json").read_bytes())["frames"][0]["file"]
    drawn = cv2.resize(cv2.imread(str(tmp_path / "frames/depth" / name), -1), stored.shape[::-1]) / 1000
    assert np.median(np.abs(drawn - stored)[(drawn > 0) & (stored > 0)]) < 0.02


def test_it_gives_its_own_map_and_cameras_again(released, tmp_path):
    saved, own = load_reconstruction(released), PlaneMap.load(released)
    assert evaluate(draw_map(*saved).to_mesh(), own.to_mesh()).metrics()["fscore"] > 93
    with np.load(released / SAVED) as arrays:
        cameras = saved.reconstruction.views.cameras.shrunk()
        np.testing.assert_allclose(cameras.intrinsics, arrays["dense.cameras.intrinsics"], atol=1e-9)
        np.testing.assert_array_equal(cameras.world_from_camera, arrays["dense.cameras.world_from_camera"])
    write_report(tmp_path / "report.html", own, saved.reconstruction, "Kitchen")
    assert "Kitchen" in (tmp_path / "report.html").read_text("utf-8")
    shutil.copy(released / "planes.json", tmp_path)
    save_reconstruction(tmp_path, *saved)
    assert draw_map(*load_reconstruction(tmp_path)).to_json() == draw_map(*saved).to_json()
