"""Finding a capture's files, whatever system wrote or copied them."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError

# In order of preference, for a name that lacks its extension.
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".avif", ".heic", ".heif")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts")


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key under which 2 comes before 11, and the time 7.25 before 7.5."""
    parts = re.split(r"((?<![0-9]\.)(?<![0-9])[0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with one of these lower-case extensions, in natural order. Hidden files are left out."""
    return [folder / name for name in _visible(folder) if os.path.splitext(name)[1].lower() in suffixes]


def list_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    return [folder / name for name in sorted(names, key=natural_order)]


def by_frame(files: Iterable[Path]) -> dict[str, Path]:
    return {frame_key(file): file for file in files}


def frame_key(file: Path) -> str:
    """What the files of one frame share: the stem, without the zeros that pad a number."""
    return re.sub(r"^0+(?=[0-9])", "", _folded(file.stem))


def only_file(path: Path, suffixes: Collection[str]) -> Path:
    """The file itself, or the one such file in a folder."""
    files = [path] if path.is_file() else list_files(path, suffixes)
    if len(files) > 1:
        raise NeuralPlaneError(f"{path} holds {len(files)} recordings; name the one to use, such as {files[0]}")
    return files[0]


def files_named(path: Path, suffixes: Collection[str]) -> Path | None:
    """The file or folder, if it is or holds a file with one of these extensions."""
    files = list_files(path, suffixes) if path.is_dir() else [path] * (path.suffix.lower() in suffixes)
    return None if not files else files[0] if len(files) == 1 else path


class Finder:
    """Finds the images that a description names, listing each folder once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, str]] = {}

    def find(self, folder: Path, name: str) -> Path | None:
        """The file, though its name has backslashes, no extension, another case or another Unicode form."""
        path = Path(os.path.normpath(folder / name.replace("\\", "/")))
        if os.path.isfile(path):
            return path
        parent = self._folder(path.parent)
        names = self._names(parent)
        spellings = (_folded(path.name + suffix) for suffix in ["", *IMAGE_SUFFIXES])
        found = (parent / names[spelling] for spelling in spellings if spelling in names)
        return next((file for file in found if file.is_file()), None)

    def _folder(self, folder: Path) -> Path:
        if folder == folder.parent or os.path.isdir(folder):
            return folder
        parent = self._folder(folder.parent)
        return parent / self._names(parent).get(_folded(folder.name), folder.name)

    def _names(self, folder: Path) -> dict[str, str]:
        if folder not in self._folders:
            self._folders[folder] = {_folded(name): name for name in _visible(folder)}
        return self._folders[folder]


def unlisted_images(listed: Collection[Path]) -> list[Path]:
    """The other images in the folders that hold these."""
    known = set(listed)
    folders = sorted({file.parent for file in known})
    return [file for folder in folders for file in list_files(folder, IMAGE_SUFFIXES) if file not in known]


def _visible(folder: Path) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted((name for name in names if not name.startswith(".")), key=natural_order)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
