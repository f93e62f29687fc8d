"""Running a list of scenes, here or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically
from neuralplane.benchmark.cluster import run_on_cluster
from neuralplane.benchmark.scene import Job, Reconstruct, Result, Settings, run_scene
from neuralplane.benchmark.scene_lists import find_scenes
from neuralplane.benchmark.table import Table
from neuralplane.quality.protocols import protocol_named


def run_pipeline(*arguments: object, **options: object) -> object:
    """Import the pipeline only where a scene needs it: a finished run and a cluster's client do not."""
    from neuralplane.pipeline import reconstruct

    call: Reconstruct = reconstruct
    return call(*arguments, **options)


def run_benchmark(
    root: str | Path,
    scenes: Sequence[str],
    out: str | Path,
    settings: Settings,
    scheduler: str | None = None,
    reconstruct: Reconstruct = run_pipeline,
    report: Callable[[str], None] | None = None,
) -> Table:
    """Write `results.csv`, `results.json` and a folder for each scene into `out`. `report` is told of progress."""
    protocol_named(settings.protocol)
    scans, out = find_scenes(Path(root), list(scenes)), Path(out).absolute()
    if any(out.resolve().is_relative_to(scan.resolve()) for scan in scans.values()):
        raise NeuralPlaneError(f"the output {out} lies inside a scan, which is never written to; choose another folder")
    try:
        (out / "scenes").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NeuralPlaneError(f"cannot write to {out} ({error.strerror}); choose a writable folder") from error

    progress = report is not None and scheduler is None
    jobs = [Job(name, scan, out / "scenes" / name, settings, reconstruct, progress) for name, scan in scans.items()]
    tell = report or (lambda message: None)
    results = {}
    for result in _run_here(jobs, tell) if scheduler is None else run_on_cluster(jobs, scheduler, tell):
        results[result.scene] = result
        outcome = f"failed: {result.error}" if result.error else f"Chamfer {result.metrics['chamfer']:.2f} cm"
        tell(f"[{len(results)}/{len(jobs)}] {result.scene}: {outcome}")

    table = Table(settings, tuple(results[name] for name in scans))
    write_atomically(out / "results.csv", table.to_csv().encode())
    write_atomically(out / "results.json", table.to_json().encode())
    return table


def _run_here(jobs: Sequence[Job], report: Callable[[str], None]) -> Iterator[Result]:
    for job in jobs:
        report(f"starting {job.scene}")
        yield run_scene(job)
