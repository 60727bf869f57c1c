"""Spawning the agents of a clip.

A group has a number of slots, drawn for each clip. When an agent leaves, the next takes its
slot. An anomalous agent takes a slot like any other, so the count does not reveal the label.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, tee

import numpy as np

from oddspike.simulator.agents.agent import Agent, AgentFactory
from oddspike.simulator.agents.crowd import SETTLE_S, Crowd
from oddspike.simulator.agents.lifetimes import (
    ScheduledAgent,
    Slot,
    agent_sequence,
    anomaly_zero_s,
    first_agent,
)
from oddspike.simulator.agents.objects import ObjectFactory
from oddspike.simulator.agents.traffic import FigureFactory, VehicleFactory
from oddspike.simulator.clips import Clip
from oddspike.simulator.description.groups import Anomaly, Figures, Objects, Vehicles
from oddspike.simulator.description.scenario import FREE, Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.geometry.rotations import about
from oddspike.simulator.labels.visibility import invisible

FACTORIES: dict[type, Callable[..., AgentFactory]] = {
    Objects: ObjectFactory,
    Figures: FigureFactory,
    Vehicles: VehicleFactory,
}
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Track:
    """An agent over some frames."""

    id: int
    agent: Agent
    poses: np.ndarray
    """(frames, parts, 3, 4), from mesh to world; NaN while the agent is not in the scene."""
    anomalous: np.ndarray
    """(frames,): whether it is labelled anomalous."""


class Spawner:
    """Creates a clip's agents from the scene time ``start_s`` on, and gives their tracks."""

    def __init__(self, scenario: Scenario, clip: Clip, frustum: Frustum, start_s: float) -> None:
        self._scenario, self._clip, self._frustum, self._ids = scenario, clip, frustum, count(1)
        groups = scenario.groups
        self._factories = {k: FACTORIES[type(g)](g, scenario, frustum) for k, g in groups.items()}
        self._slots: dict[str, list[Slot]] = {}
        self._crowds: dict[str, Crowd] = {}
        for name, group in groups.items():
            reacts = isinstance(group, Figures) and group.reacts
            queues = self._queues(name, start_s - SETTLE_S * reacts)
            if isinstance(group, Figures) and reacts and queues:
                pairs = [tee(queue) for queue in queues]  # the crowd steps ahead of the frames
                queues, ahead = [pair[0] for pair in pairs], [Slot(pair[1]) for pair in pairs]
                self._crowds[name] = Crowd(group, ahead, start_s - SETTLE_S, frustum.velocity)
            self._slots[name] = [Slot(queue) for queue in queues]

    def tracks(self, t_s: np.ndarray) -> list[Track]:
        """The agents present at the scene times ``t_s``, which must ascend from call to call."""
        tracks = []
        for name, slots in self._slots.items():
            steering = self._crowds[name].at(t_s) if name in self._crowds else [[t_s]] * len(slots)
            for slot, (clock_s, *swerve) in zip(slots, steering, strict=True):
                agents = slot.during(clock_s[0], clock_s[-1])
                tracks += [self._track(scheduled, t_s, clock_s, swerve) for scheduled in agents]
        return tracks

    def _track(
        self,
        scheduled: ScheduledAgent,
        t_s: np.ndarray,
        clock_s: np.ndarray,
        swerve: list[np.ndarray],
    ) -> Track:
        agent, scheduled.id = scheduled.agent, scheduled.id or next(self._ids)
        own_s = clock_s - scheduled.zero_s
        poses = _swerved(agent, own_s, *swerve) if swerve else agent.poses(own_s)
        poses[..., 3] += self._frustum.velocity * (t_s - own_s)[:, None, None]
        present = (own_s >= agent.life_s[0]) & (own_s < agent.life_s[1])
        poses[~present] = np.nan
        first_s, last_s = agent.labelled_s or agent.episode_s or agent.life_s
        anomalous = present & (own_s >= first_s) & (own_s < last_s) & (agent.kind is not None)
        return Track(scheduled.id, agent, poses, anomalous)

    def _queues(self, name: str, start_s: float) -> list[Iterator[ScheduledAgent]]:
        """The sequence of agents in each of a group's slots."""
        scenario, clip, queues = self._scenario, self._clip, []
        anomalous = self._anomalous_agents(name)
        for index in range(max(self._count(name), len(anomalous))):
            rng = np.random.default_rng(clip.seed(scenario, "place", name, index))
            draw = partial(self._factories[name].normal, rng, clip.kind == FREE)
            anchor = anomalous[index] if index < len(anomalous) else first_agent(draw(), rng)
            queues.append(agent_sequence(draw, anchor, start_s))
        return queues

    def _count(self, name: str) -> int:
        """Golden-ratio steps spread the counts evenly over the clips of every kind."""
        low, high = self._scenario.groups[name].count
        rng = np.random.default_rng(self._clip.seed(self._scenario, "count", name, shared=True))
        return low + int((rng.random() + self._clip.index * _GOLDEN) % 1 * (high - low + 1))

    def _anomalous_agents(self, name: str) -> list[ScheduledAgent]:
        scenario, clip = self._scenario, self._clip
        variants = scenario.anomalies.get(clip.kind)
        anomaly = variants[clip.index % len(variants)] if variants else None
        if anomaly is None or scenario.host_group(anomaly) != name:
            return []
        if anomaly == Anomaly(group=anomaly.group, replaced_by=name):
            raise invisible(clip.kind, "it is replaced by a member of its own group")
        rng = np.random.default_rng(clip.seed(scenario, "anomaly"))
        agents = self._factories[anomaly.replaced_by or name].anomalous(clip.kind, anomaly, rng)
        zero_s = anomaly_zero_s(agents[0], scenario.speed * clip.duration_us(scenario) / 1e6, rng)
        return [ScheduledAgent(agent, zero_s) for agent in agents]


def check_anomalies(scenario: Scenario, clips: Iterable[Clip]) -> None:
    """Raise ``OddspikeError`` if a variant of an anomaly would not show in its first clip."""
    for clip in clips:
        if clip.index < len(scenario.anomalies.get(clip.kind, ())):
            Spawner(scenario, clip, Frustum(scenario), 0.0)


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
