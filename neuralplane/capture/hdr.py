"""From the HDR video that phones record (ITU-R BT.2100) to the sRGB that the networks were trained on."""

from functools import cache

import cv2
import numpy as np

PQ, HLG = 16, 18  # transfer characteristics, as ITU-T H.273 numbers them
BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
PEAK = 4.0  # in units of diffuse white; anything brighter is shown as white
KNEE = 0.5  # light below this is left alone
LEVELS = 65535


def to_standard_range(signal: np.ndarray, transfer: int) -> np.ndarray:
    """RGB bytes from 16-bit RGB with BT.2020 primaries."""
    light: np.ndarray = cv2.transform(_light_table(transfer)[signal], BT709_FROM_BT2020)
    return _byte_table()[light]


@cache
def _light_table(transfer: int) -> np.ndarray:
    """Linear light for each signal level, scaled so that PEAK is LEVELS."""
    signal = np.linspace(0, 1, LEVELS + 1)
    if transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = scene / np.interp(0.75, signal, scene)  # diffuse white is 75% of the signal
    else:
        power = signal ** (1 / 78.84375)
        nits = 10000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        light = nits / 203  # diffuse white is 203 cd/m²
    return np.rint((light / PEAK).clip(0, 1) * LEVELS).astype(np.uint16)


@cache
def _byte_table() -> np.ndarray:
    light = np.linspace(0, PEAK, LEVELS + 1)
    shown = np.where(light < KNEE, light, KNEE + (1 - KNEE) * np.tanh((light - KNEE) / (1 - KNEE)))
    encoded = np.where(shown <= 0.0031308, 12.92 * shown, 1.055 * shown ** (1 / 2.4) - 0.055)
    return np.rint(encoded * 255).astype(np.uint8)
