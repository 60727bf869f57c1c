"""An agent, and what makes agents."""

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
    """Gives its position at each time."""
    poses: Callable[[np.ndarray], np.ndarray]
    """Gives a 3×4 matrix, from mesh to world, for each time and part."""
    life_s: tuple[float, float]
    episode_s: tuple[float, float] | None = None
    """When it behaves as a staged anomaly."""
    kind: str | None = None
    """The name under which it is anomalous: in its episode, or else all its life."""
    log_p: float = 0.0


class Maker(Protocol):
    """Makes the agents of one group."""

    def normal(self, rng: np.random.Generator, free: bool) -> Agent:
        """An ordinary agent. Only a ``free`` one may happen to be a statistical anomaly."""

    def odd(self, kind: str, anomaly: Anomaly, rng: np.random.Generator) -> list[Agent]:
        """The agent that acts out an anomaly, and its partner if it needs one, on one clock."""


def posed(linear: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Join 3×3 matrices and positions into poses."""
    poses = np.empty((*origin.shape, 4))
    poses[..., :3], poses[..., 3] = linear, origin
    return poses
