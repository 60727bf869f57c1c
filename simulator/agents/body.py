"""A jointed figure of height 1, facing +x with y up."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from oddspike.simulator.agents.agent import pose_matrices
from oddspike.simulator.geometry.mesh import Mesh, revolved, shaded
from oddspike.simulator.geometry.rotations import about
from oddspike.simulator.geometry.shapes import arc
from oddspike.simulator.rendering.renderer import Part

LEG = 0.47
_TORSO, _NECK, _ARM, _FOOT = 0.33, 0.1, 0.17, 0.12
_SIDES = np.array([-1.0, 1.0])
_CLOTHES = ((0.03, 0.07), (0.6, 1.0))


@cache
def _limb() -> Mesh:
    """Hangs from the origin, 1 long and 1 in radius."""
    rings = [(0.75, -1), (0.82, -0.75), (0.9, -0.5), (1, -0.25), (0.95, 0)]
    return shaded(revolved([(0, -1.1), *rings, (0, 0.1)], 6, "smooth"))


@cache
def _ball() -> Mesh:
    return shaded(revolved(arc(-90, 90, 6), 8, "smooth"))


def body_parts(rng: np.random.Generator) -> tuple[Part, ...]:
    """A figure's twelve parts, in the order of ``Physique.poses``, with random clothes."""

    def cloth() -> Part:
        brightness = rng.uniform(*_CLOTHES[rng.integers(2)])
        return Part(_limb(), brightness, pattern=max(rng.uniform(-0.3, 0.4), 0))

    top, trousers, shoes, skin = cloth(), cloth(), cloth(), rng.uniform(0.5, 0.9)
    forearm = top if rng.random() < 0.5 else Part(_limb(), skin)
    return (top, Part(_ball(), skin), *np.repeat([top, forearm, trousers, trousers, shoes], 2))


@dataclass(frozen=True)
class Physique:
    """How heavy a figure is, and how it walks. Angles are in degrees."""

    girth: float
    leg_swing: float
    arm_swing: float
    knee_lift: float
    stoop: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Physique":
        return cls(*rng.uniform([0.85, 21, 10, 48, 0], [1.25, 27, 28, 62, 6]))

    @property
    def stride(self) -> float:
        """The distance covered in two steps, in body heights."""
        return 4 * LEG * float(np.sin(np.radians(self.leg_swing)))

    def poses(self, state: dict[str, np.ndarray], cycles: np.ndarray) -> np.ndarray:
        """Poses (n, 12, 3, 4), with the pelvis above the origin and the body on the ground.

        Args:
            state: the channels at n times, from ``Script.channels``.
            cycles: the phase of the gait, (n,), in cycles of two steps.
        """
        phase = 2 * np.pi * (cycles[:, None] + np.array([0, 0.5]))
        swing, lifting = state["stride"] * np.sin(phase), np.maximum(np.cos(phase + 0.5), 0)
        hip = state["hips"] + self.leg_swing * swing + 6 * state["stride"] * lifting
        knee = state["knees"] + state["stride"] * (4 + self.knee_lift * lifting**2)
        shoulder = state["shoulders"] - self.arm_swing * swing
        elbow = state["elbows"] + 12 + 0.5 * self.arm_swing * np.maximum(-swing, 0)

        chest = about(2, -state["lean"] - state["spine"] - self.stoop) @ about(1, state["twist"])
        head = chest @ about(2, -state["neck"])
        arm = chest @ about(2, shoulder) @ about(0, -_SIDES * (state["arms_out"] + 5))
        forearm = arm @ about(1, _SIDES * state["arms_in"]) @ about(2, elbow)
        thigh, shin = about(2, hip - state["lean"]), about(2, hip - knee - state["lean"])
        foot = about(2, 90 + 0.6 * (hip - knee - state["lean"]))

        collar = _TORSO * chest[..., 1]
        shoulders = 0.93 * collar + 0.115 * self.girth * _SIDES[:, None] * chest[..., 2]
        hips = np.zeros_like(shoulders) + np.outer(_SIDES, [0, 0, 0.05 * self.girth])
        knees = hips - LEG / 2 * thigh[..., 1]
        ankles = knees - LEG / 2 * shin[..., 1]
        skull, elbows = collar + _NECK * head[..., 1], shoulders - _ARM * arm[..., 1]
        origins = np.hstack([collar, skull, shoulders, elbows, hips, knees, ankles])
        toes = ankles - _FOOT * foot[..., 1]
        lowest = np.hstack([origins[..., 1] - _CLEARANCE, toes[..., 1] - 0.02]).min(axis=1)
        lift = state["lift"] + state["bounce"] * np.sin(phase[:, :1]) ** 2
        origins[..., 1] += lift - lowest[:, None]
        turns = np.hstack([chest, head, arm, forearm, thigh, shin, foot])
        return pose_matrices(turns * self._sizes[:, None, :], origins)

    @property
    def _sizes(self) -> np.ndarray:
        limbs = [(0.032, _ARM), (0.027, _ARM + 0.04), (0.052, LEG / 2), (0.038, LEG / 2)]
        sizes = [(r * self.girth, length, r * self.girth) for r, length in [*limbs, (0.025, _FOOT)]]
        torso = 0.08 * self.girth, _TORSO, 0.11 * self.girth
        return np.array([torso, (0.064, 0.074, 0.056), *np.repeat(sizes, 2, axis=0)])


_CLEARANCE = np.array([0.07, 0.065, *np.repeat([0.03, 0.025, 0.06, 0.04, 0.025], 2)])
"""How near to the ground each part's joint can come."""
