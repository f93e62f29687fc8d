"""The pixels of Image and CompressedImage messages."""

import hashlib
import io
import re
import struct
from typing import Any

import cv2
import numpy as np

from neuralplane.capture.description import UnusableFrame, check_image_size
from neuralplane.capture.images import as_rgb_bytes, decode_colour, opened, scaled_depth
from neuralplane.capture.lens import Size

NAME = "its image"
# ROS names a Bayer pattern from its first row, and OpenCV from its second.
BAYER = {
    f"bayer_{pattern}{bits}": code
    for pattern, code in [
        ("rggb", cv2.COLOR_BayerBG2RGB),
        ("bggr", cv2.COLOR_BayerRG2RGB),
        ("gbrg", cv2.COLOR_BayerGR2RGB),
        ("grbg", cv2.COLOR_BayerGB2RGB),
    ]
    for bits in (8, 16)
}
YUV = {
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
}
# Encoding in lower case -> type and number of channels
LAYOUTS = {
    **{f"{order}{bits}": (f"u{bits // 8}", len(order)) for order in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)},
    **{name: ("u1" if name.endswith("8") else "u2", 1) for name in [*BAYER, "mono8", "mono16"]},
    **dict.fromkeys(YUV, ("u1", 2)),
    **{f"8uc{channels}": ("u1", channels) for channels in (1, 3, 4)},
    "16uc1": ("u2", 1),
    "32fc1": ("f4", 1),
}
DEPTH_HEADER = struct.Struct("<4x2f")  # of compressedDepth: a format, and A and B of depth = A / (value - B)
RVL_HEADER = struct.Struct("<2I")  # width, height


def encoding(message: Any) -> str:
    """In lower case. A compressed image's format is "ENCODING; CODEC ...", or the codec alone."""
    if not _is_compressed(message):
        return message.encoding.lower()
    return message.format.partition(";")[0].strip().lower() or "jpeg"


def digest(message: Any) -> bytes:
    return hashlib.sha256(encoding(message).encode() + hashlib.sha256(message.data).digest()).digest()


def image_size(message: Any) -> Size:
    """From headers alone."""
    if not _is_compressed(message):
        height, width, _ = _raw(message).shape
        return width, height
    if _is_rvl(message):
        return _rvl_size(message)
    with opened(_file(message), f"{NAME} of format '{message.format}'") as image:
        return image.size


def colour(message: Any) -> np.ndarray:
    name = encoding(message)
    if _is_compressed(message):
        pixels = decode_colour(_file(message), NAME)
        # image_transport hands OpenCV, which expects BGR, the order that follows the word "compressed".
        swapped = "compressed rgb" in message.format
        is_mosaic = name in BAYER and not re.search("compressed (rgb|bgr)", message.format)
    else:
        pixels, swapped, is_mosaic = _raw(message), name.startswith(("bgr", "8uc")), name in BAYER
        if name in YUV:
            return cv2.cvtColor(np.ascontiguousarray(pixels), YUV[name])
        pixels = as_rgb_bytes(pixels.astype(pixels.dtype.newbyteorder("=")))
    if is_mosaic:
        return cv2.cvtColor(np.ascontiguousarray(pixels[..., 0]), BAYER[name])
    return np.ascontiguousarray(pixels[..., ::-1]) if swapped else pixels


def depth(message: Any) -> np.ndarray:
    """In metres. By REP 118, integers are millimetres and floats are metres."""
    if not _is_compressed(message):
        values = _raw(message)[..., 0]
    elif _is_rvl(message):
        values = _decode_rvl(message.data[DEPTH_HEADER.size + RVL_HEADER.size :], _rvl_size(message))
    else:
        with opened(_file(message), "its depth") as image:
            values = np.asarray(image)
    if values.ndim != 2 or values.dtype.itemsize == 1:
        raise UnusableFrame("its depth is not a single channel of 16 bits or more")
    with np.errstate(all="ignore"):
        if _has_depth_header(message) and encoding(message) == "32fc1":
            a, b = DEPTH_HEADER.unpack_from(message.data)
            values = np.where(values > 0, a / (values.astype(np.float32) - b), 0)
        return scaled_depth(values, 1.0 if values.dtype.kind == "f" else 0.001)


def _is_compressed(message: Any) -> bool:
    return message.__msgtype__.endswith("CompressedImage")


def _has_depth_header(message: Any) -> bool:
    return _is_compressed(message) and "compressedDepth" in message.format and bytes(message.data[:4]) != b"\x89PNG"


def _is_rvl(message: Any) -> bool:
    return "compressedDepth rvl" in message.format


def _file(message: Any) -> io.BytesIO:
    return io.BytesIO(message.data[DEPTH_HEADER.size if _has_depth_header(message) else 0 :])


def _raw(message: Any) -> np.ndarray:
    """A view (height, width, channels) of the message, in its byte order."""
    name, width, height = encoding(message), message.width, message.height
    if name not in LAYOUTS:
        raise UnusableFrame(f"{NAME} has the unknown encoding '{message.encoding}'")
    kind, channels = LAYOUTS[name]
    dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    row = width * channels * dtype.itemsize
    if min(width, height) < 2 or message.step < row or message.step * height != len(message.data):
        raise UnusableFrame(f"{NAME} is corrupt: {len(message.data)} bytes are not {width}x{height} pixels of {name}")
    if name in YUV and width % 2:
        raise UnusableFrame(f"{NAME} is corrupt: {name} cannot have an odd width")
    check_image_size((width, height), "an image in the bag")
    return message.data.reshape(height, -1)[:, :row].view(dtype).reshape(height, width, channels)


def _rvl_size(message: Any) -> Size:
    if len(message.data) < DEPTH_HEADER.size + RVL_HEADER.size:
        raise UnusableFrame("its depth is corrupt")
    size = RVL_HEADER.unpack_from(message.data, DEPTH_HEADER.size)
    if not min(size):
        raise UnusableFrame("its depth is corrupt")
    check_image_size(size, "a depth image in the bag")
    return size


def _decode_rvl(content: np.ndarray, size: Size) -> np.ndarray:
    """Runs of: a count of zeros, a count of readings, and each reading's zigzag-coded step from the one before."""
    numbers, pixels = _rvl_numbers(content), size[0] * size[1]
    is_step, is_known = np.zeros(len(numbers), bool), np.zeros(pixels, bool)
    at = filled = 0
    while filled < pixels and at + 2 <= len(numbers):
        zeros, readings = numbers[at : at + 2].tolist()
        is_step[at + 2 : at + 2 + readings] = is_known[filled + zeros : filled + zeros + readings] = True
        at, filled = at + 2 + readings, filled + zeros + readings
    if filled != pixels or at > len(numbers):
        raise UnusableFrame("its depth is corrupt")
    values, steps = np.zeros(pixels, np.uint16), numbers[is_step]
    values[is_known] = np.cumsum((steps >> 1) ^ -(steps & 1))
    return values.reshape(size[::-1])


def _rvl_numbers(content: np.ndarray) -> np.ndarray:
    """Nibbles run from the top of each 32-bit word. Each holds three bits, lowest first, and a flag for more."""
    octets = content[: len(content) // 4 * 4].reshape(-1, 4)[:, ::-1]
    nibbles = np.stack([octets >> 4, octets & 15], axis=-1).ravel()
    ends = np.flatnonzero(nibbles < 8) + 1
    lengths = np.diff(ends, prepend=0)
    if not len(ends) or lengths.max() > 11:
        raise UnusableFrame("its depth is corrupt")
    starts = ends - lengths
    shifts = 3 * (np.arange(ends[-1]) - starts.repeat(lengths))
    return np.add.reduceat((nibbles[: ends[-1]] & 7).astype(np.int64) << shifts, starts)
