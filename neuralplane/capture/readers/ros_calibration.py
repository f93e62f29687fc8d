"""What a CameraInfo message says about a raw or a rectified image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.lens import BROWN, Lens, same_shape

POLYNOMIAL = ("plumb_bob", "rational_polynomial", "radtan", "")  # k1 k2 p1 p2 k3 k4 k5 k6, or the first of them
FISHEYE = ("equidistant", "fisheye")  # k1 k2 k3 k4
SAME_LENS = 0.005  # as a share of the focal length


@dataclass(frozen=True)
class Calibration:
    pinhole: Lens
    model: str  # as ROS names it
    coefficients: tuple[float, ...]  # without trailing zeros
    baseline: tuple[float, float]  # x and y of a stereo pair's second camera in the frame of the first

    def lens(self, topic: str) -> Lens:
        count, padded = len(self.coefficients), (*self.coefficients, *[0.0] * 8)
        if self.model in FISHEYE and count <= 4:
            return replace(self.pinhole, model="OPENCV_FISHEYE", distortion=padded[:4])
        if not count:
            return self.pinhole
        if self.model in POLYNOMIAL and count <= 5:
            k1, k2, p1, p2, k3 = padded[:5]
            return replace(self.pinhole, model=BROWN, distortion=(k1, k2, k3, 0.0, p1, p2))
        if self.model in POLYNOMIAL and count <= 8:
            return replace(self.pinhole, model="FULL_OPENCV", distortion=padded[:8])
        raise NeuralPlaneError(
            f"{topic} has the distortion model {self.model!r} with {count} coefficients, which cannot be undone; "
            "record the rectified images, or calibrate with plumb_bob, rational_polynomial or equidistant"
        )

    def matches(self, other: Calibration) -> bool:
        """Whether a ray meets both images at the same place, whatever their sizes."""
        size, other_size = self.pinhole.size, other.pinhole.size
        if not (size and other_size and same_shape(size, other_size)):
            return False
        # Drivers that shrink an image scale the principal point without regard to pixel centres.
        tolerance = SAME_LENS * self.pinhole.fx + abs(size[0] / other_size[0] - 1) / 2
        return (
            np.allclose(self.pinhole.matrix, other.pinhole.resized(other_size, size).matrix, rtol=0, atol=tolerance)
            and (self.model in FISHEYE) == (other.model in FISHEYE)
            and len(self.coefficients) == len(other.coefficients)
            and np.allclose(self.coefficients, other.coefficients, atol=1e-3)
        )


def read_calibration(info: Any, rectified: bool) -> Calibration | None:
    """None for a camera that is not calibrated. Binning needs no care, as it only scales the image."""
    fields = {name.lower(): value for name, value in vars(info).items()}  # ROS 1 has D, K and P, and ROS 2 d, k and p
    projection, roi = fields["p"].reshape(3, 4).tolist(), info.roi
    has_projection = projection[0][0] > 0 and projection[1][1] > 0
    pinhole = Lens.from_matrix(
        np.array(projection) if rectified and has_projection else fields["k"].reshape(3, 3),
        (roi.width or info.width, roi.height or info.height) if info.width else None,
    )
    pinhole = replace(pinhole, cx=pinhole.cx - roi.x_offset, cy=pinhole.cy - roi.y_offset)
    if not pinhole.is_plausible:
        return None
    x, y = (-projection[axis][3] / projection[axis][axis] if has_projection else 0.0 for axis in (0, 1))
    if rectified:
        return Calibration(pinhole, "", (), (x, y))
    return Calibration(pinhole, info.distortion_model.lower(), tuple(np.trim_zeros(fields["d"].tolist(), "b")), (x, y))
