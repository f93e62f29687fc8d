"""From the light that reaches a camera to the bytes that it saves."""

from io import BytesIO

import cv2
import numpy as np
from PIL import Image

from neuralplane.synthetic.camera import Camera

FLICKER = 0.04  # the share by which every camera's brightness wavers


def develop(colour: np.ndarray, number: int, camera: Camera) -> np.ndarray:
    """Frame `number` as RGB bytes, after exposure, noise, the logo and compression."""
    rng = np.random.default_rng(number)
    flicker = 1 + FLICKER * (0.8 * np.sin(0.37 * number) + rng.uniform(-0.2, 0.2))
    gain = np.float32(flicker * _hunting(number / camera.frame_rate_hz, camera))
    colour = colour * gain + camera.noise_levels * rng.standard_normal(colour.shape, np.float32)
    if camera.logo_opacity:
        colour += camera.logo_opacity * _logo(*colour.shape[:2])[..., None] * (255 - colour)
    image = colour.round().clip(0, 255).astype(np.uint8)
    if camera.jpeg_quality is None:
        return image
    Image.fromarray(image).save(content := BytesIO(), "JPEG", quality=camera.jpeg_quality)
    return np.array(Image.open(content))


def _hunting(time_s: float, camera: Camera) -> float:
    """The gain in colour, which is the root of that in light: two waves, of a second or two each."""
    periods, phases = np.random.default_rng(camera.seed).uniform([(0.9, 1.8), (0, 0)], [(1.4, 2.8), (1, 1)])
    return 2 ** (camera.hunting_stops * np.sin(2 * np.pi * (time_s / periods + phases)).mean() / 2)


def _logo(height: int, width: int) -> np.ndarray:
    """Two letters in a ring, near the top right corner: how much of each pixel they cover."""
    ink, radius = np.zeros((height, width), np.uint8), max(4, min(height, width) // 12)
    x, y, stroke = width - 2 * radius, 2 * radius, max(1, radius // 7)
    cv2.circle(ink, (x, y), radius, 255, stroke, cv2.LINE_AA)
    corner = x - 2 * radius // 3, y + radius // 3
    cv2.putText(ink, "NP", corner, cv2.FONT_HERSHEY_SIMPLEX, radius / 30, 255, stroke, cv2.LINE_AA)
    return ink / np.float32(255)
