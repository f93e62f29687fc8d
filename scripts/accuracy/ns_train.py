"""Train through the real `ns-train` on a small generated room, and compare the result with the truth.

The room lies far from the origin and is tilted, so a map in any frame but the capture's own would fail.
"""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import neuralplane
from neuralplane import synthetic
from neuralplane.base.geometry import transform

STEPS = 210
MIN_FSCORE = 60


def check(passed: bool, claim: str) -> None:
    print(f"{'ok' if passed else 'FAILED':7}{claim}", flush=True)
    if not passed:
        sys.exit(1)


def write_transforms(capture: neuralplane.Capture, moved_from_room: np.ndarray, folder: Path) -> None:
    (folder / "images").mkdir(parents=True)
    frames = []
    for number, frame in enumerate(capture.frames):
        Image.fromarray(frame.read_colour()).save(folder / f"images/{number:03}.png")
        pose = moved_from_room @ frame.world_from_camera * [1, -1, -1, 1]
        frames.append({"file_path": f"images/{number:03}.png", "transform_matrix": pose.tolist()})
    k = frame.intrinsics
    lens = {"fl_x": k[0, 0], "fl_y": k[1, 1], "cx": k[0, 2] + 0.5, "cy": k[1, 2] + 0.5}
    (folder / "transforms.json").write_text(json.dumps(lens | {"w": frame.width, "h": frame.height, "frames": frames}))


def ns_train(out: Path, name: str, *options: object) -> subprocess.CompletedProcess[str]:
    command = [
        Path(sys.executable).with_name("ns-train"),
        "neuralplane",
        "--data",
        out / "room",
        "--output-dir",
        out / "runs",
    ]
    command += ["--timestamp", name, "--max-num-iterations", STEPS, "--pipeline.preset", "fast"]
    command += ["--pipeline.set", "capture.metres_per_unit=1", "--save-only-latest-checkpoint", False, *options]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    (out / f"{name}.log").write_text(done.stdout + done.stderr)
    return done


def check_rendering(run: Path, capture: neuralplane.Capture) -> None:
    """Reload the run as ns-viewer and ns-render do, and render a keyframe's depth through nerfstudio's own camera."""
    from nerfstudio.configs.method_configs import all_methods
    from nerfstudio.utils.eval_utils import eval_setup

    check({"neuralplane", "nerfacto"} <= set(all_methods), "the method is registered beside nerfstudio's own")
    pipeline = eval_setup(run / "config.yml")[1]
    camera = pipeline.datamanager.train_dataset.cameras[3:4]
    outputs = pipeline.model.get_outputs_for_camera(camera)
    depth = outputs["depth"].cpu() / camera.generate_rays(0).metadata["directions_norm"]
    frame = capture.frames[pipeline.ready.views.frames[3]]
    error = np.median(np.abs(depth[..., 0].numpy() * pipeline.model.stage.metres_per_unit - frame.read_depth()))
    check(error < 0.05, f"a reloaded run renders depth with a median error of {100 * error:.1f} cm")
    Image.fromarray(np.hstack([frame.read_colour(), (255 * outputs["rgb"]).byte().cpu()])).save(run / "rendered.png")


def main(out: Path) -> None:
    if not Path(sys.executable).with_name("ns-train").exists():
        sys.exit("run this with the Python of an environment that has the nerfstudio extra")
    if out.exists():
        sys.exit(f"{out} holds an earlier check; remove it, or choose another folder")
    scene = synthetic.showcase_room()
    capture = synthetic.render_capture(scene, synthetic.walk(scene, 40)[:20], size=(320, 240))
    moved_from_room = np.eye(4)
    moved_from_room[:3] = np.c_[Rotation.from_rotvec([0.4, -0.7, 0.2]).as_matrix(), [30, -12, 5]]
    write_transforms(capture, moved_from_room, out / "room")
    truth = synthetic.true_mesh(scene, capture)
    truth = replace(truth, vertices=transform(moved_from_room, truth.vertices))
    runs = out / "runs/room/neuralplane"

    def check_map(name: str, *options: object) -> None:
        check(ns_train(out, name, *options).returncode == 0, f"ns-train ends; its output is in {name}.log")
        fscore = neuralplane.evaluate(runs / name / "planes.ply", truth).metrics()["fscore"]
        check(fscore > MIN_FSCORE, f"its map has an F-score of {fscore:.1f} in the capture's frame")

    check_map("whole")
    checkpoint = runs / "whole/nerfstudio_models/step-000000200.ckpt"
    check_map("resumed", "--load-checkpoint", checkpoint)
    check("depth" in json.loads((runs / "resumed/run.json").read_text())["reused"], "resuming reuses the stages")
    saved = [path.name for path in (runs / "resumed/nerfstudio_models").iterdir()]
    check(saved == [f"step-{STEPS - 1:09}.ckpt"], "and runs only the rest of the schedule")
    refused = ns_train(out, "refused", "--load-checkpoint", checkpoint, "--machine.seed", 1)
    check(refused.returncode == 1 and "error: the checkpoint is from" in refused.stderr, "another seed is refused")
    check_rendering(runs / "whole", capture)
    export = [sys.executable, "-m", "neuralplane", "export", runs / "whole", "--to", out / "room.glb"]
    check(subprocess.run(export).returncode == 0 and (out / "room.glb").is_file(), "neuralplane export reads the run")
    check((runs / "whole/report.html").is_file(), "the run has its report")
