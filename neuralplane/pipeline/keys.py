"""The key of a stage: a digest of its code and of all that it is given."""

import hashlib
import re
import weakref
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path

import numpy as np

from neuralplane.base.capture import Capture

PACKAGE = Path(__file__).parent.parent
_array_digests: dict[int, bytes] = {}


@cache
def _folder(name: str) -> tuple[bytes, frozenset[str]]:
    """A digest of the code and weights in one of the package's folders, and the folders that it imports."""
    files = sorted(path for path in (PACKAGE / name).rglob("*") if path.suffix in (".py", ".safetensors"))
    content = b"".join(path.read_bytes() for path in files)
    imported = re.findall(rb"(?:from|import) neuralplane\.(\w+)", content)
    return hashlib.sha256(content).digest(), frozenset(map(bytes.decode, imported))


def code_key(module: str) -> str:
    """Changes with the folder of that module and those that it reaches, but not with later stages."""
    reached, waiting = set[str](), {module.split(".")[1]}
    while waiting:
        reached |= waiting
        waiting = {other for name in waiting for other in _folder(name)[1]} - reached
    return hashlib.sha256(b"".join(_folder(name)[0] for name in sorted(reached))).hexdigest()


def _array_digest(array: np.ndarray) -> bytes:
    """Several stages read the keyframes, and no stage writes to what it is given."""
    if id(array) not in _array_digests:
        _array_digests[id(array)] = hashlib.sha256(np.ravel(array).view(np.uint8).data).digest()
        weakref.finalize(array, _array_digests.pop, id(array))
    return _array_digests[id(array)]


def _stamps(text: str) -> list[tuple[str, int, int]]:
    """Of the files that a setting names. A hub name has none."""
    path = Path(text)
    files = [] if not text else sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(str(x), x.stat().st_size, x.stat().st_mtime_ns) for x in files if x.is_file()]


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, Capture):
        yield value.fingerprint, value.metric, value.metres_per_unit
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, _array_digest(value)
    elif is_dataclass(value):
        for field in fields(value):
            yield from _parts(getattr(value, field.name))
    elif isinstance(value, str):
        yield value, _stamps(value)
    elif type(value).__name__ != "device":  # a run may resume on another one
        yield value


def input_key(*inputs: object) -> str:
    """A key for captures, records, arrays, groups of settings and numbers, by their content."""
    return hashlib.sha256(repr([part for value in inputs for part in _parts(value)]).encode()).hexdigest()
