"""A ScanNet `.sens` file, or the scan folder that holds it. Only the frames asked for are read."""

import io
import struct
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import (
    Description,
    Layer,
    Picture,
    Shot,
    UnusableFrame,
    check_frame_count,
    check_image_size,
)
from neuralplane.capture.digests import file_digest
from neuralplane.capture.images import decode_colour, scaled_depth
from neuralplane.capture.lens import Lens, Size
from neuralplane.capture.listing import files_named, only_file

START = struct.Struct("<IQ")  # version, length of the sensor's name
HEADER = struct.Struct("<64s192x2i4IfQ")  # colour intrinsics, three more matrices, codecs, sizes, depth shift, frames
FRAME = struct.Struct("<64s16x2Q")  # pose, two times, byte counts of colour and depth
VERSION = 4
RAW, PNG, JPEG = 0, 1, 2  # colour codecs
ZLIB = 1  # a depth codec, beside RAW


@dataclass(frozen=True)
class Span:
    """The bytes of one image in the file."""

    name: str
    path: Path
    start: int
    length: int
    codec: int
    size: Size

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.length)

    def digest(self) -> bytes:
        return file_digest(self.path, self.start, self.length, blocks=4)


def find(path: Path) -> Path | None:
    return files_named(path, [".sens"])


def describe(found: Path) -> Description:
    path = only_file(found, [".sens"])
    end = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        version, name_length = _unpack(START, file, path)
        if version != VERSION or name_length > end:
            raise NeuralPlaneError(f"{path} is not a .sens file of version {VERSION}; download the scan again")
        file.seek(name_length, io.SEEK_CUR)
        intrinsics, colour_codec, depth_codec, *sizes, depth_shift, count = _unpack(HEADER, file, path)
        colour_size, depth_size = (sizes[0], sizes[1]), (sizes[2], sizes[3])
        check_frame_count(count, path)
        check_image_size(colour_size, path)
        check_image_size(depth_size, path)
        if colour_codec not in (RAW, PNG, JPEG):
            raise NeuralPlaneError(f"{path} stores colour in an unknown way ({colour_codec}); download the scan again")
        has_depth = depth_codec in (RAW, ZLIB) and depth_shift > 0

        lens, shots = Lens.from_matrix(_matrix(intrinsics), colour_size), []
        for index in range(count):
            place = f"frame {index} of {count}"
            pose, colour_length, depth_length = _unpack(FRAME, file, path, place)
            colour = Span(f"the colour of frame {index}", path, file.tell(), colour_length, colour_codec, colour_size)
            depth = Span(
                f"the depth of frame {index}", path, colour.start + colour_length, depth_length, depth_codec, depth_size
            )
            if depth.start + depth_length > end:
                raise _truncated(path, place)
            file.seek(depth.start + depth_length)
            layer = Layer(partial(_depth, depth, depth_shift), depth.digest) if has_depth and depth_length else None
            shots.append(Shot(f"{index}.jpg", partial(_picture, colour), lens, partial(_matrix, pose), depth=layer))
    notes = [] if has_depth else ["its depth is stored in a way that cannot be read, so only colour is available"]
    return Description("ScanNet .sens", path, shots, True, notes=notes)


def _unpack(layout: struct.Struct, file: BinaryIO, path: Path, place: str = "its header") -> tuple:
    content = file.read(layout.size)
    if len(content) < layout.size:
        raise _truncated(path, place)
    return layout.unpack(content)


def _truncated(path: Path, place: str) -> NeuralPlaneError:
    return NeuralPlaneError(f"{path} is truncated: it ends in {place}; download the scan again")


def _matrix(content: bytes) -> np.ndarray:
    return np.frombuffer(content, "<f4").reshape(4, 4).astype(float)


def _picture(span: Span) -> Picture:
    raw_length = 3 * span.size[0] * span.size[1]
    if span.length != raw_length if span.codec == RAW else not 0 < span.length <= 2 * raw_length + 65536:
        raise UnusableFrame(f"{span.name} is corrupt: it has {span.length} bytes")
    return Picture(partial(_colour, span), span.digest, span.size)


def _colour(span: Span) -> np.ndarray:
    shape = (*span.size[::-1], 3)
    if span.codec == RAW:
        return np.frombuffer(span.read(), np.uint8).reshape(shape).copy()
    colour = decode_colour(io.BytesIO(span.read()), span.name)
    if colour.shape != shape:
        raise UnusableFrame(f"{span.name} is not of the size that the file's header gives")
    return colour


def _depth(span: Span, depth_shift: float) -> np.ndarray:
    width, height = span.size
    try:
        content = zlib.decompressobj().decompress(span.read(), 2 * width * height) if span.codec else span.read()
        return scaled_depth(np.frombuffer(content, "<u2").reshape(height, width), 1 / depth_shift)
    except (zlib.error, ValueError) as error:
        raise UnusableFrame(f"{span.name} is corrupt") from error
