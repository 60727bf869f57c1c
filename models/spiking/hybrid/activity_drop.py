"""Detecting a drop in the scene's total activity."""

from collections.abc import Iterable

import numpy as np

from oddspike.jit import kernel

_KEEP = 0.6
_RAREST, _MIN_SPREAD, _GAIN = 0.005, 0.4, 4.0


@kernel
def _smooth(edges: np.ndarray, level: float) -> np.ndarray:
    levels = np.empty(len(edges))
    for i in range(len(edges)):
        level = _KEEP * level + (1 - _KEEP) * edges[i]
        levels[i] = level
    return levels


def _edges(counts: np.ndarray) -> np.ndarray:
    return counts[..., -1].sum(axis=(1, 2), dtype=float)


def shortfall(
    counts: np.ndarray, activity_levels: np.ndarray, level: float | None
) -> tuple[np.ndarray, float | None]:
    """Each window's evidence, by how far activity is below its lowest; and the last level."""
    usual, prior, lowest, gain = activity_levels
    levels = _smooth(_edges(counts), usual if level is None else level)
    evidence = gain * np.maximum(np.log((lowest + prior) / (levels + prior)), 0)
    return evidence.astype(np.float32), levels[-1] if len(levels) else level


def learn_activity(normal_counts: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """The read-out's ``activity_levels`` and ``activity_map``, from counts of normal data."""
    edges, activity_map = [], np.zeros((1, 1))
    for counts in normal_counts:
        edges.append(_edges(counts))
        activity_map = activity_map + counts[..., -1].sum(axis=0)
    usual = float(np.median(np.concatenate(edges)))
    lowest = np.quantile(_smooth(np.concatenate(edges), usual), _RAREST)
    prior = 0.1 * usual + 5
    gain = _GAIN / max(np.log((usual + prior) / (lowest + prior)), _MIN_SPREAD)
    return {
        "activity_levels": np.array([usual, prior, lowest, gain]),
        "activity_map": (activity_map / max(activity_map.max(), 1)).astype(np.float32),
    }
