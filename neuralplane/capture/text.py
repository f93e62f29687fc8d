"""The text files of a capture, with faults turned into messages."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import NO_POSE, UnusableFrame

Rows = list[tuple[int, list[str]]]  # each line's number and fields


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are neither blank nor comments, stripped, each with its number."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = ((number, line.strip()) for number, line in enumerate(file, 1))
            return [(number, line) for number, line in lines if line and not line.startswith("#")]
    except UnicodeDecodeError as error:
        raise NeuralPlaneError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise unreadable(path, error) from error


def is_header(line: str) -> bool:
    """A line that names the columns has no word that begins with a digit."""
    return not re.search(r"(?<![\w.\[])[\d.]*\d", line)


def read_rows(path: Path) -> Rows:
    """Each line's fields, which are parted by commas, semicolons or white space."""
    lines = ((number, line.replace('"', "").rstrip(",; \t").lstrip()) for number, line in read_lines(path))
    return [(number, re.split(r"\s*[,;]\s*|\s+", line)) for number, line in lines if line]


def parse_numbers(fields: list[str], count: int, path: Path, line_number: int) -> list[float]:
    try:
        if len(fields) != count:
            raise ValueError(f"found {len(fields)}")
        return [float(field) for field in fields]
    except ValueError as error:
        raise NeuralPlaneError(
            f"line {line_number} of {path} should hold {count} numbers ({error}); correct it or export it again"
        ) from error


def read_table(path: Path, columns: int | None = None, header: bool = False) -> np.ndarray:
    return parse_table(read_rows(path), path, columns, header)


def parse_table(rows: Rows, path: Path, columns: int | None = None, header: bool = False) -> np.ndarray:
    """Rows of numbers, all as long as the first unless `columns` is given. With `header`, one may come first."""
    if header and rows and is_header(" ".join(rows[0][1])):
        rows = rows[1:]
    if not rows:
        raise NeuralPlaneError(f"{path} is empty; copy or export it again")
    return np.array([parse_numbers(fields, columns or len(rows[0][1]), path, number) for number, fields in rows])


def read_intrinsics(path: Path) -> np.ndarray:
    matrix = read_table(path)
    if min(matrix.shape) < 3 or not np.allclose(matrix[2, :3], [0, 0, 1]):
        raise NeuralPlaneError(f"{path} is not a camera matrix; its rows should begin 'fx 0 cx', '0 fy cy' and '0 0 1'")
    return matrix[:3, :3]


def read_pose_file(path: Path | None) -> np.ndarray:
    if path is None:
        raise UnusableFrame(NO_POSE)
    try:
        table = read_table(path)
    except NeuralPlaneError as error:
        raise UnusableFrame(f"its pose cannot be read: {error}") from error
    return table.reshape(-1, 4) if table.shape in [(1, 12), (1, 16)] else table


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise NeuralPlaneError(f"{path} is not valid JSON ({error}); correct it or export it again") from error
    except OSError as error:
        raise unreadable(path, error) from error
    if not isinstance(content, dict):
        raise NeuralPlaneError(f"{path} does not hold a JSON object; name the file that describes the cameras")
    return content


def unreadable(path: Path, error: OSError) -> NeuralPlaneError:
    return NeuralPlaneError(f"cannot read {path} ({error.strerror}); check that the capture was copied whole")
