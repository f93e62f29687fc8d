"""Digests of content that stay cheap for large files."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from neuralplane.capture.text import unreadable

BLOCK = 4096
UNCOMPRESSED = (".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".npy")


def file_digest(path: Path, start: int = 0, length: int | None = None, blocks: int = 64) -> bytes:
    """A digest of the length and of `blocks` evenly spread blocks of a file, or of a span of it.

    An edit to compressed pixels shifts all the bytes after it, so a sample shows it. Other files are read whole.
    """
    try:
        with path.open("rb", buffering=0) as file:
            length = os.fstat(file.fileno()).st_size - start if length is None else length
            whole = length <= blocks * BLOCK or path.suffix.lower() in UNCOMPRESSED
            spans = [(0, length)] if whole else [(i * (length - BLOCK) // (blocks - 1), BLOCK) for i in range(blocks)]
            digest = hashlib.sha256(str(length).encode())
            for offset, count in spans:
                file.seek(start + offset)
                digest.update(file.read(count))
            return digest.digest()
    except OSError as error:
        raise unreadable(path, error) from error


def combine(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()
