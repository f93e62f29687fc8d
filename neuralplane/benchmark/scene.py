"""One scene of a benchmark: ground truth, reconstruction and scores. A finished scene is not run again."""

import hashlib
import json
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from neuralplane.base.config import Config
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically
from neuralplane.capture import find_capture
from neuralplane.quality import evaluate
from neuralplane.quality.ground_truth import ground_truth
from neuralplane.quality.protocols import protocol_named
from neuralplane.quality.scans import find_scan_files, read_scan
from neuralplane.quality.scores import worst_scores

# Called as `neuralplane.pipeline.reconstruct` is, and writes `out / "planes.ply"`.
Reconstruct = Callable[..., object]


@dataclass(frozen=True)
class Settings:
    """What all scenes of a run share."""

    config: Config
    protocol: str = "neuralplane"
    seed: int = 0
    device: str = "auto"
    overwrite: bool = False
    camera: str | None = None  # a folder of each scene that holds the capture: ScanNet++'s iphone or dslr

    def decisive(self) -> dict[str, object]:
        """Those that the scores depend on."""
        shown = {"protocol": self.protocol, "seed": self.seed, "camera": self.camera, "config": asdict(self.config)}
        return {"version": _version(), **shown}


@dataclass(frozen=True)
class Job:
    scene: str
    scan: Path
    folder: Path  # receives the scene's map, truth and scores
    settings: Settings
    reconstruct: Reconstruct
    progress: bool


@dataclass(frozen=True)
class Result:
    scene: str
    metrics: dict[str, float]
    error: str | None = None  # if set, the metrics are the worst ones
    notes: tuple[str, ...] = ()


def failure(job: Job, error: str) -> Result:
    return Result(job.scene, worst_scores(protocol_named(job.settings.protocol)).metrics(), " ".join(error.split()))


def run_scene(job: Job) -> Result:
    """Whatever goes wrong fails this scene alone."""
    try:
        return _run(job)
    except (NeuralPlaneError, OSError) as error:
        return failure(job, str(error))
    except Exception as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        return failure(job, f"{type(error).__name__} at {Path(origin.filename).name}:{origin.lineno}: {error}")


def _run(job: Job) -> Result:
    settings, planes = job.settings, job.folder / "planes.ply"
    record, capture = job.folder / f"scores-{settings.protocol}.json", job.scan / (settings.camera or "")
    inputs = [
        settings.decisive(),
        [_digest(path) for path in find_scan_files(job.scan).paths()],
        find_capture(capture, settings.config).fingerprint,
    ]

    def key() -> str:
        return hashlib.sha256(json.dumps([inputs, _digest(planes)], default=str).encode()).hexdigest()

    try:
        saved = json.loads(record.read_bytes())
        if saved["key"] == key():
            return Result(job.scene, saved["metrics"], notes=tuple(saved["notes"]))
    except OSError, ValueError, KeyError, TypeError:
        pass  # the scene has not finished, or its files were changed since

    truth = ground_truth(read_scan(job.scan))  # first, so that broken annotations cost no reconstruction
    job.reconstruct(
        capture,
        settings.config,
        out=job.folder,
        device=settings.device,
        seed=settings.seed,
        overwrite=settings.overwrite,
        progress=job.progress,
    )
    write_atomically(job.folder / "truth.ply", truth.to_ply())
    scores = evaluate(planes, truth, settings.protocol, scan=capture)
    saved = {"key": key(), "metrics": scores.metrics(), "notes": scores.notes}
    write_atomically(record, json.dumps(saved, indent=2).encode())
    return Result(job.scene, scores.metrics(), notes=scores.notes)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _version() -> str:
    try:
        return version("neuralplane")
    except PackageNotFoundError:  # run from a checkout
        return "unknown"
