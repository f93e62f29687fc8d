"""A capture in a zip file. It is unpacked to a temporary folder, which goes when the process ends."""

import atexit
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import MAX_FRAMES

ARCHIVE_SUFFIXES = ".zip", ".r3d"
MAX_GROWTH, ALWAYS_BYTES = 50, 100_000_000  # images hardly shrink in a zip, and text and raw depth not by so much
MAX_FILES = 5 * MAX_FRAMES


def _check_size(path: Path, members: list[zipfile.ZipInfo], folder: Path) -> None:
    """No member is read past the size that it states."""
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES or size > max(ALWAYS_BYTES, MAX_GROWTH * path.stat().st_size):
        raise NeuralPlaneError(
            f"{path} would unpack to {len(members):,} files of {size / 1e6:,.0f} MB, past the limit of {MAX_FILES:,} "
            f"files and {MAX_GROWTH} times its size; if you trust it, unpack it and name the folder"
        )
    if size > 0.9 * shutil.disk_usage(folder).free:
        raise NeuralPlaneError(f"{folder.parent} lacks {size / 1e6:,.0f} MB for {path}; set TMPDIR to a larger disk")


def unpacked(path: Path) -> Path:
    """The folder that holds the capture, which may be the only one in the archive."""
    folder = Path(tempfile.mkdtemp(prefix="neuralplane-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    folder /= path.stem
    folder.mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.filename.startswith("__MACOSX")]
            _check_size(path, members, folder.parent)
            archive.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise NeuralPlaneError(f"cannot unpack {path} ({error}); copy it again, or unpack it yourself") from error
    return folder
