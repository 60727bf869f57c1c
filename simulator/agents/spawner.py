"""Who is in a clip, and when.

A group has a number of places, drawn for each clip. When an agent leaves, the next takes its
place. An anomalous agent takes a place like any other, so that the count gives nothing away.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, tee

import numpy as np

from oddspike.simulator.agents.agent import Agent, Maker
from oddspike.simulator.agents.crowd import SETTLE_S, Crowd
from oddspike.simulator.agents.lifetimes import Place, Role, cue_s, long_ago, succession
from oddspike.simulator.agents.objects import ObjectMaker
from oddspike.simulator.agents.traffic import FigureMaker, VehicleMaker
from oddspike.simulator.clips import Clip
from oddspike.simulator.description.groups import Figures, Objects, Vehicles
from oddspike.simulator.description.scenario import FREE, Scenario
from oddspike.simulator.geometry.rotations import about
from oddspike.simulator.geometry.stage import Stage

MAKERS: dict[type, Callable[..., Maker]] = {
    Objects: ObjectMaker,
    Figures: FigureMaker,
    Vehicles: VehicleMaker,
}
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Track:
    """An agent over some frames."""

    id: int
    agent: Agent
    poses: np.ndarray
    """For each frame and part; NaN while the agent is not in the scene."""
    odd: np.ndarray
    """For each frame, whether it is behaving anomalously."""


class Cast:
    """Gives the tracks of a clip's agents, a stretch of the scene's time after another."""

    def __init__(self, scenario: Scenario, clip: Clip, stage: Stage, start_s: float) -> None:
        self._scenario, self._clip, self._stage, self._ids = scenario, clip, stage, count(1)
        groups = scenario.groups
        self._makers = {k: MAKERS[type(g)](g, scenario, stage) for k, g in groups.items()}
        self._places: dict[str, list[Place]] = {}
        self._crowds: dict[str, Crowd] = {}
        for name, group in groups.items():
            reacts = isinstance(group, Figures) and group.reacts
            lines = self._lines(name, start_s - SETTLE_S * reacts)
            if isinstance(group, Figures) and reacts and lines:
                pairs = [tee(line) for line in lines]  # the crowd steps ahead of the frames
                lines, ahead = [pair[0] for pair in pairs], [Place(pair[1]) for pair in pairs]
                self._crowds[name] = Crowd(group, ahead, start_s - SETTLE_S, stage.velocity)
            self._places[name] = [Place(line) for line in lines]

    def tracks(self, t_s: np.ndarray) -> list[Track]:
        tracks = []
        for name, places in self._places.items():
            steering = self._crowds[name].at(t_s) if name in self._crowds else [[t_s]] * len(places)
            for place, (clock_s, *swerve) in zip(places, steering, strict=True):
                roles = place.during(clock_s[0], clock_s[-1])
                tracks += [self._track(role, t_s, clock_s, swerve) for role in roles]
        return tracks

    def _track(
        self, role: Role, t_s: np.ndarray, clock_s: np.ndarray, swerve: list[np.ndarray]
    ) -> Track:
        agent, role.id = role.agent, role.id or next(self._ids)
        own_s = clock_s - role.zero_s
        poses = _swerved(agent, own_s, *swerve) if swerve else agent.poses(own_s)
        poses[..., 3] += self._stage.velocity * (t_s - own_s)[:, None, None]
        present = (own_s >= agent.life_s[0]) & (own_s < agent.life_s[1])
        poses[~present] = np.nan
        first_s, last_s = agent.episode_s or agent.life_s
        odd = present & (own_s >= first_s) & (own_s < last_s) & (agent.kind is not None)
        return Track(role.id, agent, poses, odd)

    def _lines(self, name: str, start_s: float) -> list[Iterator[Role]]:
        """The roles of each of a group's places."""
        scenario, clip, lines = self._scenario, self._clip, []
        odd = self._odd_roles(name)
        for index in range(max(self._count(name), len(odd))):
            rng = np.random.default_rng(clip.seed(scenario, "place", name, index))
            draw = partial(self._makers[name].normal, rng, clip.kind == FREE)
            anchor = odd[index] if index < len(odd) else long_ago(draw(), rng)
            lines.append(succession(draw, anchor, start_s))
        return lines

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
        zero_s = cue_s(agents[0], scenario.speed * clip.duration_us(scenario) / 1e6, rng)
        return [Role(agent, zero_s) for agent in agents]


def _swerved(
    agent: Agent, own_s: np.ndarray, offset: np.ndarray, heading_deg: np.ndarray
) -> np.ndarray:
    """An agent's poses, moved in depth and turned towards where it is going."""
    poses, ground = agent.poses(own_s), agent.path(own_s)
    direction = np.sign(agent.path(own_s + 0.01)[:, 0] - ground[:, 0])
    poses[..., 3] -= ground[:, None]
    poses = about(1, -direction * heading_deg)[:, None] @ poses
    poses[..., 3] += (ground + np.outer(offset, [0, 0, 1]))[:, None]
    return poses
