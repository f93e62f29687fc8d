"""How every measurement runs a capture and scores it: the benchmark's folder, its programs, and a folder of runs."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Row = dict[str, float]

UNCALIBRATED = {"kitchen"}  # its colour camera is not where its poses say, so only a map's shape can be scored


def shared() -> Path:
    folder = Path(os.environ.get("NEURALPLANE_SHARED", ""))
    if not (folder / "rooms").is_dir():
        sys.exit("set NEURALPLANE_SHARED to the folder that holds rooms/ and score.py")
    return folder.resolve()


def room_names() -> list[str]:
    return sorted(path.name for path in (shared() / "rooms").iterdir() if (path / "reference").is_dir())


def room_folder(room: str) -> Path:
    if room not in room_names():
        sys.exit(f"there is no room '{room}'; choose one of: {', '.join(room_names())}")
    return shared() / "rooms" / room


def call(program: str, *arguments: object) -> str:
    """What one of the benchmark's programs prints. They look for the neuralplane command on the path."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    parts = [sys.executable, shared() / program, *map(str, arguments)]
    return subprocess.run(parts, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | {"PATH": path}).stdout


def score(planes: Path, room: Path, align: bool = False) -> Row:
    return json.loads(call("score.py", planes, room, *["--align"] * align))


def timed(*parts: object) -> float:
    start = time.perf_counter()
    subprocess.run([str(part) for part in parts], check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def command(*arguments: object) -> float:
    """The seconds that one neuralplane command takes, start-up included."""
    return timed(sys.executable, "-m", "neuralplane", *arguments)


def _forget(run: Path) -> None:
    for stage in run.glob("stages/*.npz"):
        stage.unlink()
    if (run / "colmap/input.json").is_file():  # then the run wrote that folder
        shutil.rmtree(run / "colmap")


@dataclass
class Runs:
    """A folder with a run for each name, all with the same options, and with the inputs that were made for them."""

    folder: Path
    options: Sequence[str] = ()  # of neuralplane reconstruct
    fresh: bool = False  # whether saved stages and recovered cameras are thrown away
    align: bool = True  # whether uncalibrated rooms are scored with --align
    _costs: dict[str, Row] = field(default_factory=dict)

    def input(self, name: str, write: Callable[[Path], object]) -> Path:
        """The folder that `write` fills. It is kept, so that the next run finds its stages."""
        folder, partial = self.folder / "inputs" / name, self.folder / "inputs" / f".{name}.partial"
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            write(partial)
            partial.rename(folder)
        return folder

    def reconstruct(self, name: str, capture: Path, *options: str) -> Row:
        """Bring the run in `folder`/`name` up to date, once, and say what that cost."""
        out = self.folder / name
        if name not in self._costs:
            if self.fresh:
                _forget(out)
            print(f"\n{name}", file=sys.stderr, flush=True)
            seconds = command("reconstruct", capture, "-o", out, *self.options, *options)
            run = json.loads((out / "run.json").read_bytes())
            self._costs[name] = {"seconds": seconds, "reused": len(run["reused"]), "peak_mb": run["peak_memory_mb"]}
        return self._costs[name]

    def of_room(self, room: str) -> Path:
        """The folder of a benchmark room's finished run."""
        self.reconstruct(room, room_folder(room))
        return self.folder / room

    def aligns(self, room: str) -> bool:
        return self.align and room in UNCALIBRATED

    def measure(self, room: str) -> Row:
        cost = self.reconstruct(room, room_folder(room))
        return cost | score(self.folder / room / "planes.ply", room_folder(room), self.aligns(room))
