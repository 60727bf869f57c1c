"""Rigid shapes that translate and rotate, with behaviours drawn as in Eq. 1 of ANTShapes."""

from dataclasses import dataclass, field, replace

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.simulator.agents.agent import Agent, pose_matrices
from oddspike.simulator.description.groups import BEHAVIOURS, WALLS, Anomaly, ObjectClass, Objects
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.geometry.rotations import about, ease, ease_area, euler, steady_rotation
from oddspike.simulator.geometry.shapes import shape_mesh
from oddspike.simulator.labels.statistics import AXES, Population
from oddspike.simulator.rendering.renderer import Part

_RAMP_S = 0.1
_MIN_SCALE = 0.1


def _zero() -> np.ndarray:
    return np.zeros(3)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Constant velocity and rotation through ``anchor``, and what an episode adds to them."""

    anchor: np.ndarray
    velocity: np.ndarray
    rotation: np.ndarray
    attitude: np.ndarray
    size: np.ndarray
    walls: np.ndarray | None = None
    """The low and high wall of each axis; infinite where there is none."""
    episode_s: float = 0.0
    """The length of a mid-life episode, which is centred on time 0."""
    boost: np.ndarray = field(default_factory=_zero)
    spin: np.ndarray = field(default_factory=_zero)
    growth: float = 1.0
    sidestep: np.ndarray = field(default_factory=_zero)
    new_flow: np.ndarray = field(default_factory=_zero)
    """A change of velocity that builds up over the episode, and stays, as ``sidestep`` does."""

    def path(self, t_s: np.ndarray) -> np.ndarray:
        position = self.anchor + self.velocity * t_s[:, None]
        if self.episode_s:
            done = t_s[:, None] / self.episode_s + 0.5
            position += self.boost * (self._spent_s(t_s)[:, None] - self.episode_s / 2)
            position += self.sidestep * ease(done) + self.new_flow * self.episode_s * ease_area(
                done
            )
        return position if self.walls is None else _bounced(position, self.walls)

    def poses(self, t_s: np.ndarray) -> np.ndarray:
        linear = steady_rotation(self.rotation, t_s) @ (self.attitude * self.size)
        if self.episode_s:
            level = np.subtract(*ease(self._ramps(t_s)))[:, None, None]
            linear = (
                steady_rotation(self.spin, self._spent_s(t_s))
                @ linear
                * (1 + (self.growth - 1) * level)
            )
        return pose_matrices(linear, self.path(t_s))[:, None]

    def _ramps(self, t_s: np.ndarray) -> np.ndarray:
        """Progress through the short changes at the episode's start and end."""
        return (t_s + np.array([[0.5], [-0.5]]) * self.episode_s) / _RAMP_S + 0.5

    def _spent_s(self, t_s: np.ndarray) -> np.ndarray:
        return np.subtract(*ease_area(self._ramps(t_s))) * _RAMP_S


def _bounced(position: np.ndarray, walls: np.ndarray) -> np.ndarray:
    for x, (low, high) in zip(position.T, walls, strict=True):
        if np.isfinite(high - low):
            x[:] = high - np.abs((x - low) % (2 * (high - low)) - (high - low))
        else:
            x[:] = np.where(x < low, 2 * low - x, np.where(x > high, 2 * high - x, x))
    return position


def _columns(table: Objects | ObjectClass, key: str) -> np.ndarray:
    """The means, σs or counted flags of all sixteen axes."""
    return np.hstack([getattr(getattr(table, name), key) for name in BEHAVIOURS])


class ObjectFactory:
    """Implements ``AgentFactory`` for a group of shapes."""

    def __init__(self, group: Objects, scenario: Scenario, frustum: Frustum) -> None:
        self._group, self._scenario, self._frustum = group, scenario, frustum
        classes = {name: group.classes.get(name, ObjectClass()) for name in group.shapes}
        own = {name: table for name, table in classes.items() if table.weight > 0}
        self._names = list(own)
        self._means = _columns(group, "mean") + [_columns(c, "mean") for c in own.values()]
        self._sds = np.hypot(_columns(group, "sd"), [_columns(c, "sd") for c in own.values()])
        weights = np.array([table.weight for table in own.values()])
        counted = _columns(group, "counted") & (self._sds > 0)
        self.population = Population(weights, counted, scenario.labels)

    def normal(self, rng: np.random.Generator, free: bool) -> Agent:
        g, z = self.population.draw_free(rng) if free else self.population.draw_normal(rng)
        return self._agent(g, z, Anomaly(), rng)

    def anomalous(self, kind: str, anomaly: Anomaly, rng: np.random.Generator) -> list[Agent]:
        g, z = self._draw_like(anomaly, kind, rng)
        agent = self._agent(g, z, anomaly, rng)
        is_anomalous = agent.kind is not None or anomaly.outlier is None
        episode_s = agent.episode_s or agent.life_s
        return [replace(agent, episode_s=episode_s, kind=kind if is_anomalous else None)]

    def _draw_like(
        self, anomaly: Anomaly, kind: str, rng: np.random.Generator
    ) -> tuple[int, np.ndarray]:
        """A normal draw, of the anomaly's shapes where the group has them, made an outlier."""
        population = self.population
        wanted = set(anomaly.shapes or ()) & set(self._names) or set(self._names)
        for _ in range(2000):
            g, z = population.draw_normal(rng)
            if self._names[g] not in wanted:
                continue
            if anomaly.outlier is None:
                return g, z
            tests = [name for name, axes in population.tests.items() if axes[g].any()]
            if tests := [name for name in tests if anomaly.outlier in (name, "any")]:
                return g, population.draw_outlier(g, z, tests[rng.integers(len(tests))], rng)
        raise OddspikeError(
            f"anomalies.{kind}: none of the group's shapes can show it. An outlier needs a "
            "behaviour with counted = true and an sd above 0, and shapes that are not too rare."
        )

    def _agent(self, g: int, z: np.ndarray, anomaly: Anomaly, rng: np.random.Generator) -> Agent:
        group, name = self._group, self._names[g]
        if anomaly.shapes and (name not in anomaly.shapes or set(anomaly.shapes) - {*self._names}):
            name = anomaly.shapes[rng.integers(len(anomaly.shapes))]
        values = self._means[g] + self._sds[g] * self.population.crowd_shaped(g, z)
        drawn = {behaviour: values[axes] for behaviour, axes in AXES.items()}
        noise = abs(float(drawn["surface_noise"][0]))
        source = self._scenario.meshes.get(name, name)
        mesh = shape_mesh(source, group.shading, group.size_by, noise > 0)
        trajectory = Trajectory(
            drawn["initial_position"] + rng.uniform(-1, 1, 3) * group.spread,
            drawn["translation"],
            drawn["rotation"],
            euler(drawn["initial_rotation"]),
            rng.uniform(*group.size) * np.maximum(drawn["scale"], _MIN_SCALE),
        )
        trajectory = self._changed(trajectory, anomaly, rng)
        radius = mesh.radius * trajectory.size.max() * max(trajectory.growth, 1)
        trajectory = replace(trajectory, walls=self._walls(trajectory.anchor, radius))
        speed = float(np.linalg.norm([trajectory.velocity, trajectory.boost, trajectory.new_flow]))
        life_s = self._frustum.lifetime(trajectory.path, radius, speed)
        episode_s = (
            (-trajectory.episode_s / 2, trajectory.episode_s / 2) if trajectory.episode_s else None
        )
        part = Part(mesh, rng.uniform(*group.brightness), noise)
        return Agent(
            name, (part,), trajectory.path, trajectory.poses, life_s, episode_s, *self._label(g, z)
        )

    def _label(self, g: int, z: np.ndarray) -> tuple[str | None, float]:
        """The test that an agent fails worst, if it fails any, and its lowest ln p."""
        log_p = {name: float(value) for name, value in self.population.log_p(g, z).items()}
        if not log_p:
            return None, 0.0
        worst = min(log_p, key=log_p.__getitem__)
        fails = log_p[worst] <= np.log(self._scenario.labels.threshold)
        return worst if fails else None, log_p[worst]

    def _changed(
        self, trajectory: Trajectory, anomaly: Anomaly, rng: np.random.Generator
    ) -> Trajectory:
        velocity = about(2, anomaly.turn_deg) @ trajectory.velocity * anomaly.speed
        spin, offset = np.array(anomaly.spin), np.array(anomaly.offset)
        if anomaly.during_s is None:
            return replace(
                trajectory,
                anchor=trajectory.anchor + offset,
                velocity=velocity,
                rotation=trajectory.rotation + spin,
                size=trajectory.size * anomaly.scale,
            )
        other = self._scenario.objects[anomaly.joins] if anomaly.joins else self._group
        difference = _columns(other, "mean") - _columns(self._group, "mean")
        return replace(
            trajectory,
            episode_s=rng.uniform(*anomaly.during_s),
            boost=velocity - trajectory.velocity,
            spin=spin,
            growth=anomaly.scale,
            sidestep=offset + difference[AXES["initial_position"]],
            new_flow=difference[AXES["translation"]],
        )

    def _walls(self, anchor: np.ndarray, radius: float) -> np.ndarray | None:
        """The edges of the view at the agent's depth, and a near and a far wall."""
        if not self._group.bounce:
            return None
        frustum = self._frustum
        half = np.append(frustum.half_size(anchor) - radius, frustum.distance / 4)
        half = np.maximum(half, 1.0)[:, None] * [-1, 1]
        solid = np.isin(WALLS, self._group.bounce).reshape(3, 2)
        return np.where(solid, np.array(frustum.camera.look_at)[:, None] + half, half * np.inf)
