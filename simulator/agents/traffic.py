"""Figures and vehicles, which cross the view on level ground."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from oddspike.simulator.agents.agent import Agent, pose_matrices
from oddspike.simulator.agents.body import Physique, body_parts
from oddspike.simulator.agents.scripts import Script
from oddspike.simulator.description.groups import Anomaly, Figures, Traffic, Vehicles
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.geometry.mesh import Mesh, extruded, shaded
from oddspike.simulator.geometry.rotations import about
from oddspike.simulator.geometry.shapes import arc, shape_mesh
from oddspike.simulator.labels.visibility import invisible
from oddspike.simulator.rendering.renderer import Part

_CENTRAL_SHARE = 0.5
_ALONG_X = np.cos(np.radians(5))
_PARTNER_GAP, _PARTNER_LAG_S = 0.56, 0.17


@dataclass(frozen=True, eq=False)
class Route:
    """Where on the ground an agent is at time 0, which way it goes, and how large it is."""

    anchor: np.ndarray
    direction: float
    speed: float
    height: float

    @classmethod
    def draw(cls, group: Traffic, frustum: Frustum, rng: np.random.Generator) -> "Route":
        anchor = np.array([frustum.camera.look_at[0], group.ground_y, rng.uniform(*group.depth)])
        anchor[0] += rng.uniform(-1, 1) * _CENTRAL_SHARE * frustum.half_size(anchor)[0]
        direction = 1.0 if rng.random() < group.rightward_share else -1.0
        return cls(anchor, direction, rng.uniform(*group.speed), rng.uniform(*group.height))

    def to_world(self, poses: np.ndarray, turn_deg: np.ndarray, ground: np.ndarray) -> np.ndarray:
        """Move poses (n, parts, 3, 4) of height 1, facing +x, into the world.

        ``turn_deg`` (n, 1) is the heading on the route, and ``ground`` (n, 3) the position.
        """
        poses = self.height * about(1, turn_deg + 90 * (1 - self.direction)) @ poses
        poses[..., 3] += ground[:, None]
        return poses


@dataclass(frozen=True, eq=False)
class Walk:
    """A figure's motion along a route. The middle of its script comes ``lag_s`` after time 0."""

    route: Route
    physique: Physique
    script: Script
    phase: float
    lag_s: float = 0.0

    def ground(self, t_s: np.ndarray) -> np.ndarray:
        route, (forwards, sideways, _) = self.route, self._progress(t_s).T
        travel = np.column_stack([forwards, np.zeros_like(t_s), sideways])
        return route.anchor + route.direction * route.speed * travel

    def poses(self, t_s: np.ndarray) -> np.ndarray:
        state = self.script.channels(t_s - self.episode_s[0])
        cycles_per_s = self.route.speed / (self.physique.stride * self.route.height)
        poses = self.physique.poses(state, self.phase + cycles_per_s * self._progress(t_s)[:, 2])
        return self.route.to_world(poses, state["turn"], self.ground(t_s))

    @property
    def episode_s(self) -> tuple[float, float]:
        return self.lag_s - self.script.duration_s / 2, self.lag_s + self.script.duration_s / 2

    def _progress(self, t_s: np.ndarray) -> np.ndarray:
        progress = self.script.progress(np.append(t_s, self.lag_s) - self.episode_s[0])
        return progress[:-1] - progress[-1]


class FigureFactory:
    """Implements ``AgentFactory`` for a group of people."""

    def __init__(self, group: Figures, scenario: Scenario, frustum: Frustum) -> None:
        self._group, self._scenario, self._frustum = group, scenario, frustum
        self._walking = Script(None)

    def normal(self, rng: np.random.Generator, free: bool) -> Agent:
        return self._agent(Route.draw(self._group, self._frustum, rng), self._walking, rng)

    def anomalous(self, kind: str, anomaly: Anomaly, rng: np.random.Generator) -> list[Agent]:
        if anomaly.action is None:
            agent = self.normal(rng, False)
            return [replace(agent, episode_s=agent.life_s, kind=kind)]
        action = self._scenario.action(anomaly.action)
        route, script = Route.draw(self._group, self._frustum, rng), Script(action)
        if script.only_walks:
            raise invisible(kind, f"the action {anomaly.action!r} is plain walking")
        agents = [self._agent(route, script, rng, kind)]
        if action.partner:
            gap = route.height * np.array([route.direction * _PARTNER_GAP, 0, 0.1])
            facing = replace(route, anchor=route.anchor + gap, direction=-route.direction)
            agents.append(self._agent(facing, script, rng, kind, _PARTNER_LAG_S))
        return agents

    def _agent(
        self,
        route: Route,
        script: Script,
        rng: np.random.Generator,
        kind: str | None = None,
        lag_s: float = 0.0,
    ) -> Agent:
        walk = Walk(route, Physique.draw(rng), script, rng.random(), lag_s)
        middle = np.array([0, route.height / 2, 0])
        radius = route.height * (1.0 if self._group.reacts else 0.55)
        life_s = self._frustum.lifetime(lambda t_s: walk.ground(t_s) + middle, radius, route.speed)
        agent = Agent("figure", body_parts(rng), walk.ground, walk.poses, life_s)
        if kind is None:
            return agent
        return replace(
            agent, episode_s=walk.episode_s, kind=kind, labelled_s=self._labelled_s(walk)
        )

    def _labelled_s(self, walk: Walk) -> tuple[float, float]:
        """The episode, and all the time before or after it in which the figure is unusual."""
        group, route, script = self._group, walk.route, walk.script
        held = script.channels(np.array([0, script.duration_s]))
        rightwards = route.direction * np.cos(np.radians(held["turn"][:, 0]))
        share = np.where(rightwards > 0, group.rightward_share, 1 - group.rightward_share)
        depth = walk.ground(np.array(walk.episode_s))[:, 2]
        astray = np.abs(depth - np.clip(depth, *group.depth)) > route.height / 2
        before, after = (np.abs(rightwards) < _ALONG_X) | (share == 0) | astray
        moves = held["pace"][0, 0] or held["cadence"][0, 0] or self._frustum.moves
        before = (before or not script.starts_walking) and moves  # else it gives no events
        return -np.inf if before else walk.episode_s[0], np.inf if after else walk.episode_s[1]


_WHEEL = 0.17
_BODYWORK = [(0, 0.14), (0.85, 0.14), (0.85, 0.48), (0.48, 0.58), (0.25, 1), (-0.5, 1)]


@cache
def _car_meshes() -> tuple[Mesh, Mesh, Mesh, Mesh]:
    """A small car of height 1: body, windows, a wheel and its spoke."""
    body = extruded([*_BODYWORK, (-0.72, 0.58), (-0.85, 0.52), (-0.85, 0.14)], 0.7)
    windows = extruded([(-0.6, 0.62), (0.37, 0.62), (0.2, 0.93), (-0.45, 0.93)], 0.72)
    wheel = extruded(arc(0, 330, 12), 1)
    return shaded(body), shaded(windows), shaded(wheel), shape_mesh("cube", "flat", "extent", False)


def _car_poses(turned_deg: np.ndarray) -> np.ndarray:
    still = np.broadcast_to(np.eye(3), (len(turned_deg), 2, 3, 3))
    sizes = np.repeat([(_WHEEL, _WHEEL, 0.76), (1.5 * _WHEEL, 0.07, 0.79)], 2, axis=0)
    linear = np.hstack([still, about(2, -turned_deg)[:, None] * sizes[:, None, :]])
    origins = np.array([(0, 0, 0)] * 2 + [(-0.52, _WHEEL, 0), (0.52, _WHEEL, 0)] * 2)
    return pose_matrices(linear, np.broadcast_to(origins, linear.shape[:-1]))


class VehicleFactory:
    """Implements ``AgentFactory`` for a group of small cars."""

    def __init__(self, group: Vehicles, scenario: Scenario, frustum: Frustum) -> None:
        self._group, self._frustum = group, frustum

    def normal(self, rng: np.random.Generator, free: bool) -> Agent:
        return self._agent(Route.draw(self._group, self._frustum, rng), rng)

    def anomalous(self, kind: str, anomaly: Anomaly, rng: np.random.Generator) -> list[Agent]:
        both_ways = 0 < self._group.rightward_share < 1
        if (anomaly.speed, anomaly.scale) == (-1, 1) and both_ways and not anomaly.replaced_by:
            raise invisible(kind, "normal vehicles go both ways (see rightward_share)")
        route = Route.draw(self._group, self._frustum, rng)
        route = replace(
            route,
            direction=route.direction * (-1 if anomaly.speed < 0 else 1),
            speed=route.speed * abs(anomaly.speed),
            height=route.height * anomaly.scale,
        )
        agent = self._agent(route, rng)
        return [replace(agent, episode_s=agent.life_s, kind=kind)]

    def _agent(self, route: Route, rng: np.random.Generator) -> Agent:
        def ground(t_s: np.ndarray) -> np.ndarray:
            return route.anchor + np.outer(t_s, [route.direction * route.speed, 0, 0])

        def poses(t_s: np.ndarray) -> np.ndarray:
            turned_deg = np.degrees(route.speed * t_s / (_WHEEL * route.height))
            return route.to_world(_car_poses(turned_deg), np.zeros(1), ground(t_s))

        body, windows, wheel, spoke = _car_meshes()
        paint, wheels = rng.uniform(0.5, 0.9), [Part(wheel, 0.05)] * 2 + [Part(spoke, 0.5)] * 2
        parts = (Part(body, paint), Part(windows, 0.4 * paint), *wheels)
        middle = np.array([0, route.height / 2, 0])
        life_s = self._frustum.lifetime(lambda t_s: ground(t_s) + middle, route.height, route.speed)
        return Agent("vehicle", parts, ground, poses, life_s)
