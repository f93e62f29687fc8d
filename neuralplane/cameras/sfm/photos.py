"""What structure from motion works on."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Reduced:
    """An upright, reduced copy of a frame."""

    name: str
    file: Path
    size: tuple[int, int]
    focal_35mm: float | None
