"""Rigid shapes that translate and rotate, with behaviours drawn as in Eq. 1 of ANTShapes."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.simulator.agents.agent import Agent
from oddspike.simulator.agents.trajectory import Trajectory
from oddspike.simulator.description.groups import BEHAVIOURS, WALLS, Anomaly, ObjectClass, Objects
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.geometry.rotations import about, euler
from oddspike.simulator.geometry.shapes import shape_mesh
from oddspike.simulator.labels.statistics import AXES, Population
from oddspike.simulator.labels.visibility import (
    invisible,
    keeps_distribution,
    misses_box,
    turning_shows,
)
from oddspike.simulator.rendering.renderer import Part

_MIN_SCALE = 0.1
_MAX_DRAWS = 2000
_USUAL_SDS = 3.0
_POSITION = AXES["initial_position"]


@dataclass(frozen=True, eq=False)
class _Object:
    """One draw: the class ``g``, its standard normal values ``z``, and what follows from them."""

    g: int
    z: np.ndarray
    shape: str
    part: Part
    trajectory: Trajectory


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
        return self._agent(self._draw(g, z, self._names[g], Anomaly(), rng))

    def anomalous(self, kind: str, anomaly: Anomaly, rng: np.random.Generator) -> list[Agent]:
        """Redraw until the agent differs visibly from its twin, the same draw with no anomaly."""
        is_foreign = anomaly.replaced_by not in (None, self._scenario.host_group(anomaly))
        wanted = set(anomaly.shapes or ()) & set(self._names) or set(self._names)
        error = OddspikeError(
            f"anomalies.{kind}: none of the group's shapes can show it. An outlier needs a "
            "behaviour with counted = true and an sd above 0, and shapes that are not too rare."
        )
        for _ in range(_MAX_DRAWS):
            g, usual = self.population.draw_normal(rng)
            if self._names[g] not in wanted or (z := self._outlier(g, usual, anomaly, rng)) is None:
                continue
            shape = self._shape(g, anomaly, rng)
            twin = self._draw(g, usual, shape, Anomaly(), deepcopy(rng))
            drawn = self._draw(g, z, shape, anomaly, rng)
            if is_foreign or self._shows(drawn, twin, anomaly):
                agent = self._agent(drawn)
                episode_s = agent.episode_s or agent.life_s
                labelled_s = None
                if shape not in self._names:  # one of weight 0 may have an episode too
                    labelled_s = agent.life_s
                elif anomaly.during_s and self._lasts(drawn, twin, anomaly):
                    labelled_s = episode_s[0], np.inf
                label = kind if agent.kind or not anomaly.outlier else None
                return [replace(agent, episode_s=episode_s, labelled_s=labelled_s, kind=label)]
            error = invisible(
                kind,
                "it changes no motion, shape, size or path in a way that gives other events. "
                "For example, speed and turn_deg need an object that moves, spin one that is not "
                "round, offset a direction across its path, and shapes one foreign to the group",
            )
        raise error

    def _outlier(
        self, g: int, z: np.ndarray, anomaly: Anomaly, rng: np.random.Generator
    ) -> np.ndarray | None:
        """The draws made an outlier if the anomaly asks for it; None if this class cannot be."""
        if anomaly.outlier is None:
            return z
        tests = [name for name, axes in self.population.tests.items() if axes[g].any()]
        if tests := [name for name in tests if anomaly.outlier in (name, "any")]:
            return self.population.draw_outlier(g, z, tests[rng.integers(len(tests))], rng)
        return None

    def _shape(self, g: int, anomaly: Anomaly, rng: np.random.Generator) -> str:
        if anomaly.shapes and set(anomaly.shapes) - set(self._names):
            return anomaly.shapes[rng.integers(len(anomaly.shapes))]
        return self._names[g]

    def _draw(
        self, g: int, z: np.ndarray, shape: str, anomaly: Anomaly, rng: np.random.Generator
    ) -> _Object:
        group = self._group
        values = self._means[g] + self._sds[g] * self.population.crowd_shaped(g, z)
        drawn = {behaviour: values[axes] for behaviour, axes in AXES.items()}
        noise = abs(float(drawn["surface_noise"][0]))
        source = self._scenario.meshes.get(shape, shape)
        mesh = shape_mesh(source, group.shading, group.size_by, noise > 0)
        trajectory = Trajectory(
            drawn["initial_position"] + rng.uniform(-1, 1, 3) * group.spread,
            drawn["translation"],
            drawn["rotation"],
            euler(drawn["initial_rotation"]),
            rng.uniform(*group.size) * np.maximum(drawn["scale"], _MIN_SCALE),
        )
        trajectory = self._changed(trajectory, anomaly, rng)
        return _Object(g, z, shape, Part(mesh, rng.uniform(*group.brightness), noise), trajectory)

    def _agent(self, drawn: _Object) -> Agent:
        motion = drawn.trajectory
        radius = drawn.part.mesh.radius * motion.size.max() * max(motion.growth, 1)
        motion = replace(motion, walls=self._walls(motion.anchor, radius))
        speed = float(np.linalg.norm([motion.velocity, motion.boost, motion.new_flow]))
        life_s = self._frustum.lifetime(motion.path, radius, speed)
        episode_s = (-motion.episode_s / 2, motion.episode_s / 2) if motion.episode_s else None
        label = self._label(drawn.g, drawn.z)
        return Agent(
            drawn.shape, (drawn.part,), motion.path, motion.poses, life_s, episode_s, *label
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
        self, motion: Trajectory, anomaly: Anomaly, rng: np.random.Generator
    ) -> Trajectory:
        velocity = about(2, anomaly.turn_deg) @ motion.velocity * anomaly.speed
        spin, offset = np.array(anomaly.spin), np.array(anomaly.offset)
        if anomaly.during_s is None:
            return replace(
                motion,
                anchor=motion.anchor + offset,
                velocity=velocity,
                rotation=motion.rotation * anomaly.speed + spin,
                size=motion.size * anomaly.scale,
            )
        difference = _columns(self._final_group(anomaly), "mean") - _columns(self._group, "mean")
        episode_s, boost = rng.uniform(*anomaly.during_s), velocity - motion.velocity
        along = motion.velocity / max(np.linalg.norm(motion.velocity), 1e-30)
        across = np.cross(along, np.cross(boost, along))
        return replace(
            motion,
            anchor=motion.anchor + across * episode_s / 2,  # so that it starts on a normal path
            episode_s=episode_s,
            boost=boost,
            spin=spin,
            rotation_factor=anomaly.speed,
            growth=anomaly.scale,
            sidestep=offset + difference[_POSITION],
            new_flow=difference[AXES["translation"]],
        )

    def _final_group(self, anomaly: Anomaly) -> Objects:
        return self._scenario.objects[anomaly.joins] if anomaly.joins else self._group

    def _shows(self, drawn: _Object, twin: _Object, anomaly: Anomaly) -> bool:
        """Whether an object's events tell it from its normal twin."""
        new, old = drawn.trajectory, twin.trajectory
        rotation = new.rotation * new.rotation_factor + new.spin
        means, sds = self._means[drawn.g], self._sds[drawn.g]
        # An outlier's label is statistical: it stands if any axis that it is drawn on can show.
        axes = [rotation, *np.diag(sds[AXES["rotation"]])] if anomaly.outlier else [rotation]
        turns = any(turning_shows(drawn.part, new.attitude * new.size, axis) for axis in axes)
        turned = turning_shows(twin.part, old.attitude * old.size, old.rotation)
        other_rotation = (turns or turned) and not np.allclose(rotation, old.rotation)
        if new.episode_s:
            changes = [new.boost, new.sidestep, new.new_flow, new.size * (new.growth - 1)]
            return other_rotation or not np.allclose(changes, 0)
        other_velocity = not np.allclose(new.velocity, old.velocity)
        if not anomaly.outlier:  # reversing shows nothing if normal objects go both ways
            flow, turning = ((means[AXES[k]], sds[AXES[k]]) for k in ("translation", "rotation"))
            matrix = anomaly.speed * about(2, anomaly.turn_deg)
            other_velocity &= not keeps_distribution(matrix, *flow)
            if not any(anomaly.spin):
                other_rotation &= not keeps_distribution(anomaly.speed * np.eye(3), *turning)
        tilt = new.attitude @ old.attitude.T
        tilt_axis = (tilt - tilt.T)[[2, 0, 1], [1, 2, 0]].round(9)
        other_look = (
            drawn.shape not in self._names
            or drawn.part.surface_noise != twin.part.surface_noise
            or not np.allclose(new.size, old.size)
            or turning_shows(twin.part, old.attitude * old.size, tilt_axis)
            or self._off_course(new.anchor, new.velocity, twin, self._group)
        )
        gives_events = turns or new.velocity.any() or self._frustum.moves
        return bool(other_velocity or other_rotation or (other_look and gives_events))

    def _lasts(self, drawn: _Object, twin: _Object, anomaly: Anomaly) -> bool:
        """Whether an episode leaves the object unlike the members of the group that it ends in."""
        motion, group = drawn.trajectory, self._final_group(anomaly)
        after = motion.path(np.array([motion.episode_s + 1]))[0]
        if self._off_course(after, motion.velocity + motion.new_flow, twin, group):
            return True
        own = self._group
        return (
            drawn.shape not in group.shapes
            or own.size[0] > group.size[1]
            or own.size[1] < group.size[0]
            or (own.rotation.mean, own.scale.mean) != (group.rotation.mean, group.scale.mean)
        )

    def _off_course(
        self, point: np.ndarray, velocity: np.ndarray, twin: _Object, group: Objects
    ) -> bool:
        """Whether a straight path avoids the region that a group's paths pass through."""
        own = group.classes.get(self._names[twin.g], ObjectClass()).initial_position
        centre = np.add(group.initial_position.mean, own.mean)
        half_size = group.spread + _USUAL_SDS * np.hypot(group.initial_position.sd, own.sd)
        if group is self._group:
            half_size = np.maximum(half_size, np.abs(twin.trajectory.anchor - centre))
        bounces = np.isin(WALLS, self._group.bounce).reshape(3, 2).all(axis=1)
        half_size[bounces & (velocity != 0)] = np.inf
        return misses_box(point - centre, velocity - self._frustum.velocity, half_size)

    def _walls(self, anchor: np.ndarray, radius: float) -> np.ndarray | None:
        """The edges of the view at the agent's depth, and a near and a far wall."""
        if not self._group.bounce:
            return None
        frustum = self._frustum
        half = np.append(frustum.half_size(anchor) - radius, frustum.distance / 4)
        half = np.maximum(half, 1.0)[:, None] * [-1, 1]
        solid = np.isin(WALLS, self._group.bounce).reshape(3, 2)
        return np.where(solid, np.array(frustum.camera.look_at)[:, None] + half, half * np.inf)
