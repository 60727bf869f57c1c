"""Crowd flow: figures step aside, slow down for each other, and pass alarm on.

Each slot of a group keeps its planned walks, but plays them on a clock of its own, which slows
or hurries, and at an offset in depth. A figure that is performing an anomaly yields to no one.
"""

from collections.abc import Sequence

import numpy as np

from oddspike.simulator.agents.lifetimes import Slot
from oddspike.simulator.description.groups import Figures

SETTLE_S = 2.0
_TICK_S = 0.025
_LOOK_AHEAD_S, _REACTION_S, _RETURN_S = 2.0, 0.15, 6.0
_ROOM, _MAX_OFFSET, _ALARM_REACH = 0.5, 1.0, 3.0  # in body heights
_SIDESTEP, _SLOWEST, _HURRY = 2.5, 0.2, 1.5  # as multiples of walking speed


class Crowd:
    """Steers a group's figures, on a fixed time grid, so that chunking does not change it.

    Args:
        group: the figures' settings.
        slots: the group's slots, which the crowd advances ahead of the frames.
        start_s: the scene time at which it starts.
        camera_velocity: (3,), in units a second.
    """

    def __init__(
        self, group: Figures, slots: Sequence[Slot], start_s: float, camera_velocity: np.ndarray
    ) -> None:
        self._group, self._slots, self._camera_velocity = group, slots, camera_velocity
        self._height, self._speed = float(np.mean(group.height)), float(np.mean(group.speed))
        self._start_s, self._first_tick = start_s, 0
        self._pace, self._alarm = np.ones(len(slots)), np.zeros(len(slots))
        self._states = [np.outer([start_s, 0, 0], self._pace)]
        """For each tick, the slots' clocks, offsets and sideways speeds."""

    def at(self, t_s: np.ndarray) -> np.ndarray:
        """The steering at the scene times ``t_s``, which must ascend from call to call.

        Returns:
            (slots, 3, times): each slot's clock in s, offset in depth, and heading in degrees.
        """
        ticks = (t_s - self._start_s) / _TICK_S
        while self._first_tick + len(self._states) - 2 < ticks[-1]:
            self._states.append(self._step(*self._states[-1]))
        del self._states[: int(ticks[0]) - self._first_tick]
        self._first_tick, states = int(ticks[0]), np.array(self._states).T
        before = ticks.astype(int) - self._first_tick
        result = states[..., before] + ticks % 1 * np.diff(states)[..., before]
        result[:, 2] = np.degrees(np.arctan(result[:, 2] / self._speed))
        return result

    def _step(self, clock_s: np.ndarray, offset: np.ndarray, drift: np.ndarray) -> np.ndarray:
        position, planned, scripted, acting = self._planned(clock_s)
        position[:, 1] += offset
        apart = position[None] - position[:, None]
        distance = np.linalg.norm(apart, axis=2) + np.diag(np.full(len(position), np.inf))
        push, pace = self._flee(apart, distance, acting)
        if self._group.avoid:
            push += self._sidestep(apart, planned * self._pace[:, None])
            pace *= self._braking(apart, distance, planned)
        wanted = self._speed * np.clip(_SIDESTEP * push, -1, 1) - offset / _RETURN_S
        drift = np.where(scripted, 0, drift + (wanted - drift) * _TICK_S / _REACTION_S)
        self._pace = np.where(scripted, 1, self._pace + (pace - self._pace) * _TICK_S / _REACTION_S)
        limit = _MAX_OFFSET * self._height
        offset = np.clip(offset + drift * _TICK_S, -limit, limit)
        return np.array([clock_s + self._pace * _TICK_S, offset, drift])

    def _planned(
        self, clock_s: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Planned ground positions and velocities; who has an episode to come, and who is in it."""
        paths, scripted, acting = [], [], []
        for slot, now_s in zip(self._slots, clock_s, strict=True):
            current = next(slot.during(now_s, now_s))
            own_s = now_s - current.zero_s
            path = (
                current.agent.path(own_s + np.array([0, _TICK_S])) - self._camera_velocity * own_s
            )
            paths.append(path[:, ::2])
            first_s, last_s = current.agent.episode_s or (-np.inf, -np.inf)
            scripted.append(own_s < last_s)
            acting.append(first_s <= own_s < last_s)
        now, soon = np.array(paths).transpose(1, 0, 2)
        return now, (soon - now) / _TICK_S, np.array(scripted), np.array(acting)

    def _sidestep(self, apart: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """Push away from each near miss, the harder the sooner and closer it is."""
        closing = velocity[None] - velocity[:, None]
        soonest_s = -(apart * closing).sum(axis=2) / ((closing**2).sum(axis=2) + 1e-9)
        soonest_s = np.clip(soonest_s, 0, _LOOK_AHEAD_S)
        miss = apart + closing * soonest_s[..., None]
        overlap = np.maximum(1 - np.linalg.norm(miss, axis=2) / (_ROOM * self._height), 0)
        order = np.arange(len(apart))
        side = np.sign(miss[..., 1] + 1e-6 * (order[None] - order[:, None]))
        return -(side * overlap * (1 - soonest_s / _LOOK_AHEAD_S)).sum(axis=1)

    def _braking(self, apart: np.ndarray, distance: np.ndarray, planned: np.ndarray) -> np.ndarray:
        room = _ROOM * self._height
        in_the_way = (apart[..., 0] * planned[:, :1] > 0) & (np.abs(apart[..., 1]) < room / 2)
        gap = np.where(in_the_way, distance, np.inf).min(axis=1)
        return np.clip(gap / room - 0.6, _SLOWEST, 1)

    def _flee(
        self, apart: np.ndarray, distance: np.ndarray, acting: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Catch alarm from the most alarming neighbour, hurry, and veer away from them."""
        heard = self._alarm * np.maximum(1 - (distance / (_ALARM_REACH * self._height)) ** 2, 0)
        caught = self._group.startle * heard.max(axis=1)
        away = -np.sign(apart[np.arange(len(apart)), heard.argmax(axis=1), 1])
        step = (caught - self._alarm) * _TICK_S / (2 * _REACTION_S)
        self._alarm = np.where(acting, 1, self._alarm + step)
        return 0.1 * away * self._alarm, 1 + _HURRY * self._alarm
