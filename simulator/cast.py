"""Who is in a clip, and when.

A group has a number of places, drawn for each clip. When an agent leaves, the next takes its
place. An anomalous agent takes a place like any other, so that the count gives nothing away.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from oddspike.simulator.agent import Agent, Maker
from oddspike.simulator.clips import Clip
from oddspike.simulator.groups import Figures, Objects, Vehicles
from oddspike.simulator.objects import ObjectMaker
from oddspike.simulator.scenario import FREE, Scenario
from oddspike.simulator.stage import Stage
from oddspike.simulator.traffic import FigureMaker, VehicleMaker

MAKERS: dict[type, Callable[..., Maker]] = {
    Objects: ObjectMaker,
    Figures: FigureMaker,
    Vehicles: VehicleMaker,
}
_GOLDEN = (5**0.5 - 1) / 2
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


@dataclass(frozen=True, eq=False)
class Track:
    """An agent over some frames."""

    id: int
    agent: Agent
    poses: np.ndarray
    """For each frame and part; NaN while the agent is not in the scene."""
    odd: np.ndarray
    """For each frame, whether it is behaving anomalously."""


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


def _succession(draw: Callable[[], Agent], anchor: Role, start_s: float) -> Iterator[Role]:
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


def _long_ago(agent: Agent, rng: np.random.Generator) -> Role:
    """A first agent, born so early that the scene is in its steady state by time 0."""
    birth_s, death_s = agent.life_s
    if not math.isfinite(death_s - birth_s):
        return Role(agent, 0.0)
    return Role(agent, -birth_s - (death_s - birth_s) * rng.uniform(1, 3))


def _cue_s(agent: Agent, clip_s: float, rng: np.random.Generator) -> float:
    """The zero of an odd agent's clock: its episode lies anywhere in the clip, if it fits."""
    assert agent.episode_s is not None
    first_s, last_s = np.clip(agent.episode_s, *agent.life_s)
    if not math.isfinite(first_s):
        return 0.0
    spare_s = (1 - 2 * _MARGIN) * clip_s - (last_s - first_s)
    if spare_s < 0:
        return rng.uniform(0.15, 0.5) * clip_s - first_s
    return _MARGIN * clip_s + rng.uniform(0, spare_s) - first_s


class Cast:
    """Gives the tracks of a clip's agents, a stretch of the scene's time after another."""

    def __init__(self, scenario: Scenario, clip: Clip, stage: Stage, start_s: float) -> None:
        self._scenario, self._clip, self._stage, self._ids = scenario, clip, stage, count(1)
        groups = scenario.groups
        self._makers = {k: MAKERS[type(g)](g, scenario, stage) for k, g in groups.items()}
        self._places = {name: self._fill(name, start_s) for name in groups}

    def tracks(self, t_s: np.ndarray) -> list[Track]:
        return [
            self._track(role, t_s - role.zero_s)
            for places in self._places.values()
            for place in places
            for role in place.during(t_s[0], t_s[-1])
        ]

    def _track(self, role: Role, own_s: np.ndarray) -> Track:
        agent, role.id = role.agent, role.id or next(self._ids)
        poses = agent.poses(own_s)
        poses[..., 3] += self._stage.velocity * role.zero_s
        present = (own_s >= agent.life_s[0]) & (own_s < agent.life_s[1])
        poses[~present] = np.nan
        first_s, last_s = agent.episode_s or agent.life_s
        odd = present & (own_s >= first_s) & (own_s < last_s) & (agent.kind is not None)
        return Track(role.id, agent, poses, odd)

    def _fill(self, name: str, start_s: float) -> list[Place]:
        scenario, clip, places = self._scenario, self._clip, []
        odd = self._odd_roles(name)
        for index in range(max(self._count(name), len(odd))):
            rng = np.random.default_rng(clip.seed(scenario, "place", name, index))
            draw = partial(self._makers[name].normal, rng, clip.kind == FREE)
            anchor = odd[index] if index < len(odd) else _long_ago(draw(), rng)
            places.append(Place(_succession(draw, anchor, start_s)))
        return places

    def _count(self, name: str) -> int:
        """Golden-ratio steps spread the counts evenly over the clips of every kind."""
        low, high = self._scenario.groups[name].count
        rng = np.random.default_rng(self._clip.seed(self._scenario, "count", name, shared=True))
        return low + int((rng.random() + self._clip.index * _GOLDEN) % 1 * (high - low + 1))

    def _odd_roles(self, name: str) -> list[Role]:
        scenario, clip = self._scenario, self._clip
        variants = scenario.anomalies.get(clip.kind)
        if not variants or scenario.host(anomaly := variants[clip.index % len(variants)]) != name:
            return []
        rng = np.random.default_rng(clip.seed(scenario, "anomaly"))
        agents = self._makers[anomaly.replaced_by or name].odd(clip.kind, anomaly, rng)
        zero_s = _cue_s(agents[0], scenario.speed * clip.duration_us(scenario) / 1e6, rng)
        return [Role(agent, zero_s) for agent in agents]
