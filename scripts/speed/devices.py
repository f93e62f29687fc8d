"""One generated room on the CPU and on another device: the time of each stage, and how far the two maps agree."""

from collections.abc import Sequence

import numpy as np
import trimesh
from scipy.spatial import KDTree

from neuralplane import PlaneMap, load_config, synthetic
from neuralplane.pipeline.run import run_pipeline

NEAR_M, LEAST_AGREEMENT = 0.05, 0.9


def _points(plane_map: PlaneMap) -> np.ndarray:
    mesh = plane_map.to_mesh()
    return trimesh.sample.sample_surface(trimesh.Trimesh(mesh.vertices, mesh.faces), 200_000, seed=0)[0]


def main(device: str, settings: Sequence[str]) -> None:
    scene, config = synthetic.showcase_room(), load_config(overrides=settings)
    capture = synthetic.render_capture(scene, synthetic.walk(scene, 48))
    # The first run on each device compiles its kernels.
    (ours, on_device), (theirs, on_cpu) = (
        [run_pipeline(capture, config, None, name, 0, False) for _ in range(2)][1] for name in (device, "cpu")
    )
    print(f"| Stage | {device}, s | cpu, s |\n|---|---|---|")
    for stage, seconds in on_device.seconds.items():
        print(f"| {stage} | {seconds:.1f} | {on_cpu.seconds[stage]:.1f} |")
    print(f"| all | {on_device.total_seconds:.1f} | {on_cpu.total_seconds:.1f} |")
    clouds = _points(ours), _points(theirs)
    agreement = min(np.mean(KDTree(a).query(b)[0] < NEAR_M) for a, b in (clouds, clouds[::-1]))
    print(f"\n{agreement:.1%} or more of each map lies within {100 * NEAR_M:.0f} cm of the other.")
    if agreement < LEAST_AGREEMENT:
        raise SystemExit("the two devices disagree")
