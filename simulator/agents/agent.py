"""An agent, and the interface of the factories that make agents."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from oddspike.simulator.description.groups import Anomaly
from oddspike.simulator.rendering.renderer import Part


@dataclass(frozen=True, eq=False)
class Agent:
    """Its times are seconds on its own clock. It is out of view at its birth and its death."""

    class_name: str
    parts: tuple[Part, ...]
    path: Callable[[np.ndarray], np.ndarray]
    """From times (n,) to positions (n, 3)."""
    poses: Callable[[np.ndarray], np.ndarray]
    """From times (n,) to mesh-to-world matrices (n, parts, 3, 4)."""
    life_s: tuple[float, float]
    """Its birth and death. They are infinite if it never leaves the view."""
    episode_s: tuple[float, float] | None = None
    """The start and end of its scripted anomaly."""
    kind: str | None = None
    """The name under which it is anomalous: in its episode, or without one, all its life."""
    log_p: float = 0.0
    """ln of its lowest p-value in the statistical tests."""
    labelled_s: tuple[float, float] | None = None
    """When it is anomalous, if that goes beyond its episode."""


class AgentFactory(Protocol):
    """Makes the agents of one group."""

    def normal(self, rng: np.random.Generator, free: bool) -> Agent:
        """An ordinary agent. Only a ``free`` one may happen to be a statistical anomaly."""

    def anomalous(self, kind: str, anomaly: Anomaly, rng: np.random.Generator) -> list[Agent]:
        """The agent that performs an anomaly, and its partner if it needs one, on one clock."""


def pose_matrices(linear: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Join linear maps (..., 3, 3) and positions (..., 3) into poses (..., 3, 4)."""
    poses = np.empty((*origin.shape, 4))
    poses[..., :3], poses[..., 3] = linear, origin
    return poses
