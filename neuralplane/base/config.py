"""Settings: one frozen group for each stage. Presets and users' files list only what they change."""

import difflib
import math
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from neuralplane.base.errors import NeuralPlaneError

PRESETS = Path(__file__).parent.parent / "presets"


def within(default: Any, least: float, most: float) -> Any:
    return field(default=default, metadata={"range": (least, most)})


@dataclass(frozen=True)
class CaptureConfig:
    keyframe_step_m: float = within(0.2, 0.01, 2)
    keyframe_turn_deg: float = within(12.0, 1, 60)
    min_keyframes: int = within(48, 3, 1000)
    max_keyframes: int = within(600, 3, 2000)
    max_pixels: int = within(640 * 480, 128 * 96, 1280 * 960)
    metres_per_unit: float = within(0.0, 0, 1e12)  # 0: as the format says, or else estimated
    poses: str = ""  # a trajectory, or a folder with a file for each frame
    intrinsics: str = ""  # a file, or fx,fy,cx,cy
    depth_scale: float = within(0.0, 0, 1e12)  # stored values to a metre; 0: as the format says


@dataclass(frozen=True)
class NormalsConfig:
    backbone: str = "facebook/dinov2-small"
    patches: int = within(700, 100, 3000)
    source: str = ""  # a folder of normal maps or a MoGe-2 ONNX file, in place of the built-in head's normals


@dataclass(frozen=True)
class KeypointsConfig:
    features: int = within(1500, 100, 8192)
    partners: int = within(10, 2, 50)
    refine_poses: bool = True


@dataclass(frozen=True)
class DenseConfig:
    use_depth: bool = False
    partners: int = within(10, 2, 16)
    borrow: bool = True
    directions: bool = True
    rounds: int = within(2, 1, 4)


@dataclass(frozen=True)
class SamConfig:
    model: str = "facebook/sam2.1-hiera-tiny"  # a hub name, a folder or an original .pth
    size: int = within(512, 256, 1024)
    prompts: int = within(16, 1, 1024)
    share: float = within(0.3, 0, 1)


@dataclass(frozen=True)
class PlaneRecNetConfig:
    enabled: bool = False  # as the front end, in place of the normal head and SAM
    weights: str = ""  # a checkpoint, in place of the shipped small model


@dataclass(frozen=True)
class PrimitivesConfig:
    min_area: float = within(0.002, 0.0005, 0.5)
    min_matches: int = within(12, 1, 100_000)
    together: bool = True


@dataclass(frozen=True)
class FieldConfig:
    enabled: bool = True
    steps_per_view: float = within(4.0, 0.01, 1000)
    min_steps: int = within(400, 1, 100_000)
    primitives_per_step: int = within(128, 2, 1024)
    rays_per_primitive: int = within(12, 3, 256)
    colour_weight: float = within(1.0, 0, 100)
    normal_weight: float = within(0.01, 0, 100)
    pseudo_depth_weight: float = within(0.1, 0, 100)
    matched_depth_weight: float = within(0.1, 0, 100)
    depth_deviation_m: float = within(0.02, 0.005, 0.5)
    weigh_by_support: bool = True
    residuals: bool = True
    coplanarity: bool = True
    parser: bool = True
    prototypes: int = within(32, 2, 256)
    tinycudann: bool = False


@dataclass(frozen=True)
class MapConfig:
    max_distance_m: float = within(0.04, 0.005, 0.5)
    max_angle_deg: float = within(20.0, 1, 80)
    min_area_m2: float = within(0.06, 0.001, 100)
    refit: bool = True
    merge: bool = True
    cross_check: bool = True
    insets: bool = True
    close_corners: bool = True


@dataclass(frozen=True)
class Config:
    capture: CaptureConfig = CaptureConfig()
    normals: NormalsConfig = NormalsConfig()
    keypoints: KeypointsConfig = KeypointsConfig()
    dense: DenseConfig = DenseConfig()
    sam: SamConfig = SamConfig()
    planerecnet: PlaneRecNetConfig = PlaneRecNetConfig()
    primitives: PrimitivesConfig = PrimitivesConfig()
    field: FieldConfig = FieldConfig()
    map: MapConfig = MapConfig()

    def with_setting(self, key: str, value: object) -> Config:
        """A copy with one setting, named like `field.min_steps`, checked and changed."""
        if key not in SETTINGS:
            nearest = difflib.get_close_matches(key, SETTINGS, n=1, cutoff=0)[0]
            raise NeuralPlaneError(f"there is no setting '{key}'; did you mean '{nearest}'?")
        setting = SETTINGS[key]
        kind = type(setting.default)
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            raise NeuralPlaneError(f"setting '{key}' must be {KINDS[kind]}, not {value!r}")
        least, most = setting.metadata.get("range", (-math.inf, math.inf))
        if isinstance(value, int | float) and not least <= value <= most:
            raise NeuralPlaneError(f"setting '{key}' must be from {least:g} to {most:g}, not {value:g}")
        group, name = key.split(".")
        return replace(self, **{group: replace(getattr(self, group), **{name: value})})


SETTINGS = {f"{g.name}.{s.name}": s for g in fields(Config) for s in fields(getattr(Config, g.name))}
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def preset_names() -> list[str]:
    return ["default", *sorted(path.stem for path in PRESETS.glob("*.toml"))]


def _read_file(path: Path) -> Iterator[tuple[str, object]]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise NeuralPlaneError(f"cannot read the settings in {path} ({error}); give a TOML file in UTF-8") from error
    for group, values in table.items():
        if isinstance(values, dict):
            yield from ((f"{group}.{name}", value) for name, value in values.items())
        else:
            yield group, values


def _read_override(text: str) -> tuple[str, object]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise NeuralPlaneError(f"'{text}' is not a setting; write KEY=VALUE, such as field.min_steps=800")
    if key in SETTINGS and isinstance(SETTINGS[key].default, str):
        return key, value
    try:
        return key, tomllib.loads(f"value = {value.lower()}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def load_config(preset: str = "default", file: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """The preset, then a TOML file over it, then `KEY=VALUE` texts over that."""
    if preset not in preset_names():
        raise NeuralPlaneError(f"there is no preset '{preset}'; choose one of: {', '.join(preset_names())}")
    changes = [] if preset == "default" else list(_read_file(PRESETS / f"{preset}.toml"))
    changes += [] if file is None else _read_file(Path(file))
    config = Config()
    for key, value in [*changes, *map(_read_override, overrides)]:
        config = config.with_setting(key, value)
    return config
