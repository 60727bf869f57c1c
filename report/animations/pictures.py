"""Events, their truth and a detector's map, as indices into one palette."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor

BACKDROP, BRIGHTER, DARKER = "#0e131b", "#f2f5f9", "#4d94e0"
TRUTH, ALARM = "#ff4fa3", "#ff9d1c"
"""Everywhere, pink is what happened, and orange is what the detector says."""

_STRENGTHS = (0.48, 0.76, 1.0)
_N_CODES = 1 + 3 * len(_STRENGTHS)
_N_GLOWS = 8


def blend(under: str, over: str, opacity: float) -> np.ndarray:
    """The RGB of one colour laid over another."""
    low, high = np.array([ImageColor.getrgb(under), ImageColor.getrgb(over)], float)
    return low + (high - low) * opacity


def palette() -> np.ndarray:
    """The RGB of each index that ``paint`` gives."""
    inks = [blend(BACKDROP, ink, a) for ink in (BRIGHTER, DARKER, TRUTH) for a in _STRENGTHS]
    plain = np.array([ImageColor.getrgb(BACKDROP), *inks])
    opacity = (
        np.linspace(0, 1, _N_GLOWS)[:, None, None]
        * np.where(np.arange(_N_CODES), 0.2, 0.7)[:, None]
    )
    lit = plain + (ImageColor.getrgb(ALARM) - plain) * opacity
    return lit.reshape(-1, 3).round().astype(np.uint8)


def event_codes(counts: np.ndarray, cell_px: int = 1) -> np.ndarray:
    """Each cell's ink, from counts of darker, brighter and, if known, anomalous events."""
    darker, brighter = counts[:2].astype(np.int64)
    strength = np.minimum(-(-(darker + brighter) // cell_px), len(_STRENGTHS))
    ink = (darker > brighter).astype(np.int64)
    if len(counts) > 2:
        ink[counts[2] > 0] = 2
    return np.where(strength, ink * len(_STRENGTHS) + strength, 0).astype(np.uint8)


def alarm_level(score: np.ndarray, threshold: float) -> np.ndarray:
    """How far each score has risen from the quiet level to the threshold, from 0 to 1."""
    quiet = np.quantile(score, 0.25)
    if quiet >= threshold:
        return (score >= threshold).astype(float)
    return np.clip((score - quiet) / (threshold - quiet), 0, 1)


def glow(values: np.ndarray, cells_per_dot: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """A map on the picture's grid, from 0 at its median to 1 at its peak.

    ``cells_per_dot`` is one number, or one for x and one for y.
    """
    values = values.astype(np.float32)
    base, peak = np.median(values), values.max()
    if peak <= base:
        return np.zeros(shape, np.float32)
    stretched = Image.fromarray((np.clip(values - base, 0, None) / (peak - base)) ** 2)
    height, width = shape
    right, bottom = np.minimum(np.multiply((width, height), cells_per_dot), values.shape[::-1])
    box = (0, 0, right, bottom)
    return np.asarray(stretched.resize((width, height), Image.Resampling.BILINEAR, box))


def paint(codes: np.ndarray, heat: np.ndarray | float = 0.0) -> Image.Image:
    """A picture of events, lit from behind where ``heat`` rises from 0 to 1."""
    level = np.round(np.multiply(heat, _N_GLOWS - 1)).astype(np.uint8)
    picture = Image.fromarray(codes + np.uint8(_N_CODES) * level)
    picture.putpalette(palette().tobytes())
    return picture
