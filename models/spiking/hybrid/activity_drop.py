"""Noticing that activity which is always there has stopped. No patch can, as there is none."""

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
    counts: np.ndarray, lull: np.ndarray, level: float | None
) -> tuple[np.ndarray, float | None]:
    """Each window's evidence, by how far activity is below its lowest; and the last level."""
    usual, prior, lowest, gain = lull
    levels = _smooth(_edges(counts), usual if level is None else level)
    evidence = gain * np.maximum(np.log((lowest + prior) / (levels + prior)), 0)
    return evidence.astype(np.float32), levels[-1] if len(levels) else level


def learn_lull(normal_counts: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """The ``lull`` and ``haunts`` of ``Patterns``. A scene that is ever still has no lulls."""
    edges, haunts = [], np.zeros((1, 1))
    for counts in normal_counts:
        edges.append(_edges(counts))
        haunts = haunts + counts[..., -1].sum(axis=0)
    usual = float(np.median(np.concatenate(edges)))
    lowest = np.quantile(_smooth(np.concatenate(edges), usual), _RAREST)
    prior = 0.1 * usual + 5
    gain = _GAIN / max(np.log((usual + prior) / (lowest + prior)), _MIN_SPREAD)
    return {
        "lull": np.array([usual, prior, lowest, gain]),
        "haunts": (haunts / max(haunts.max(), 1)).astype(np.float32),
    }
