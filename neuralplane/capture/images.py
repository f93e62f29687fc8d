"""Image files: colour, masks and depth."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from neuralplane.capture.description import Layer, Picture, UnusableFrame, check_image_size, too_many_pixels
from neuralplane.capture.digests import file_digest

# EXIF orientation -> quarter turns anticlockwise, after mirroring or not
ORIENTATIONS = {2: (0, True), 3: (2, False), 4: (2, True), 5: (1, True), 6: (3, False), 7: (3, True), 8: (1, False)}
END_MARKERS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


def open_picture(path: Path | None) -> Picture:
    """Read the header, and decode only a file that may have been cut short."""
    if path is None:
        raise UnusableFrame("its image file is missing")
    if path.suffix.lower() in (".heic", ".heif"):
        from pillow_heif import register_heif_opener

        register_heif_opener()
    with opened(path, path.name) as image:
        size = image.size
        # Asking a PNG without tags for them decodes it. Pillow turns a TIFF upright by itself.
        tags = image.getexif() if "exif" in image.info else Image.Exif()
        turns, mirrored = ORIENTATIONS.get(tags.get(ExifTags.Base.Orientation, 1), (0, False))
        focal = tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        if not _ends_with(path, END_MARKERS.get(image.format or "", b"")):
            image.draft(None, (1, 1))
            image.load()
    read = partial(decode_colour, path, path.name)
    return Picture(read, partial(file_digest, path), size, turns, mirrored, float(focal) if focal else None)


def mask_file(path: Path | None, usable: range = range(1, 256)) -> Layer | None:
    """A mask whose pixels are usable where their grey level is in the range."""
    return None if path is None else Layer(partial(_read_mask, path, usable), partial(file_digest, path))


def depth_file(path: Path | None, units_per_value: float) -> Layer | None:
    if path is None:
        return None
    return Layer(
        partial(_read_depth, path, units_per_value), partial(file_digest, path), depth_scale=1 / units_per_value
    )


def decode_colour(file: Path | IO[bytes], name: str) -> np.ndarray:
    with opened(file, name) as image:
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255
            return as_rgb_bytes(np.asarray(image).astype(np.uint16))
        return as_rgb_bytes(np.array(image if image.mode in ("RGB", "F") else image.convert("RGBA")))


def as_rgb_bytes(pixels: np.ndarray) -> np.ndarray:
    """From grey, RGB or RGBA, in 8 bits, 16 bits or floats from 0 to 1."""
    if pixels.dtype == np.uint16:
        pixels = (pixels >> 8).astype(np.uint8)
    elif pixels.dtype != np.uint8:
        pixels = np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
    pixels = np.atleast_3d(pixels)
    return np.ascontiguousarray(pixels[..., :3]) if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)


def scaled_depth(values: np.ndarray, units_per_value: float) -> np.ndarray:
    """Depth as float32, with 0 for every way of writing 'no reading'."""
    known = np.isfinite(values) & (values > 0)
    if values.dtype.kind in "iu":
        known &= values.astype(np.int64) != 65535
    return (np.where(known, values, 0) * units_per_value).astype(np.float32)


@contextmanager
def opened(file: Path | IO[bytes], name: str) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file) as image:
            check_image_size(image.size, name)
            yield image
    except Image.DecompressionBombError as error:
        raise too_many_pixels(name) from error
    except UnidentifiedImageError as error:
        raise UnusableFrame(f"{name} is corrupt or not an image") from error
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's decoders raise all three
        raise UnusableFrame(f"{name} is corrupt or unreadable ({error})") from error


def _ends_with(path: Path, marker: bytes) -> bool:
    with path.open("rb") as file:
        file.seek(-len(marker), os.SEEK_END)
        return file.read() == marker


def _read_mask(path: Path, usable: range) -> np.ndarray:
    with opened(path, path.name) as image:
        grey = np.asarray(image.convert("L"))
    return (grey >= usable[0]) & (grey <= usable[-1])


def _read_depth(path: Path, units_per_value: float) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        try:
            values = np.load(path, allow_pickle=False).squeeze()
        except (OSError, ValueError, EOFError) as error:
            raise UnusableFrame(f"the depth file {path.name} is corrupt or unreadable") from error
    else:
        with opened(path, f"the depth file {path.name}") as image:
            values = np.asarray(image)
    if values.ndim != 2 or values.dtype.itemsize == 1:
        raise UnusableFrame(f"the depth file {path.name} is not a single channel of 16 bits or more")
    return scaled_depth(values, units_per_value)


def confident_depth(depth: Layer | None, confident: Layer | None) -> Layer | None:
    """With no reading outside the mask `confident`."""
    if depth is None or confident is None:
        return depth

    def read() -> np.ndarray:
        values, mask = depth.read(), confident.read().astype(np.uint8)
        return values * cv2.resize(mask, values.shape[::-1], interpolation=cv2.INTER_NEAREST)

    return Layer(read, lambda: depth.digest() + confident.digest(), depth_scale=depth.depth_scale)
