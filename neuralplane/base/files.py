"""Writing that an interruption cannot leave half done."""

import os
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise NeuralPlaneError(
            f"cannot write {path} ({error.strerror}); free some space or choose a writable folder, then run again"
        ) from error
    finally:
        if partial.is_file():
            partial.unlink()
