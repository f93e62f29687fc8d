"""ScanNet++'s `depth.bin` in its three encodings. The file is not opened until a frame is asked for."""

import os
import threading
import zlib
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import lz4.block
import numpy as np

from neuralplane.capture.description import Layer, UnusableFrame
from neuralplane.capture.digests import file_digest
from neuralplane.capture.images import scaled_depth

SHAPE = (192, 256)
PIXELS = SHAPE[0] * SHAPE[1]
RAW_DEFLATE = -zlib.MAX_WBITS


class PackedDepth:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._stream: Iterator[tuple[int, bytes]] = iter(())
        self._reached = -1

    def layer(self, index: int) -> Layer:
        return Layer(partial(self._read, index), lambda: self._digest)

    @cached_property
    def _digest(self) -> bytes:
        return file_digest(self._path, blocks=4096)

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        """The start and length of each frame, if frames are packed one by one; else nothing."""
        spans = []
        with self._path.open("rb", buffering=0) as file:
            while 0 < (length := int.from_bytes(file.read(4), "little")) < 5 * PIXELS:
                spans.append((file.tell(), length))
                file.seek(length, os.SEEK_CUR)
        try:
            self._unpack(*spans[0])
        except IndexError, ValueError, zlib.error:
            return []
        return spans

    def _read(self, index: int) -> np.ndarray:
        try:
            return self._unpack(*self._spans[index]) if self._spans else _from_metres(self._streamed(index))
        except (IndexError, StopIteration, ValueError, zlib.error) as error:
            raise UnusableFrame(f"{self._path} is truncated or corrupt at frame {index}; download it again") from error

    def _unpack(self, start: int, length: int) -> np.ndarray:
        with self._path.open("rb") as file:
            file.seek(start)
            packed = file.read(length)
        try:
            millimetres = np.frombuffer(lz4.block.decompress(packed, uncompressed_size=2 * PIXELS), "<u2")
            return scaled_depth(millimetres.reshape(SHAPE), 0.001)
        except lz4.block.LZ4BlockError, ValueError:
            return _from_metres(zlib.decompressobj(RAW_DEFLATE).decompress(packed, 4 * PIXELS))

    def _streamed(self, index: int) -> bytes:
        """One stream can only be read forwards, so going back starts it again."""
        with self._lock:
            if not 0 <= self._reached < index:
                self._stream = enumerate(_inflated_frames(self._path))
            self._reached = index
            return next(content for number, content in self._stream if number == index)


def _inflated_frames(path: Path) -> Iterator[bytes]:
    inflater, frame = zlib.decompressobj(RAW_DEFLATE), b""
    with path.open("rb") as file:
        while not inflater.eof:
            packed = inflater.unconsumed_tail or file.read(65536)
            more = inflater.decompress(packed, 4 * PIXELS - len(frame))
            if not (packed or more):
                return
            frame += more
            if len(frame) == 4 * PIXELS:
                yield frame
                frame = b""


def _from_metres(content: bytes) -> np.ndarray:
    return scaled_depth(np.frombuffer(content, "<f4").reshape(SHAPE), 1.0)
