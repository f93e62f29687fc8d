"""The run folder: whose it is, and its finished stages, each keyed by all that went into it."""

import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import atomic_file, write_atomically
from neuralplane.base.progress import report
from neuralplane.pipeline.keys import code_key, input_key

RESULTS = "planes.ply", "planes.json", "run.json", "report.html", "reconstruction.npz"
OWNER = "stages/capture.txt"


def claim(folder: Path, fingerprint: str, overwrite: bool) -> None:
    """Make `folder` this capture's. The results of another capture go only when `overwrite` says so."""
    if folder.exists() and not folder.is_dir():
        raise NeuralPlaneError(f"{folder} is a file; give a folder for the output")
    if (folder / OWNER).is_file() and (folder / OWNER).read_bytes() == fingerprint.encode():
        return
    taken = [name for name in (OWNER, *RESULTS) if (folder / name).is_file()]
    if taken and not overwrite:
        held = "the run of another capture" if OWNER in taken else f"a {taken[0]} that is not this capture's"
        raise NeuralPlaneError(f"{folder} holds {held}; choose another folder, or pass --overwrite")
    if OWNER in taken:  # an interrupted run must not leave the other capture's map under this one's name
        for name in RESULTS:
            (folder / name).unlink(missing_ok=True)
    write_atomically(folder / OWNER, fingerprint.encode())


def flatten(record: Any, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for field in fields(record):
        value = getattr(record, field.name)
        yield from flatten(value, f"{prefix}{field.name}.") if is_dataclass(value) else [(prefix + field.name, value)]


def rebuild(kind: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    return kind(
        **{
            name: rebuild(hint, arrays, f"{prefix}{name}.") if is_dataclass(hint) else arrays[prefix + name]
            for name, hint in get_type_hints(kind).items()
        }
    )


def load_stage[Record](folder: Path, name: str, kind: type[Record], key: str | None = None) -> Record | None:
    """A saved stage; None if it is missing, damaged, or saved under another key than `key`."""
    try:
        with np.load(folder / "stages" / f"{name}.npz", allow_pickle=False) as arrays:
            return rebuild(kind, arrays) if key is None or arrays["key"] == key else None
    except OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile:
        return None


class Store:
    """Runs stages, times them and, given a folder, reuses them."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.opened = time.perf_counter()
        self.seconds: dict[str, float] = {}
        self.reused: list[str] = []

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - start
        report(f"{name:12} {'reused' if name in self.reused else f'{self.seconds[name]:.1f} s'}")

    def run[**Inputs, Record](
        self, name: str, stage: Callable[Inputs, Record], /, *inputs: Inputs.args, **named: Inputs.kwargs
    ) -> Record:
        """What `stage` returns, or the record that the same code saved for the same inputs."""
        with self.timing(name):
            if not self.folder:
                return stage(*inputs, **named)
            key = code_key(stage.__module__) + input_key(*inputs, *named.values())
            if (saved := load_stage(self.folder, name, get_type_hints(stage)["return"], key)) is not None:
                self.reused.append(name)
                return saved
            record = stage(*inputs, **named)
            with atomic_file(self.folder / "stages" / f"{name}.npz") as file:
                np.savez(file, allow_pickle=False, key=key, **dict(flatten(record)))
            return record
