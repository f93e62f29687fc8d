import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from capture_writers import save_image, save_video, smooth_views, write_colmap, write_scannet_export

from neuralplane.cli import main

VIEWS = smooth_views()


def test_json_has_every_usable_camera(tmp_path, capsys):
    write_scannet_export([*VIEWS, replace(VIEWS[0], pose=np.full((4, 4), -np.inf))], tmp_path)
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["format"], facts["metric"]) == ("ScanNet export", True)
    assert [each["name"] for each in facts["dropped"]] == ["5.jpg"]
    assert facts["path_extent"] == pytest.approx(np.ptp([view.pose[:3, 3] for view in VIEWS], axis=0))
    for number, (frame, view) in enumerate(zip(facts["frames"], VIEWS, strict=True)):
        assert (frame["name"], frame["width"], frame["height"]) == (f"{number}.jpg", 96, 64)
        np.testing.assert_allclose(frame["intrinsics"], view.intrinsics)
        np.testing.assert_allclose(frame["world_from_camera"], view.pose, atol=1e-8)


def test_a_video_has_no_cameras_and_loads_nothing_heavy(tmp_path):
    video = save_video(tmp_path / "clip.mp4", [view.colour for view in VIEWS], rotation=90)
    script = "import sys; from neuralplane.cli import main; main(); assert not {'torch', 'pycolmap'} & set(sys.modules)"
    facts = json.loads(subprocess.check_output([sys.executable, "-c", script, "inspect", video, "--json"]))
    unposed = {"width": 64, "height": 96, "intrinsics": None, "world_from_camera": None}
    assert facts["frames"] == [{"name": f"frame_{number:06d}.jpg"} | unposed for number in range(5)]


def test_the_summary_keeps_a_files_name_as_text(tmp_path, capsys):
    save_image(write_colmap(VIEWS, tmp_path) / "images/\x1b[2Jextra.png", VIEWS[0].colour)
    assert main(["inspect", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "5 usable (96x64), 1 dropped" in printed and "not known to be metric" in printed
    assert r"\x1b[2Jextra.png: COLMAP gave it no pose" in printed


def test_a_fault_is_one_line(tmp_path, capsys):
    (tmp_path / "transforms.json").write_text('{"frames": [')
    assert main(["inspect", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "transforms.json is not valid JSON" in line
