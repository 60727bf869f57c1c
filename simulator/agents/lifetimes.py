"""When each agent of a clip comes and goes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from oddspike.simulator.agents.agent import Agent

_MARGIN = 0.075


@dataclass(eq=False)
class Role:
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


class Place:
    """One agent after another."""

    def __init__(self, roles: Iterator[Role]) -> None:
        self._roles, self.role = roles, next(roles)

    def move_on(self) -> None:
        self.role = next(self._roles)

    def during(self, first_s: float, last_s: float) -> Iterator[Role]:
        """The roles of a stretch of time. Stretches must come in order."""
        while self.role.death_s <= first_s:
            self.move_on()
        yield self.role
        while self.role.death_s <= last_s:
            self.move_on()
            yield self.role


def succession(draw: Callable[[], Agent], anchor: Role, start_s: float) -> Iterator[Role]:
    """Agents end to end from ``start_s``, one of whom is ``anchor``."""
    roles = [anchor]
    while roles[-1].birth_s > start_s and math.isfinite((agent := draw()).life_s[1]):
        roles.append(Role(agent, roles[-1].birth_s - agent.life_s[1]))
    yield from reversed(roles)
    role = anchor
    while True:
        agent = draw()
        role = Role(agent, role.death_s - np.nan_to_num(agent.life_s[0], neginf=0))
        yield role


def long_ago(agent: Agent, rng: np.random.Generator) -> Role:
    """A first agent, born so early that the scene is in its steady state by time 0."""
    birth_s, death_s = agent.life_s
    if not math.isfinite(death_s - birth_s):
        return Role(agent, 0.0)
    return Role(agent, -birth_s - (death_s - birth_s) * rng.uniform(1, 3))


def cue_s(agent: Agent, clip_s: float, rng: np.random.Generator) -> float:
    """The zero of an odd agent's clock: its episode lies anywhere in the clip, if it fits."""
    assert agent.episode_s is not None
    first_s, last_s = np.clip(agent.episode_s, *agent.life_s)
    if not math.isfinite(first_s):
        return 0.0
    spare_s = (1 - 2 * _MARGIN) * clip_s - (last_s - first_s)
    if spare_s < 0:
        return rng.uniform(0.15, 0.5) * clip_s - first_s
    return _MARGIN * clip_s + rng.uniform(0, spare_s) - first_s
