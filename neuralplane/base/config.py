"""Settings: one frozen group for each stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Config:
    pass


def preset_names() -> list[str]:
    return ["default"]


def load_config(preset: str = "default", file: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    return Config()
