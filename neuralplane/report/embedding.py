"""Images, text and numbers in the forms that a page can hold inside itself."""

import base64

import cv2
import numpy as np

JPEG_QUALITY = 80


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def jpeg_url(image_rgb: np.ndarray) -> str:
    encoded = cv2.imencode(".jpg", cv2.cvtColor(image_rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return data_url("image/jpeg", encoded[1].tobytes())


def numbers(values: np.ndarray, decimals: int = 4) -> list[float]:
    """A flat list that is short as JSON."""
    return np.asarray(values, float).round(decimals).ravel().tolist()
