"""What a reader returns: the capture as its files describe it, in our conventions but not yet checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.lens import Lens, Size

MIN_FRAMES = 3
MAX_FRAMES = 100_000
MAX_PIXELS = 80_000_000

NO_POSE = "it has no pose"


class UnusableFrame(NeuralPlaneError):
    """A fault in one frame, which costs that frame and not the capture. The message is the reason."""


@dataclass(frozen=True)
class Layer:
    """Pixels that are read on demand, and a cheap digest of them."""

    read: Callable[[], np.ndarray]
    digest: Callable[[], bytes]
    depth_scale: float = field(default=1000, kw_only=True)  # of depth: the stored values that `read` takes for one unit


@dataclass(frozen=True)
class Picture(Layer):
    """A colour image whose header has been read. `read` gives RGB bytes as they are stored."""

    size: Size
    turns: int = 0  # quarter turns, anticlockwise, that bring it upright
    mirrored: bool = False  # whether left and right are to be swapped before turning
    focal_35mm: float | None = None

    @property
    def upright_size(self) -> Size:
        return self.size[::-1] if self.turns % 2 else self.size

    def read_upright(self) -> np.ndarray:
        stored = self.read()
        return np.ascontiguousarray(np.rot90(stored[:, ::-1] if self.mirrored else stored, self.turns))


@dataclass(frozen=True)
class Shot:
    """One frame. Its callables raise UnusableFrame. The mask and the depth share the lens, at any size."""

    name: str
    open_picture: Callable[[], Picture]
    lens: Lens | None = None
    read_pose: Callable[[], np.ndarray] | None = None  # world from camera, OpenCV axes
    mask: Layer | None = None  # bool, True where usable
    depth: Layer | None = None  # float32; in metres or, beside poses that are not metric, in their unit
    cut_from: tuple[str, int] | None = None  # the 360° image that it is a view of, and its heading there


@dataclass(frozen=True)
class Description:
    format: str
    source: Path | None
    shots: Sequence[Shot]  # in time order
    metric: bool
    dropped: Sequence[Dropped] = ()
    notes: Sequence[str] = ()
    posed: bool = True
    is_video: bool = False
    states_convention: bool = True  # of its poses; if not, the images decide how they are read
    calibrated_as_stored: bool = False  # whether the format's own tools ignore an image's rotation tag
    usual_sizes: Sequence[Size] = ()  # sizes that a lens without one may have been calibrated at


def check_frame_count(count: int, source: object) -> None:
    if count > MAX_FRAMES:
        raise NeuralPlaneError(
            f"{source} has more frames than the limit of {MAX_FRAMES:,}; cut it into rooms or keep every n-th frame"
        )


def check_image_size(size: Size, name: object) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise too_many_pixels(name)


def too_many_pixels(name: object) -> NeuralPlaneError:
    return NeuralPlaneError(
        f"{name} is larger than the limit of {MAX_PIXELS // 10**6} megapixels; "
        "shrink the images and leave the calibration as it is"
    )
