"""How a real camera and its tracker differ from ideal ones."""

from dataclasses import dataclass

from neuralplane.base.errors import NeuralPlaneError


@dataclass(frozen=True)
class Camera:
    """The defaults are a pinhole with exact poses and a little noise. Poses are one frame's time apart."""

    frame_rate_hz: float = 30.0
    exposure_s: float = 0.0  # the shutter is open for so long, which blurs
    readout_s: float = 0.0  # the bottom row is taken so much later than the top one
    distortion: float = 0.0  # the lens shows (x, y, 1) at (x, y)·(1 + distortion·(x² + y²))
    hunting_stops: float = 0.0  # the exposure swings by up to so much each way
    noise_levels: float = 1.2  # standard deviation, of 255
    jpeg_quality: int | None = None
    logo_opacity: float = 0.0
    drift_m_per_s: float = 0.0
    drift_deg_per_s: float = 0.0  # about the vertical, because a phone knows gravity
    jump_m: float = 0.0  # once, in the middle third of the capture
    jump_deg: float = 0.0
    seed: int = 0  # of the hunting, the drift and the jump

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = _LIMITS.get(name, (0, float("inf")))
            if value is not None and not least <= value <= most:
                raise NeuralPlaneError(f"a camera's {name} must be from {least} to {most}, not {value}")


_LIMITS = {"frame_rate_hz": (0.01, 1000), "distortion": (-1, 1), "jpeg_quality": (1, 100), "logo_opacity": (0, 1)}

PINHOLE = Camera()
PHONE = Camera(
    exposure_s=0.01,
    readout_s=0.02,
    distortion=0.02,
    hunting_stops=0.4,
    noise_levels=3.0,
    jpeg_quality=70,
    drift_m_per_s=0.01,
    drift_deg_per_s=0.3,
    jump_m=0.04,
    jump_deg=0.5,
)
