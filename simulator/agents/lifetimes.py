"""When each agent of a clip comes and goes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from oddspike.simulator.agents.agent import Agent

_MARGIN = 0.075


@dataclass(eq=False)
class ScheduledAgent:
    """An agent in a clip. Its own clock reads 0 at the scene's time ``zero_s``."""

    agent: Agent
    zero_s: float
    id: int = 0

    @property
    def birth_s(self) -> float:
        return self.zero_s + self.agent.life_s[0]

    @property
    def death_s(self) -> float:
        return self.zero_s + self.agent.life_s[1]


class Slot:
    """Holds one agent at a time. When it leaves, the next of the ``queue`` enters."""

    def __init__(self, queue: Iterator[ScheduledAgent]) -> None:
        self._queue, self.current = queue, next(queue)

    def during(self, first_s: float, last_s: float) -> Iterator[ScheduledAgent]:
        """The agents present between two scene times. Calls must come in time order."""
        while self.current.death_s <= first_s:
            self.current = next(self._queue)
        yield self.current
        while self.current.death_s <= last_s:
            self.current = next(self._queue)
            yield self.current


def agent_sequence(
    draw: Callable[[], Agent], anchor: ScheduledAgent, start_s: float
) -> Iterator[ScheduledAgent]:
    """An endless sequence of agents, each born as the one before leaves.

    Args:
        draw: makes a normal agent.
        anchor: the one agent whose time is fixed. The others come before and after it.
        start_s: the scene time that the sequence must reach back to.
    """
    queue = [anchor]
    while queue[-1].birth_s > start_s and math.isfinite((agent := draw()).life_s[1]):
        queue.append(ScheduledAgent(agent, queue[-1].birth_s - agent.life_s[1]))
    yield from reversed(queue)
    current = anchor
    while True:
        agent = draw()
        current = ScheduledAgent(agent, current.death_s - np.nan_to_num(agent.life_s[0], neginf=0))
        yield current


def first_agent(agent: Agent, rng: np.random.Generator) -> ScheduledAgent:
    """Schedule an agent so early that the scene is in its steady state by time 0."""
    birth_s, death_s = agent.life_s
    if not math.isfinite(death_s - birth_s):
        return ScheduledAgent(agent, 0.0)
    return ScheduledAgent(agent, -birth_s - (death_s - birth_s) * rng.uniform(1, 3))


def anomaly_zero_s(agent: Agent, clip_s: float, rng: np.random.Generator) -> float:
    """A random scene time for the zero of an anomalous agent's clock.

    Its episode lies within the ``clip_s`` seconds of the clip, or if it is too long, starts in
    the first half.
    """
    assert agent.episode_s is not None
    first_s, last_s = np.clip(agent.episode_s, *agent.life_s)
    if not math.isfinite(first_s):
        return 0.0
    spare_s = (1 - 2 * _MARGIN) * clip_s - (last_s - first_s)
    if spare_s < 0:
        return rng.uniform(0.15, 0.5) * clip_s - first_s
    return _MARGIN * clip_s + rng.uniform(0, spare_s) - first_s
