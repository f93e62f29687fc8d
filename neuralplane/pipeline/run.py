"""One run: the capture is read, the folder claimed, the stages run and the results written."""

import json
import re
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from neuralplane.base.capture import Capture
from neuralplane.base.config import Config
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically
from neuralplane.base.progress import report, showing_progress
from neuralplane.base.version import __version__
from neuralplane.capture import find_capture
from neuralplane.pipeline.device import choose_device
from neuralplane.pipeline.store import Store, claim
from neuralplane.plane_map.model import PlaneMap

if TYPE_CHECKING:
    from neuralplane.base.reconstruction import Reconstruction


@dataclass(frozen=True)
class Run:
    """What run.json holds."""

    version: str
    settings: Config
    seed: int
    device: str
    capture_format: str
    frames: int
    keyframes: int
    dropped: list[str]
    notes: list[str]
    seconds: dict[str, float]
    total_seconds: float
    reused: list[str]
    peak_memory_mb: float


def peak_memory_mb() -> float:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def open_capture(source: Capture | str | Path, config: Config, store: Store, device: str, overwrite: bool) -> Capture:
    """Claim the store's folder for this capture, and read it."""
    out = store.folder
    path = source.source if isinstance(source, Capture) else Path(source)
    if out and path and out.resolve().is_relative_to(path.resolve()):
        raise NeuralPlaneError(f"{out} is inside the capture, which is never written to; choose a folder outside it")
    with store.timing("capture"):
        found = source if isinstance(source, Capture) else find_capture(source, config)
        if out:  # before structure from motion, which takes minutes and saves its cameras there
            claim(out, found.fingerprint, overwrite)
        capture = found if isinstance(found, Capture) else found.read(out, device)
        from neuralplane.capture.claims import with_checked_units  # slow to import

        capture = with_checked_units(capture, config)
    for note in capture.notes:
        report(f"note: {note}")
    return capture


def room_name(source: Path) -> str:
    """The last part of the path that is not what every capture of its format is called."""
    usual = r"\d|sparse|colmap|images(_\d+)?|transforms.*\.json|iphone|dslr|nerfstudio"
    return next(part for part in reversed(source.resolve().parts) if not re.fullmatch(usual, part))


def finish_run(
    capture: Capture,
    plane_map: PlaneMap,
    reconstruction: Reconstruction,
    config: Config,
    store: Store,
    device: str,
    seed: int,
) -> Run:
    """Sum the run up and, if the store has a folder, write the results there."""
    from neuralplane.pipeline.saved import save_reconstruction
    from neuralplane.report import write_report

    views = reconstruction.views
    notes = [*capture.notes, *views.notes.tolist()]
    dropped = [f"{frame.name}: {frame.reason}" for frame in capture.dropped] + views.broken.tolist()
    if store.folder:
        with store.timing("results"):
            plane_map.save(store.folder)
            save_reconstruction(store.folder, reconstruction, config.map, seed)
            title = room_name(capture.source or store.folder)
            write_report(store.folder / "report.html", plane_map, reconstruction, title, [*notes, *dropped])
    run = Run(
        version=__version__,
        settings=config,
        seed=seed,
        device=device,
        capture_format=capture.format,
        frames=len(capture.frames),
        keyframes=len(views.names),
        dropped=dropped,
        notes=notes,
        seconds={name: round(seconds, 2) for name, seconds in store.seconds.items()},
        total_seconds=round(time.perf_counter() - store.opened, 2),
        reused=store.reused,
        peak_memory_mb=round(peak_memory_mb()),
    )
    if store.folder:
        write_atomically(store.folder / "run.json", json.dumps(asdict(run), indent=2).encode())
    return run


def run_pipeline(
    source: Capture | str | Path, config: Config, out: Path | None, device: str, seed: int, overwrite: bool
) -> tuple[PlaneMap, Run]:
    if not 0 <= seed < 2**32:
        raise NeuralPlaneError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
    store, chosen = Store(out), choose_device(device)
    capture = open_capture(source, config, store, str(chosen), overwrite)
    from neuralplane.pipeline.method import map_capture  # slow to import, so after the checks that answer at once

    plane_map, reconstruction = map_capture(capture, config, store, chosen, seed)
    return plane_map, finish_run(capture, plane_map, reconstruction, config, store, str(chosen), seed)


def reconstruct(
    capture: Capture | str | Path,
    config: Config | None = None,
    *,
    out: str | Path | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
) -> PlaneMap:
    """The planes of a capture, which is a path or a `Capture`.

    With `out`, the results and finished stages are saved in that folder, and a later call resumes from them.
    Without it, nothing is written. Bad input raises `NeuralPlaneError`.
    """
    with showing_progress(progress):
        return run_pipeline(capture, config or Config(), None if out is None else Path(out), device, seed, overwrite)[0]
